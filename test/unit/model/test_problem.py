"""Problems and layouts: their sizes, their refusals, and their form as text."""

import random
from dataclasses import replace

import numpy as np
import pytest

from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import Layout, least_offset, may_overlap, span
from miopen_ir.model.problem import ConvProblem, Direction, Epilogue, GemmProblem
from miopen_ir.model.problem_text import problem_from_text, problem_to_text

CONV = ConvProblem(batch=2, in_channels=4, out_channels=6, input_size=(7, 5), filter_size=(3, 2))
GEMM = GemmProblem(m=3, n=4, k=5)
LINE = "conv batch=1 in_channels=1 out_channels=1 input_size=5 filter_size=3"


def addresses(shape, strides, offset=0):
    return offset + np.tensordot(strides, np.indices(shape), 1)


def test_the_output_has_one_pixel_for_each_place_where_the_filter_fits():
    for taps, stride, dilation, before, after in np.ndindex(3, 3, 3, 3, 2):
        taps, stride, dilation = taps + 1, stride + 1, dilation + 1
        axis = {"filter_size": (taps,), "stride": (stride,), "dilation": (dilation,)}
        axis |= {"padding": ((before, after),), "batch": 1, "in_channels": 1, "out_channels": 1}
        starts = [at for at in range(-before, 20, stride) if at + (taps - 1) * dilation < 9 + after]
        assert ConvProblem(input_size=(9,), **axis).output_size == (len(starts),)
        (back,) = ConvProblem(input_size=(len(starts),), transposed=True, **axis).output_size
        assert 9 - stride < back <= 9


def test_tensors_follow_the_direction():
    grouped = replace(CONV, groups=2, direction="backward_data", dtype="int8", input_layout="nhwc")
    assert [(t.name, t.written, str(t.dtype), t.shape) for t in grouped.tensors.values()] == [
        ("filter", False, "i8", (2, 3, 2, 3, 2)),
        ("input", True, "i32", (2, 2, 2, 7, 5)),
        ("output", False, "i8", (2, 2, 3, 5, 4)),
    ]
    assert grouped.result.strides == (140, 2, 1, 20, 4)
    assert grouped.flops == 2 * (2 * 6 * 5 * 4) * (2 * 3 * 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"groups": 3}, "3 groups do not divide the 4 input channels"),
        ({"groups": 4}, "4 groups do not divide the 6 output channels"),
        ({"batch": 0}, "batch must be at least 1, but is 0"),
        ({"batch": 2.5}, "batch must be whole, but is 2.5"),
        ({"padding": ((0.5, 0), (0, 0))}, r"padding must be whole, but is \(\(0.5, 0\), \(0, 0\)\)"),
        ({"padding": (1, 1)}, r"a \(before, after\) pair for each axis, but is \(1, 1\)"),
        ({"stride": 2}, "stride 2 does not fit 2 spatial axes"),
        ({"stride": (1, 0)}, r"stride must be at least 1, but is \(1, 0\)"),
        ({"stride": (1,)}, r"stride \(1,\) does not fit 2 spatial axes"),
        ({"dilation": (4, 1)}, r"output height would be -1: input 7, padding 0\+0, filter 3, dilation 4"),
        ({"padding": ((0, 0), (-1, 0))}, "padding must be from 0"),
        ({"direction": "sideways"}, "unknown direction 'sideways'; choose forward"),
        ({"output_padding": (1, 0)}, "transposed convolutions only"),
        ({"transposed": True, "output_padding": (1, 0)}, "output padding 1 in height"),
        ({"input_layout": "nchx"}, "input layout 'nchx' is not an order of the letters 'ngchw'"),
        ({"input_layout": Layout("ngchw", offset=3)}, "has the offset 3, but no strides"),
        ({"input_layout": "ngchw:1,1,1,1,-1@0"}, "reaches below the start"),
        ({"output_layout": "ngkhw:1,1,1,1,1@0"}, "output is written, but overlaps itself"),
        ({"batch": 2**40, "in_channels": 2**20}, r"more than 2\*\*56 elements"),
        ({"dtype": "i8", "epilogue": Epilogue(alpha=True)}, "integer results are exact"),
        ({"direction": "backward_weight", "epilogue": Epilogue(bias=True)}, "neither a bias"),
    ],
)
def test_a_refusal_names_the_numbers(changes, message):
    with pytest.raises(ArgumentError, match=message):
        replace(CONV, **changes)


def test_numpys_integers_become_pythons_and_cannot_overflow():
    problem = replace(CONV, batch=np.int32(2**30), input_size=np.array([7, 5]), stride=np.array([1, 1]))
    assert problem_to_text(problem) == problem_to_text(replace(CONV, batch=2**30))
    assert problem.flops == CONV.flops * 2**29
    assert replace(GEMM, m=np.int32(2**30)).flops == 40 * 2**30


@pytest.mark.parametrize(
    "problem",
    [
        CONV,
        *(replace(CONV, direction=direction, groups=2, dtype="bf16") for direction in Direction),
        replace(CONV, stride=(2, 1), dilation=(1, 3), padding=((0, 1), (2, 0)), flip=True),
        replace(CONV, transposed=True, stride=(2, 2), output_padding=(1, 0), input_cast="fp8"),
        replace(CONV, direction="backward_data", gemm_id=0, filter_layout="kyxc"),
        replace(CONV, epilogue=Epilogue(True, True, True, True, 1e-3, "tanh")),
        CONV.with_strides({"input": (0, 100, -10, 2)}),
        replace(GEMM, batch=2, a_layout="km", epilogue=Epilogue(bias=True)),
        GEMM.with_strides({"c": (1, 9, 2)}),
    ],
    ids=problem_to_text,
)
def test_a_problem_comes_back_from_its_text(problem):
    back = problem_from_text(problem_to_text(problem))
    assert back == problem and hash(back) == hash(problem)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "unknown word ''"),
        ("pool m=1", "unknown word 'pool'"),
        (f"{LINE} colour=red", "unknown word 'colour'"),
        (f"{LINE} padding=1,1,1", "padding needs two numbers for each axis, but has 3"),
        (f"{LINE} flip=False", "'flip' takes no value"),
        (f"{LINE} batch=2", "'batch' is given twice"),
        (f"{LINE} stride=two", "'two'"),
    ],
)
def test_text_that_is_no_problem_is_refused(text, message):
    with pytest.raises(ArgumentError, match=f"cannot read the problem .*{message}"):
        problem_from_text(text)


def test_a_layout_keeps_the_addresses_of_any_strides():
    rng, apart = random.Random(0), 0
    for _ in range(500):
        shape = [rng.randint(1, 3) for _ in range(3)]
        strides = [rng.choice((0, 1, 1, 2, 3, 3, 6, 9, 27, -1, -3)) for _ in shape]
        wanted = addresses(shape, strides, least_offset(shape, strides))
        assert (wanted.min(), wanted.max() + 1) == (0, span(shape, strides, least_offset(shape, strides)))
        if not may_overlap(shape, strides):
            apart += 1
            assert len(np.unique(wanted)) == wanted.size
        a = (
            GemmProblem(**dict(zip(("batch", "m", "k"), shape)), n=1)
            .with_strides({"a": strides})
            .tensors["a"]
        )
        assert np.array_equal(addresses(a.shape, a.strides, a.offset), wanted)
        assert Layout.parse(str(a.layout)) == a.layout
    assert apart > 100


def test_packed_strides_are_recognized():
    assert CONV.with_strides({"input": (140, 35, 5, 1)}) == CONV
    assert CONV.with_strides({"input": (140, 1, 20, 4)}) == replace(CONV, input_layout="nhwc")
