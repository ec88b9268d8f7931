"""One function of a launch plan, built for a device: the part that all routes share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from miopen_ir.errors import ArgumentError
from miopen_ir.model.plan import Buffer, Function, Launch
from miopen_ir.model.sizes import Sizes

Arrays = Mapping[str, NDArray[Any]]
"""The memory of a function's buffers, by name. Each array is contiguous, and its shape does not matter."""

Scalars = Mapping[str, float]

Prepared = Mapping[str, Any]
"""The scratch buffers that the `prepare` launches have filled, by name. Only their route looks inside."""

RunAgain = Callable[[Sequence[NDArray[Any]], NDArray[Any]], None]
"""Runs a function on the memory of some operands and of the result. All else was bound beforehand."""

NO_SCALARS: Scalars = MappingProxyType({})

KEPT_SCRATCH_BYTES = 256 * 2**20
"""The most scratch memory that a route keeps from one run for the next."""


class Stage(NamedTuple):
    """Some of a function's launches, and the buffers that they use."""

    launches: Sequence[Launch]
    arguments: Sequence[Buffer]
    """The buffers that the caller supplies."""
    scratch: Mapping[str, int]
    """The bytes of each buffer that the runtime must supply, largest first."""


class Stages:
    """The stages of a function. Each is worked out on first use, since a caller seldom needs them all."""

    def __init__(self, function: Function) -> None:
        self.function = function

    @cached_property
    def whole(self) -> Stage:
        return _stage(self.function, self.function.launches)

    @cached_property
    def preparation(self) -> Stage:
        return _stage(self.function, [launch for launch in self.function.launches if launch.prepare])

    @cached_property
    def rest(self) -> Stage:
        """The launches after the preparation. Its scratch leaves out what that has filled."""
        stage = self._after_preparation
        unprepared = {name: size for name, size in stage.scratch.items() if name not in self.prepared}
        return stage._replace(scratch=unprepared)

    @cached_property
    def prepared(self) -> dict[str, int]:
        """The bytes of each scratch buffer that the preparation leaves for the rest."""
        used_later = self._after_preparation.scratch
        return {name: size for name, size in self.preparation.scratch.items() if name in used_later}

    @cached_property
    def _after_preparation(self) -> Stage:
        return _stage(self.function, [launch for launch in self.function.launches if not launch.prepare])


class Executable(ABC):
    """A function that is ready to run, also from several threads at once.

    The launches that a plan marks with `prepare` depend only on constants. A caller either runs the `whole`
    function each time, or calls `prepare` once and passes its result to each run, which then does the `rest`.
    """

    def __init__(self, function: Function) -> None:
        self.general = function
        """The function as its plan has it, with its run-time sizes still open."""
        self.kernels = object()
        """A token that the results of `at` share. Executables with one token can share their `prepare`."""
        self._set_function(function)

    def at(self, sizes: Sizes) -> Self:
        """The same kernels at other run-time sizes. Nothing is built again."""
        resized = copy(self)
        resized._set_function(self.general.at(sizes))
        return resized

    def _set_function(self, function: Function) -> None:
        self.function = function
        self._stages = Stages(function)

    def run(self, arrays: Arrays, scalars: Scalars = NO_SCALARS, prepared: Prepared | None = None) -> float:
        """Runs the function, and returns the seconds that its kernels took. The results land in `arrays`.

        An element of a result that no kernel writes keeps its value, so a check can find such elements.
        """
        arguments = [buffer for buffer in self.function.buffers if buffer.role != "scratch"]
        return self._run_timed(_checked(arguments, arrays), scalars, prepared)

    def prepare(self, arrays: Arrays) -> Prepared:
        """Runs the `prepare` launches. `arrays` needs only the constants that they read."""
        return self._prepare(_checked(self._stages.preparation.arguments, arrays))

    @abstractmethod
    def run_unchecked(self, arrays: Arrays, scalars: Scalars, prepared: Prepared | None) -> object:
        """A quicker `run`, for arrays that are known to fit their buffers and not to overlap.

        It is not timed, and it does not keep what a buffer with the role `out` held before.
        """

    @abstractmethod
    def bind(
        self, constants: Arrays, prepared: Prepared, operands: Sequence[str], result: str
    ) -> RunAgain | None:
        """Binds all buffers but the named ones, once. None if that is no quicker than `run_unchecked`."""

    @abstractmethod
    def _run_timed(self, arrays: Arrays, scalars: Scalars, prepared: Prepared | None) -> float:
        """The route's part of `run`."""

    @abstractmethod
    def _prepare(self, arrays: Arrays) -> Prepared:
        """The route's part of `prepare`."""


def _stage(function: Function, launches: Sequence[Launch]) -> Stage:
    names = {name for launch in launches for name in launch.args}
    used = [buffer for buffer in function.buffers if buffer.name in names]
    arguments = [buffer for buffer in used if buffer.role != "scratch"]
    scratch = [buffer for buffer in used if buffer.role == "scratch"]
    scratch.sort(key=lambda buffer: buffer.nbytes, reverse=True)
    return Stage(launches, arguments, {buffer.name: buffer.nbytes for buffer in scratch})


def _checked(buffers: Sequence[Buffer], arrays: Arrays) -> Arrays:
    """The arrays of `buffers`, checked. An operand that overlaps another array is replaced by a copy."""
    checked: dict[str, NDArray[Any]] = {}
    results_first = sorted(buffers, key=lambda buffer: buffer.role == "in")
    for buffer in results_first:
        array = _checked_array(buffer, arrays.get(buffer.name))
        overlapped = [name for name, other in checked.items() if np.may_share_memory(array, other)]
        if overlapped and buffer.role != "in":
            raise ArgumentError(f"buffers '{overlapped[0]}' and '{buffer.name}' are written, and overlap")
        checked[buffer.name] = array.copy() if overlapped else array
    return checked


def _checked_array(buffer: Buffer, array: object) -> NDArray[Any]:
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"buffer '{buffer.name}' needs a NumPy array")
    if array.dtype.name != buffer.dtype.numpy_name or not array.dtype.isnative:
        raise ArgumentError(f"buffer '{buffer.name}' holds {buffer.dtype.numpy_name}, not {array.dtype}")
    if not array.flags.c_contiguous or not array.flags.aligned or array.size < buffer.elements:
        raise ArgumentError(
            f"buffer '{buffer.name}' needs {buffer.elements} contiguous, aligned elements, "
            f"but its array has shape {array.shape} and strides {array.strides}"
        )
    if buffer.role != "in" and not array.flags.writeable:
        raise ArgumentError(f"buffer '{buffer.name}' is written, but its array is read-only")
    return array
