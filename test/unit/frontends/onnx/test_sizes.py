"""Models with named sizes are imported once, and must then agree with ONNX Runtime at every size."""

import re

import numpy as np
import pytest
from onnx_models import assert_agree, declared, ints, loose, model_of, normal, runtime_results
from tensor_programs import evaluate

import miopen_ir
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.naming_sizes import at_sizes
from miopen_ir.frontends.program import Specialization
from miopen_ir.network.opening import sizes_that_give, with_open_sizes
from miopen_ir.network.reading import read_program

FIRST = (2, 4, 16, 24)
SHAPES = [FIRST, (1, 4, 1, 1), (3, 4, 2, 3), (1, 4, 5, 4), (5, 4, 7, 9), (1, 4, 8, 4), (2, 4, 33, 17)]
WEIGHTS = {
    "w": normal(4, 4, 3, 3),
    "b": normal(4),
    "dense": normal(4, 5),
    "token": normal(1, 1, 4),
    "rows": normal(1, 1, 20, 1),
    **{f"i{number}".replace("-", "m"): ints(number) for number in range(-1, 5)},
    "end": ints(2**63 - 1),
    "front": ints(-(2**63)),
    "zero": np.int64(0),
    "borders": ints(0, 0, 1, 2, 0, 0, 2, 1),
    **{
        f"by{name}": np.array([1, 1, *pair], np.float32)
        for name, pair in [(2, (2, 2)), (3, (3, 4)), ("half", (0.5, 1))]
    },
}
SIDES = "s = Shape(x) n = Gather(s, i0) h = Gather(s, i2) v = Gather(s, i3)"
HALVED = "p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(x)"


def anywhere(_h, _w):
    return True


def from_side(least):
    return lambda h, w: min(h, w) >= least


def even(h, w):
    return h % 2 == w % 2 == 0


def resize(scale, mode, placement, more=""):
    return f'y = Resize<mode="{mode}", coordinate_transformation_mode="{placement}"{more}>(x, , by{scale})'


# Each graph comes with the heights and widths that its one import must serve.
CASES = {
    "padded convolution": ("c = Conv<pads=[1, 1, 1, 1], strides=[2, 2]>(x, w, b) y = Relu(c)", anywhere),
    "valid convolutions": ("c = Conv(x, w) y = Conv(c, w)", from_side(5)),
    "same padding": ('y = Conv<auto_pad="SAME_UPPER">(x, w)', anywhere),
    "same padding and strides": ('y = Conv<auto_pad="SAME_UPPER", strides=[2, 2]>(x, w)', anywhere),
    "same pooling": ('y = MaxPool<auto_pad="SAME_LOWER", kernel_shape=[3, 2], strides=[2, 2]>(x)', anywhere),
    "transposed convolution": ("y = ConvTranspose<strides=[2, 2], pads=[1, 1, 0, 0]>(x, w, b)", anywhere),
    "ceil mode": ("y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1>(x)", from_side(2)),
    "average at the border": ("y = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x)", anywhere),
    "classifier": ("p = GlobalAveragePool(x) f = Flatten(p) y = Gemm(f, dense)", anywhere),
    "instance norm": ("y = InstanceNormalization(x, b, b)", from_side(2)),
    "softmax": ("y = Softmax<axis=2>(x)", anywhere),
    "view by the batch": (
        "s = Shape(x) n = Gather(s, zero) u = Unsqueeze(n, i0) t = Concat<axis=0>(u, im1) y = Reshape(x, t)",
        anywhere,
    ),
    "attention": (
        f"{SIDES} l = Mul(h, v) t = Concat<axis=0>(n, i4, l) f = Reshape(x, t)"
        " q = Transpose<perm=[0, 2, 1]>(f) a = MatMul(q, f) m = Softmax(a) y = MatMul(m, q)",
        anywhere,
    ),
    "class token": (
        f"{SIDES} t = Concat<axis=0>(n, im1, im1) k = Equal(t, im1) e = Where(k, i1, t) c = Expand(token, e)"
        " m = ReduceMax<keepdims=0>(x, i3) r = Transpose<perm=[0, 2, 1]>(m) y = Concat<axis=1>(c, r)",
        anywhere,
    ),
    "shapes in int32": (
        "s = Shape(x) a = Cast<to=6>(s) f = Slice(a, i0, i2) g = Cast<to=7>(f) t = Concat<axis=0>(g, im1)"
        " y = Reshape(x, t)",
        anywhere,
    ),
    "size as a number": (f"{SIDES} f = Cast<to=1>(h) y = Div(x, f)", anywhere),
    "ones": ("s = Shape(x) o = ConstantOfShape<value=float[1] {2}>(s) y = Add(x, o)", anywhere),
    "slices": ("a = Slice(x, i1, end, i2, i2) y = Slice(a, im1, front, i3, im1)", lambda h, _: h >= 2),
    "upper half": (f"{SIDES} m = Div(h, i2) y = Slice(x, i0, m, i2)", lambda h, _: h >= 2),
    "part of a table": (f"{SIDES} t = Slice(rows, i0, h, i2) y = Add(x, t)", lambda h, _: h <= 20),
    "first row": ("y = Gather<axis=2>(x, zero)", anywhere),
    "last row": ("y = Gather<axis=2>(x, im1)", anywhere),
    "split": ("a, c = Split<axis=1, num_outputs=2>(x) y = Mul(a, c)", anywhere),
    "squeeze of all ones": ("m = ReduceMax(x, i0) y = Squeeze(m)", from_side(2)),
    "reflection": ('y = Pad<mode="reflect">(x, borders)', from_side(3)),
    "edges": ('y = Pad<mode="edge">(x, borders)', anywhere),
    "depth to space": ("y = DepthToSpace<blocksize=2>(x)", anywhere),
    "space to depth": ("y = SpaceToDepth<blocksize=2>(x)", even),
    "nearest": (resize(2, "nearest", "asymmetric", ', nearest_mode="floor"'), anywhere),
    "nearest, rounded up": (resize(3, "nearest", "half_pixel", ', nearest_mode="ceil"'), anywhere),
    "bilinear": (resize(3, "linear", "pytorch_half_pixel"), anywhere),
    "bicubic": (resize(2, "cubic", "half_pixel"), anywhere),
    "bilinear halving": (resize("half", "linear", "half_pixel"), lambda h, _: h >= 2),
    "skip connection": (f"{HALVED} u = Resize(p, , by2) y = Concat<axis=1>(x, u)", even),
    "resize to a shape": (f'{HALVED} s = Shape(x) u = Resize<mode="linear">(p, , , s) y = Add(x, u)', even),
    "padded skip connection": (
        f"{HALVED} u = Resize(p, , by2) s = Shape(x) t = Shape(u) d = Sub(s, t) z = Sub(s, s)"
        " a = Concat<axis=0>(z, d) q = Pad(u, a) y = Add(x, q)",
        from_side(2),
    ),
}


