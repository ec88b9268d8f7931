"""`linalg.generic`, as exporters use it."""

import numpy as np
import pytest
from imported_programs import check, whole_numbers

from miopen_ir import Error

X = whole_numbers(4, 6)


def generic(maps, ins, body, outs="%e : !r", arguments="%x: f32, %out: f32", results="!r", named="%r"):
    """`maps` gives each operand's indices in the loops i, j and k, separated by semicolons."""
    loops = [loop for loop in "ijk" if loop in maps.replace("floordiv", "")]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({indices})>" for indices in maps.split(";"))
    kinds = ", ".join(['"parallel"'] * len(loops))
    return f"""%e = tensor.empty() : !r
        {named} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
        {f"ins({ins})" if ins else ""} outs({outs}) {{ ^bb0({arguments}):
        {body} }} -> {results}"""


def gather(index_of_j):
    """Reads `%a[i, %at]`, where the given code computes `%at` from `%j`."""
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(8))
    body = f"""%i = linalg.index 0 : index
        %j = linalg.index 1 : index
        {index_of_j}
        %x = tensor.extract %a[%i, %at] : !a
        linalg.yield %x : f32"""
    return constants + generic("i, j", "", body, arguments="%out: f32")


@pytest.mark.parametrize(
    ("maps", "expected"),
    [
        ("j, i; i, j", X.T),
        ("i, i; i", X[:, :4].diagonal()),
        ("3 - i, j * 2 + 1; i, j", X[::-1, 1::2]),
        ("i floordiv 2, j mod 6; i, j", np.tile(X.repeat(2, 0), 2)),
    ],
)
def test_a_copy_through_any_map_is_a_view(maps, expected):
    source = X[:, :4] if expected.ndim == 1 else X
    assert check(generic(maps, "%a : !a", "linalg.yield %x : f32"), expected, source) == []


def test_nearest_upsampling_by_way_of_floats_is_a_view():
    index = """%n = arith.index_cast %j : index to i64
        %f = arith.sitofp %n : i64 to f32
        %three = arith.constant 3.0 : f32
        %q = arith.divf %f, %three : f32
        %m = arith.fptosi %q : f32 to i64
        %at = arith.index_cast %m : i64 to index"""
    assert check(gather(index), X.repeat(3, 1), X) == []


def test_padding_by_reflection_joins_slices():
    index = """%shifted = arith.subi %j, %c2 : index
        %mirrored = arith.subi %c2, %j : index
        %left = arith.maxsi %shifted, %mirrored : index
        %right = affine.apply affine_map<(d0) -> (10 - d0)>(%left)
        %at = arith.minsi %left, %right : index"""
    assert check(gather(index), np.pad(X, [(0, 0), (2, 2)], "reflect"), X) == ["concat"]


def test_an_index_may_be_a_value():
    body = """%j = linalg.index 1 : index
        %n = arith.index_cast %j : index to i64
        %f = arith.sitofp %n : i64 to f32
        %y = arith.mulf %x, %f : f32
        linalg.yield %y : f32"""
    assert check(generic("i, j; i, j", "%a : !a", body), X * np.arange(6, dtype=np.float32), X) == ["map"]


def test_a_gather_by_data_is_refused():
    body = """%at = arith.index_cast %x : i32 to index
        %y = tensor.extract %b[%at, %at] : !b
        linalg.yield %y : f32"""
    with pytest.raises(Error, match=r"cannot compile arith.index_cast: its operands must be known"):
        check(
            generic("i, j; i, j", "%a : !a", body, arguments="%x: i32, %out: f32"), X, X.astype(np.int32), X
        )


