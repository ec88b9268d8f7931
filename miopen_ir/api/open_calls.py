"""Plans a call that differs from an earlier one only in its run-time sizes.

Planning from the start takes most of a millisecond, and in speech or text nearly every call has new sizes.
So a call that got kernels with run-time sizes is remembered, with formulas in its arrays' shapes and strides.
The formulas come from the tensors that the kernels address. Any arrays that fit them can therefore run on
those kernels, and all others are planned from the start.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from miopen_ir.api.call import Call, has_same_padding
from miopen_ir.api.forms import Form, axis_order, packed_form
from miopen_ir.api.operation import RESULT, Operation
from miopen_ir.api.size_classes import KEPT_FAMILIES, SizeClass
from miopen_ir.loader import may_be_tuned
from miopen_ir.model.layout import Tensor
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem
from miopen_ir.model.sizes import is_dynamic
from miopen_ir.tuning.lookup import DatabaseState

if TYPE_CHECKING:
    from miopen_ir.runtime import Device

KEPT_OF_A_KIND = 8  # This bounds the search. The calls of a kind differ in layout, type or size class.


@dataclass(frozen=True)
class _OpenCall:
    size_class: SizeClass
    options: Options
    device: Device
    forms: Mapping[str, Form]
    """The forms of the call's arrays, with formulas in place of the run-time sizes."""
    result: Form
    database: DatabaseState
    """In this state, the tuning database has no record for the convolution at any size."""

    def call_for(self, forms: Mapping[str, Form]) -> Call | None:
        """The call that planning from the start would give, or None if there is any doubt about it."""
        batch, _, *image = forms["input"].shape
        sizes = self.size_class.sizes_if_chosen_for([batch, *image])
        if sizes is None or any(form.at(sizes) != forms[name] for name, form in self.forms.items()):
            return None
        if not self.database.is_current():
            return None
        result = forms.get(RESULT)
        if result is None:
            result = self.result.at(sizes)
            # A new result follows the input's order, which axes of size 1 may leave in doubt.
            if result != packed_form(result.shape, axis_order(forms["input"]), result.dtype):
                return None
        return Call.at_sizes(self.size_class, sizes, self.options, result, self.device)


class OpenCalls:
    """The remembered calls of one kind: of one operation, with one shape of filter, on arrays of one rank."""

    def __init__(self, operation: Operation) -> None:
        self._operation = operation
        self._known: deque[_OpenCall] = deque(maxlen=KEPT_OF_A_KIND)

    @staticmethod
    def like(operation: Operation, forms: Mapping[str, Form], circumstances: Hashable) -> OpenCalls:
        """`circumstances` is whatever else the planning depends on."""
        shapes = [(name, form.shape if name == "filter" else len(form.shape)) for name, form in forms.items()]
        return _of_a_kind(operation, tuple(shapes), circumstances)

    def recall(self, forms: Mapping[str, Form]) -> Call | None:
        # The copy is for the sake of other threads, which may add a call meanwhile.
        return next(filter(None, (known.call_for(forms) for known in self._known.copy())), None)

    def remember(self, forms: Mapping[str, Form], call: Call) -> None:
        """Only a convolution is remembered, and only if all its sizes follow from its input's by formulas."""
        if call.size_class is None or call.stand_ins or has_same_padding(self._operation):
            return
        problem = call.size_class.problem
        if not isinstance(problem, ConvProblem) or "input" not in forms:
            return
        database = DatabaseState.now()
        if may_be_tuned(problem, call.options):  # Only planning from the start finds a size's own record.
            return
        tensors = problem.tensors | {RESULT: problem.result}
        general = {}
        for name, form in {**forms, RESULT: call.result}.items():
            found = _with_formulas(form, tensors[name])
            if found is None or found.at(call.sizes) != form:
                return
            general[name] = found
        given = {name: general[name] for name in forms}
        assert call.device is not None
        known = _OpenCall(call.size_class, call.options, call.device, given, general[RESULT], database)
        if known not in self._known.copy():
            self._known.appendleft(known)


@lru_cache(maxsize=KEPT_FAMILIES)
def _of_a_kind(operation: Operation, shapes: Hashable, circumstances: Hashable) -> OpenCalls:
    return OpenCalls(operation)


def forget_open_calls() -> None:
    _of_a_kind.cache_clear()


def _with_formulas(form: Form, tensor: Tensor) -> Form | None:
    """The form that an array must have at any sizes for the kernels to address it as `tensor`, if any."""
    if not is_dynamic(*tensor.shape):
        return form
    batch, groups, channels, *pixels = tensor.shape
    by_batch, by_group, by_channel, *by_pixel = tensor.strides
    # The array has one axis for the groups and their channels.
    if channels == 1 and groups != 1:
        by_channel = by_group
    elif groups != 1 and by_group != channels * by_channel:
        return None
    byte_strides = tuple(stride * form.dtype.itemsize for stride in (by_batch, by_channel, *by_pixel))
    return form._replace(shape=(batch, groups * channels, *pixels), byte_strides=byte_strides)
