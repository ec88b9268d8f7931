"""The GPU schedule's choices and the shape of its kernels. Nothing here needs a device."""

import random
import re
from itertools import product

import pytest

from miopen_ir.algebra import Expr, Var
from miopen_ir.algebra.access import Check
from miopen_ir.algebra.lanes import shared_by_lanes
from miopen_ir.compiler import compile_problem
from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.model.params import parse_perf_config
from miopen_ir.model.problem_text import problem_from_text
from miopen_ir.model.target import MachineKind, Target
from miopen_ir.passes.builders.differences import difference
from miopen_ir.passes.conv.affix_params import forms_of
from miopen_ir.passes.remarks import listening
from miopen_ir.passes.schedules.gpu import tiles as gpu_tiles
from miopen_ir.passes.schedules.gpu.schedule import GpuSchedule
from miopen_ir.passes.schedules.gpu.sharing import Sharing, bank_conflicts
from miopen_ir.passes.schedules.ranking import best_params, check_params, ranked_candidates

LARGE = Target(MachineKind.GPU, 120, 64 * 1024, 256)
SMALL = Target(MachineKind.GPU, 4, 16 * 1024, 64)
TINY = Target(MachineKind.GPU, 1, 2 * 1024, 16)
LAYER = "conv batch=64 in_channels=128 out_channels=128 input_size=28,28 filter_size=3,3 padding=1,1,1,1"
POINTWISE = "conv batch=3 in_channels=70 out_channels=50 input_size=6,6 filter_size=1,1"


def forms_for(text):
    (conv,) = (op for op in build_module(problem_from_text(text)).walk() if isinstance(op, ConvOp))
    return forms_of(conv, MachineKind.GPU)


def program_of(text, perf_config=None, **options):
    return compile_problem(problem_from_text(text), Options(perf_config=perf_config, **options))


def main_loop(source):
    return re.search(r"\n  for \(int slab.*?\n  }\n", source, flags=re.DOTALL)[0]


@pytest.mark.parametrize(
    ("m", "n", "k", "expected"),
    [
        (128, 115200, 72, "256,128,128,8,4,4"),
        (256, 192, 32, "128,128,64,16,4,4"),
        (64, 128, 20, "64,64,64,4,4,4"),
        (64, 96, 16, "64,64,32,16,4,2"),
        (96, 64, 16, "64,32,64,16,2,4"),
        (32, 32, 4, "64,32,32,4,2,2"),
        (128, 128, 147, "64,64,64,16,4,4"),
        (16, 128, 16, "64,64,64,16,4,4"),
    ],
)
def test_upstream_table(m, n, k, expected):
    assert GpuSchedule(**gpu_tiles.upstream_fields({"m": m, "n": n, "k": k})).perf_config == expected


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("64,64,64,16,3,4", r"mPerThread \(3\) must divide mPerBlock \(64\)"),
        ("64,64,64,16,4,5", r"nPerThread \(5\) must divide nPerBlock \(64\)"),
        ("100,64,64,16,4,4", r"blockSize \(100\) must divide .* tiles \(256\)"),
        ("256,32,32,16,4,4", r"blockSize \(256\) must divide .* tiles \(64\)"),
        ("2048,256,256,16,4,4", "must be at most 1024"),
        ("64,256,256,16,4,4", "may hold 256 sums, but .* is 1024"),
        ("64,64,64,256,4,4", "may copy 256 values at a time, but .* is 512"),
        ("64,64,64,0,4,4", "must be a whole number from 1"),
        ("v2:64,64,64,16,4,4", "needs 7 fields"),
    ],
)
def test_an_invalid_perf_config_names_its_rule(text, rule):
    with pytest.raises(ArgumentError, match=rule):
        parse_perf_config(text)


@pytest.mark.parametrize(
    ("text", "rule"),
    [("64,64,64,32,4,4", "bytes of local memory, and the limit is 16384"), ("256,64,64,8,4,4", "256 items")],
)
def test_a_perf_config_must_fit_the_device(text, rule):
    with pytest.raises(ArgumentError, match=rule):
        program_of(LAYER, text, device=SMALL)


@pytest.mark.parametrize("target", [LARGE, SMALL, TINY])
@pytest.mark.parametrize("direction", ["forward", "backward_weight"])
def test_every_candidate_fits_the_device_and_the_workspace(target, direction):
    forms, options = (
        forms_for(f"{LAYER} direction={direction}"),
        Options(device=target, workspace_limit=2**21),
    )
    found = [candidate.schedule for candidate in ranked_candidates(forms, target, options)]
    assert len(set(found)) == len(found) > 1
    for params in found:
        check_params(params, forms, target, options)


def work_groups_and_remarks(text, **options):
    remarks = []
    with listening(lambda op, message: remarks.append(message)):
        launch = program_of(text, **options).plan.functions[0].launches[0]
    return launch.global_size[0] // launch.local_size[0], remarks


def test_upstreams_tile_gets_a_split_k_that_fills_the_chip():
    groups, remarks = work_groups_and_remarks(f"{LAYER} direction=backward_weight", arch="gfx908")
    assert groups >= 120 and not remarks


