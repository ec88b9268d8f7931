"""The `tensor` ops, and `arith` on whole tensors."""

import numpy as np
import pytest
from imported_programs import check, whole_numbers

from miopen_ir import Error

X, PART = whole_numbers(4, 6), whole_numbers(2, 2) + 20


def inserted(target, index, part):
    result = target.copy()
    result[index] = part
    return result


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%r = tensor.extract_slice %a[1, 1] [1, 3] [1, 2] : !a to !r", X[1, 1::2]),
        (
            "%r = tensor.insert_slice %b into %a[1, 0] [2, 2] [2, 5] : !b into !a",
            inserted(X, np.s_[1::2, ::5], PART),
        ),
        ("%r = tensor.concat dim(1) %a, %a : (!a, !a) -> !r", np.hstack([X, X])),
        ("%r = tensor.expand_shape %a [[0], [1, 2]] : !a into !r", X.reshape(4, 2, 3)),
        (
            """%one = arith.constant 1 : index
            %columns = tensor.dim %a, %one : !a
            %rows = arith.constant 4 : index
            %shape = tensor.from_elements %columns, %rows : tensor<2xindex>
            %r = tensor.reshape %a(%shape) : (!a, tensor<2xindex>) -> !r""",
            X.reshape(6, 4),
        ),
        (
            """%one = arith.constant 1 : index
            %x = tensor.extract %b[%one, %one] : !b
            %y = arith.negf %x : f32
            %r = tensor.from_elements %x, %y : !r""",
            np.float32([PART[1, 1], -PART[1, 1]]),
        ),
        (
            """%one = arith.constant 1 : index
            %x = tensor.extract %b[%one, %one] : !b
            %r = tensor.pad %a low[%one, 0] high[0, 2] {
                ^bb0(%i: index, %j: index): tensor.yield %x : f32 } : !a to !r""",
            np.pad(X, [(1, 0), (0, 2)], constant_values=PART[1, 1]),
        ),
        (
            """%two = arith.constant 2.0 : f32
            %twos = tensor.splat %two : !a
            %small = arith.cmpf olt, %a, %twos : !a
            %chosen = arith.select %small, %twos, %a : tensor<4x6xi1>, !a
            %r = arith.fptosi %chosen : !a to !r""",
            np.maximum(X, 2).astype(np.int32),
        ),
    ],
    ids=range(8),
)
def test_tensor_ops(body, expected):
    check(body, expected, X, PART)


@pytest.mark.parametrize(("offset", "stride", "length"), [(2, 2, 11), (0, 3, 10), (5, 2, 18), (1, 2, 8)])
@pytest.mark.parametrize("dilation", [1, 2])
def test_an_input_spread_among_zeros_makes_a_transposed_convolution(offset, stride, length, dilation):
    x, w = whole_numbers(2, 3, 4), whole_numbers(5, 3, 3)
    spread = inserted(
        np.zeros((2, 3, length), np.float32), np.s_[..., offset : offset + 4 * stride : stride], x
    )
    windows = np.lib.stride_tricks.sliding_window_view(spread, 2 * dilation + 1, 2)[..., ::dilation]
    wide = f"tensor<2x3x{length}xf32>"
    body = f"""%zeros = arith.constant dense<0.0> : {wide}
        %x = tensor.insert_slice %a into %zeros[0, 0, {offset}] [2, 3, 4] [1, 1, {stride}] : !a into {wide}
        %e = arith.constant dense<0.0> : !r
        %r = linalg.conv_1d_ncw_fcw {{dilations = dense<{dilation}> : tensor<1xi64>}}
            ins(%x, %b : {wide}, !b) outs(%e : !r) -> !r"""
    assert check(body, np.einsum("ncwx,fcx->nfw", windows, w), x, w) == ["conv"]


def test_a_slice_must_stay_inside():
    with pytest.raises(Error, match=r"cannot compile tensor.insert_slice: the slice .* leaves a dimension"):
        check("%r = tensor.insert_slice %b into %a[3, 0] [2, 2] [1, 1] : !b into !a", X, X, PART)
