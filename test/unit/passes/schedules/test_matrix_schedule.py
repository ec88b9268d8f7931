"""How the matrix schedule is chosen, and what its kernels do in local memory. Nothing here is run."""

from collections import defaultdict
from dataclasses import replace

import pytest
from xdsl.context import Context

from miopen_ir.algebra import Expr
from miopen_ir.compiler import tuning_space
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import PERF_CONFIG
from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.kernel import AllocOp, LaunchOp
from miopen_ir.dialect.loops import LoadOp, StoreOp
from miopen_ir.errors import Error
from miopen_ir.model.options import Options
from miopen_ir.model.params import parse_perf_config
from miopen_ir.model.problem_text import problem_from_text
from miopen_ir.model.target import CHIPS
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.base import ops_of
from miopen_ir.passes.conv.affix_params import AffixParams
from miopen_ir.passes.pipeline import remaining_passes

GEMM = "gemm m=256 n=256 k=256 dtype="
BANKS = 32


def chosen(text, **options):
    module = build_module(problem_from_text(text))
    AffixParams(options=Options(**options)).apply(Context(), module)
    return parse_perf_config(PERF_CONFIG.of(functions_of(module)[0]).data)


def real(chip, **changes):
    return replace(CHIPS[chip], upstream_tiles=False, **changes)


@pytest.mark.parametrize(
    ("chip", "dtype", "operands"),
    [
        ("gfx908", "f32", "f32"),
        ("gfx908", "bf16", "f32"),  # It has no instruction for bf16, and f32 holds every bf16.
        ("gfx90a", "bf16", "bf16"),
        ("gfx90a", "i8", "i8"),
        ("gfx942", "i8", "i8"),
        ("gfx942", "fp8", "f16"),
        ("gfx1100", "f16", "f16"),
        ("sm_80", "i8", "i8"),
    ],
)
def test_the_instruction_is_the_narrowest_that_is_exact(chip, dtype, operands):
    row = chosen(GEMM + dtype, arch=chip, matrix_instructions=True).row
    assert row.a.dtype == operands
    assert row.family in CHIPS[chip].instructions


@pytest.mark.parametrize(
    ("arch", "dtype", "reason"),
    [("sm_80", "f32", "multiplies f32 by f32"), ("sm_75", "f16", "has none;"), ("cpu", "f16", "has none;")],
)
def test_a_request_that_cannot_be_met_gets_a_warning(arch, dtype, reason):
    with pytest.warns(UserWarning, match=reason):
        assert chosen(GEMM + dtype, arch=arch, matrix_instructions=True).kind != "matrix"


def test_only_a_real_gpu_uses_them_unasked():
    assert chosen(GEMM + "f16", device=real("sm_80")).kind == "matrix"
    assert chosen(GEMM + "f16", device=real("sm_80"), matrix_instructions=False).kind == "gpu"
    assert chosen(GEMM + "f16", arch="sm_80").kind == "gpu"


def test_an_instruction_that_flushes_subnormals_has_to_be_asked_for():
    assert chosen(GEMM + "f16", device=real("gfx90a")).row.a.dtype == "f32"
    assert chosen(GEMM + "f16", device=real("gfx90a"), matrix_instructions=True).row.a.dtype == "f16"


def test_a_narrow_product_uses_them_only_on_request():
    narrow = "gemm m=2 n=4096 k=64 dtype=f16"
    assert chosen(narrow, device=real("sm_80")).kind == "direct"
    assert chosen(narrow, device=real("sm_80"), matrix_instructions=True).kind == "matrix"


def test_a_tuning_record_gives_way_to_the_request_and_to_the_trial():
    record = "matrix:instruction=mma_m16n8k16_f16,m_per_block=96"
    tuned = {"lookup": lambda *_: record, "device": real("sm_80")}
    assert chosen(GEMM + "f16", **tuned).perf_config == record
    assert chosen(GEMM + "f16", **tuned, matrix_instructions=False).kind == "gpu"
    tuned["device"] = real("sm_80", failed_instructions=("mma_m16n8k16_f16",))
    assert chosen(GEMM + "f16", **tuned).kind == "gpu"


def test_the_tuner_tries_both_schedules_and_never_tf32():
    space = tuning_space(problem_from_text(GEMM + "f16"), Options(device=real("sm_80")))
    assert parse_perf_config(space[0]).kind == "matrix"
    assert {parse_perf_config(text).kind for text in space} == {"matrix", "gpu"}
    assert not any("tf32" in text for text in space)


