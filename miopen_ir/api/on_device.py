"""A call's arrays when they are PyOpenCL's. It runs on their queue after their events, and does not wait."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.api.call import Call
from miopen_ir.api.forms import Form, NamedForms
from miopen_ir.api.on_host import refuse_overlap
from miopen_ir.api.operation import RESULT, VECTORS, Operation
from miopen_ir.errors import ArgumentError
from miopen_ir.runtime import open_device
from miopen_ir.runtime.executable import Prepared, Scalars
from miopen_ir.runtime.opencl.device import OpenCLDevice
from miopen_ir.runtime.opencl.device_arrays import (
    DeviceArray,
    Location,
    copy_array,
    copy_span,
    fill_zeros,
    locate,
    new_array,
)
from miopen_ir.runtime.opencl.executable import OpenCLExecutable

_FIRST_ADDRESS = 4096  # for made-up addresses, since NumPy gives 0 a meaning of its own


class DeviceArrays:
    """The arrays of one call. It has the same members as `HostArrays`."""

    on_host = False

    def __init__(self, operation: Operation, given: Mapping[str, DeviceArray]) -> None:
        labels = dict(zip(given, (*operation.labels, RESULT)))
        keywords = dict(operation.keywords)
        device = _device_of({labels[name]: array for name, array in given.items()}, keywords.get("device"))
        self.operation = operation._replace(keywords=tuple((keywords | {"device": device}).items()))
        queue = self._queue = device.queue
        self._out = given.get(RESULT)
        arrays = self._arrays = dict(given)
        places = {name: locate(labels[name], array) for name, array in given.items() if array.size}
        self._places = places
        if RESULT in places:
            beside_result = [name for name, place in places.items() if place.buffer == places[RESULT].buffer]
            addresses = {name: _addresses(arrays[name], places[name]) for name in beside_result}
            refuse_overlap(operation, {name: addresses.get(name) for name in arrays})
        for name, place in places.items():
            if name in VECTORS or (name == RESULT and arrays[name].ndim == 1):
                if place.high - place.first != arrays[name].nbytes:
                    raise ArgumentError(f"{labels[name]} must be contiguous on a device")
                if place.lead(queue):  # In a problem, a vector has no layout that could hold an offset.
                    self._use(name, copy_array(queue, name, arrays[name]))
        self.forms: NamedForms = tuple(
            (name, array.shape, array.strides, array.dtype, places[name].lead(queue) if array.size else 0)
            for name, array in arrays.items()
        )

    def prepare(self, call: Call) -> Prepared:
        """Runs the launches that depend only on the call's constant operands."""
        assert isinstance(call.executable, OpenCLExecutable)
        buffers = {name: place.argument(self._queue) for name, place in self._places.items()}
        return call.executable.prepare_on_device(buffers)

    def launch(self, call: Call, scalars: Scalars, prepared: Prepared | None) -> Any:
        """Enqueues the call, and returns its result, whose events say when it is done."""
        out = self._out
        if call.executable is None:
            return self._new_array(call.result) if out is None else out
        assert isinstance(call.executable, OpenCLExecutable)
        if out is None:
            self._use(RESULT, self._new_array(call.result))
        for name, form in call.stand_ins.items():  # On a device, only empty operands have stand-ins.
            self._use(name, fill_zeros(self._new_array(form)))
        buffers = {name: place.argument(self._queue) for name, place in self._places.items()}
        buffers[call.general.result_name] = buffers.pop(RESULT)
        wait_for = [event for array in self._arrays.values() for event in array.events]
        events = call.executable.enqueue(buffers, scalars, prepared, wait_for)
        result = self._arrays[RESULT]
        if events:
            result.add_event(events[-1])
        if out is None:
            return result
        if result is not out:
            copy_span(self._queue, result, out)
        return out

    def _use(self, name: str, array: DeviceArray) -> None:
        self._arrays[name] = array
        self._places[name] = locate(name, array)

    def _new_array(self, form: Form) -> DeviceArray:
        return new_array(self._queue, form.shape, form.byte_strides, form.dtype)


def snapshot(label: str, array: DeviceArray, spec: Any) -> DeviceArray:
    """A finished copy of the array, made on the device `spec`, or else on the array's own queue."""
    if not array.size:
        return array
    copy = copy_array(_device_of({label: array}, spec).queue, label, array)
    copy.finish()
    return copy


def _device_of(arrays: Mapping[str, DeviceArray], spec: Any) -> OpenCLDevice:
    """The device that `spec` names, or else that of the first array with a queue. `arrays` go by label."""
    if spec is None:
        spec = next((array.queue for array in arrays.values() if array.queue is not None), None)
    if spec is None:
        raise ArgumentError("none of the arrays has a queue; pass one as device=")
    device = open_device(spec)
    if not isinstance(device, OpenCLDevice):
        raise ArgumentError(f"PyOpenCL arrays need an OpenCL device, and {device.name} is not one")
    for label, array in arrays.items():
        if array.context != device.context:
            raise ArgumentError(f"{label} is in another OpenCL context than the queue that runs the call")
    return device


def _addresses(array: DeviceArray, place: Location) -> NDArray[Any]:
    """A NumPy array whose addresses are the device array's offsets, so that NumPy can test for overlap.

    It points at no memory, and must never be read.
    """
    interface = {
        "version": 3,
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.dtype.itemsize}",
        "data": (_FIRST_ADDRESS + place.first, True),  # the address, and "read-only"
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
