"""Planning a call: from an operation and the forms of its arrays to a problem and its executable."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from miopen_ir import runtime
from miopen_ir.api.forms import Form, packed_form
from miopen_ir.api.keywords import Keywords, dynamic_keyword, make_options
from miopen_ir.api.operation import RESIDUAL, RESULT, VECTORS, Operation
from miopen_ir.api.quantization import requantization
from miopen_ir.api.results import allocator
from miopen_ir.api.size_classes import Family, SizeClass
from miopen_ir.errors import ArgumentError
from miopen_ir.loader import load_problem
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.layout import Layout, may_overlap
from miopen_ir.model.open_problems import follows_sizes, problem_at
from miopen_ir.model.options import Options
from miopen_ir.model.problem import FILTERS, Epilogue, GemmProblem, Problem, changed
from miopen_ir.model.sizes import Sizes

if TYPE_CHECKING:
    from miopen_ir.runtime import Device, Executable

_LARGEST_SHARE_OF_MEMORY = 1 / 4  # for an array with its gaps; there are two more arrays, and the scratch
_MOST_SPAN_TO_COPY = 2  # bytes of span for each byte of data; beyond that, it is quicker to pack first


@dataclass(frozen=True, eq=False)
class Call:
    """All that is needed to run an operation on any arrays of certain forms.

    If the result is empty, there is nothing to run, and so no `device` and no `executable`.
    """

    general: Problem
    """The problem that the kernels were compiled for. It may have run-time sizes."""
    options: Options
    result: Form
    device: Device | None = None
    executable: Executable | None = None
    stand_ins: Mapping[str, Form] = field(default_factory=dict)
    """The arrays that the kernels do not use where they are, each with the form of the one used in its place.

    The stand-in of an empty operand holds zeros, and any other is a packed copy.
    """
    size_class: SizeClass | None = None
    sizes: Sizes = field(default_factory=dict)
    """The values of the run-time sizes."""

    @staticmethod
    def at_sizes(
        size_class: SizeClass,
        sizes: Sizes,
        options: Options,
        result: Form,
        device: Device,
        stand_ins: Mapping[str, Form] | None = None,
    ) -> Call:
        executable = size_class.executable.at(sizes)
        device.check_fits({buffer.name: buffer.nbytes for buffer in executable.function.buffers})
        return Call(
            size_class.problem, options, result, device, executable, stand_ins or {}, size_class, sizes
        )

    @cached_property
    def problem(self) -> Problem:
        return problem_at(self.general, self.sizes) if self.sizes else self.general

    @cached_property
    def kernels(self) -> object:
        """A token that is the same for all calls that run the same kernels, at whatever sizes."""
        return self.executable and self.executable.kernels

    @cached_property
    def new_result(self) -> Callable[[], NDArray[Any]]:
        """A function that allocates a result on the host."""
        return allocator(self.result)


def plan_call(
    operation: Operation, forms: Mapping[str, Form], on_host: bool, has_alpha: bool, has_beta: bool
) -> Call:
    """Checks the arrays' forms, and finds or compiles their kernels. `on_host` is true for NumPy arrays."""
    keywords = dict(operation.keywords)
    how_to_run = {name: keywords.pop(name) for name in Keywords.__annotations__ if name in keywords}
    device_spec = how_to_run.pop("device", None)
    dynamic = dynamic_keyword(how_to_run.pop("dynamic", None))
    options = make_options(**how_to_run, constant_filter=operation.constant_filter)

    labels = dict(zip(forms, operation.labels))
    problem, result_shape, result_order = operation.read_shapes(forms, operation.settings, keywords)
    factors = {name: form for name, form in forms.items() if name not in (*VECTORS, RESIDUAL, RESULT)}
    dtype, filter_type = _operand_types(factors, labels)
    epilogue = _epilogue(operation, forms, has_alpha, has_beta)
    if operation.quantization:
        epilogue = replace(epilogue, requantization=requantization(operation.quantization, dtype, forms))
    problem = changed(problem, dtype=dtype, filter_type=filter_type, epilogue=epilogue)
    for name in forms.keys() & VECTORS:
        _check_form(labels[name], forms[name], problem.tensors[name].shape, problem.tensors[name].dtype)
    result = forms.get(RESULT) or packed_form(result_shape, result_order, numpy_type(problem.result.dtype))
    _check_form(RESULT, result, result_shape, problem.result.dtype)
    if RESIDUAL in forms:
        _check_residual(forms[RESIDUAL], result_shape, problem.result.dtype)
    if result.is_empty:
        return Call(problem, options, result)
    if may_overlap(result.shape, result.strides):
        raise ArgumentError(f"out overlaps itself: shape {result.shape}, strides {result.byte_strides}")

    device = runtime.open_device(device_spec, prove=False)
    # A sum of no terms is computed as a sum of one zero, so that its epilogue still runs.
    stand_ins = {
        name: form.packed()
        for name, form in forms.items()
        if form.is_empty or (on_host and _needs_packing(form, name == RESULT, device))
    }

    def laid_out(stand_ins: Mapping[str, Form]) -> Problem:
        used = {**forms, RESULT: result, **stand_ins}
        used[problem.result.name] = used.pop(RESULT)
        if RESIDUAL in used:
            used[RESIDUAL] = used[RESIDUAL].broadcast_to(result_shape)
        return _with_layouts(problem, {name: form for name, form in used.items() if name not in VECTORS})

    own = laid_out(stand_ins)
    family = Family.of(own, options, device, padding_follows_sizes=has_same_padding(operation))
    if family.wants_open_sizes(own, options, device, dynamic):
        copies = stand_ins | (_packed_copies(own, forms, result_shape, family.open_names) if on_host else {})
        packed = own if copies == stand_ins else laid_out(copies)
        if found := family.class_of(packed, options, device):
            return Call.at_sizes(*found, options, result, device, copies)
    return Call(own, options, result, device, load_problem(own, options, device), stand_ins)


