"""Rules that tuning taught the cost model, each with a problem on either side of it."""

import pytest

from miopen_ir.compiler import compile_problem
from miopen_ir.model.open_problems import opened
from miopen_ir.model.options import Options
from miopen_ir.model.params import parse_perf_config
from miopen_ir.model.problem import ConvProblem
from miopen_ir.model.target import MachineKind, Target
from miopen_ir.passes.conv.tuning_space import tuning_space

TWO_CORES = Target(MachineKind.CPU, compute_units=2, local_memory=512 * 1024, max_work_group=4096)


def default(channels, size, taps=1, **more):
    problem = ConvProblem(
        batch=8,
        in_channels=channels[0],
        out_channels=channels[1],
        input_size=(size, size),
        filter_size=(taps, taps),
        padding=((taps // 2, taps // 2),) * 2,
        **more,
    )
    fields = tuning_space(problem, Options(device=TWO_CORES))[0].partition(":")[2]
    return dict(field.split("=") for field in fields.split(","))


@pytest.mark.parametrize(
    ("channels", "size", "expected"), [((256, 64), 56, True), ((256, 512), 56, False), ((256, 64), 14, False)]
)
def test_a_pack_is_prefetched_when_it_is_streamed_and_few_rows_reuse_it(channels, size, expected):
    assert ("b" in default(channels, size).get("prefetch", "")) == expected


def test_k_is_split_for_a_small_result_and_not_for_a_large_one():
    assert default((64, 64), 56, direction="backward_weight")["split_k"] == "2"
    assert "split_k" not in default((512, 2048), 7, direction="backward_data")


def test_winograd_sends_an_activation_through_memory_only_while_it_is_small():
    assert default((256, 256), 14, taps=3)["b"] == "prepack"
    assert "b" not in default((128, 128), 28, taps=3)


CHANNELS_LAST = {"filter_layout": "gkyxc", "input_layout": "nhwgc", "output_layout": "nhwgk"}


def test_a_long_sum_over_channels_last_pixels_is_prefetched_in_shallow_slabs():
    streamed = default((256, 64), 56, direction="backward_weight", **CHANNELS_LAST)
    assert streamed["prefetch"] == "ab"
    assert int(streamed["k_per_block"]) <= 160
    assert "prefetch" not in default((256, 64), 56, direction="backward_weight")


def test_a_depthwise_layer_is_prefetched_only_beyond_the_caches():
    assert default((144, 144), 56, taps=3, groups=144, **CHANNELS_LAST)["prefetch"] == "bc"
    assert "prefetch" not in default((144, 144), 7, taps=3, groups=144, **CHANNELS_LAST)


def test_blocks_divide_the_rows_where_a_store_is_most_of_the_work():
    assert 8 * 112 * 112 % int(default((16, 96), 112, **CHANNELS_LAST)["n_per_block"]) == 0


def test_vectors_do_not_run_along_the_few_taps_of_a_phase():
    assert default((3, 64), 224, taps=7, stride=(2, 2), direction="backward_data")["vector"] == "n"


@pytest.mark.parametrize(
    ("length", "layout", "options", "kind"),
    [
        (100, "nwgc", {}, "reordered"),
        (100, "ngcw", {}, "cpu"),
        (10_000, "nwgc", {}, "cpu"),
        (100, "nwgc", {"constant_filter": True}, "cpu"),
        (100, "nwgc", {"workspace_limit": 2**30}, "cpu"),
    ],
)
def test_an_input_is_reordered_to_spare_packing_a_larger_filter(length, layout, options, kind):
    problem = ConvProblem(
        batch=1,
        in_channels=512,
        out_channels=512,
        input_size=(length,),
        filter_size=(9,),
        input_layout=layout,
    )
    assert tuning_space(problem, Options(device=TWO_CORES, **options))[0].partition(":")[0] == kind


@pytest.mark.parametrize(("open_sizes", "expected"), [("w", True), ("", False)])
def test_long_rows_of_weights_are_prefetched_if_a_run_time_size_may_be_small(open_sizes, expected):
    problem = ConvProblem(batch=1, in_channels=1024, out_channels=512, input_size=(50,), filter_size=(1,))
    chosen = parse_perf_config(tuning_space(opened(problem, open_sizes), Options(device=TWO_CORES))[0])
    assert (chosen.a, chosen.k_per_block) == ("direct", 1024)
    assert chosen.prefetch.includes("a") == expected


@pytest.mark.parametrize(("open_sizes", "expected"), [("nhw", True), ("n", False), ("", False)])
def test_a_pack_prefetches_rows_that_lie_a_run_time_size_apart(open_sizes, expected):
    problem = ConvProblem(batch=2, in_channels=8, out_channels=4, input_size=(9, 9), filter_size=(1, 1))
    tiles = "cpu:lanes=4,rows=2,vectors=1,m_per_block=4,n_per_block=8,k_per_block=8"
    source = compile_problem(opened(problem, open_sizes), Options(device=TWO_CORES, perf_config=tiles)).source
    assert ("Prefetch" in source) == expected
