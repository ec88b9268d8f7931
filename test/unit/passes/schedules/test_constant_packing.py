"""A constant filter is packed by a launch that is cheap to compile."""

import numpy as np
import pytest

import miopen_ir
from miopen_ir.compiler import problem_ir
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem

TILES = "lanes=8,vector=m,rows=4,vectors=2,m_per_block=16,n_per_block=8,k_per_block=16,a=prepack"


def shuffles_in_first_launch(taps, perf_config, constant):
    problem = ConvProblem(
        batch=1, in_channels=32, out_channels=32, input_size=(8, 8), filter_size=(taps, taps)
    )
    options = Options(arch="cpu:avx2", perf_config=perf_config, constant_filter=constant)
    return problem_ir(problem, options, lowered=True).split("miopen.launch")[1].count("miopen.shuffle")


@pytest.mark.parametrize(("taps", "perf_config"), [(1, f"cpu:{TILES}"), (3, f"winograd:tile=2,{TILES}")])
def test_only_a_pack_that_runs_on_every_call_has_shuffles(taps, perf_config):
    assert shuffles_in_first_launch(taps, perf_config, constant=False) > 0
    assert shuffles_in_first_launch(taps, perf_config, constant=True) == 0


@pytest.mark.parametrize(("taps", "perf_config"), [(1, f"cpu:{TILES}"), (3, f"winograd:tile=2,{TILES}")])
def test_the_result_is_exact_when_the_sizes_are_no_whole_squares(taps, perf_config):
    random = np.random.default_rng(0)
    x = random.integers(-3, 4, (1, 21, 6, 7)).astype(np.float32)
    w = random.integers(-3, 4, (19, 21, taps, taps)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(x, (taps, taps), axis=(2, 3))
    expected = np.einsum("nchwyx,kcyx->nkhw", windows, w)
    np.testing.assert_array_equal(miopen_ir.Conv(w, perf_config=perf_config)(x), expected)
