"""Dense constants and the resources that hold them."""

import numpy as np
import pytest

from miopen_ir import Error
from miopen_ir.dialect.constants import constant_array
from miopen_ir.syntax import parse_module, print_module


def with_resource(data, name="weights"):
    return f"""%0 = arith.constant dense_resource<weights> : tensor<2xf32>
    {{-# dialect_resources: {{ builtin: {{ {name}: "0x04000000{data}" }} }} #-}}"""


def value_of(text):
    return constant_array(parse_module(text).body.block.first_op.result)


def test_each_file_has_its_own_resources():
    for values in ([1, 2], [3, 4]):
        assert value_of(with_resource(np.float32(values).tobytes().hex())).tolist() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_resource("00" * 8, "other"), "the file has no data for the resource 'weights'"),
        (with_resource("00" * 4), "has 4 bytes, but tensor<2xf32> needs 8"),
        (with_resource("zz" * 8), "is not hexadecimal"),
        (with_resource("00" * 8).removesuffix("#-}"), "is never closed"),
        ('#a = dense<"0x00000000"> : tensor<99999999999xf32>', "exceed the limit"),
        ("#a = dense<0x7F800000> : tensor<1xf16>", "0x7F800000 is not the bits of an f16"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(Error, match=message):
        parse_module(text)


def test_a_splat_may_be_as_large_as_a_networks_tensors():
    array = value_of("%0 = arith.constant dense<1.5> : tensor<8x64x112x112xf32>")
    assert array.shape == (8, 64, 112, 112) and (array == 1.5).all()


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("dense<0xFF800000> : tensor<2xf32>", [-np.inf, -np.inf]),
        ("dense<[0x7FC00000, 0x3F800000, 2.0]> : tensor<3xf32>", [np.nan, 1, 2]),
        ("dense<[0xFC00, 0x3C00]> : tensor<2xf16>", [-np.inf, 1]),
        ("dense<[0x7F80, 0xBF80]> : tensor<2xbf16>", [np.inf, -1]),
        ("dense<[0x10, 3]> : tensor<2xi32>", [16, 3]),
    ],
)
def test_a_float_in_hexadecimal_gives_its_bits(constant, expected):
    text = f"%0 = arith.constant {constant}"
    for spelling in (text, print_module(parse_module(text))):
        np.testing.assert_array_equal(value_of(spelling).astype(np.float64), expected)