@pytest.mark.parametrize(
    ("text", "chip", "dtype", "instruction", "waves", "depth", "kpack", "split_k"),
    [
        ("128,64,4,64,32,4,1,1", "gfx908", "f32", "mfma_f32_32x32x2f32", (2, 2), 16, 4, 1),
        ("v2:64,64,4,32,16,8,2,1,1", "gfx90a", "f16", "mfma_f32_16x16x16f16", (2, 2), 32, 8, 2),
        ("v3:32,64,8,32,32,4,4,1,2,1,1", "gfx90a", "f16", "mfma_f32_32x32x8f16", (1, 2), 32, 4, 4),
        ("v4:32,64,2,32,32,16,16,1,1,2,0,0,1,1", "gfx1100", "f16", "wmma_f32_16x16x16_f16", (1, 2), 32, 8, 1),
        # The packs are smaller than a word, and the slab is shallower than the instruction.
        ("64,64,8,32,32,1,1,1", "gfx942", "i8", "mfma_i32_16x16x32_i8", (2, 2), 32, 4, 1),
    ],
)
def test_upstreams_lists_are_followed(text, chip, dtype, instruction, waves, depth, kpack, split_k):
    found = chosen(GEMM + dtype, arch=chip, perf_config=text)
    assert (found.instruction, found.waves, found.depth) == (instruction, waves, depth)
    assert (found.kpack, found.split_k) == (kpack, split_k)


def test_a_list_of_upstreams_that_does_not_fit_gives_way_to_the_default():
    with pytest.warns(UserWarning, match="default tiles are used.*local memory"):
        assert chosen(GEMM + "f32", arch="gfx908", perf_config="256,256,16,64,64,4,1,1").kind == "gpu"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("mma_m16n8k32_s8,kpack=8", "cannot multiply f16 by f16"),
        ("mma_m16n8k16_f16,m_per_wave=48", "must divide"),
        ("mma_m16n8k16_f16,m_per_wave=8", "whole number of the instruction's"),
        ("mma_m16n8k16_f16,kpack=16", "kpack must be from 2 to 8"),
        ("mma_m16n8k16_f16,kpack=8,kpack_per_block=2", "a multiple of 32"),
        ("mma_m16n8k16_f16,m_per_block=512,n_per_block=512", "the limit is 1024"),
        ("vpdpbusd_512", "instruction must be one of"),
    ],
)
def test_a_refusal_names_the_rule(fields, message):
    with pytest.raises(Error, match=message):
        chosen(GEMM + "f16", arch="sm_80", perf_config=f"matrix:instruction={fields}")


def turns_in_local_memory(text, **options):
    """The most turns that any access takes, worked out from the addresses in the lowered kernel."""
    module = build_module(problem_from_text(text))
    for step in remaining_passes(module, Options(**options)):
        if step.name == "miopen-resolve-views":
            break
        step.apply(Context(), module)
    resolver, launch, turns = Resolver(), ops_of(module, LaunchOp)[0], []
    item = resolver.indices.expr(launch.ids[1]).as_atom()
    for op in ops_of(launch, LoadOp, StoreOp):
        view = resolver.resolve(op.view)
        if not isinstance(view.buffer.owner, AllocOp) or view.buffer.owner.space.data != "local":
            continue
        lanes = types.lanes_of(op.result if isinstance(op, LoadOp) else op.value)
        start = view.at(resolver.indices.coordinates(op.coordinates, [Expr()], op.symbols)).offset
        for first in range(0, 64, BANKS // lanes):
            in_bank = defaultdict(set)
            for number in range(first, first + BANKS // lanes):
                address = start.substitute({item: Expr.of(number)})
                assert not address.terms
                for word in range(address.constant, address.constant + lanes):
                    in_bank[word % BANKS].add(word)
            turns.append(max(map(len, in_bank.values())))
    return max(turns)


LAYER = "conv batch=64 in_channels=128 out_channels=128 input_size=28,28 dtype=f16 "
LAYERS = {
    "along_n": LAYER + "filter_size=1,1",
    "along_k": LAYER + "filter_size=3,3 input_layout=nhwgc filter_layout=gkyxc output_layout=nhwgk",
    "one_by_one": LAYER + "filter_size=3,3 padding=1,1,1,1 direction=backward_weight",
}


@pytest.mark.parametrize("chip", ["gfx942", "gfx1100", "sm_80"])
@pytest.mark.parametrize("layer", LAYERS)
def test_local_memory_has_no_bank_conflicts(layer, chip):
    assert turns_in_local_memory(LAYERS[layer], arch=chip, matrix_instructions=True) == 1
