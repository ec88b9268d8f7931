"""IR that no problem generates: ops that share buffers, and IR that was lowered for another machine."""

from dataclasses import replace

import numpy as np
import pytest
from xdsl.context import Context

from miopen_ir.algebra import View
from miopen_ir.compiler import compile_module, problem_ir
from miopen_ir.dialect.attributes import TransformMapAttr
from miopen_ir.dialect.build import build_module
from miopen_ir.errors import IRError
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, GemmProblem
from miopen_ir.passes.pipeline import lower_to_flat, remaining_passes
from miopen_ir.syntax import parse_module, print_module
from miopen_ir.verification.modules import check_module

CPU = Options(arch="cpu")
SQUARE = "memref<1x8x8xf32>"
LAYOUTS = """filter_layout = ["k", "c", "y", "x"], input_layout = ["ni", "ci", "hi", "wi"],
    output_layout = ["no", "ko", "ho", "wo"], padding = [1, 1]"""


def function(arguments, *lines, attributes=""):
    body = "\n".join(lines)
    return parse_module(f"func.func @f({arguments}) {attributes} {{\n{body}\nreturn\n}}")


def memref(shape):
    return f"memref<{'x'.join(map(str, shape))}xf32>"


def transform(result, source, view):
    layers = ", ".join(str(TransformMapAttr(layer)) for layer in reversed(view.layers))
    lower, upper = memref(size for _, size in view.base), memref(view.shape)
    return f"%{result} = miopen.transform %{source} by [{layers}] : {lower} to {upper}"


def gemm(c, a, b, attributes=""):
    return f"miopen.gemm %{c} = %{a} * %{b} {attributes} : {SQUARE} = {SQUARE} * {SQUARE}"


def copy(source, target):
    return f"miopen.copy %{source} to %{target} : {SQUARE} to {SQUARE}"


def squares(*names):
    return ", ".join(f"%{name}: {SQUARE}" for name in names)


def rows(name, first):
    return transform(name, "x", View.of(g=1, row=16, column=8).slice(row=(first, first + 8)))


def assert_verifies(module, options=CPU):
    (report,) = check_module(module, options)
    assert report.ok, report


@pytest.mark.parametrize("suffix", ["", "_bwd_data"])
def test_a_convolution_in_place_is_refused(suffix):
    image, filter = memref([1, 4, 8, 8]), memref([4, 4, 3, 3])
    op = f"miopen.conv2d{suffix}(%w, %x, %x) {{{LAYOUTS}}} : {filter}, {image}, {image}"
    with pytest.raises(IRError, match=f"conv2d{suffix} reads and writes %x"):
        compile_module(function(f"%w: {filter}, %x: {image}", op), CPU)


@pytest.mark.parametrize(
    "lines",
    [
        [gemm("a", "a", "b")],
        [gemm("b", "a", "b").replace("gemm", "gridwise_gemm")],
        [rows("low", 0), rows("high", 7), gemm("high", "low", "b")],
        [transform("t", "a", View.of(g=1, i=8, j=8).merge(g=["g"], j=["j"], i=["i"])), copy("t", "a")],
        [
            transform("bias", "a", View.of(g=1, i=8, j=8).slice(i=(0, 1)).merge(k=["g", "islice", "j"])),
            '%c = miopen.epilogue %a (%bias : memref<8xf32>) {channel_dims = [2], inputs = ["bias"]}'
            f" : {SQUARE} to {SQUARE}",
            gemm("c", "b", "b"),
        ],
    ],
)
def test_reading_what_the_same_op_writes_is_refused(lines):
    with pytest.raises(IRError, match="in parts that may overlap"):
        compile_module(function(squares("a", "b") + ", %x: memref<1x16x8xf32>", *lines), CPU)


