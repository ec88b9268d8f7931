"""The lane layouts of the matrix instructions. A twin follows any layout, so it proves none."""

import json
from collections import Counter
from itertools import product

import pytest

from miopen_ir.algebra import Expr
from miopen_ir.instructions import INSTRUCTIONS, Scope, instructions_of
from miopen_ir.instructions.gpu import GPU_INSTRUCTIONS
from miopen_ir.model.target import CHIPS
from miopen_ir.passes.schedules.matrix.fragments import share_sums

# The vendors' tables do not have these. The trial on a device is their only check against the hardware.
NOT_IN_THE_TABLES = {"mfma_i32_16x16x32_i8", "wmma_f32_16x16x16_bf16", "wmma_i32_16x16x16_iu8"}

each_row = pytest.mark.parametrize("row", GPU_INSTRUCTIONS, ids=lambda row: row.name)


def table_of(fragment):
    """The row and the column of each element of each lane."""
    lanes, elements = fragment.view.shape
    return [
        [[at.constant for at in fragment.at(Expr.of(lane), Expr.of(element))] for element in range(elements)]
        for lane in range(lanes)
    ]


def test_the_layouts_are_those_in_the_vendors_tables(shared):
    entries = json.loads((shared / "fragment-layouts.json").read_text())["instructions"]
    by_name = {entry["name"].removeprefix("v_"): entry for entry in entries}
    assert by_name.keys() == {row.name for row in GPU_INSTRUCTIONS} - NOT_IN_THE_TABLES
    for name, entry in by_name.items():
        row = INSTRUCTIONS[name]
        assert [row.m, row.n, row.k, row.lanes] == [entry[key] for key in ("m", "n", "k", "lanes")], name
        assert row.spelling.partition("(")[0] == entry.get("builtin", entry.get("ptx"))
        for role in "ABC":
            fragment = getattr(row, role.lower())
            assert table_of(fragment) == entry[role], f"{role} of {name}"
            assert fragment.dtype == entry["types"][role].replace("tf32", "f32")
        for chip in {chip for other in entries for chip in other["chips"]}:
            assert (row in instructions_of(CHIPS[chip], Scope.WAVE)) == (chip in entry["chips"]), (name, chip)


@pytest.mark.parametrize(
    ("name", "role", "lane", "element", "place"),
    [
        ("mfma_f32_32x32x8f16", "a", 37, 2, [5, 6]),
        ("mfma_f32_32x32x8f16", "c", 37, 6, [14, 5]),
        ("mfma_f32_16x16x4f32", "b", 50, 0, [3, 2]),
        ("wmma_f32_16x16x16_f16", "a", 19, 7, [3, 7]),
        ("wmma_f32_16x16x16_f16", "c", 19, 2, [5, 3]),
        ("mma_m16n8k16_f16", "a", 14, 7, [11, 13]),
        ("mma_m16n8k32_s8", "b", 14, 5, [25, 3]),
        ("mma_m16n8k8_tf32", "c", 14, 2, [11, 4]),
    ],
)
def test_single_elements(name, role, lane, element, place):
    assert table_of(getattr(INSTRUCTIONS[name], role))[lane][element] == place


@each_row
def test_the_lanes_hold_each_element_equally_often(row):
    for role in "abc":
        fragment = getattr(row, role)
        held = Counter(tuple(place) for lane in table_of(fragment) for place in lane)
        copies = 2 if row.family == "wmma" and role != "c" else 1
        assert held == dict.fromkeys(product(*map(range, fragment.matrix_shape)), copies)


@each_row
def test_the_grid_that_shares_out_the_sums_is_the_layout_of_c(row):
    sharing = share_sums(row, (row.m, row.n))
    for lane, places in enumerate(table_of(row.c)):
        for element, place in enumerate(places):
            owner, (down, across) = sharing.owner_and_slot(list(map(Expr.of, place)))
            assert (owner.constant, down.constant * sharing.part_shape[2] + across.constant) == (
                lane,
                element,
            )
