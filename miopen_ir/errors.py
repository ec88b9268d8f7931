"""Every error that this package raises on purpose."""


class Error(Exception):
    """The base class. The message is complete: tools print it as it is."""


class ArgumentError(Error, ValueError):
    """A problem, array or option that makes no sense."""


class IRError(Error):
    """IR that cannot be verified or lowered. `op` is the operation at fault, which locates the error."""

    def __init__(self, op: object, message: str) -> None:
        super().__init__(message)
        self.op = op


class DeviceError(Error):
    """No usable device, or one that cannot build or hold a problem."""
