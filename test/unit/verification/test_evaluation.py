"""NumPy's evaluation of the IR, which needs no device."""

import numpy as np
import pytest
from random_problems import random_options, random_problem, random_winograd

from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.registry import make_context
from miopen_ir.errors import IRError
from miopen_ir.model.problem import ConvProblem
from miopen_ir.passes.conv.affix_params import AffixParams
from miopen_ir.passes.conv.conv_to_gemm import ConvToGemm
from miopen_ir.passes.gemm.gemm_to_gridwise import GemmToGridwise
from miopen_ir.syntax import parse_module, print_module
from miopen_ir.verification.evaluation import evaluate, obstacle
from miopen_ir.verification.modules import check_numerically

# The window slides over 0, 1, 2, 3, 4, 0: the input with one zero on each side.
SLIDING_WINDOW = """
#pad = #miopen.transform_map<affine_map<(d0) -> (d0 - 1)> by [
  <Pad{1, 1} ["padded"] at [0] -> ["w"] at [0]>] bounds = [6] -> [4]>
#slide = #miopen.transform_map<affine_map<(d0, d1, d2) -> (d1 + d2 * 2)> by [
  <AddDim{1} ["g"] at [0] -> [] at []>,
  <Embed{1, 2} ["k", "n"] at [1, 2] -> ["padded"] at [0]>] bounds = [1, 2, 3] -> [6]>
func.func @slide(%a: memref<1x2x1xf32>, %x: memref<4xf32>, %c: memref<1x1x3xf32>) {
  %b = miopen.transform %x by [#slide, #pad] : memref<4xf32> to memref<1x2x3xf32>
  miopen.gemm %c = %a * %b : memref<1x1x3xf32> = memref<1x2x1xf32> * memref<1x2x3xf32>
  func.return
}
"""


def test_views_read_zero_outside():
    (function,) = functions_of(parse_module(SLIDING_WINDOW))
    arguments = [np.float32([1, 10]), np.float32([1, 2, 3, 4]), np.full(3, np.nan, np.float32)]
    assert evaluate(function, arguments)[2].values.tolist() == [10, 32, 4]
    assert np.isnan(arguments[2]).all()


def test_a_function_with_no_problem_is_held_against_its_earlier_self():
    original = parse_module(SLIDING_WINDOW)
    shifted = parse_module(SLIDING_WINDOW.replace("Pad{1, 1}", "Pad{2, 0}").replace("d0 - 1", "d0 - 2"))
    assert [report.ok for report in check_numerically(original, original)] == [True]
    (report,) = check_numerically(shifted, original)
    assert "FAILED: arg2[element=0] is 0, but the reference has " in str(report)


def test_a_function_that_has_gone_is_no_success():
    with pytest.raises(IRError, match="cannot be compared"):
        list(check_numerically(parse_module(""), parse_module(SLIDING_WINDOW)))


def test_a_wrong_chain_fails_against_the_problem():
    sizes = {"input_size": (6,), "filter_size": (3,), "padding": ((0, 2),)}
    original = build_module(ConvProblem(batch=1, in_channels=2, out_channels=2, **sizes))
    lowered = original.clone()
    ConvToGemm().apply(make_context(), lowered)
    text = print_module(lowered).replace("Pad{0, 2}", "Pad{2, 0}")
    # The printed map would give the edit away to the verifier, so it has to change too.
    identity = "(d0, d1, d2, d3) -> (d0, d1, d2, d3)>"
    (report,) = check_numerically(parse_module(text.replace(identity, identity[:-2] + " - 2)>")), original)
    assert "FAILED: output[n=0, g=0, k=0, w=0]" in str(report)


def check_down_to_gridwise(problem, options):
    module = build_module(problem)
    original = module.clone()
    for step in (AffixParams(options=options), ConvToGemm(), GemmToGridwise(options=options)):
        step.apply(make_context(), module)
        assert obstacle(functions_of(module)[0]) is None
        (report,) = check_numerically(module, original)
        assert report.ok, f"after {step.name}: {report}"


@pytest.mark.parametrize("seed", range(100, 160))
def test_every_level_down_to_gridwise_computes_the_problem(seed):
    check_down_to_gridwise(random_problem(seed), random_options(seed, "gpu" if seed % 3 == 0 else "cpu"))


@pytest.mark.parametrize("seed", range(100, 120))
def test_winograd_down_to_gridwise_computes_the_problem(seed):
    check_down_to_gridwise(*random_winograd(seed))
