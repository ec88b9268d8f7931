"""From the shapes and settings of a convolution call to its problem."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from miopen_ir.api.forms import Form, axis_order
from miopen_ir.api.keywords import ConvKeywords, integer, padding_pairs, per_axis, refuse_unknown
from miopen_ir.api.operation import Shapes
from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import ConvProblem, Direction


class Settings(NamedTuple):
    """A convolution's `Operation.settings`, as the caller gave them, and not yet checked.

    `result_shape` is a backward call's `input_shape` or `filter_shape`.
    """

    direction: Direction
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    groups: Any = 1
    transposed: bool = False
    output_padding: Any = 0
    result_shape: Any = None


def read_conv_shapes(
    forms: Mapping[str, Form], given: tuple[Any, ...], keywords: Mapping[str, Any]
) -> Shapes:
    """Checks that the shapes fit each other. `given` has the first fields of a `Settings`."""
    settings = Settings(*given)
    refuse_unknown(keywords, ConvKeywords.__annotations__)
    for name, cast in keywords.items():
        if name.endswith("_cast") and cast is not None and not isinstance(cast, str):
            raise ArgumentError(f"{name} must be a type's name, such as 'fp8', but is {cast!r}")
    keywords = {**keywords, "flip": bool(keywords.get("flip"))}
    if settings.direction is Direction.BACKWARD_BIAS:
        dy = forms["output"].shape
        _check_rank("dy", dy)
        # Any convolution with an output of this shape will do. The simplest has a filter of one tap.
        _, channels, *pixels = dy
        pointwise_filter = (channels, channels, *(1 for _ in pixels))
        return Shapes(_problem(dy, pointwise_filter, settings, keywords, "dy", "dy"), (channels,), (0,))
    x_label, x = _shape_of("input", "x", forms, settings)
    w_label, w = _shape_of("filter", "w", forms, settings)
    problem = _problem(x, w, settings, keywords, x_label, w_label)
    y = (x[0], *problem.output_shape[1:])
    if "output" in forms and forms["output"].shape != y:
        raise ArgumentError(
            f"dy has shape {forms['output'].shape}, but {x_label} {x} and {w_label} {w} give {y} with "
            f"stride {problem.stride}, padding {problem.padding} and dilation {problem.dilation}"
        )
    result_shape = {"output": y, "input": x, "filter": w}[problem.result_name]
    return Shapes(problem, result_shape, axis_order(forms.get("input") or forms["output"]))


def _shape_of(
    name: str, label: str, forms: Mapping[str, Form], settings: Settings
) -> tuple[str, tuple[int, ...]]:
    """What the caller calls this tensor, and its shape. If it is the result, the caller gave only that."""
    if name in forms:
        return label, forms[name].shape
    label = f"{name}_shape"
    if not isinstance(settings.result_shape, tuple):
        raise ArgumentError(f"{label} must be a sequence of sizes, but is {settings.result_shape!r}")
    return label, tuple(integer(label, size) for size in settings.result_shape)


def _check_rank(label: str, shape: tuple[int, ...]) -> None:
    if not 3 <= len(shape) <= 5:
        raise ArgumentError(f"{label} must be (N, C, *spatial) with 1 to 3 spatial axes, but is {shape}")


def _problem(
    x: tuple[int, ...],
    w: tuple[int, ...],
    settings: Settings,
    keywords: Mapping[str, Any],
    x_label: str,
    w_label: str,
) -> ConvProblem:
    _check_rank(x_label, x)
    if len(w) != len(x):
        raise ArgumentError(f"{x_label} {x} and {w_label} {w} must have the same number of dimensions")
    rank = len(x) - 2
    groups = integer("groups", settings.groups)
    transposed = bool(settings.transposed)
    if groups < 1:
        raise ArgumentError(f"groups must be at least 1, but is {groups}")
    takes = w[0] if transposed else w[1] * groups
    if x[1] != takes:
        in_groups = f" in {groups} groups" if groups > 1 else ""
        raise ArgumentError(f"{x_label} {x} has {x[1]} channels, but {w_label} {w}{in_groups} takes {takes}")
    stride = per_axis("stride", settings.stride, rank)
    dilation = per_axis("dilation", settings.dilation, rank)
    output_padding = per_axis("output_padding", settings.output_padding, rank)
    if not isinstance(settings.padding, str):
        padding = padding_pairs(settings.padding, rank)
    elif settings.padding not in ("same", "valid"):
        raise ArgumentError(f"padding '{settings.padding}' is neither 'same' nor 'valid'")
    elif settings.padding == "valid" or min(stride) < 1:  # `ConvProblem` refuses such a stride.
        padding = ()
    else:
        reach = [step * (size - 1) + 1 for size, step in zip(w[2:], dilation)]
        padding, output_padding = _same_padding(x[2:], reach, stride, output_padding, transposed)
    return ConvProblem(
        batch=x[0] or 1,
        in_channels=x[1],
        out_channels=w[1] * groups if transposed else w[0],
        input_size=x[2:],
        filter_size=w[2:],
        stride=stride,
        dilation=dilation,
        padding=padding,
        groups=groups,
        direction=settings.direction,
        transposed=transposed,
        output_padding=output_padding,
        **keywords,
    )


def _same_padding(
    sizes: Sequence[int],
    reach: Sequence[int],
    stride: Sequence[int],
    output_padding: tuple[int, ...],
    transposed: bool,
) -> tuple[tuple[tuple[int, int], ...], tuple[int, ...]]:
    """The padding and output padding that give `ceil(size / stride)` pixels, or transposed `size * stride`.

    `reach` is the number of pixels that the dilated filter covers along each axis.
    """
    pairs, extras = [], []
    for size, covered, step, extra in zip(sizes, reach, stride, output_padding):
        if transposed:
            total = covered + extra - step
            if total < 0:  # The padding of a transposed convolution crops, but here the output is too short.
                extra -= total
        else:
            outputs = (size + step - 1) // step
            total = (outputs - 1) * step + covered - size
        total = max(total, 0)
        pairs.append((total // 2, total - total // 2))
        extras.append(extra)
    return tuple(pairs), tuple(extras)