def test_an_unused_index_of_the_maximum_is_left_out():
    setup = """%low = arith.constant dense<0xFF800000> : !r
        %zeros = arith.constant dense<0> : tensor<4xi64>
        """
    body = """%j = linalg.index 1 : index
        %n = arith.index_cast %j : index to i64
        %larger = arith.maximumf %x, %best : f32
        %wins = arith.cmpf ogt, %x, %best : f32
        %where = arith.select %wins, %n, %at : i64
        linalg.yield %larger, %where : f32, i64"""
    outs, arguments = "%low, %zeros : !r, tensor<4xi64>", "%x: f32, %best: f32, %at: i64"
    text = generic("i, j; i; i", "%a : !a", body, outs, arguments, "(!r, tensor<4xi64>)", "%r, %unused")
    assert check(setup + text, X.max(1), X) == ["reduce"]


def test_two_results():
    body = """%square = arith.mulf %x, %x : f32
        %s = arith.addf %first, %x : f32
        %t = arith.addf %square, %second : f32
        linalg.yield %s, %t : f32, f32"""
    arguments = "%x: f32, %first: f32, %second: f32"
    text = generic("i, j; j; j", "%a : !a", body, "%e, %e : !r, !r", arguments, "(!r, !r)", "%both:2")
    check(text + "\n%r = arith.subf %both#1, %both#0 : !r", (X * X - X).sum(0), X)


def test_maxnumf_skips_nan():
    x = np.where(X > 3, np.nan, X).astype(np.float32)
    body = "%y = arith.maxnumf %x, %out : f32\nlinalg.yield %y : f32"
    text = "%nan = arith.constant dense<0x7FC00000> : !r\n" + generic("i, j; i", "%a : !a", body, "%nan : !r")
    check(text, np.nanmax(x, 1), x)


def test_booleans_are_stored_as_bytes():
    body = "%y = arith.ori %x, %out : i1\nlinalg.yield %y : i1"
    check(generic("i, j; j", "%a : !a", body, arguments="%x: i1, %out: i1"), (X > 3).any(0), X > 3)


def test_a_sum_in_a_narrow_type_is_rounded_once():
    x, initial = np.full((1, 3), 0.5, np.float16), np.full(1, 2048, np.float16)
    body = "%y = arith.addf %x, %out : f16\nlinalg.yield %y : f16"
    check(generic("i, j; i", "%a : !a", body, "%b : !b", "%x: f16, %out: f16"), initial + 2, x, initial)


def test_a_product_is_no_reduction_that_we_have():
    body = "%y = arith.mulf %x, %out : f32\nlinalg.yield %y : f32"
    with pytest.raises(Error, match=r"the sum, the maximum or the minimum .* ends in arith.mulf"):
        check(generic("i, j; i", "%a : !a", body), X[:, 0], X)


def test_arithmetic_in_f64_is_refused():
    body = """%wide = arith.extf %x : f32 to f64
        %y = arith.truncf %wide : f64 to f32
        linalg.yield %y : f32"""
    with pytest.raises(Error, match=r"cannot compile arith.extf: the element type f64"):
        check(generic("i, j; i, j", "%a : !a", body), X, X)


ASSERTING = """%zero = arith.constant 0.0 : f32
    %ok = arith.cmpf one, %x, %zero : f32
    cf.assert %ok, "a zero"
    linalg.yield %x : f32"""


def test_an_assertion_on_data_warns():
    with pytest.warns(UserWarning, match='test.mlir:9:5: cf.assert "a zero" depends on the data'):
        check(generic("i, j; i, j", "%a : !a", ASSERTING), X, X)


@pytest.mark.filterwarnings("error")
def test_an_assertion_on_constants_is_evaluated():
    def squares(values):
        return f"%c = arith.constant dense<{values}> : !r\n%s = arith.mulf %c, %c : !r\n"

    check(squares([1.0, 2.0]) + generic("i; i", "%s : !r", ASSERTING), np.float32([1, 4]))
    with pytest.raises(Error, match=r'cf.assert "a zero" fails'):
        check(squares([1.0, 0.0]) + generic("i; i", "%s : !r", ASSERTING), np.float32([1, 0]))
