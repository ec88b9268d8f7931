"""What the rest of the package needs from a device, whichever route it belongs to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType

from miopen_ir.errors import ArgumentError, DeviceError
from miopen_ir.model.network import Network
from miopen_ir.model.plan import Function, Program
from miopen_ir.model.sizes import Sizes
from miopen_ir.model.target import Target
from miopen_ir.runtime.executable import Executable
from miopen_ir.runtime.network import BoundNetwork

NATIVE = "native"
"""The name of the device that builds C and runs it in this process."""


class Device(ABC):
    """A place where programs run. Get one from `open_device`."""

    name: str
    driver: str
    target: Target
    """The device as the compiler sees it."""
    largest_buffer: int
    """In bytes."""
    memory: int
    """The bytes that all buffers together may take."""
    shares_host_memory: bool
    """Kernels can work on a NumPy array where it is. Otherwise arrays are copied to the device and back."""
    writes_in_place: bool
    """Kernels are known to write straight into the array, so that nothing is ever copied back over it."""

    def __repr__(self) -> str:
        return f"<Device {self.name} ({self.driver})>"

    def load(self, program: Program, function: int = 0, sizes: Sizes = MappingProxyType({})) -> Executable:
        """Builds the program, and returns its function with this index, ready to run.

        `sizes` has a value for each of the function's run-time sizes. `Executable.at` gives them others.
        """
        self.check_usable()
        functions = program.plan.functions
        if not 0 <= function < len(functions):
            raise ArgumentError(f"there is no function {function} in a plan with {len(functions)}")
        sized = functions[function].at(sizes)
        self.check_fits({buffer.name: buffer.nbytes for buffer in sized.buffers})
        executable = self._build(program, sized)
        executable.general = functions[function]
        return executable

    def load_network(self, network: Network) -> BoundNetwork:
        """Builds every step, runs the `prepare` launches, and binds the arguments of all the others."""
        self.check_usable()
        self.check_network(network)
        return self._build_network(network)

    def check_network(self, network: Network) -> None:
        """Raises a `DeviceError` if the device cannot hold the network's buffers."""
        for buffer in network.buffers.values():
            self.check_fits({buffer.name: buffer.nbytes})
        kept = [*network.prepared_buffers, *(x for x in network.buffers.values() if x.role != "scratch")]
        self.check_fits({"weights and arguments": sum(x.nbytes for x in kept), "arena": network.arena.size})

    def check_fits(self, sizes: Mapping[str, int]) -> None:
        """Raises a `DeviceError` if the device cannot hold these buffers, given as bytes by name."""
        for name, size in sizes.items():
            if size > self.largest_buffer:
                raise DeviceError(
                    f"the problem is too large: {name} needs {_in_units(size)}, and the largest buffer "
                    f"on {self.name} is {_in_units(self.largest_buffer)}"
                )
        total = sum(sizes.values())
        if total > self.memory:
            parts = ", ".join(f"{name} {_in_units(size)}" for name, size in sizes.items())
            raise DeviceError(
                f"the problem is too large: it needs {_in_units(total)} ({parts}), "
                f"and {self.name} has {_in_units(self.memory)}"
            )

    @abstractmethod
    def check_usable(self) -> None:
        """Raises a `DeviceError` if this process cannot use the device, as a forked child may not."""

    @abstractmethod
    def start_build(self, program: Program) -> None:
        """Lets the device build a program in the background, which a later `load` or `load_network` needs."""

    @abstractmethod
    def expect_build(self, purpose: str) -> None:
        """Lets the device's compiler start while the passes run. `purpose` is any name for the kernel."""

    @abstractmethod
    def address(self) -> str:
        """The `spec` with which `open_device` opens this device in another process."""

    @abstractmethod
    def _build(self, program: Program, function: Function) -> Executable:
        """The route's part of `load`."""

    @abstractmethod
    def _build_network(self, network: Network) -> BoundNetwork:
        """The route's part of `load_network`."""


def _in_units(size: int) -> str:
    for unit_size, unit in ((2**40, "TiB"), (2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if size >= unit_size:
            return f"{size / unit_size:.2f} {unit}"
    return f"{size} bytes"
