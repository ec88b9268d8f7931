"""Running a call on PyOpenCL arrays: on their queue, after their events, and without waiting."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.api.call import RESULT, VECTORS, Operation
from miopen_ir.api.on_host import FindCall, refuse_overlap
from miopen_ir.errors import ArgumentError
from miopen_ir.runtime import Device, open_device
from miopen_ir.runtime.device_arrays import (
    DeviceArray,
    Location,
    copy_array,
    copy_span,
    fill_zeros,
    locate,
    new_array,
)

if TYPE_CHECKING:
    from miopen_ir.api.dispatch import Prepare


def run(
    find_call: FindCall,
    operation: Operation,
    operands: Mapping[str, DeviceArray],
    scalars: Mapping[str, float],
    prepare: Prepare | None,
) -> DeviceArray:
    labels = dict(zip(operands, (*operation.labels, RESULT)))
    keywords = dict(operation.keywords)
    device = _device_of({labels[name]: array for name, array in operands.items()}, keywords.get("device"))
    operation = operation._replace(keywords=tuple((keywords | {"device": device}).items()))
    arrays = dict(operands)
    places = {name: locate(labels[name], array) for name, array in arrays.items() if array.size}
    if RESULT in places:
        written = places[RESULT].buffer
        sharing = [name for name, place in places.items() if place.buffer == written]
        refuse_overlap(
            operation, dict.fromkeys(arrays) | {n: _addresses(arrays[n], places[n]) for n in sharing}
        )
    for name, place in places.items():
        if name in VECTORS or (name == RESULT and arrays[name].ndim == 1):
            if place.high - place.first != arrays[name].nbytes:
                raise ArgumentError(f"{labels[name]} must be contiguous on a device")
            if place.lead(device):  # a vector has no layout that could hold an offset
                arrays[name] = copy_array(device.queue, name, arrays[name])
                places[name] = locate(name, arrays[name])
    forms = tuple(
        (name, array.shape, array.strides, array.dtype, places[name].lead(device) if array.size else 0)
        for name, array in arrays.items()
    )
    call = find_call(operation, forms, scalars)
    result = arrays.pop(RESULT, None)
    if result is None:
        result = new_array(device.queue, *call.result[:3])
    if (executable := call.executable) is None:
        if result.size:
            zeros = {name: _zeros_for(array, device) for name, array in arrays.items()}
            return run(find_call, operation, zeros | {RESULT: operands.get(RESULT, result)}, scalars, None)
        return result
    buffers = {name: places[name].argument(device) for name in arrays}
    prepared = prepare(call, lambda: executable.prepare_on_device(buffers)) if prepare else None
    buffers[call.result_name] = locate(RESULT, result).argument(device)
    waits = [event for array in (*arrays.values(), result) for event in array.events]
    for event in executable.enqueue(buffers, scalars, prepared, waits)[-1:]:
        result.add_event(event)
    out = operands.get(RESULT, result)
    if out is not result:
        copy_span(device.queue, result, out)
    return out


def _device_of(arrays: Mapping[str, DeviceArray], spec: Any) -> Device:
    if spec is None:
        spec = next((array.queue for array in arrays.values() if array.queue is not None), None)
    if spec is None:
        raise ArgumentError("none of the arrays has a queue; pass one as device=")
    device = open_device(spec)
    for label, array in arrays.items():
        if array.context != device.context:
            raise ArgumentError(f"{label} is in another OpenCL context than the queue that runs the call")
    return device


def _addresses(array: DeviceArray, place: Location) -> NDArray[Any]:
    """A NumPy array with offsets for addresses, which is compared and never read."""
    interface = {"version": 3, "shape": array.shape, "strides": array.strides}
    interface |= {"typestr": f"|V{array.dtype.itemsize}", "data": (4096 + place.first, True)}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _zeros_for(array: DeviceArray, device: Device) -> DeviceArray:
    shape = [max(size, 1) for size in array.shape]
    return array if array.size else fill_zeros(new_array(device.queue, shape, None, array.dtype))


def snapshot(label: str, array: DeviceArray, spec: Any) -> DeviceArray:
    if not array.size:
        return array
    copy = copy_array(_device_of({label: array}, spec).queue, label, array)
    copy.finish()
    return copy
