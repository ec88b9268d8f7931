"""Seeded random programs of several ops give NumPy's results on the device, fused and unfused.

MIOPEN_IR_TEST_PROGRAMS=100 tries that many programs in each of the four ways.
"""

import os

import numpy as np
import pytest
from device_programs import run_on_device
from random_programs import assert_agrees, random_program
from xdsl.context import Context

from miopen_ir.passes.graph.bufferize import Bufferize

WAYS = [(arch, fused) for arch in ("cpu", "gpu") for fused in (True, False)]
if count := int(os.environ.get("MIOPEN_IR_TEST_PROGRAMS", "0")):
    CASES = [(seed, *way) for seed in range(count) for way in WAYS]
else:
    CASES = [(seed, *way) for seed, way in enumerate(WAYS)]


@pytest.mark.parametrize(("seed", "arch", "fused"), CASES)
def test_program_gives_numpys_results(device, seed, arch, fused):
    module, arguments, expected = random_program(seed)
    if not fused:
        Bufferize().apply(Context(), module)
    if not fused:
        arguments += [np.zeros(result.shape, "f") for result in expected]
    outputs = run_on_device(module, arguments, device, arch)
    assert_agrees(outputs[-len(expected) :], expected)
