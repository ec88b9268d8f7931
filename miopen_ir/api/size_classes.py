"""Decides when a call goes over to run-time sizes, and which kernels then serve it.

Calls that differ only in their batch and their spatial sizes form a family. The first sizes of a family are
compiled in. Other sizes get kernels in which all that has differed so far is left open. Tiles that suit a few
pixels do not suit thousands, so a family may have a few such kernels, and each call takes the nearest.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import prod
from typing import TYPE_CHECKING

from miopen_ir.errors import ArgumentError
from miopen_ir.loader import load_problem, tuned_config
from miopen_ir.model.open_problems import open_sizes_among, openable_sizes, opened, sizes_for
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Problem
from miopen_ir.model.sizes import Sizes, evaluate, typical
from miopen_ir.support.integers import ceil_div

if TYPE_CHECKING:
    from miopen_ir.runtime import Device, Executable

MAX_CLASSES = 3
"""A family gets no more kernels than this for the sake of their tiles."""

CLASS_RATIO = 64
"""Tiles serve up to this many times more pixels, or fewer, than they were chosen for."""

# Below the first number of pixels and above the second, the best tiles hardly change.
FEW_PIXELS, MANY_PIXELS = 32, 4096

KEPT_FAMILIES = 1024
_VARYING_FIELDS = ("batch", "input_size", "m")


@dataclass(frozen=True, eq=False)
class SizeClass:
    """Kernels with run-time sizes, whose tiles were chosen for some number of pixels."""

    family: Family
    problem: Problem
    """The problem that they were compiled for, with its run-time sizes."""
    executable: Executable

    @cached_property
    def pixels(self) -> int:
        """A formula in the run-time sizes."""
        return _pixels(self.problem)

    def distance(self, pixels: int) -> float:
        """How many times more pixels these are, or fewer, than the tiles were chosen for."""
        fewer, more = sorted(
            min(max(count, FEW_PIXELS), MANY_PIXELS) for count in (typical(self.pixels), pixels)
        )
        return more / fewer

    def sizes_of(self, problem: Problem) -> Sizes | None:
        """The run-time sizes at which the kernels compute `problem`, if there are any."""
        sizes = sizes_for(self.problem, problem)
        return sizes if sizes and self.executable.general.accepts(sizes) else None

    def sizes_if_chosen_for(self, values: Sequence[int]) -> Sizes | None:
        """The run-time sizes for these values of the `openable_sizes`, if this is their nearest class.

        The family's first sizes belong to no class, since they have kernels of their own.
        """
        given = dict(zip(openable_sizes(self.problem), values))
        sizes = open_sizes_among(self.problem, given)
        if not sizes or given == self.family.first or not self.executable.general.accepts(sizes):
            return None
        nearest = self.family.classes_for(evaluate(self.pixels, sizes))
        return sizes if nearest and nearest[0] is self else None


@dataclass
class Family:
    first: Sizes | None = None
    """The sizes that are compiled in."""
    open_names: set[str] = field(default_factory=set)
    classes: list[SizeClass] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    @staticmethod
    def of(problem: Problem, options: Options, device: Device, padding_follows_sizes: bool) -> Family:
        ignored = [*_VARYING_FIELDS, *(["padding"] if padding_follows_sizes else [])]
        shared = [x for name, x in vars(problem).items() if name not in ignored and "layout" not in name]
        return _family((*shared, options, device))

    def wants_open_sizes(
        self, problem: Problem, options: Options, device: Device, dynamic: bool | None
    ) -> bool:
        """`dynamic` is the call's keyword. Sizes that someone has tuned for keep kernels of their own."""
        sizes = openable_sizes(problem)
        with self.lock:
            if dynamic is None:
                self.first = self.first or sizes
                if sizes == self.first or tuned_config(problem, options, device):
                    return False
                batch, *others = sizes
                if sizes[batch] != self.first[batch]:
                    self.open_names.add(batch)
                if any(sizes[name] != self.first[name] for name in others):
                    self.open_names.update(others)
            elif dynamic:
                self.open_names.update(sizes)
        return dynamic is not False

    def classes_for(self, pixels: int) -> list[SizeClass]:
        """The classes whose tiles may serve this many pixels, the nearest first."""
        is_full = len(self.classes) >= MAX_CLASSES
        near = [known for known in self.classes if is_full or known.distance(pixels) < CLASS_RATIO]
        return sorted(near, key=lambda known: known.distance(pixels))

    def class_of(self, problem: Problem, options: Options, device: Device) -> tuple[SizeClass, Sizes] | None:
        """Finds or compiles kernels with run-time sizes. None if the problem needs kernels of its own."""
        with self.lock:
            for known in self.classes_for(_pixels(problem)):
                if sizes := known.sizes_of(problem):
                    return known, sizes
            try:
                general = opened(problem, self.open_names, _typical_sizes(problem, self.open_names))
                new = SizeClass(self, general, load_problem(general, options, device))
            except ArgumentError:
                return None  # If the call itself is at fault, compiling for its own sizes says so.
            self.classes.append(new)
            sizes = new.sizes_of(problem)
            return (new, sizes) if sizes else None


@lru_cache(maxsize=KEPT_FAMILIES)
def _family(key: Hashable) -> Family:
    return Family()


def forget_families() -> None:
    _family.cache_clear()


def _pixels(problem: Problem) -> int:
    """The length of the GEMM's dimension that grows with the sizes."""
    if isinstance(problem, ConvProblem):
        image = problem.input_size if problem.transposed else problem.output_size
        return problem.batch * prod(image)
    return problem.batch * problem.m


def _typical_sizes(problem: Problem, names: set[str]) -> Sizes:
    """The sizes to choose tiles for: the problem's own, but scaled up to at least `FEW_PIXELS` pixels."""
    sizes = openable_sizes(problem)
    last = [name for name in sizes if name in names][-1]
    return sizes | {last: sizes[last] * ceil_div(FEW_PIXELS, _pixels(problem))}
