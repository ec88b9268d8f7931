"""Running a call on NumPy arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from miopen_ir.api.call import RESULT, VECTORS, Call, Operation
from miopen_ir.api.forms import Form, packed_form
from miopen_ir.api.results import allocator
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import may_overlap, span

if TYPE_CHECKING:
    from miopen_ir.api.dispatch import Prepare

FindCall = Callable[[Operation, tuple[Any, ...], Mapping[str, float]], Call]

_OVERLAP_EFFORT = 10**6  # the exact answer can take exponential time


def run(
    find_call: FindCall,
    operation: Operation,
    operands: Mapping[str, NDArray[Any]],
    scalars: Mapping[str, float],
    prepare: Prepare | None,
) -> NDArray[Any]:
    out = operands.get(RESULT)
    if out is not None:
        if not out.flags.writeable:
            raise ArgumentError("out is read-only")
        refuse_overlap(operation, operands)
    arrays, forms = {}, []
    for name, array in operands.items():
        flags = array.flags
        is_vector = name in VECTORS or (name == RESULT and array.ndim == 1)
        if not (flags.aligned and array.dtype.isnative) or (is_vector and not flags.c_contiguous):
            array = _tidied(name, array)
        arrays[name] = array
        forms.append((name, array.shape, array.strides, array.dtype))
    call = find_call(operation, tuple(forms), scalars)
    result = call.new_result() if out is None else arrays.pop(RESULT)
    if call.executable is not None:
        _launch(call, arrays, result, scalars, prepare)
    elif result.size:
        zeros = {name: _zeros_for(array) for name, array in arrays.items()}
        run(find_call, operation, zeros | {RESULT: result}, scalars, None)
    if out is None:
        return result
    if result is not out:
        out[...] = result
    return out


def _launch(
    call: Call,
    operands: Mapping[str, NDArray[Any]],
    result: NDArray[Any],
    scalars: Mapping[str, float],
    prepare: Prepare | None,
) -> None:
    executable = call.executable
    assert executable is not None
    spans = {name: _span_of(array) for name, array in operands.items()}
    prepared = prepare(call, lambda: executable.prepare(spans)) if prepare else None
    written = _span_of(result)
    # Copying the gaps back from a device would undo what another thread has written there meanwhile.
    spare_gaps = written.size > result.size and not executable.device.shares_host_memory
    spans[call.result_name] = written.copy() if spare_gaps else written
    executable.run_unchecked(spans, scalars, prepared)
    if spare_gaps:
        offset = call.problem.result.offset * result.itemsize
        result[...] = np.ndarray(result.shape, result.dtype, spans[call.result_name], offset, result.strides)


def repeater(
    call: Call, constants: Mapping[str, NDArray[Any]], prepared: Any, like: NDArray[Any]
) -> Callable[[NDArray[Any]], NDArray[Any]] | None:
    """What runs `call` again on inputs of the form of `like`, with none of the checks that it has passed."""
    assert call.executable is not None
    spans = {name: _span_of(array) for name, array in constants.items()}
    repeat = call.executable.repeat(spans, prepared, "input", call.result_name)
    if repeat is None:
        return None
    launch, new_result, packed = repeat.run, call.new_result, like.flags.forc and call.new_result().flags.forc

    def again(input: NDArray[Any]) -> NDArray[Any]:
        result = new_result()
        if packed:
            launch(input, result)
        else:
            launch(_span_of(input), _span_of(result))
        return result

    return again


def _span_of(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous view of the memory from the array's lowest address to its highest."""
    if array.flags.forc:
        return array
    array = np.asarray(array)
    channels_last = array.transpose(0, *range(2, array.ndim), 1)
    if channels_last.flags.c_contiguous:
        return channels_last
    rising = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)]
    size = array.itemsize
    elements = span(rising.shape, [stride // size for stride in rising.strides], 0)
    return as_strided(rising.view(f"u{size}"), (elements,), (size,)).view(array.dtype)


def _tidied(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """A copy of what no kernel addresses: swapped bytes, odd addresses, or a vector with gaps."""
    if name == RESULT and may_overlap(array.shape, array.strides):
        raise ArgumentError(f"out overlaps itself: shape {array.shape}, strides {array.strides}")
    return np.array(array, array.dtype.newbyteorder("="))


def _zeros_for(array: NDArray[Any]) -> NDArray[Any]:
    """One zero term stands for a sum of none, so that the epilogue still runs."""
    return array if array.size else np.zeros([max(size, 1) for size in array.shape], array.dtype)


def refuse_overlap(operation: Operation, arrays: Mapping[str, NDArray[Any] | None]) -> None:
    out = arrays[RESULT]
    for label, array in zip(operation.labels, arrays.values()):
        if array is not None and np.may_share_memory(out, array):
            try:
                shared = np.shares_memory(out, array, _OVERLAP_EFFORT)  # type: ignore[arg-type, unused-ignore]
            except np.exceptions.TooHardError:
                shared = True
            if shared:
                raise ArgumentError(f"out overlaps {label}; a result cannot be written over its operand")


def snapshot(array: NDArray[Any]) -> NDArray[Any]:
    """An aligned, packed copy in the same order of axes."""
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    form: Form = packed_form(array.shape, order, array.dtype.newbyteorder("="))
    copy = allocator(form)()
    copy[...] = array
    return copy
