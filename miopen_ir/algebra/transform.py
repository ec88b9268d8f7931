"""Coordinate transforms. Each maps upper coordinates, those of its result, to lower ones.

Merge is division and remainder, and Broadcast is a remainder. All the others are embeds: a constant plus
strides times coordinates.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from math import prod

from miopen_ir.algebra.access import Access, Check, dimension_vars
from miopen_ir.algebra.expr import Expr
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import packed_strides
from miopen_ir.model.sizes import is_dynamic


class Kind(StrEnum):
    PASS_THROUGH = "PassThrough"
    PAD = "Pad"  # before, after, for each dimension
    SLICE = "Slice"  # begin, end, for each dimension
    EMBED = "Embed"  # a stride for each upper dimension, and perhaps a constant
    UNMERGE = "Unmerge"  # the upper sizes
    MERGE = "Merge"  # the lower sizes
    ADD_DIM = "AddDim"  # the upper size
    BROADCAST = "Broadcast"  # the lower sizes
    CONST_DIM = "ConstDim"  # the one coordinate in use, and the lower size


@dataclass(frozen=True)
class Transform:
    kind: Kind
    parameters: tuple[int, ...]
    upper_names: tuple[str, ...]
    upper_dims: tuple[int, ...]
    lower_names: tuple[str, ...]
    lower_dims: tuple[int, ...]

    def __post_init__(self) -> None:
        uppers, lowers = len(self.upper_dims), len(self.lower_dims)
        if (len(self.upper_names), len(self.lower_names)) != (uppers, lowers):
            raise ArgumentError(f"{self}: each dimension needs exactly one name")
        # For each kind: its upper and lower dimensions, and the numbers of parameters that it may have.
        wanted_uppers, wanted_lowers, counts = {
            Kind.PASS_THROUGH: (uppers, uppers, [0]),
            Kind.PAD: (uppers, uppers, [2 * uppers]),
            Kind.SLICE: (uppers, uppers, [2 * uppers]),
            Kind.EMBED: (uppers, 1, [uppers, uppers + 1]),
            Kind.UNMERGE: (uppers, 1, [uppers]),
            Kind.MERGE: (1, max(lowers, 1), [lowers]),
            Kind.ADD_DIM: (1, 0, [1]),
            Kind.BROADCAST: (uppers, uppers, [uppers]),
            Kind.CONST_DIM: (0, lowers, [2 * lowers]),
        }[self.kind]
        if self.kind is not Kind.CONST_DIM:
            wanted_uppers = max(wanted_uppers, 1)
        if (uppers, lowers) != (wanted_uppers, wanted_lowers):
            raise ArgumentError(f"{self}: {self.kind} cannot map {uppers} upper dimensions to {lowers} lower")
        if len(self.parameters) not in counts:
            raise ArgumentError(f"{self}: {self.kind} takes {counts[0]} parameters here")

    def apply(self, upper: Sequence[Expr]) -> list[Expr]:
        """The lower coordinates, from this transform's own upper ones."""
        parameters = self.parameters
        match self.kind:
            case Kind.PASS_THROUGH:
                return list(upper)
            case Kind.PAD:
                return [value - before for value, before in zip(upper, parameters[::2])]
            case Kind.SLICE:
                return [value + begin for value, begin in zip(upper, parameters[::2])]
            case Kind.EMBED:
                constant = parameters[-1] if len(parameters) > len(upper) else 0
                return [Expr.sum(zip(upper, parameters), constant)]
            case Kind.UNMERGE:
                return [Expr.sum(zip(upper, packed_strides(parameters)))]
            case Kind.MERGE:
                top, *rest = (upper[0] // stride for stride in packed_strides(parameters))
                return [top, *(digit % size for digit, size in zip(rest, parameters[1:]))]
            case Kind.ADD_DIM:
                return []
            case Kind.BROADCAST:
                return [value % size for value, size in zip(upper, parameters)]
            case Kind.CONST_DIM:
                return [Expr.of(value) for value in parameters[::2]]

    def check_sizes(self, upper: Sequence[int], lower: Sequence[int]) -> None:
        pairs = list(zip(self.parameters[::2], self.parameters[1::2]))
        wanted_upper, wanted_lower = list(upper), list(lower)
        match self.kind:
            case Kind.PASS_THROUGH:
                wanted_upper = list(lower)
            case Kind.PAD:
                if any(amount < 0 for amount in self.parameters):
                    raise ArgumentError(f"{self}: padding cannot be negative")
                wanted_upper = [size + sum(pair) for size, pair in zip(lower, pairs)]
            case Kind.SLICE:
                if not all(0 <= begin < end <= size for (begin, end), size in zip(pairs, lower)):
                    raise ArgumentError(f"{self}: the slice does not lie within the sizes {list(lower)}")
                wanted_upper = [end - begin for begin, end in pairs]
            case Kind.UNMERGE:
                wanted_upper, wanted_lower = list(self.parameters), [prod(self.parameters)]
            case Kind.MERGE:
                wanted_upper, wanted_lower = [prod(self.parameters)], list(self.parameters)
            case Kind.ADD_DIM:
                wanted_upper = list(self.parameters)
            case Kind.BROADCAST:
                wanted_lower = list(self.parameters)
            case Kind.CONST_DIM:
                if not all(0 <= value < size for value, size in pairs):
                    raise ArgumentError(f"{self}: each coordinate must lie within its size")
                wanted_lower = [size for _, size in pairs]
        for side, wanted, actual in (("lower", wanted_lower, lower), ("upper", wanted_upper, upper)):
            if wanted != list(actual):
                raise ArgumentError(f"{self}: the {side} sizes should be {wanted}, but are {list(actual)}")

    def __str__(self) -> str:
        def side(names: Sequence[str], dims: Sequence[int]) -> str:
            return "[" + ", ".join(f'"{name}"' for name in names) + f"] at {list(dims)}"

        parameters = "{" + ", ".join(map(str, self.parameters)) + "}" if self.parameters else ""
        upper, lower = side(self.upper_names, self.upper_dims), side(self.lower_names, self.lower_dims)
        return f"{self.kind}{parameters} {upper} -> {lower}"


@dataclass(frozen=True)
class TransformMap:
    """One layer of a view: transforms that cover each upper and each lower dimension exactly once."""

    transforms: tuple[Transform, ...]
    upper_shape: tuple[int, ...]
    lower_shape: tuple[int, ...]

    def __post_init__(self) -> None:
        for side, shape in (("upper", self.upper_shape), ("lower", self.lower_shape)):
            named = self._dims_and_names(side)
            dims, names = [dim for dim, _ in named], [name for _, name in named]
            if dims != list(range(len(shape))):
                raise ArgumentError(
                    f"the transforms cover the {side} dimensions {dims}, but {len(shape)} need covering, "
                    "each once"
                )
            if any(size < 1 for size in shape):
                raise ArgumentError(f"the {side} sizes {list(shape)} must be static and at least 1")
            if len(set(names)) != len(names):
                raise ArgumentError(f"the {side} names {list(names)} repeat a name")
        for transform in self.transforms:
            transform.check_sizes(
                [self.upper_shape[dim] for dim in transform.upper_dims],
                [self.lower_shape[dim] for dim in transform.lower_dims],
            )

    def _names(self, side: str) -> tuple[str, ...]:
        return tuple([name for _, name in self._dims_and_names(side)])

    def _dims_and_names(self, side: str) -> list[tuple[int, str]]:
        if side == "upper":
            return sorted([pair for t in self.transforms for pair in zip(t.upper_dims, t.upper_names)])
        return sorted([pair for t in self.transforms for pair in zip(t.lower_dims, t.lower_names)])

    @cached_property
    def is_dynamic(self) -> bool:
        """Whether it has a run-time size."""
        parameters = (number for transform in self.transforms for number in transform.parameters)
        return is_dynamic(*self.upper_shape, *self.lower_shape, *parameters)

    @cached_property
    def upper_names(self) -> tuple[str, ...]:
        return self._names("upper")

    @cached_property
    def lower_names(self) -> tuple[str, ...]:
        return self._names("lower")

    @cached_property
    def access(self) -> Access:
        """The lower coordinates and their checks, in the `dimension_vars` of the upper shape."""
        lower = self.apply([Expr.of(dim) for dim in dimension_vars(self.upper_shape)])
        return Access(tuple(lower), tuple(self.checks(lower)))

    def apply(self, upper: Sequence[Expr]) -> list[Expr]:
        lower: dict[int, Expr] = {}
        for transform in self.transforms:
            lower.update(zip(transform.lower_dims, transform.apply([upper[d] for d in transform.upper_dims])))
        return [lower[dim] for dim in range(len(self.lower_shape))]

    def checks(self, lower: Sequence[Expr]) -> list[Check]:
        """A lower coordinate needs a check exactly when its range can leave its dimension."""
        checks = map(Check, lower, self.lower_shape, self.lower_names)
        return [check for check in checks if check.needed]
