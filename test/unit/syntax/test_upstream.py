"""What today's rock means: its ops are evaluated, and compared with NumPy."""

import itertools

import numpy as np
import pytest

from miopen_ir.codegen import emit_program
from miopen_ir.dialect.function import functions_of
from miopen_ir.passes.pipeline import lower
from miopen_ir.syntax import SourceError, parse_module
from miopen_ir.verification.evaluation import evaluate


def memref(array):
    element = {"float32": "f32", "int8": "i8"}[array.dtype.name]
    return f"memref<{'x'.join(map(str, array.shape))}x{element}>"


def rock_gemm(a, b, c, transposed="", method="set"):
    """C after a rock.gemm of these arrays, which are stored transposed if their letter is in `transposed`."""
    stored = [x.swapaxes(-1, -2) if role in transposed else x for role, x in zip("abc", (a, b, c))]
    a_type, b_type, c_type = map(memref, stored)
    a_name, b_name, c_name = (f"tr %{role}" if role in transposed else f"%{role}" for role in "abc")
    (function,) = parse_module(f"""func.func @f(%a: {a_type}, %b: {b_type}, %c: {c_type}) {{
      rock.gemm {c_name} = {a_name} * {b_name} storeMethod = {method} : {c_type} = {a_type} * {b_type}
      return
    }}""").ops
    result = evaluate(function, [x.flatten() for x in stored])[2].values.reshape(stored[2].shape)
    return result.swapaxes(-1, -2) if "c" in transposed else result


def operands(batch, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.integers(-50, 50, (*batch, *shape)).astype(dtype) for shape in ((2, 3), (3, 4), (2, 4))]


@pytest.mark.parametrize("batch", [(), (5,)])
def test_rock_gemm_with_any_transposes(batch):
    a, b, c = operands(batch)
    for transposed in itertools.product(("", "a"), ("", "b"), ("", "c")):
        np.testing.assert_array_equal(rock_gemm(a, b, c, "".join(transposed)), a @ b)


def backward_data(attributes="", on_function="", on_module=""):
    return f"""module attributes {{{on_module}}} {{
    func.func @f(%w: memref<2x2x2x2xf32>, %dx: memref<1x2x4x4xf32>, %dy: memref<1x2x2x2xf32>)
        attributes {{{on_function}}} {{
      rock.conv_bwd_data(%w, %dx, %dy) {{{attributes}
        filter_layout = ["k", "c", "0", "1"], input_layout = ["ni", "ci", "0i", "1i"],
        output_layout = ["no", "ko", "0o", "1o"], strides = [2 : index, 2 : index]
      }} : memref<2x2x2x2xf32>, memref<1x2x4x4xf32>, memref<1x2x2x2xf32>
      return
    }}}}"""


@pytest.mark.parametrize(
    ("attributes", "written"),
    [
        ("kernelId = 1 : index, usesV4R1 = true,", [[0, 1], [0, 0]]),
        ("kernelId = 2 : index,", [[0, 0], [1, 0]]),
        ("kernelId = 0 : index, usesV4R1 = false,", [[1, 1], [1, 1]]),
        ("gemm_id = 1, usesV4R1 = false,", [[1, 1], [1, 1]]),
    ],
)
def test_kernel_id_picks_one_phase_unless_v4r1_is_off(attributes, written):
    (function,) = functions_of(parse_module(backward_data(attributes)))
    arguments = [np.ones(16, np.float32), np.zeros(32, np.float32), np.ones(8, np.float32)]
    gradient = evaluate(function, arguments)[1].values.reshape(2, 4, 4)
    np.testing.assert_array_equal(gradient, 2 * np.tile(written, (2, 2, 2)))


def test_a_phase_needs_its_number():
    with pytest.raises(SourceError, match="needs a 'kernelId'"):
        parse_module(backward_data("usesV4R1 = true,"))


@pytest.mark.parametrize(
    ("places", "for_cpu"),
    [
        (("", "", 'mhal.arch = "cpu"'), True),
        (('arch = "",', 'rock.arch = "cpu", rock.num_cu = 2', 'arch = "gfx908"'), True),
        (('rock.arch = "gfx908",', 'arch = "cpu"', ""), False),
    ],
)
def test_the_nearest_arch_counts(places, for_cpu):
    on_op, on_function, on_module = places
    module = parse_module(backward_data(f"gemm_id = 0, {on_op}", on_function, on_module))
    lower(module)
    (launch, *_) = emit_program(module).plan.functions[0].launches
    assert (tuple(launch.local_size) == (1,)) == for_cpu