def test_without_scratch_a_remark_names_a_config_that_fills_the_chip():
    text = f"{LAYER} direction=backward_weight"
    groups, (remark,) = work_groups_and_remarks(text, arch="gfx908", workspace_limit=0)
    assert groups == 9 and "launches 9 work-groups on 120 compute units" in remark
    advised, promised = re.search(r"perf_config '(.*)' would launch (\d+)", remark).groups()
    assert work_groups_and_remarks(text, arch="gfx908", perf_config=advised) == (int(promised), [])
    assert int(promised) >= 120


def test_k_is_split_only_to_fill_the_device():
    def splits(direction, **options):
        forms = forms_for(f"{LAYER} direction={direction}")
        return best_params(forms, LARGE, Options(**options)).split_k

    assert splits("forward") == 1
    assert splits("backward_weight") >= LARGE.compute_units // 9  # C is nine of the largest blocks
    assert splits("backward_weight", workspace_limit=0) == 1


@pytest.mark.parametrize("channels", [16, 24, 48, 96, 144, 160])
def test_a_device_gets_tiles_that_waste_little(channels):
    forms = forms_for(LAYER.replace("out_channels=128", f"out_channels={channels}"))
    block = best_params(forms, LARGE, Options()).m_per_block
    assert -channels % block <= channels // 3


def test_the_main_loop_has_no_division():
    loop = main_loop(program_of(LAYER, "64,32,32,16,4,4").source)
    around_the_product = re.sub(r"for \(int k .*?\n    }\n", "", loop, flags=re.DOTALL)
    assert "input[" in around_the_product
    assert not re.search(r" [/%] ", around_the_product)


def test_padded_tiles_load_whole_vectors_with_no_check_in_the_main_loop():
    program = program_of(POINTWISE.replace("70", "68"), "64,32,32,16,4,4")
    loop = main_loop(program.source)
    assert len(re.findall(r"= load_aligned_global_float4\((filter|input)", loop)) == 4
    assert "?" not in loop
    assert program.source.count("store_aligned_global_float4(output") == 4
    assert program.plan.functions[0].gemm_padding > 0.4


@pytest.mark.parametrize("perf_config", ["64,32,32,16,4,4", "64,64,16,8,4,4", "8,8,16,9,2,2"])
def test_local_memory_is_within_its_stated_bound(perf_config):
    source = program_of(POINTWISE + " direction=backward_weight", perf_config).source
    words = [int(size) for size in re.findall(r"__local float \w+\[(\d+)\]", source)]
    assert len(words) == 2
    assert 4 * sum(words) <= parse_perf_config(perf_config).local_memory({})


def test_a_skew_removes_the_bank_conflicts_of_a_copy_along_k():
    sharing = Sharing((16, 128), items=(4, 64), runs=(4, 1), along=1)
    assert (bank_conflicts(sharing, 0), bank_conflicts(sharing, 8)) == (4, 1)
    assert "a_local[2072]" in program_of(LAYER, "256,128,128,16,4,4").source  # 16 * 128 + 3 * 8


def test_differences_follow_the_expression():
    rng, counter, followed = random.Random(0), Var("i", 0, 20), 0
    for _ in range(300):
        k = Expr.of(counter) * rng.randint(-9, 20) + Expr.var("j", 5) + rng.randint(-4, 4)
        a, b, c = (rng.randint(2, 7) for _ in range(3))
        digits = [k % a, k // a % b, k // (a * b) % c, k // (a * b * c), (k % b * 3 + k // a) // c]
        expr = Expr.sum((digit, rng.choice([0, 1, -3, 50])) for digit in digits)
        if (change := difference(expr, counter)) is None:
            continue
        followed += 1
        for i, j in product(range(20), range(5)):
            now, then = {"i": i, "j": j}, {"i": i + 1, "j": j}
            step = change.constant
            for wheel, amount in change.wraps.items():
                quotients = [wheel.operand.evaluate(at) // wheel.divisor for at in (now, then)]
                usual = difference(wheel.operand, counter).constant // wheel.divisor
                assert quotients[1] - quotients[0] - usual in (0, 1)
                step += amount * (quotients[1] - quotients[0] - usual)
            assert expr.evaluate(then) - expr.evaluate(now) == step
    assert 50 < followed < 300


def test_a_check_shared_by_lanes_holds_where_each_lane_does():
    lane, shared = Var("lane", 0, 3), 0
    for step, start, extent in product((2, 4, 8), range(-8, 5), range(1, 13)):
        check = Check(Expr.var("v", 5) * step + start + Expr.of(lane), extent)
        simpler = shared_by_lanes(check, lane)
        shared += lane not in simpler.value.variables
        for at in ({"v": v, "lane": index} for v in range(5) for index in range(4)):
            assert (0 <= check.value.evaluate(at) < extent) == (0 <= simpler.value.evaluate(at) < extent)
    assert shared == 2 * 4 * 3
