"""Where an op came from. An op that several were fused into has all of their locations."""

from __future__ import annotations

from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    ArrayAttr,
    FileLineColLoc,
    FusedLoc,
    LocationAttr,
    NameLoc,
    NoneAttr,
)
from xdsl.ir import Operation


def origins(location: LocationAttr) -> list[LocationAttr]:
    """The single locations that `location` stands for, in the order of the source program."""
    if isinstance(location, FusedLoc):
        assert isinstance(location.locations, ArrayAttr)
        return list(location.locations.data)
    return [] if location == UNKNOWN_LOC else [location]


def labels(location: LocationAttr) -> list[str]:
    """What people call each of the origins: a node's name, or a line of the file."""
    found = []
    for origin in origins(location):
        if isinstance(origin, NameLoc):
            found.append(origin.desc.data)
        elif isinstance(origin, FileLineColLoc):
            found.append(f"line {origin.line.data}")
    return found


def nearest_labels(op: object) -> list[str]:
    """The labels of `op`, or else of the closest op around it that has any."""
    while isinstance(op, Operation) and not labels(op.location):
        op = op.parent_op()
    return labels(op.location) if isinstance(op, Operation) else []


def fused(*locations: LocationAttr) -> LocationAttr:
    parts = list(dict.fromkeys(part for location in locations for part in origins(location)))
    if len(parts) > 1:
        return FusedLoc(ArrayAttr(parts), NoneAttr())
    return parts[0] if parts else UNKNOWN_LOC
