"""How the lanes of one vector lie in memory.

Pixels 32 to 47 of 7x7 images are one run: a single load fetches them. Pixels 48 to 63 are two, since the
next image starts after one lane. Each run is loaded as if it covered the whole vector, and masked.

If the length of a run is a run-time size, a vector may have as many runs as lanes. It then gets as many as
the typical length needs. Any lanes beyond those are fetched one by one, behind a test that seldom holds.
"""

from __future__ import annotations

from dataclasses import dataclass

from miopen_ir.algebra.access import Access, Check
from miopen_ir.algebra.expr import Expr, Var
from miopen_ir.model.sizes import divides, is_dynamic, lowest, typical
from miopen_ir.support.memo import memoized

MAX_RUNS = 5  # beyond this, fetching each lane by itself is as cheap
LANE = "~lane"


@memoized
def lane_variable(lanes: int) -> Var:
    """The variable that stands for the position within a vector."""
    return Var(LANE, 0, lanes - 1)


@dataclass(frozen=True)
class Run:
    """Some lanes of a vector, which lie at `start + stride * lane`.

    The check `member` holds for the lanes that belong to the run, and `exists` holds if any lane does. None
    stands for a check that always holds. With no `stride` the lanes are scattered, and `start` depends on
    the lane.
    """

    start: Expr
    stride: int | None
    member: Check | None = None
    exists: Check | None = None


def split_into_runs(offset: Expr, lane: Var) -> list[Run] | None:
    """Runs that share out the lanes of `offset`, or None if the lanes are scattered."""
    stride = offset.stride(lane)
    if stride is not None:
        if is_dynamic(stride):
            return None
        return [Run(offset - Expr.of(lane) * stride if stride else offset, stride)]
    steps = [atom for atom in offset.divisions() if atom.operand.stride(lane) == 1]
    if not steps:
        return None
    finest = min(steps, key=lambda atom: typical(atom.divisor))
    length = finest.divisor  # of a run
    first = finest.operand - Expr.of(lane)  # the element that lane 0 reads
    phase = first % length  # its place in its run
    count = (typical(phase.most) + lane.high) // typical(length) + 1
    most_runs = count
    if is_dynamic(length):
        most_runs = (lane.high - 1) // lowest(length) + 2
    if count > MAX_RUNS:
        return None

    # Rename the lane as a place within a run. The offset must then be linear in that place.
    run = Var("run", first.least // length, first.most // length + count - 1)
    place = Var("place", 0, length - 1)
    by_run = offset.substitute({lane: Expr.of(run) * length + Expr.of(place) - first})
    stride = by_run.stride(place)
    if stride is None or is_dynamic(stride):
        return None
    runs = []
    for index in range(count):
        place_of_lane_0 = phase - index * length
        start = by_run.substitute({place: Expr(), run: first // length + index}) + place_of_lane_0 * stride
        member = Check(place_of_lane_0 + Expr.of(lane), length)
        exists = Check(place_of_lane_0 + lane.high, length + lane.high)
        runs.append(Run(start, stride, member if member.needed else None, exists if exists.needed else None))
    if most_runs > count:
        beyond = phase - count * length
        member, exists = (Check(beyond + at, lane.extent) for at in (Expr.of(lane), lane.high))
        if not exists.always_fails:
            runs.append(Run(offset, None, member, exists))
    return runs


def shared_by_lanes(check: Check, lane: Var) -> Check:
    """The same check without the lane, where a vector is aligned so that all its lanes pass or all fail."""
    lanes, first = lane.high + 1, check.value - Expr.of(lane)
    if check.value.stride(lane) != 1 or first % lanes != Expr() or not divides(lanes, check.extent):
        return check
    return Check(first, check.extent, check.name)


def is_one_vector(access: Access, variable: Var, lanes: int) -> bool:
    """Whether `lanes` steps of `variable`, from any multiple of `lanes`, need one address and no mask."""
    lane = lane_variable(lanes)
    vector = access.substitute(
        {variable: Expr.var("~vector", variable.most // lanes + 1) * lanes + Expr.of(lane)}
    )
    masked = any(lane in shared_by_lanes(check, lane).value.variables for check in vector.checks)
    return vector.coordinates[0].stride(lane) == 1 and not masked
