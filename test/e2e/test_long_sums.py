"""Long sums of terms with one sign, whose rounding errors pile up in a single running sum."""

import numpy as np
import pytest

import miopen_ir

CPU = "cpu:lanes=4,rows=2,vectors=1,m_per_block=2,n_per_block=4,k_per_block="
WINOGRAD = "winograd:tile=2,lanes=4,rows=2,vectors=1,m_per_block=2,n_per_block=4,k_per_block=16"
PRIME = 200_003  # No loop over this many terms can be cut evenly.


def constant_and_uniform(shape, axis):
    """An array that is 0.1 at index 0 of `axis`, and uniform in [0, 1) elsewhere."""
    values = np.random.default_rng(0).random(shape, np.float32)
    np.moveaxis(values, axis, 0)[0] = 0.1
    return values


def assert_accurate(got, exact, terms):
    """All terms are positive, so `exact` is the sum of their sizes. This implies the bound in the manual."""
    allowed = min(1e-4, 4 * np.sqrt(terms) * 2.0**-24)
    np.testing.assert_allclose(got, exact, rtol=allowed, atol=0)


@pytest.mark.parametrize(
    ("perf_config", "terms"),
    [
        (CPU + "256", 4096),  # a few slabs
        (CPU + "2", PRIME),  # more slabs than two levels take
        (CPU + "1000000,a=direct,b=direct", 200_000),  # one slab
        (CPU + "1,split_k=50000", 50_000),  # All the adding is left to the reduction.
        ("direct:lanes=4,vector=n,m=2,n=4", PRIME),
        ("direct:lanes=4,vector=k,m=2,n=2", PRIME),
        ("direct:lanes=1,vector=n,block_size=4,split_k=2", PRIME),
        ("2,2,4,4,1,4", PRIME),
    ],
)
def test_a_product_under_each_schedule(perf_config, terms):
    a, b = constant_and_uniform((2, terms), 0), constant_and_uniform((terms, 4), 1)
    got = miopen_ir.gemm(a, b, perf_config=perf_config)
    assert_accurate(got, a.astype(np.float64) @ b, terms)
    assert miopen_ir.gemm(a, b, perf_config=perf_config).tobytes() == got.tobytes()


@pytest.mark.parametrize("arch", ["cpu", "gpu"])
def test_the_filter_gradient_with_no_workspace(arch):
    x = constant_and_uniform((3, 12, 257, 263), 1)
    got = miopen_ir.conv_backward_weight(x, x, (12, 12, 1, 1), arch=arch, workspace_limit=0)
    rows = np.moveaxis(x, 1, 0).reshape(12, -1).astype(np.float64)
    assert_accurate(got[:, :, 0, 0], rows @ rows.T, rows.shape[1])


def test_the_bias_gradient_passes_two_to_the_24th():
    ones = np.broadcast_to(np.float32(1), (5, 1, 2048, 2048))
    got = miopen_ir.conv_backward_bias(ones, perf_config="direct:lanes=1,vector=n")
    assert got.item() == ones.size


def test_winograd_over_many_channels():
    channels = 50_000
    x, w = np.full((1, channels, 4, 4), 0.1, np.float32), np.ones((2, channels, 3, 3), np.float32)
    got = miopen_ir.conv(x, w, perf_config=WINOGRAD)
    assert_accurate(got, np.full((1, 2, 2, 2), 9 * channels * np.float64(x.flat[0])), 9 * channels)