@pytest.mark.parametrize(
    "view",
    [
        View.of(g=1, at=100).embed(at={"m": (8, 7), "n": (8, 1)}),
        View.of(g=1, at=200).embed(at={"m": (8, 14), "n": (8, 4)}),
        View.of(g=1, at=8).add_dim(m=8).merge(g=["g"], m=["m"], n=["at"]),
    ],
)
def test_a_result_that_overlaps_itself_is_refused(view):
    arguments = f"{squares('a')}, %x: {memref(size for _, size in view.base)}"
    with pytest.raises(IRError, match=r"more than once: (Embed|AddDim)"):
        compile_module(function(arguments, transform("c", "x", view), gemm("c", "a", "a")), CPU)


def test_a_strided_result_that_overlaps_itself_is_refused():
    strided = "memref<8x8xf32, strided<[4, 1]>>"
    with pytest.raises(IRError, match="more than once: memref"):
        compile_module(function(f"%x: {strided}", f"miopen.fill %x : {strided}"), CPU)


def test_ops_may_share_a_buffer_where_order_does_not_matter():
    """One half from the other, as a DenseNet does; then an epilogue in place, with constant scalars."""
    module = function(
        "%x: memref<1x16x8xf32>",
        rows("low", 0),
        rows("high", 8),
        gemm("high", "low", "low"),
        "%alpha = arith.constant 0.5 : f32",
        "%beta = arith.constant -2.0 : f32",
        '%relu = miopen.epilogue %high (%alpha, %beta : f32, f32) {inputs = ["alpha", "beta"], '
        f'activation = "relu"}} : {SQUARE} to {SQUARE}',
        copy("high", "relu"),
    )
    assert_verifies(module)


def test_a_cast_rounds_a_splat(device):
    cast = f"%rounded = miopen.cast %splat through f8E5M2FNUZ : {SQUARE} to {SQUARE}"
    module = function(squares("x"), f"%splat = miopen.splat 17 : {SQUARE}", cast, copy("rounded", "x"))
    result = np.zeros(64, np.float32)
    device.load(compile_module(module, replace(CPU, device=device.target))).run({"arg0": result})
    assert set(result) == {16}


@pytest.mark.parametrize(("second", "marks"), [("t", [True, False, True, False]), ("s", [False] * 4)])
def test_scratch_that_is_written_twice_is_not_prepared_ahead(second, marks):
    module = function(
        squares("w", "x", "y"),
        *(f'%{name} = miopen.scratch "{name}" : {SQUARE}' for name in "st"),
        f"%rounded = miopen.cast %w through bf16 : {SQUARE} to {SQUARE}",
        *(copy("w", "s"), copy("s", "x"), copy("rounded", second), copy(second, "y")),
        attributes='attributes {buffers = ["filter", "x", "y"]}',
    )
    assert [launch.prepare for launch in compile_module(module, CPU).plan.functions[0].launches] == marks


def test_k_splits_whatever_the_dimensions_are_called():
    transposed = View.of(g=1, i=8, j=8).merge(gemmG=["g"], split=["j"], gemmK=["i"])
    split = '{perf_config = "direct:lanes=2,vector=n,n=2,split_k=2"}'
    assert_verifies(function(squares("a", "c"), transform("t", "a", transposed), gemm("c", "t", "a", split)))


def test_two_winograd_convolutions_share_the_workspace_limit():
    image, filter = memref([4, 64, 28, 28]), memref([64, 64, 3, 3])
    arguments = f"%w: {filter}, %x: {image}, %y: {image}"
    ops = [
        f"miopen.conv2d(%w, {pair}) {{{LAYOUTS}}} : {filter}, {image}, {image}"
        for pair in ("%x, %y", "%y, %x")
    ]
    (one,) = compile_module(function(arguments, ops[0]), CPU).plan.functions
    assert one.perf_config.startswith("winograd") and one.scratch_bytes
    limit = one.scratch_bytes * 3 // 2
    (both,) = compile_module(function(arguments, *ops), replace(CPU, workspace_limit=limit)).plan.functions
    assert 0 < both.scratch_bytes <= limit


