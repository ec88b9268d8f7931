"""Seeded random programs of several ops give NumPy's results on the device, fused and unfused."""

import numpy as np
import pytest
from device_programs import run_on_device
from random_programs import assert_agrees, random_program
from xdsl.context import Context

from miopen_ir.passes.graph.bufferize import Bufferize

WAYS = [(arch, fused) for fused in (True, False) for arch in ("cpu", "gpu")]
QUICK_SEEDS, ALL_SEEDS = len(WAYS), 160
CASES = [
    pytest.param(seed, *WAYS[seed % len(WAYS)], marks=[pytest.mark.long] if seed >= QUICK_SEEDS else [])
    for seed in range(ALL_SEEDS)
]


@pytest.mark.parametrize(("seed", "arch", "fused"), CASES)
def test_program_gives_numpys_results(device, seed, arch, fused):
    module, arguments, expected = random_program(seed)
    if not fused:
        # No other graph pass runs on buffers. The results become arguments.
        Bufferize().apply(Context(), module)
        arguments += [np.full(result.shape, np.nan, "f") for result in expected]
    outputs = run_on_device(module, arguments, device, arch)
    assert_agrees(outputs[-len(expected) :], expected)
