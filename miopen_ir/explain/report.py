"""Describes chains in text, as a table with a row for each fact."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from miopen_ir.explain.chain import Chain, formulas
from miopen_ir.explain.finding import Group
from miopen_ir.explain.padding import failing_share, gemm_share


def describe_group(group: Group) -> Iterator[str]:
    yield group.title
    yield from (f"  {note}" for note in group.notes)
    if group.is_gemm:
        yield f"  padding: {gemm_share(group.by_axes, group.mixes_planes)} of this GEMM's multiply-adds"


def describe_chain(chain: Chain) -> Iterator[str]:
    rows = [("buffer", str(chain.levels[0]))]
    for number, (layer, level) in enumerate(zip(chain.layers, chain.levels[1:]), 1):
        rows.append((f"layer {number}", str(level)))
        for transform in layer.transforms:
            if lines := formulas(transform, layer):
                rows.append(("", f"  {transform.kind}: {', '.join(lines)}"))
    rows.append(("address", str(chain.address)))
    for cause in chain.causes:
        rows.append(("check", f"{cause.check}"))
        rows.append(("", f"  from {cause}; fails for {failing_share([cause.check])}"))
    if not chain.causes:
        rows.append(("check", "none"))
    vectors = []
    for variable in chain.top.variables:
        plain, masked = chain.longest_vector(variable), chain.longest_vector(variable, masked=True)
        with_masks = f" ({masked} with masks)" if masked > plain else ""
        vectors.append(f"{variable}: {plain}{with_masks}")
    rows.append(("vector", ", ".join(vectors)))
    rows.append(("padding", f"{failing_share(chain.access.checks)} of the elements"))
    return _table(rows)


def describe_point(chain: Chain, point: Sequence[int]) -> Iterator[str]:
    """The point's coordinates at each level, down to its element or to the padding that stops it."""
    rows, outside = [], []
    for depth, (level, coordinates) in enumerate(chain.follow(point)):
        number = len(chain.layers) - depth
        places = list(zip(level.names, coordinates, level.shape))
        rows.append(
            (f"layer {number}" if number else "buffer", ", ".join(f"{n} = {at}" for n, at, _ in places))
        )
        outside = [f"{n} = {at} is outside 0 to {size - 1}" for n, at, size in places if not 0 <= at < size]
    if outside:
        rows.append(("padding", ", and ".join(outside)))
    else:
        rows.append(("element", str(chain.address.evaluate(dict(zip(chain.top.names, point))))))
    return _table(rows)


def _table(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    return (f"  {head:9} {text}" for head, text in rows)
