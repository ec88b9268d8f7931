"""Where an op came from. An op that several were fused into has all of their locations."""

from __future__ import annotations

from xdsl.dialects.builtin import UNKNOWN_LOC, ArrayAttr, FusedLoc, LocationAttr, NoneAttr


def origins(location: LocationAttr) -> list[LocationAttr]:
    """The single locations that `location` stands for, in the order of the source program."""
    if isinstance(location, FusedLoc):
        assert isinstance(location.locations, ArrayAttr)
        return list(location.locations.data)
    return [] if location == UNKNOWN_LOC else [location]


def fused(*locations: LocationAttr) -> LocationAttr:
    parts = list(dict.fromkeys(part for location in locations for part in origins(location)))
    if len(parts) > 1:
        return FusedLoc(ArrayAttr(parts), NoneAttr())
    return parts[0] if parts else UNKNOWN_LOC
