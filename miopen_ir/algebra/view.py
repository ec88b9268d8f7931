"""A chain of transform layers over a buffer, built by dimension name.

    View.of(c=2, h=5).pad(h=(1, 1)).embed(hpad={"y": (3, 1), "ho": (5, 1)}).merge(k=["c", "y"], n=["ho"])

is the 6x5 matrix of a 1-D convolution. Its element (k, n) lies at `(k floordiv 3, k mod 3 + n - 1)`, and
reads as zero where the second of these leaves `h`. Dimensions that a step does not name pass through.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from miopen_ir.algebra.access import Access, dimension_vars
from miopen_ir.algebra.expr import Expr
from miopen_ir.algebra.transform import Kind, Transform, TransformMap
from miopen_ir.errors import ArgumentError


@dataclass(frozen=True)
class _Step:
    """A transform whose dimensions have no positions yet."""

    kind: Kind
    parameters: Sequence[int]
    upper: Mapping[str, int]
    lower: Sequence[str]


@dataclass(frozen=True)
class View:
    base: tuple[tuple[str, int], ...]
    layers: tuple[TransformMap, ...] = ()  # from the buffer upwards

    @staticmethod
    def of(**sizes: int) -> View:
        return View(tuple(sizes.items()))

    @property
    def sizes(self) -> dict[str, int]:
        if not self.layers:
            return dict(self.base)
        return dict(zip(self.layers[-1].upper_names, self.layers[-1].upper_shape))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    def size(self, name: str) -> int:
        if name not in self.sizes:
            raise ArgumentError(f"no dimension is named '{name}'; there are {', '.join(self.names)}")
        return self.sizes[name]

    def pad(self, suffix: str = "pad", together: bool = True, /, **amounts: tuple[int, int]) -> View:
        """Adds zeros before and after each dimension, whose name gains `suffix`.

        `together` changes only how the layer prints: as one Pad of all these dimensions, or as one for each.
        """
        groups = [list(amounts)] if together else [[name] for name in amounts]
        steps = []
        for names in groups:
            upper = {name + suffix: self.size(name) + sum(amounts[name]) for name in names}
            steps.append(_Step(Kind.PAD, [n for name in names for n in amounts[name]], upper, names))
        return self._layer(steps)

    def slice(self, suffix: str = "slice", /, **bounds: tuple[int, int]) -> View:
        """Keeps `[begin, end)` of each dimension, whose name gains `suffix`."""
        upper = {name + suffix: end - begin for name, (begin, end) in bounds.items()}
        parameters = [number for pair in bounds.values() for number in pair]
        return self._layer([_Step(Kind.SLICE, parameters, upper, [*bounds])])

    def embed(
        self, offsets: Mapping[str, int] | None = None, /, **parts: Mapping[str, tuple[int, int]]
    ) -> View:
        """Replaces each dimension with new ones, which are given as `name: (size, stride)`.

        The old coordinate is the sum of the new ones times their strides, plus its entry in `offsets`.
        """
        steps = []
        for name, uppers in parts.items():
            offset = (offsets or {}).get(name, 0)
            parameters = [stride for _, stride in uppers.values()]
            if offset != 0:
                parameters.append(offset)
            steps.append(_Step(Kind.EMBED, parameters, {n: size for n, (size, _) in uppers.items()}, [name]))
        return self._layer(steps)

    def unmerge(self, /, **parts: Mapping[str, int]) -> View:
        """Splits each dimension into new ones of the given sizes, slowest first."""
        return self._layer([_Step(Kind.UNMERGE, [*new.values()], new, [name]) for name, new in parts.items()])

    def merge(self, /, **groups: Sequence[str]) -> View:
        """Joins dimensions, slowest first. A group of one is renamed, and an empty one has size 1.

        If the groups cover every dimension, they also give the order of the result.
        """
        steps = []
        for name, lowers in groups.items():
            sizes = [self.size(lower) for lower in lowers]
            upper = {name: prod(sizes)}
            if not lowers:
                steps.append(_Step(Kind.ADD_DIM, [1], upper, lowers))
            elif len(lowers) == 1:
                steps.append(_Step(Kind.PASS_THROUGH, [], upper, lowers))
            else:
                steps.append(_Step(Kind.MERGE, sizes, upper, lowers))
        covers_all = sum(map(len, groups.values())) == len(self.sizes)
        return self._layer(steps, in_given_order=covers_all)

    def add_dim(self, /, **sizes: int) -> View:
        """Adds leading dimensions along which the view repeats."""
        return self._layer([_Step(Kind.ADD_DIM, [size], {name: size}, []) for name, size in sizes.items()])

    def broadcast(self, /, **sizes: int) -> View:
        """Gives each dimension a new size, over which its elements repeat in a cycle."""
        steps = [
            _Step(Kind.BROADCAST, [self.size(name)], {name: size}, [name]) for name, size in sizes.items()
        ]
        return self._layer(steps)

    def pick(self, /, **coordinates: int) -> View:
        """Removes each dimension, and keeps only what lies at the given coordinate of it."""
        steps = [_Step(Kind.CONST_DIM, [at, self.size(name)], {}, [name]) for name, at in coordinates.items()]
        return self._layer(steps)

    def _layer(self, steps: Sequence[_Step], in_given_order: bool = False) -> View:
        named = [name for step in steps for name in step.lower]
        for name in named:
            self.size(name)  # This refuses an unknown name.
            if named.count(name) > 1:
                raise ArgumentError(f"the dimension '{name}' is used twice in one step")
        untouched = [(name, size) for name, size in self.sizes.items() if name not in named]
        steps = [*steps, *(_Step(Kind.PASS_THROUGH, [], {name: size}, [name]) for name, size in untouched)]

        def place(step: _Step, index: int) -> int:
            """A new dimension stands where the one that it comes from stood."""
            if in_given_order or not step.lower:
                return -1
            return self.names.index(step.lower[index if len(step.lower) == len(step.upper) else 0])

        uppers = [(place(s, i), name, size) for s in steps for i, (name, size) in enumerate(s.upper.items())]
        uppers.sort(key=lambda upper: upper[0])
        names = [name for _, name, _ in uppers]
        if len(set(names)) != len(names):
            raise ArgumentError(f"the dimension names {names} repeat a name")
        transforms = [
            Transform(
                step.kind,
                tuple(step.parameters),
                tuple(step.upper),
                tuple(map(names.index, step.upper)),
                tuple(step.lower),
                tuple(map(self.names.index, step.lower)),
            )
            for step in steps
        ]
        transforms.sort(key=lambda transform: transform.upper_dims)
        layer = TransformMap(tuple(transforms), tuple(size for _, _, size in uppers), self.shape)
        return View(self.base, (*self.layers, layer))

    def access(self) -> Access:
        """The buffer's coordinates, and the checks, in variables named after the view's dimensions."""
        names, shape = [name for name, _ in self.base], [size for _, size in self.base]
        variables = dimension_vars(shape, names)
        access = Access(tuple(map(Expr.of, variables)))
        for layer in self.layers:
            uppers = dimension_vars(layer.upper_shape, layer.upper_names)
            lower = layer.apply([Expr.of(variable) for variable in uppers])
            access = access.substitute(dict(zip(variables, lower)), layer.checks(lower))
            variables = uppers
        return access
