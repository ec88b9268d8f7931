"""Each graph pass keeps what a random program computes. Nothing here needs a device."""

import pytest
from random_programs import assert_agrees, random_program
from tensor_programs import evaluate
from xdsl.context import Context

from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.levels import Level, level_within
from miopen_ir.passes.pipeline import remaining_passes
from miopen_ir.syntax import verify_module


@pytest.mark.parametrize("seed", range(60))
def test_each_pass_keeps_the_results(seed):
    module, arguments, expected = random_program(seed, steps=10)
    (function,) = functions_of(module)
    for step in remaining_passes(module):
        if level_within(module) > Level.TENSOR:
            break
        assert_agrees(evaluate(function, arguments), expected)
        step.apply(Context(), module)
        verify_module(module)
