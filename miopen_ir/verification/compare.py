"""Compares a result with the reference, element by element."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import inf, prod

import numpy as np

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Tensor
from miopen_ir.model.problem import ConvProblem, Problem
from miopen_ir.verification import reference
from miopen_ir.verification.arrays import bits, logical_view
from miopen_ir.verification.bounds import Bounded, bounded_sums, distance, half_spacing, through_epilogue
from miopen_ir.verification.reference import Array

# An element whose limit exceeds this share of its array's typical size would pass with nearly any value.
_USELESS_LIMIT = 0.25

_TF32_BITS = 11


@dataclass(frozen=True)
class Verdict:
    """The outcome of a check. It is true if the check passed.

    `error` and `limit` are those of the element that comes closest to its limit, or is furthest past it.
    After a failure, `message` has the first wrong index and both values. `compared_with` says in words
    where the expected values came from. `caveat` is a sentence if the check could tell only little.
    """

    ok: bool
    error: float
    limit: float
    message: str = ""
    compared_with: str = "the NumPy reference"
    caveat: str = ""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return f"{self.outcome}; compared with {self.compared_with}" if self.compared_with else self.outcome

    @property
    def outcome(self) -> str:
        return f"OK ({self.error:.3g} <= {self.limit:.3g})" if self.ok else f"FAILED: {self.message}"


@np.errstate(all="ignore")
def verify(
    problem: Problem,
    before: Mapping[str, Array],
    after: Array,
    scalars: Mapping[str, float] | None = None,
    perf_config: str | None = None,
    exact: bool = False,
) -> Verdict:
    """Check `after`, the flat result buffer, given all flat buffers as they were `before` the run.

    `exact` is for data from `make_arrays(integers=True)`: the sums may then have no error at all.
    """
    result, written = problem.result, reference.written_pixels(problem)
    views = {name: logical_view(tensor, before[name]) for name, tensor in problem.tensors.items()}
    actual = logical_view(result, after)
    keeps_some = written is not None or after.size > prod(result.shape)
    if (keeps_some or problem.epilogue.reads_result) and np.may_share_memory(before[result.name], after):
        raise ArgumentError(f"verifying needs the {result.name} as it was before the run: pass a copy")
    if keeps_some and (trespass := _trespass(result, written, before[result.name], after)) is not None:
        return trespass

    if "tf32" in (perf_config or ""):
        views |= _in_tf32(problem, views)
    winograd = (perf_config or "").startswith("winograd")
    exact = problem.dtype.is_integer or (exact and not winograd)
    tally = Tally()
    for index, sums in bounded_sums(problem, views, winograd, exact):
        inputs = reference.epilogue_inputs(problem, views, index)
        expected = through_epilogue(problem.epilogue, sums, inputs, scalars or {}, exact)
        got = actual[index].astype(np.float64)
        error, limit = _measure(got, expected, result.dtype)
        if written is not None:
            error = np.where(written, error, 0)
        tally.add(result.name, dict(zip_longest(result.dims, index)), got, expected.values, error, limit)
    return tally.verdict()


def _in_tf32(problem: Problem, views: Mapping[str, Array]) -> dict[str, Array]:
    """The operands as whoever asks for tf32 wants them rounded: to 11 bits, with ties away from zero."""
    rounded = {}
    for name in problem.operand_names if isinstance(problem, ConvProblem) else ("a", "b"):
        if not getattr(problem, f"{name}_cast", None):  # No cast leaves more bits than that.
            fraction, exponent = np.frexp(views[name].astype(np.float64))
            steps = np.trunc(np.ldexp(fraction, _TF32_BITS) + np.copysign(0.5, fraction))
            rounded[name] = np.ldexp(steps, exponent - _TF32_BITS).astype(np.float32)
    return rounded


def changed_input(name: str, before: Array, after: Array) -> Verdict | None:
    """Return a failure if any bit changed in a buffer that should only have been read."""
    return _first_change(bits(before) != bits(after), name, "should only be read", before, after)


class Tally:
    """Gathers the errors of block after block into one verdict."""

    def __init__(self) -> None:
        self._worst = (-1.0, 0.0, 0.0)  # The error over the limit, the error and the limit.
        self._first_wrong = self._caveat = ""
        self._wrong = self._seen = 0

    @np.errstate(all="ignore")
    def add_array(
        self, name: str, got: Array, expected: Bounded, computed: Array, dims: Sequence[str] = ()
    ) -> None:
        """Compare a whole array. `computed` marks the elements that are results. `dims` names the axes."""
        got, wanted, limit = (np.atleast_1d(part).astype(np.float64) for part in (got, *expected))
        axes = dims or [f"d{axis}" for axis in range(got.ndim)]
        self.add(name, dict.fromkeys(axes), got, wanted, distance(got, wanted), limit)

        results, limits = wanted[np.atleast_1d(computed)], limit[np.atleast_1d(computed)]
        sizes = np.abs(results[np.isfinite(results) & (results != 0)])
        typical_size = sizes.mean() if sizes.size else inf
        vague = np.count_nonzero(
            np.isnan(results) | np.isinf(limits) | (limits > _USELESS_LIMIT * typical_size)
        )
        if 2 * vague > results.size and not self._caveat:
            self._caveat = (
                f"{vague} of the {results.size} elements of {name} are NaN on this data, "
                "or have a limit so wide that nearly any value passes"
            )

    def add(
        self,
        name: str,
        block: Mapping[str, slice | None],
        got: Array,
        wanted: Array,
        error: Array,
        limit: Array,
    ) -> None:
        """`block` names each dimension, and gives the part of it that the arrays cover (None for all)."""
        ratio = error / np.maximum(limit, np.finfo(np.float64).tiny)
        ratio[np.isinf(limit)] = 0
        at = np.unravel_index(ratio.argmax(), ratio.shape)
        self._worst = max(self._worst, (float(ratio[at]), float(error[at]), float(limit[at])))
        wrong = ~(error <= limit)
        if not self._first_wrong and wrong.any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            place = ", ".join(
                f"{dim}={i + (part.start if part else 0)}" for (dim, part), i in zip(block.items(), at)
            )
            self._first_wrong = (
                f"{name}[{place}] is {got[at]:.10g}, "
                f"but the reference has {wanted[at]:.10g} (limit {limit[at]:.3g})"
            )
        self._wrong += int(np.count_nonzero(wrong))
        self._seen += wrong.size

    def verdict(self) -> Verdict:
        message = (
            f"{self._first_wrong}; {self._wrong} of {self._seen} elements are wrong" if self._wrong else ""
        )
        return Verdict(not self._wrong, *self._worst[1:], message, caveat=self._caveat)


def _measure(got: Array, expected: Bounded, dtype: DType) -> tuple[Array, Array]:
    """Return each element's error, and the largest error that it may have."""
    if dtype.is_integer:
        return np.abs(got - expected.values), np.zeros(got.shape)
    values = reference.saturate(expected.values, dtype)
    error = np.abs(got - values)
    limit = expected.slack + half_spacing(np.abs(values) + expected.slack, dtype)
    # Where the device has no freedom, only the correctly rounded value will do.
    strict = (expected.slack == 0) | ~np.isfinite(error)
    if strict.any():
        got, values = got[strict], values[strict]
        slack = np.broadcast_to(expected.slack, strict.shape)[strict]
        low, high = (
            reference.round_to(end, dtype).astype(np.float64) for end in (values - slack, values + slack)
        )
        same = (got == low) | (got == high) | (np.isnan(got) & np.isnan(values))
        error[strict] = np.where(same, 0, np.nan_to_num(np.abs(got - low), nan=inf, posinf=inf))
        limit[strict] = 0
    return error, limit


def _trespass(result: Tensor, written: Array | None, before: Array, after: Array) -> Verdict | None:
    """A failure if any bit changed in the gaps of the buffer, or in the pixels of another phase."""
    changed = bits(before) != bits(after)
    own = logical_view(result, changed)
    own &= False if written is None else ~written
    return _first_change(changed, result.name, "is no part of the result", before, after)


def _first_change(changed: Array, name: str, rule: str, before: Array, after: Array) -> Verdict | None:
    if not changed.any():
        return None
    at = int(changed.argmax())
    message = (
        f"element {at} of the {name} buffer {rule}, "
        f"but changed from {float(before[at]):.10g} to {float(after[at]):.10g}"
    )
    return Verdict(False, inf, 0, message)
