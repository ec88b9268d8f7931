"""An OpenCL device with one queue."""

from __future__ import annotations

from functools import cached_property

from miopen_ir.errors import DeviceError
from miopen_ir.model.network import Network
from miopen_ir.model.plan import Function, Program
from miopen_ir.runtime.cache import save_source
from miopen_ir.runtime.device import Device
from miopen_ir.runtime.fork import refuse_after_fork
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.build import BuildFailure, build_program, start_compiler
from miopen_ir.runtime.opencl.drivers import WHAT_TO_INSTALL, Driver, driver_of
from miopen_ir.runtime.opencl.executable import OpenCLExecutable
from miopen_ir.runtime.opencl.launcher import Launcher
from miopen_ir.runtime.opencl.matrix_trial import TWINS_ONLY, after_trials, needs_twins
from miopen_ir.runtime.opencl.network import OpenCLNetwork
from miopen_ir.runtime.opencl.target import describe
from miopen_ir.runtime.opencl.trial import trial_failure


class OpenCLDevice(Device):
    def __init__(self, queue: cl.CommandQueue) -> None:
        device = self._device = queue.device
        self.queue = queue
        self.context = queue.context
        self.launcher = Launcher(queue)
        self.name = device.name.strip()
        self.driver = f"{device.platform.name.strip()} {device.driver_version.strip()}"
        self.target = after_trials(describe(device), self.context, device)
        self.largest_buffer = device.max_mem_alloc_size
        self.memory = device.global_mem_size
        self.shares_host_memory = self.launcher.shares_host_memory
        self.writes_in_place = self.launcher.writes_in_place

    def check_usable(self) -> None:
        refuse_after_fork()

    def start_build(self, program: Program) -> None:
        """Programs are built when they are loaded, since drivers such as PoCL build one at a time anyway."""

    def expect_build(self, purpose: str) -> None:
        start_compiler(self.context, self._device, purpose)

    def address(self) -> str:
        platform = self._device.platform
        siblings = platform.get_devices()
        # A sub-device is not among its platform's devices, so it goes by its parent's name.
        within_platform = siblings.index(self._device) if self._device in siblings else self.name
        return f"{platform.name.strip()}:{within_platform}"

    @cached_property
    def trial_failure(self) -> str | None:
        """Why the device cannot be used, or None if it can."""
        return trial_failure(self.context, self._device)

    def _build(self, program: Program, function: Function) -> OpenCLExecutable:
        return OpenCLExecutable(self.launcher, self._built(program), function)

    def _build_network(self, network: Network) -> OpenCLNetwork:
        try:
            return OpenCLNetwork(self.launcher, network, self._built)
        except cl.Error as error:
            raise self.launcher.failure(network.name, error) from None

    def _built(self, program: Program) -> cl.Program:
        # A known driver that can build a kernel also computes it correctly, so only the others get a trial.
        if driver_of(self._device.platform) is Driver.OTHER:
            self._require_trial()
        options = program.plan.build_options
        if needs_twins(program.source, self.target):
            options += f" {TWINS_ONLY}"
        try:
            return build_program(self.context, self._device, program.source, options)
        except BuildFailure as log:
            self._require_trial()  # If the driver can build nothing, that is the more useful message.
            saved = save_source(program.source, ".cl")
            raise DeviceError(f"{self.name} cannot build the kernel; {saved}\n{log}") from None

    def _require_trial(self) -> None:
        if self.trial_failure is not None:
            raise DeviceError(
                f"{self.name} cannot be used ({self.trial_failure}); {WHAT_TO_INSTALL}"
            ) from None
