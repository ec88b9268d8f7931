"""A call's arrays when they are NumPy's: describing them, and launching on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from miopen_ir.api.call import Call
from miopen_ir.api.forms import Form, NamedForms
from miopen_ir.api.operation import RESIDUAL, RESULT, VECTORS, Operation
from miopen_ir.api.results import allocator
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import may_overlap, span
from miopen_ir.runtime.executable import Prepared, Scalars

_OVERLAP_EFFORT = 10**6  # NumPy's steps for an exact answer, which can take exponential time


class HostArrays:
    """The arrays of one call. Those that no kernel can use where they lie are replaced by copies."""

    on_host = True

    def __init__(self, operation: Operation, given: Mapping[str, NDArray[Any]]) -> None:
        self.operation = operation
        self._out = out = given.get(RESULT)
        if out is not None and not out.flags.writeable:
            raise ArgumentError("out is read-only")
        if _may_share_memory(given):
            given = _separated(operation, given)
        arrays, forms = {}, []
        for name, array in given.items():
            flags = array.flags
            is_vector = name in VECTORS or (name == RESULT and array.ndim == 1)
            if not (flags.aligned and array.dtype.isnative) or (is_vector and not flags.c_contiguous):
                array = _addressable_copy(name, array)
            arrays[name] = array
            forms.append((name, array.shape, array.strides, array.dtype))
        self._arrays = arrays
        self.forms: NamedForms = tuple(forms)

    def prepare(self, call: Call) -> Prepared:
        """Runs the launches that depend only on the call's constant operands."""
        assert call.executable is not None
        return call.executable.prepare({name: _span_of(array) for name, array in self._arrays.items()})

    def launch(self, call: Call, scalars: Scalars, prepared: Prepared | None) -> Any:
        """Runs the call, and returns its result. This can be done only once."""
        out, arrays = self._out, self._arrays
        if call.executable is None:
            return call.new_result() if out is None else out
        for name in call.stand_ins:
            arrays[name] = _copy_as(call.stand_ins[name], arrays[name])
        result = arrays[call.general.result_name] = call.new_result() if out is None else arrays.pop(RESULT)
        for name, array in arrays.items():
            if not array.flags.forc:
                arrays[name] = _span_of(array)
        call.executable.run_unchecked(arrays, scalars, prepared)
        if out is None:
            return result
        if result is not out:
            out[...] = result
        return out


def bind_constants(
    call: Call, constants: Mapping[str, NDArray[Any]], prepared: Prepared
) -> Callable[[NDArray[Any], NDArray[Any] | None, NDArray[Any] | None], NDArray[Any]] | None:
    """A function of an input, a residual and an `out` that runs `call`, and checks nothing.

    It is None where the call needs more than a launch, or where the device has no quicker way.
    """
    if call.executable is None or call.stand_ins:
        return None
    spans = {name: _span_of(array) for name, array in constants.items()}
    changing = ["input", RESIDUAL] if RESIDUAL in call.general.tensors else ["input"]
    launch = call.executable.bind(spans, prepared, changing, call.general.result_name)
    if launch is None:
        return None
    new_result = call.new_result

    def run(input: NDArray[Any], residual: NDArray[Any] | None, out: NDArray[Any] | None) -> NDArray[Any]:
        if out is None:
            out = new_result()
        operands = [input if input.flags.forc else _span_of(input)]
        if residual is not None:
            operands.append(_span_of(residual))
        launch(operands, out if out.flags.forc else _span_of(out))
        return out

    return run


def refuse_overlap(operation: Operation, arrays: Mapping[str, NDArray[Any] | None]) -> None:
    """Raises an error if the result has an element in common with an operand.

    An operand that is known to lie elsewhere may be given as None.
    """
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
    """An aligned copy with no gaps, in native byte order, whose axes lie in memory in the same order."""
    form = Form(array.shape, array.strides, array.dtype.newbyteorder("="))
    return _copy_as(form.packed()._replace(shape=array.shape), array)


def _may_share_memory(arrays: Mapping[str, NDArray[Any]]) -> bool:
    """Whether the spans of any two of the arrays overlap."""
    earlier: list[NDArray[Any]] = []
    for array in arrays.values():
        for other in earlier:
            # Asking NumPy is slow, and two arrays that each own their memory cannot overlap.
            has_a_view = array.base is not None or other.base is not None
            if array is other or (has_a_view and np.may_share_memory(array, other)):
                return True
        earlier.append(array)
    return False


def _separated(operation: Operation, given: Mapping[str, NDArray[Any]]) -> Mapping[str, NDArray[Any]]:
    """The arrays, with operands copied until no two spans overlap. OpenCL does not allow buffers that do."""
    separate = {}
    if RESULT in given:
        refuse_overlap(operation, given)
        separate[RESULT] = given[RESULT]
    for name, array in given.items():
        if name != RESULT:
            overlaps = any(np.may_share_memory(array, other) for other in separate.values())
            separate[name] = snapshot(array) if overlaps else array
    return {name: separate[name] for name in given}


def _span_of(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous view of the array's span: the memory from its lowest address to its highest."""
    if array.flags.forc:
        return array
    array = np.asarray(array)
    channels_last = array.transpose(0, *range(2, array.ndim), 1)
    if channels_last.flags.c_contiguous:  # This common case is much quicker than the general one below.
        return channels_last
    rising = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)]
    size = array.itemsize
    elements = span(rising.shape, [stride // size for stride in rising.strides], 0)
    # `as_strided` cannot handle bfloat16, so it gets unsigned integers of the same size.
    return as_strided(rising.view(f"u{size}"), (elements,), (size,)).view(array.dtype)


def _addressable_copy(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """A plain copy of an array that kernels cannot address: byte-swapped, misaligned, or a gapped vector."""
    if name == RESULT and may_overlap(array.shape, array.strides):
        raise ArgumentError(f"out overlaps itself: shape {array.shape}, strides {array.strides}")
    return np.array(array, array.dtype.newbyteorder("="))


def _copy_as(form: Form, array: NDArray[Any]) -> NDArray[Any]:
    """A new array of a packed form, with the values of `array`, or with zeros if that is empty."""
    copy = allocator(form)()
    copy[...] = array if array.size else 0
    return copy
