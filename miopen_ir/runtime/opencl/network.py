"""A whole network on an OpenCL device."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from miopen_ir.model.network import ALIGNMENT, Arena, Network
from miopen_ir.model.plan import Launch, Program
from miopen_ir.runtime.executable import Arrays
from miopen_ir.runtime.fork import refuse_after_fork
from miopen_ir.runtime.network import BoundNetwork
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.executable import check_work_group
from miopen_ir.runtime.opencl.launcher import READ_IN_PLACE, WRITE_IN_PLACE, Launcher, set_sizes
from miopen_ir.runtime.opencl.waiting import wait_closely

_COPIED = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR


class _BoundLaunch(NamedTuple):
    """Each launch has a kernel object of its own, so that most of its arguments are set only once."""

    kernel: cl.Kernel
    launch: Launch
    open_arguments: list[tuple[int, str]]
    """The index and the name of each argument that changes from run to run."""


def _bind(kernel: cl.Kernel, launch: Launch, buffers: Mapping[str, cl.Buffer]) -> _BoundLaunch:
    open_arguments = []
    for index, name in enumerate(launch.args):
        if name in buffers:
            kernel.set_arg(index, buffers[name])
        else:
            open_arguments.append((index, name))
    set_sizes(kernel, launch)
    return _BoundLaunch(kernel, launch, open_arguments)


class OpenCLNetwork(BoundNetwork):
    def __init__(self, launcher: Launcher, network: Network, build: Callable[[Program], cl.Program]) -> None:
        self._launcher, self._name, self._lock = launcher, network.name, threading.Lock()
        self._arena: cl.Buffer | None = None
        self._buffers = self._sized_buffers(network)
        self._launches: list[_BoundLaunch] = []
        for step in network.steps:
            program = build(step.program)
            # The step's constants join this copy. Those that only `prepare` launches read are freed with it.
            buffers = dict(self._buffers)
            for name in step.buffers.values():
                if name in network.constants and name not in buffers:
                    buffers[name] = cl.Buffer(launcher.context, _COPIED, 0, network.constants[name])
                elif name not in buffers and network.buffers[name].role == "scratch":
                    buffers[name] = launcher.allocate(network.buffers[name].nbytes)
            for launch in step.launches:
                kernel = cl.Kernel(program, launch.kernel)
                check_work_group(launch, kernel, launcher.queue.device)
                bound = _bind(kernel, launch, buffers)
                if launch.prepare:
                    self._enqueue(bound).wait()
                else:
                    self._launches.append(bound)
                    self._buffers |= {name: buffers[name] for name in launch.args if name in buffers}

    def resize(self, network: Network) -> None:
        refuse_after_fork()
        with self._lock:
            try:
                self._buffers |= self._sized_buffers(network)
            except cl.Error as error:
                raise self._launcher.failure(self._name, error) from None
            launches = zip(self._launches, network.launches(prepare=False))
            self._launches = [_bind(old.kernel, launch, self._buffers) for old, (_, launch) in launches]

    def _sized_buffers(self, network: Network) -> dict[str, cl.Buffer]:
        self._arguments = [buffer for buffer in network.arguments if buffer.nbytes]
        buffers = self._temporaries(network)
        if not self._launcher.writes_in_place:  # Inputs and results then have buffers on the device as well.
            buffers |= {buffer.name: self._launcher.allocate(buffer.nbytes) for buffer in self._arguments}
        return buffers

    def _temporaries(self, network: Network) -> dict[str, cl.Buffer]:
        launcher = self._launcher
        device = launcher.queue.device
        arena = Arena.of(network, max(ALIGNMENT, device.mem_base_addr_align // 8))
        sizes = {name: network.buffers[name].nbytes for name in arena.offsets}
        if not sizes or arena.size > device.max_mem_alloc_size:
            return {name: launcher.allocate(size) for name, size in sizes.items()}
        if self._arena is None or self._arena.size < arena.size:
            self._arena = launcher.allocate(arena.size)
        return {name: self._arena.get_sub_region(arena.offsets[name], size) for name, size in sizes.items()}

    def _enqueue(self, bound: _BoundLaunch) -> cl.Event:
        queue, launch = self._launcher.queue, bound.launch
        if not self._launcher.in_order:
            cl.enqueue_barrier(queue)
        return cl.enqueue_nd_range_kernel(queue, bound.kernel, launch.global_size, launch.local_size)

    def run(self, arrays: Arrays) -> None:
        self._run(arrays, self._enqueue)

    def time_launches(self, arrays: Arrays) -> list[float]:
        if self._launcher.times_kernels:
            events = self._run(arrays, self._enqueue)
            return [(event.profile.end - event.profile.start) * 1e-9 for event in events]
        seconds = []

        def enqueue_and_time(bound: _BoundLaunch) -> cl.Event:
            start, event = time.perf_counter(), self._enqueue(bound)
            event.wait()
            seconds.append(time.perf_counter() - start)
            return event

        self._run(arrays, enqueue_and_time)
        return seconds

    def _run(self, arrays: Arrays, enqueue: Callable[[_BoundLaunch], cl.Event]) -> list[cl.Event]:
        refuse_after_fork()
        launcher, events = self._launcher, []
        with self._lock:
            try:
                buffers = self._hand_over(arrays)
                for bound in self._launches:
                    for index, name in bound.open_arguments:
                        bound.kernel.set_arg(index, buffers[name])
                    events.append(enqueue(bound))
                if not launcher.writes_in_place:
                    self._read_results(arrays, events[-1:])
                elif events:
                    wait_closely(events[-1])
            except BaseException as error:
                launcher.queue.finish()  # After Ctrl-C, no kernel may outlive the memory that it writes.
                if isinstance(error, cl.Error):
                    raise launcher.failure(self._name, error) from None
                raise
        return events

    def _hand_over(self, arrays: Arrays) -> dict[str, cl.Buffer]:
        """Wraps the arrays where kernels can use them in place, and else copies the inputs to the device."""
        launcher, wrapped = self._launcher, {}
        for buffer in self._arguments:
            array = arrays[buffer.name]
            if launcher.writes_in_place:
                flags = READ_IN_PLACE if buffer.role == "in" else WRITE_IN_PLACE
                wrapped[buffer.name] = cl.Buffer(launcher.context, flags, 0, array)
            elif buffer.role != "out":
                cl.enqueue_copy(launcher.queue, self._buffers[buffer.name], array, is_blocking=False)
        return wrapped

    def _read_results(self, arrays: Arrays, wait_for: list[cl.Event]) -> None:
        queue = self._launcher.queue
        for buffer in self._arguments:
            if buffer.role != "in":
                target, source = arrays[buffer.name], self._buffers[buffer.name]
                cl.enqueue_copy(queue, target, source, wait_for=wait_for, is_blocking=False)
        queue.finish()