def test_another_arch_after_winograd_is_lowered():
    sizes = {"input_size": (28, 28), "filter_size": (3, 3)}
    module = build_module(ConvProblem(batch=4, in_channels=64, out_channels=64, **sizes))
    small = "winograd:lanes=4,rows=4,vectors=1,m_per_block=16,n_per_block=16,k_per_block=16,tile=4"
    for step in remaining_passes(module, replace(CPU, perf_config=small))[:3]:
        step.apply(Context(), module)
    assert_verifies(module, Options(arch="cpu:avx2"))


@pytest.mark.parametrize(
    ("perf_config", "cause"),
    [
        ("cpu:lanes=4,rows=4,vectors=1,m_per_block=4096,n_per_block=4096,k_per_block=4096", "local memory"),
        ("direct:lanes=1,vector=n,block_size=1048576", "items in a work-group"),
    ],
)
def test_kernels_that_were_lowered_without_a_device_must_fit_it(device, perf_config, cause):
    text = problem_ir(
        GemmProblem(m=4096, n=4096, k=4096), replace(CPU, perf_config=perf_config), lowered=True
    )
    with pytest.raises(IRError, match=f"the launch needs [0-9]+ (bytes of )?{cause}"):
        compile_module(parse_module(text), Options(device=device.target))


@pytest.mark.parametrize(("k", "bits"), [(2**31, 32), (2**31 + 1, 64)])
def test_indices_hold_the_last_term_of_a_long_sum(k, bits):
    options = replace(CPU, perf_config="direct:lanes=1,vector=n")
    assert f"index_bits = {bits}" in problem_ir(GemmProblem(m=1, n=1, k=k), options, lowered=True)


@pytest.mark.parametrize(("end", "bits"), [(2**31 - 1, 32), (2**31, 64)])
def test_a_loop_counter_holds_the_end_of_its_loop(end, bits):
    module = function(
        squares("c"),
        'miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {',
        "%first = arith.constant 0 : index",
        "%step = arith.constant 1 : index",
        f"%end = arith.constant {end} : index",
        "scf.for %i = %first to %end step %step {",
        f"%x = miopen.load %c[0, 0, 0] : {SQUARE}, f32",
        f"miopen.store %x, %c[0, 0, 1] : {SQUARE}, f32",
        "}",
        "}",
    )
    lower_to_flat(module, CPU)
    assert f"index_bits = {bits}" in print_module(module)


def test_a_function_of_two_blocks_is_refused():
    with pytest.raises(IRError, match="must be one block"):
        compile_module(function(squares("a", "c"), gemm("c", "a", "a"), "return", "^unreached:"), CPU)


def test_padding_finds_a_name_that_is_free():
    view = View.of(g=1, i=8, j=8).merge(g=["g"], k=["i"], kPad=["j"])
    tiles = '{perf_config = "cpu:lanes=4,rows=4,vectors=1,m_per_block=8,n_per_block=8,k_per_block=3"}'
    assert_verifies(function(squares("a", "c"), transform("t", "a", view), gemm("c", "t", "t", tiles)))


def test_the_plan_names_the_parameters_of_every_op():
    configs = ["direct:lanes=1,vector=n", "direct:lanes=1,vector=m"]
    ops = [gemm(c, "a", "a", f'{{perf_config = "{config}"}}') for c, config in zip("bc", configs)]
    (plan,) = compile_module(function(squares("a", "b", "c"), *ops), CPU).plan.functions
    assert plan.perf_config == " + ".join(configs)


def test_private_arrays_that_would_overflow_a_stack_are_refused(device):
    alloc = '%huge = miopen.alloc "private" : memref<1x2048x1024xf32>'
    use = [
        "%x = miopen.load %huge[0, 0, 0] : memref<1x2048x1024xf32>, f32",
        f"miopen.store %x, %c[0, 0, 0] : {SQUARE}, f32",
    ]
    launch = 'miopen.launch "k" (%group, %item) {block_size = 1, grid_size = 1} {'
    with pytest.raises(IRError, match="8388608 bytes of private memory"):
        compile_module(function(squares("c"), launch, alloc, *use, "}"), Options(device=device.target))
