"""One function of a launch plan, built as a library."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from miopen_ir.errors import ArgumentError
from miopen_ir.model.network import side_by_side
from miopen_ir.model.plan import Function, Scalar
from miopen_ir.runtime.executable import (
    KEPT_SCRATCH_BYTES,
    NO_SCALARS,
    Arrays,
    Executable,
    Prepared,
    RunAgain,
    Scalars,
    Stage,
    Stages,
)
from miopen_ir.runtime.native.launches import Block, LaunchList, address_of, distinct_sizes, kernel_in

_of_this_thread = threading.local()


def _borrow_scratch(size: int) -> Block:
    """A thread runs one function at a time, so all its functions can use the same scratch memory."""
    block: Block | None = getattr(_of_this_thread, "scratch", None)
    if block is None or block.size < size:
        block = Block({"scratch": size})
        if size <= KEPT_SCRATCH_BYTES:
            _of_this_thread.scratch = block
    return block


class _Runnable:
    """A stage's launches. Their table has the `given` buffers, the scratch, the scalars and the sizes."""

    def __init__(
        self,
        runner: ctypes.CDLL,
        library: ctypes.CDLL,
        stage: Stage,
        given: Sequence[str],
        scalars: Sequence[Scalar],
    ) -> None:
        self.given, self._scalars = given, scalars
        names = [*given, *stage.scratch, *(scalar.name for scalar in scalars)]
        self._sizes = distinct_sizes(stage.launches)
        launches = [(library, launch) for launch in stage.launches]
        self._launches = LaunchList(runner, launches, [*names, *self._sizes])
        self._scratch_offsets, self._scratch_size = side_by_side(stage.scratch.values())
        formats = ["i4x" if scalar.dtype.is_integer else "f4x" for scalar in scalars]
        formats += ["i4x"] * len(self._sizes)
        self._pack = struct.Struct("P" * (len(given) + len(stage.scratch)) + "".join(formats)).pack

    def run(self, addresses: list[int], scalars: Scalars = NO_SCALARS, timed: bool = False) -> float:
        """`addresses` are those of the given buffers. Returns the kernels' seconds, if they are `timed`."""
        values: list[float] = [*addresses]
        if self._scratch_offsets:
            scratch = _borrow_scratch(self._scratch_size)
            values += [scratch.address + offset for offset in self._scratch_offsets]
        for scalar in self._scalars:
            if scalar.name not in scalars:
                raise ArgumentError(f"the function needs a value for the scalar '{scalar.name}'")
            values.append(int(scalars[scalar.name]) if scalar.dtype.is_integer else scalars[scalar.name])
        values += self._sizes
        if timed:
            return sum(self._launches.run_timed(self._pack(*values)))
        self._launches.run(self._pack(*values))
        return 0.0


class _Runnables:
    """A `_Runnable` for each stage, made when it is first needed."""

    def __init__(self, runner: ctypes.CDLL, library: ctypes.CDLL, stages: Stages) -> None:
        self._runner, self._library, self._stages = runner, library, stages

    @cached_property
    def whole(self) -> _Runnable:
        return self._of(self._stages.whole, (), self._stages.function.scalars)

    @cached_property
    def preparation(self) -> _Runnable:
        stage, kept = self._stages.preparation, self._stages.prepared
        passing = {name: size for name, size in stage.scratch.items() if name not in kept}
        return self._of(stage._replace(scratch=passing), kept, ())

    @cached_property
    def rest(self) -> _Runnable:
        return self._of(self._stages.rest, self._stages.prepared, self._stages.function.scalars)

    def _of(self, stage: Stage, filled: Iterable[str], scalars: Sequence[Scalar]) -> _Runnable:
        given = [*(buffer.name for buffer in stage.arguments), *filled]
        return _Runnable(self._runner, self._library, stage, given, scalars)


class NativeExecutable(Executable):
    """A prepared buffer is a NumPy array of bytes."""

    def __init__(self, runner: ctypes.CDLL, library: ctypes.CDLL, function: Function) -> None:
        self._runner, self._library = runner, library
        for launch in function.launches:
            kernel_in(library, launch.kernel)  # A source that lacks one is refused now, not in the first run.
        super().__init__(function)

    def _set_function(self, function: Function) -> None:
        super()._set_function(function)
        self._runnables = _Runnables(self._runner, self._library, self._stages)

    def run_unchecked(
        self, arrays: Arrays, scalars: Scalars, prepared: Prepared | None, timed: bool = False
    ) -> float:
        if prepared is None:
            runnable = self._runnables.whole
        else:
            runnable, arrays = self._runnables.rest, {**arrays, **prepared}
        return runnable.run([address_of(arrays[name]) for name in runnable.given], scalars, timed)

    def bind(
        self, constants: Arrays, prepared: Prepared, operands: Sequence[str], result: str
    ) -> RunAgain | None:
        if self.function.scalars or not {*operands, result} <= set(self._runnables.rest.given):
            return None
        return _Repeat(self._runnables.rest, {**constants, **prepared}, [*operands, result]).run

    def _prepare(self, arrays: Arrays) -> Prepared:
        block = Block(self._stages.prepared)
        prepared = {name: block[name] for name in self._stages.prepared}
        memory = {**arrays, **prepared}
        runnable = self._runnables.preparation
        runnable.run([address_of(memory[name]) for name in runnable.given])
        return prepared

    def _run_timed(self, arrays: Arrays, scalars: Scalars, prepared: Prepared | None) -> float:
        return self.run_unchecked(arrays, scalars, prepared, timed=True)


class _Repeat:
    """Runs in which only some operands and the result change. The other addresses are looked up once."""

    def __init__(self, runnable: _Runnable, fixed: Mapping[str, NDArray[Any]], changing: list[str]) -> None:
        self._runnable = runnable
        self._fixed = fixed  # An address does not keep its array alive.
        self._addresses = [address_of(fixed[name]) if name in fixed else 0 for name in runnable.given]
        self._slots = [runnable.given.index(name) for name in changing]

    def run(self, operands: Sequence[NDArray[Any]], result: NDArray[Any]) -> None:
        addresses = self._addresses.copy()
        for slot, array in zip(self._slots, (*operands, result)):
            addresses[slot] = address_of(array)
        self._runnable.run(addresses)
