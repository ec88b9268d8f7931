"""Decides which compilation of a model serves a run, and when a model goes over to run-time sizes.

The first shapes are compiled in. Other shapes get a network whose batch, or whose every named size, is left
open. A program that cannot be built so is compiled for each set of shapes.
"""

from __future__ import annotations

import logging
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import NamedTuple

from miopen_ir.api.compiled_model import CompiledModel
from miopen_ir.errors import ArgumentError, Error
from miopen_ir.frontends.program import Specialization, TensorSpec
from miopen_ir.model.sizes import Sizes, typical
from miopen_ir.network.opening import batch_names, named_sizes, sizes_that_give, with_open_sizes

KEPT_COMPILATIONS = 8  # Each holds its own packed weights.
MAX_FAILURES = 2  # The first may be due to the sizes in hand, such as an image that a U-Net cannot halve.

CLASS_RATIO = 32
"""A network serves inputs up to this many times as large as those that its tiles were chosen for."""
MAX_CLASSES = 4
"""A model that has this many compilations gets no more for the sake of their tiles."""

log = logging.getLogger("miopen_ir")


class Served(NamedTuple):
    compiled: CompiledModel
    sizes: Sizes


class Compilations:
    """`dynamic` is the keyword of `load`."""

    def __init__(
        self,
        specs: Sequence[TensorSpec],
        compile: Callable[[Specialization], CompiledModel],
        dynamic: bool | None,
    ) -> None:
        self._specs, self._compile, self._dynamic = specs, compile, dynamic
        self._positions = named_sizes(specs)
        self._first: Specialization | None = None
        self._changed: frozenset[str] = frozenset()
        self._failures = Counter[frozenset[str]]()
        self._kept: dict[Hashable, CompiledModel] = {}
        self._compiling = threading.Lock()
        self.count = 0

    def serving(self, given: Specialization) -> Served:
        if served := self._find(given):
            return served
        with self._compiling:
            if served := self._find(given):
                return served
            compiled = self._compile_for(given)
            self._first, self.count = self._first or given, self.count + 1
            # The table is replaced and not changed, so that a run that finds its entry needs no lock.
            self._kept = dict([*self._kept.items(), (_key(compiled.given), compiled)][-KEPT_COMPILATIONS:])
            return Served(compiled, sizes_that_give(compiled.given, given) or {})

    def _find(self, given: Specialization) -> Served | None:
        kept, key = self._kept, _key(given)
        if key in kept:
            return Served(kept[key], {})
        usable = None
        for compiled in kept.values():  # An older one has fewer open sizes, and so is no slower.
            sizes = sizes_that_give(compiled.given, given)
            if sizes and _values(compiled.given) == _values(given) and compiled.accepts(sizes):
                usable = Served(compiled, sizes)
                if _elements(given) <= CLASS_RATIO * _elements(compiled.given):
                    return usable
        return usable if len(kept) >= MAX_CLASSES else None

    def _compile_for(self, given: Specialization) -> CompiledModel:
        changed = self._changed | {name for name in self._positions if self._has_changed(name, given)}
        failures: dict[frozenset[str], Exception] = {}
        for names in self._names_to_open(changed, given):
            try:
                compiled = with_open_sizes(self._specs, given, names, self._compile)
                if compiled.accepts(sizes_that_give(compiled.given, given) or {}):
                    break
                failures[names] = ArgumentError("the sizes in hand are too large")
            except Error as error:
                failures[names] = error
        else:
            compiled = self._compile(given)
        # Shapes that the program cannot take at all have raised their error by now, and leave no trace.
        self._changed = changed
        for names, cause in failures.items():
            log.info("%s cannot all be run-time sizes: %s", ", ".join(sorted(names)), cause)
            self._failures[names] += 1
        return compiled

    def _names_to_open(self, changed: frozenset[str], given: Specialization) -> list[frozenset[str]]:
        """The sets to try in turn. Once one side of an image has changed, the other is likely to follow."""
        if self._dynamic is False or any(0 in shape for shape in given.shapes.values()):
            return []
        every, batches = frozenset(self._positions), batch_names(self._specs)
        if self._dynamic:
            choices = [every, changed, every & batches]
        else:
            choices = [
                changed if changed <= batches else changed | (every - batches),
                changed,
                changed & batches,
            ]
        return [names for names in dict.fromkeys(choices) if names and self._failures[names] < MAX_FAILURES]

    def _has_changed(self, name: str, given: Specialization) -> bool:
        first = self._first.shapes if self._first else {}
        both = first.keys() & given.shapes.keys()
        return any(first[x][dim] != given.shapes[x][dim] for x, dim in self._positions[name] if x in both)


def _elements(given: Specialization) -> int:
    return sum(prod(map(typical, shape)) for shape in given.shapes.values())


def _values(given: Specialization) -> Hashable:
    return tuple((name, array.shape, array.tobytes()) for name, array in given.values.items())


def _key(given: Specialization) -> Hashable:
    return tuple(given.shapes.items()), _values(given)
