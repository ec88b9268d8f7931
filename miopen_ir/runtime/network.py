"""A whole network, built for a device: the part that all routes share."""

from __future__ import annotations

from abc import ABC, abstractmethod

from miopen_ir.model.network import Network
from miopen_ir.runtime.executable import Arrays


class BoundNetwork(ABC):
    """A network whose constants are prepared and whose launches have their arguments.

    It owns its constants and its arena, so it keeps nothing of the `Network` alive. Runs may come from
    several threads, and take turns. `arrays` has contiguous, aligned memory for each of the network's
    `arguments`, and no two of them overlap.
    """

    @abstractmethod
    def resize(self, network: Network) -> None:
        """Makes later runs those of `network`, which differs from the first only in its run-time sizes."""

    @abstractmethod
    def run(self, arrays: Arrays) -> None:
        """Submits all launches at once, and waits for the last."""

    @abstractmethod
    def time_launches(self, arrays: Arrays) -> list[float]:
        """Runs the network, and returns the seconds of each launch that is not a `prepare` launch."""