def open_model(nodes):
    used = {name: value for name, value in WEIGHTS.items() if name in re.findall(r"\w+", nodes)}
    model = loose(model_of(nodes, {"x": normal(*FIRST)}, used), "x", "n", 4, "h", "w")
    model.graph.output[0].CopyFrom(declared("y", np.float32, None))
    return model


@pytest.mark.parametrize(("nodes", "serves"), CASES.values(), ids=CASES)
def test_one_import_serves_every_size_that_it_claims(nodes, serves):
    model = open_model(nodes)
    program = read_program(model)
    general, module = with_open_sizes(
        program.inputs, Specialization({"x": FIRST}), "nhw", lambda given: (given, program.build(given))
    )
    module.verify()
    for shape in SHAPES:
        sizes = sizes_that_give(general, Specialization({"x": shape}))
        assert sizes or not serves(*shape[2:]), f"{general.shapes} leaves out {shape}"
        if sizes:
            x = normal(*shape)
            (function,) = functions_of(at_sizes(module, sizes))
            assert_agree(evaluate(function, [x]), runtime_results(model, {"x": x}))


@pytest.mark.long
@pytest.mark.parametrize(("nodes", "serves"), CASES.values(), ids=CASES)
def test_one_compilation_serves_them(nodes, serves):
    model = open_model(nodes)
    loaded = miopen_ir.load(model, dynamic=True)
    for shape in SHAPES:
        if serves(*shape[2:]):
            inputs = {"x": normal(*shape)}
            assert_agree(loaded.run(inputs), runtime_results(model, inputs))
    assert loaded.compilations == 1


@pytest.mark.parametrize(
    "between",
    [
        "v = Slice(c, i1, end, i2)",
        "n = Shape<end=1>(x) s = Concat<axis=0>(n, im1, i4) v = Reshape(c, s)",
    ],
    ids=["crop", "rows that cross channels"],
)
def test_a_scale_behind_a_view_of_run_time_sizes_is_not_taken_for_one_of_channels(between):
    nodes = f"c = Conv(x, w) {between} y = Mul(v, {'b' if 'Reshape' in between else 'factor'})"
    inputs = {"x": normal(*FIRST)}
    source = model_of(nodes, inputs, WEIGHTS | {"factor": np.float32(3)})
    source.graph.output[0].CopyFrom(declared("y", np.float32, None))
    model = miopen_ir.load(loose(source, "x", "batch", 4, "height", "width"), dynamic=True)
    assert_agree(model.run(inputs), runtime_results(source, inputs))


def test_a_shape_that_no_memory_holds_is_refused_as_too_large():
    source = model_of("y = Conv(x, w)", {"x": normal(1, 2, 5, 5)}, {"w": normal(3, 2, 3, 3)})
    source.graph.output[0].CopyFrom(declared("y", np.float32, None))
    with pytest.raises(miopen_ir.Error, match="too large"):
        miopen_ir.load(loose(source, "x", "batch", 2, 5, 5), shapes={"x": (2**40, 2, 5, 5)})