def has_same_padding(operation: Operation) -> bool:
    return isinstance(operation.settings, tuple) and "same" in operation.settings


def _packed_copies(
    problem: Problem, forms: Mapping[str, Form], result_shape: tuple[int, ...], open_names: Collection[str]
) -> dict[str, Form]:
    """Stand-ins for the arrays whose strides do not follow from the run-time sizes, such as slices."""
    copies = {}
    for name, form in forms.items():
        tensor = problem.result if name == RESULT else problem.tensors[name]
        if not all(follows_sizes(tensor, dim) for dim in tuple(open_names) if dim in tensor.dims):
            copies[name] = (form.broadcast_to(result_shape) if name == RESIDUAL else form).packed()
    return copies


def _needs_packing(form: Form, is_result: bool, device: Device) -> bool:
    """Whether a NumPy array's gaps are in the way. A kernel's buffer holds the array's span, gaps and all."""
    if form.span_bytes <= form.data_bytes:
        return False
    if form.span_bytes > min(device.largest_buffer, device.memory * _LARGEST_SHARE_OF_MEMORY):
        return True
    if device.writes_in_place:
        return False
    # Copying a result's gaps back from the device would undo what another thread has written there meanwhile.
    return is_result or form.span_bytes > _MOST_SPAN_TO_COPY * form.data_bytes


def _operand_types(operands: Mapping[str, Form], labels: Mapping[str, str]) -> tuple[DType, DType | None]:
    """The type of the data, and that of the filter or B if it is a byte, whose sign may differ."""
    types = {name: form.element_type(labels[name]) for name, form in operands.items()}
    first, *others = types.values()  # The calls name the data first.
    if others and set(types.values()) <= {DType.I8, DType.U8} and not FILTERS.isdisjoint(operands):
        return first, others[0]
    if len(set(types.values())) > 1:
        found = " and ".join(f"{labels[name]} is {dtype.numpy_name}" for name, dtype in types.items())
        raise ArgumentError(f"the operands must have one type, but {found}")
    return first, None


def _epilogue(operation: Operation, forms: Mapping[str, Form], has_alpha: bool, has_beta: bool) -> Epilogue:
    if has_beta and RESULT not in forms:
        raise ArgumentError("beta scales what out holds, so it needs out=")
    epilogue = Epilogue(
        alpha=has_alpha,
        beta=has_beta,
        bias="bias" in forms,
        activation=operation.activation,
        residual=RESIDUAL in forms,
        residual_in_place=operation.residual_in_place,
    )
    if "bn_scale" not in forms:
        return epilogue
    epsilon = operation.epsilon
    if not isinstance(epsilon, Real) or not isfinite(epsilon) or epsilon < 0:
        raise ArgumentError(f"batch_norm.epsilon must be a number from 0 up, but is {epsilon!r}")
    return replace(epilogue, batch_norm=True, epsilon=float(epsilon))


def _check_form(label: str, form: Form, shape: tuple[int, ...], dtype: DType) -> None:
    if form.shape != shape:
        raise ArgumentError(f"{label} must have shape {shape}, but has {form.shape}")
    if form.dtype.name != dtype.numpy_name:
        raise ArgumentError(f"{label} must be {dtype.numpy_name}, but is {form.dtype}")


def _check_residual(form: Form, shape: tuple[int, ...], dtype: DType) -> None:
    fits = all(size in (1, wanted) for size, wanted in zip(reversed(form.shape), reversed(shape)))
    if len(form.shape) > len(shape) or not fits:
        raise ArgumentError(f"residual must broadcast to the result's shape {shape}, but has {form.shape}")
    _check_form(RESIDUAL, form, form.shape, dtype)


def _with_layouts(problem: Problem, forms: Mapping[str, Form]) -> Problem:
    """The problem with each of its tensors laid out as the form of the same name is."""
    strides = {}
    for name, form in forms.items():
        strides[name] = form.strides
        # A single matrix, or a batch of one, is broadcast over the problem's batch.
        if isinstance(problem, GemmProblem) and form.shape[:-2] != (problem.batch,):
            strides[name] = (0, *form.strides[-2:])
    problem = problem.with_strides(strides)

    shifted: dict[str, Any] = {}
    for name, form in forms.items():
        if form.lead:
            tensor = problem.tensors[name]
            order = tensor.layout.order
            strides_in_order = tuple(tensor.strides[tensor.dims.index(dim)] for dim in order)
            offset = tensor.offset + form.lead // tensor.dtype.itemsize
            shifted[f"{name}_layout"] = Layout(order, strides_in_order, offset)
    return changed(problem, **shifted)
