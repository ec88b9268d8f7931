"""One function of a launch plan, built as a library."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Mapping, Sequence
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
)
from miopen_ir.runtime.native.launches import Block, LaunchList, address_of, distinct_sizes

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


class NativeExecutable(Executable):
    """A prepared buffer is a NumPy array of bytes."""

    def __init__(self, runner: ctypes.CDLL, library: ctypes.CDLL, function: Function) -> None:
        self._runner, self._library = runner, library
        super().__init__(function)

    def _set_function(self, function: Function) -> None:
        super()._set_function(function)

        def runnable(stage: Stage, filled: Sequence[str], scalars: Sequence[Scalar]) -> _Runnable:
            given = [*(buffer.name for buffer in stage.arguments), *filled]
            return _Runnable(self._runner, self._library, stage, given, scalars)

        kept = sorted(self._prepared_names)
        self._kept_sizes = {name: self._preparation.scratch[name] for name in kept}
        passing = {name: size for name, size in self._preparation.scratch.items() if name not in kept}
        self._run_whole = runnable(self._whole, [], function.scalars)
        self._run_preparation = runnable(self._preparation._replace(scratch=passing), kept, ())
        self._run_rest = runnable(self._rest, kept, function.scalars)

    def run_unchecked(
        self, arrays: Arrays, scalars: Scalars, prepared: Prepared | None, timed: bool = False
    ) -> float:
        runnable = self._run_whole
        if prepared is not None:
            runnable, arrays = self._run_rest, {**arrays, **prepared}
        return runnable.run([address_of(arrays[name]) for name in runnable.given], scalars, timed)

    def bind(
        self, constants: Arrays, prepared: Prepared, operands: Sequence[str], result: str
    ) -> RunAgain | None:
        if self.function.scalars or not {*operands, result} <= set(self._run_rest.given):
            return None
        return _Repeat(self._run_rest, {**constants, **prepared}, [*operands, result]).run

    def _prepare(self, arrays: Arrays) -> Prepared:
        block = Block(self._kept_sizes)
        prepared = {name: block[name] for name in self._kept_sizes}
        memory = {**arrays, **prepared}
        self._run_preparation.run([address_of(memory[name]) for name in self._run_preparation.given])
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
