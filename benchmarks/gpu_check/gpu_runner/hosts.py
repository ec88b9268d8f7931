"""Runs a launch plan through CuPy or through PyOpenCL. Memory is plain bytes on both sides."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

SCALAR_TYPES = {"f32": np.float32, "i32": np.int32}


class CudaHost:
    """The first GPU that CUDA shows. `CUDA_VISIBLE_DEVICES` picks another."""

    language = "cuda"

    def __init__(self) -> None:
        import cupy

        self._cupy = cupy
        properties = cupy.cuda.runtime.getDeviceProperties(0)
        self.name = properties["name"].decode()
        self.driver = f"CuPy {cupy.__version__}, CUDA driver {cupy.cuda.runtime.driverGetVersion()}"
        self.chip = f"sm_{properties['major']}{properties['minor']}"
        self.units = properties["multiProcessorCount"]

    def build(self, source: str, options: str) -> Any:
        """The plan's `options` are for OpenCL's compiler."""
        module = self._cupy.RawModule(code=source, options=("--std=c++17",))
        module.compile()
        return module

    def upload(self, array: np.ndarray) -> Any:
        return self._cupy.asarray(array)

    def download(self, memory: Any) -> np.ndarray:
        return memory.get()

    def bind(self, module: Any, launch: Mapping[str, Any], arguments: Sequence[Any]) -> Callable[[], Any]:
        """The plan counts all items, as OpenCL does, where CUDA counts blocks."""
        (total,), (threads,) = launch["global_size"], launch["local_size"]
        return partial(
            module.get_function(launch["kernel"]), (total // threads,), (threads,), tuple(arguments)
        )

    def wait(self) -> None:
        self._cupy.cuda.runtime.deviceSynchronize()


class OpenCLHost:
    """The device that `PYOPENCL_CTX` names, or else the first GPU that OpenCL shows."""

    language = "opencl"

    def __init__(self) -> None:
        import pyopencl as cl

        if "PYOPENCL_CTX" in os.environ:
            devices = cl.choose_devices(interactive=False)
        else:
            every_device = [device for platform in cl.get_platforms() for device in platform.get_devices()]
            devices = [device for device in every_device if device.type & cl.device_type.GPU]
        if not devices:
            raise LookupError("no driver offers a GPU")
        self._cl, self.device = cl, devices[0]
        self._queue = cl.CommandQueue(cl.Context([self.device]))
        self.name = self.device.name
        self.driver = f"{self.device.platform.name} {self.device.driver_version}"
        self.units = self.device.max_compute_units

    def build(self, source: str, options: str) -> Any:
        return self._cl.Program(self._queue.context, source).build(options)

    def upload(self, array: np.ndarray) -> Any:
        flags = self._cl.mem_flags.READ_WRITE | self._cl.mem_flags.COPY_HOST_PTR
        return self._cl.Buffer(self._queue.context, flags, hostbuf=array)

    def download(self, memory: Any) -> np.ndarray:
        array = np.empty(memory.size, np.uint8)
        self._cl.enqueue_copy(self._queue, array, memory)
        return array

    def bind(self, program: Any, launch: Mapping[str, Any], arguments: Sequence[Any]) -> Callable[[], Any]:
        kernel = self._cl.Kernel(program, launch["kernel"])
        kernel.set_args(*arguments)
        grid = launch["global_size"], launch["local_size"]
        return partial(self._cl.enqueue_nd_range_kernel, self._queue, kernel, *grid)

    def wait(self) -> None:
        self._queue.finish()


Host = CudaHost | OpenCLHost


class BoundFunction:
    """One function of a plan, with its buffers on the device.

    `buffers` has the bytes of every buffer, scratch too. If the function had run-time sizes, their values are
    in the plan already.
    """

    def __init__(
        self,
        host: Host,
        built: Any,
        function: Mapping[str, Any],
        buffers: Mapping[str, np.ndarray],
        scalars: Mapping[str, float],
    ) -> None:
        self._host = host
        self._values = {name: host.upload(array) for name, array in buffers.items()}
        for scalar in function.get("scalars", ()):
            self._values[scalar["name"]] = SCALAR_TYPES[scalar["dtype"]](scalars[scalar["name"]])
        self._launches = []
        for launch in function["launches"]:
            arguments = [self._values[name] for name in launch["args"]]
            sizes = [np.int32(size) for size in launch.get("sizes", ())]
            self._launches.append(host.bind(built, launch, arguments + sizes))

    def start(self) -> None:
        """Queues the launches, and does not wait for them."""
        for launch in self._launches:
            launch()

    def read(self, name: str) -> np.ndarray:
        return self._host.download(self._values[name])
