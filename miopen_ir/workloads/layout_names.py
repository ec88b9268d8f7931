"""Layouts as MIOpenDriver (`NHWC`) and rocMLIR (`N01GC`) spell them.

Both call a filter's dimensions N, C, H, W too, and the output's channels C.
"""

from __future__ import annotations

from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import Layout
from miopen_ir.workloads.flags import shorten


def _letters(tensor: str, rank: int) -> tuple[str, str]:
    """The driver's letters for this tensor's dimensions, and ours for the same ones."""
    ours = {"input": "gnc", "output": "gnk", "filter": "gkc"}[tensor]
    return "GNC" + "DHW"[-rank:], ours + ("zyx" if tensor == "filter" else "dhw")[-rank:]


def read_layout(name: str, tensor: str, rank: int) -> Layout:
    """The layout that `name` spells for the `input`, `filter` or `output` of `rank` spatial axes."""
    if ":" in name:  # This is our own spelling, with strides and an offset.
        return Layout.parse(name)
    theirs, ours = _letters(tensor, rank)
    spelled = name.upper()
    if spelled in ("NCHW", "NHWC", "CHWN"):  # the familiar names serve every rank
        spelled = spelled.replace("HW", theirs[3:])
    meaning = dict(zip(ours.upper(), ours)) | dict(zip(theirs, ours)) | dict(zip("012", ours[3:]))
    order = "".join(meaning.get(letter, "?") for letter in spelled)
    if "g" not in order:  # the groups are the slow part of the dimension that they divide
        divided = ours[1] if tensor == "filter" else ours[2]
        order = order.replace(divided, "g" + divided)
    if sorted(order) != sorted(ours):
        raise ArgumentError(
            f"the {tensor} layout '{shorten(name)}' does not fit --spatial_dim {rank}: it must be an order "
            f"of {theirs[1:]} or of {'NGC012'[: 3 + rank]}"
        )
    return Layout(order)


def layout_name(layout: Layout, tensor: str, rank: int) -> str:
    """MIOpenDriver's name for the layout if it has one, and otherwise rocMLIR's or our own."""
    if layout.strides is not None or layout.offset:
        return str(layout)
    theirs, ours = _letters(tensor, rank)
    plain = layout.order.translate(str.maketrans(ours, theirs)).replace("G", "")
    if read_layout(plain, tensor, rank) == layout:
        return plain
    return layout.order.translate(str.maketrans(ours, "GNC012"[: 3 + rank]))
