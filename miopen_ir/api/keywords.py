"""The keywords that the calls share, and how each kind of argument is read."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, TypedDict, TypeVar

from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from miopen_ir.runtime import DeviceSpec
    from miopen_ir.runtime.opencl.device_arrays import DeviceArray

Array: TypeAlias = "NDArray[Any] | DeviceArray"
ArrayT = TypeVar("ArrayT", "NDArray[Any]", "DeviceArray")
PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | Sequence[int]] | Literal["valid", "same"]


class BatchNorm(NamedTuple):
    """`(y - mean) / sqrt(variance + epsilon) * scale + shift`, with float32 values for each channel."""

    scale: Array
    shift: Array
    mean: Array
    variance: Array
    epsilon: float = 1e-5


class Keywords(TypedDict, total=False):
    """How and where to run."""

    workspace_limit: int | None  # bytes of scratch; 0 always works
    arch: str | None
    perf_config: str | None
    winograd: bool
    matrix_instructions: bool | None  # a GPU's; None: those of a real GPU
    device: DeviceSpec
    dynamic: bool | None  # whether the batch and the spatial sizes are run-time sizes; None: once they vary


class ConvKeywords(Keywords, total=False):
    """The convolutions' own keywords. A cast rounds an operand to a narrower type, such as "fp8"."""

    flip: bool  # true convolution, where the default is cross-correlation
    input_cast: str | None
    filter_cast: str | None
    output_cast: str | None


def refuse_unknown(keywords: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(keywords) - set(known)):
        raise ArgumentError(f"unknown keyword '{unknown[0]}'")


def make_options(
    arch: str | None = None,
    perf_config: str | None = None,
    workspace_limit: int | None = None,
    winograd: bool = True,
    constant_filter: bool = False,
    num_cu: int | None = None,
    matrix_instructions: bool | None = None,
) -> Options:
    """The compiler's options for these keywords, which are checked."""
    for name, text in (("arch", arch), ("perf_config", perf_config)):
        if text is not None and not isinstance(text, str):
            raise ArgumentError(f"{name} must be a string, but is {text!r}")
    if workspace_limit is not None:
        workspace_limit = integer("workspace_limit", workspace_limit)
        if workspace_limit < 0:
            raise ArgumentError(f"workspace_limit must be 0 or more bytes, but is {workspace_limit}")
    if isinstance(winograd, str):  # Any text, even "no", would count as true.
        raise ArgumentError(f"winograd must be True or False, but is {winograd!r}")
    if matrix_instructions not in (True, False, None):
        raise ArgumentError(
            f"matrix_instructions must be True, False or None, but is {matrix_instructions!r}"
        )
    return Options(
        arch=arch,
        num_cu=None if num_cu is None else integer("num_cu", num_cu),
        perf_config=perf_config,
        workspace_limit=workspace_limit,
        winograd=bool(winograd),
        constant_filter=bool(constant_filter),
        matrix_instructions=None if matrix_instructions is None else bool(matrix_instructions),
    )


def dynamic_keyword(value: object) -> bool | None:
    if value not in (None, True, False):
        raise ArgumentError(f"dynamic must be True, False or None, but is {value!r}")
    return None if value is None else bool(value)


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} takes integers, but has {value!r}") from None


def per_axis(name: str, value: object, rank: int) -> tuple[int, ...]:
    """An integer for each of `rank` spatial axes, from one for all or one for each."""
    return tuple(integer(name, item) for item in _one_per_axis(name, value, rank))


def padding_pairs(value: object, rank: int) -> tuple[tuple[int, int], ...]:
    """The padding before and after each spatial axis."""
    pairs = []
    for item in _one_per_axis("padding", value, rank):
        pair = item if isinstance(item, tuple) else (item, item)
        if len(pair) != 2:
            raise ArgumentError(f"padding for one axis is an int or (before, after), but is {item}")
        pairs.append((integer("padding", pair[0]), integer("padding", pair[1])))
    return tuple(pairs)


def _one_per_axis(name: str, value: object, rank: int) -> tuple[object, ...]:
    items = value if isinstance(value, tuple) else (value,)
    if len(items) not in (1, rank):
        axes = "1 spatial axis" if rank == 1 else f"{rank} spatial axes"
        raise ArgumentError(f"{name} {value} has {len(items)} entries, but the arrays have {axes}")
    return items * rank if len(items) == 1 else items


def frozen(value: Any) -> Any:
    """Lists and arrays as tuples, so that they can be part of a cache key."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(frozen, value)) if isinstance(value, list | tuple | range) else value
