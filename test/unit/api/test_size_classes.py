"""How many kernels a series of calls takes, and that each of its results is right."""

import numpy as np
import pytest
from api_support import integers, plain_conv

import miopen_ir
from miopen_ir.api.dispatch import recording_calls
from miopen_ir.api.size_classes import forget_families

RANDOM = np.random.default_rng(0)
IMAGES = [tuple(map(int, RANDOM.integers(1, [9, 40, 40]))) for _ in range(28)] + [(1, 1, 1), (3, 130, 70)]
LENGTHS = [(1, int(length)) for length in RANDOM.permutation(np.geomspace(3, 50_000, 30))]


def kernels_for(sizes, make_call=None, **keywords):
    """Runs a convolution at each size, checks it, and returns how many kernels served."""
    w = integers(3, 2, *[3] * (len(sizes[0]) - 1))
    call = make_call(w) if make_call else lambda x: miopen_ir.conv(x, w, stride=2, padding=1, **keywords)
    forget_families()
    with recording_calls() as calls:
        for batch, *pixels in sizes:
            x = integers(batch, 2, *pixels)
            np.testing.assert_array_equal(call(x), plain_conv(x, w, 2, 1))
    return len({call.kernels for call in calls})


@pytest.mark.parametrize("sizes", [IMAGES, LENGTHS], ids=["images", "lengths"])
def test_thirty_calls_compile_at_most_five_times(sizes):
    assert kernels_for(sizes) <= 5


@pytest.mark.long
def test_a_layer_goes_over_too():
    assert kernels_for(IMAGES, lambda w: miopen_ir.Conv(w, stride=2, padding=1)) <= 5


@pytest.mark.parametrize(("dynamic", "kernels"), [(True, 1), (None, 2), (False, 3)])
def test_the_keyword_decides(dynamic, kernels):
    assert kernels_for([(1, 70), (1, 71), (1, 70), (1, 90)], dynamic=dynamic) == kernels


def test_an_empty_batch_is_empty_and_an_image_smaller_than_the_filter_is_refused():
    w = integers(3, 2, 3)
    miopen_ir.conv(integers(1, 2, 70), w, dynamic=True)
    assert miopen_ir.conv(integers(0, 2, 70), w, dynamic=True).shape == (0, 3, 68)
    with pytest.raises(miopen_ir.Error):
        miopen_ir.conv(integers(1, 2, 2), w, dynamic=True)
    with pytest.raises(miopen_ir.Error, match="dynamic must be True, False or None"):
        miopen_ir.conv(integers(1, 2, 70), w, dynamic="n")


@pytest.mark.long
def test_gradients_and_products_go_over():
    w = integers(3, 2, 3, 3)
    forget_families()
    with recording_calls() as calls:
        for batch, height, width in IMAGES:
            x = integers(batch, 2, height, width)
            y = plain_conv(x, w, 2, 1)
            dy = integers(*y.shape)
            dx = miopen_ir.conv_backward_data(dy, w, x.shape, stride=2, padding=1)
            dw = miopen_ir.conv_backward_weight(x, dy, w.shape, stride=2, padding=1)
            assert (
                np.vdot(dx, x.astype(float)) == np.vdot(dw, w.astype(float)) == np.vdot(dy, y.astype(float))
            )
            a, b = integers(height * width, 5), integers(5, 7)
            np.testing.assert_array_equal(miopen_ir.gemm(a, b), a @ b)
    assert len({call.kernels for call in calls}) <= 3 * 5
