import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from c_programs import ARM_GCC, CLANG, STRICT, needs, on_x86, succeed
from small_models import RELU_MATMUL, UPDATE, assert_all_equal, relu_matmul_case, written

from miopen_ir import Error, load
from miopen_ir.network.export.weights import Weights
from miopen_ir.tools import compile, gen

pytestmark = needs("cc")

EXAMPLE = Path(__file__).parents[3] / "examples" / "classify.c"
FILES = ["libmodel.so", "model.c", "model.h", "model.weights"]
COPY_INTO_STRIDED = """
func.func @copy(%from: memref<2x3xf32>, %to: memref<2x3xf32, strided<[1, 4], offset: 2>>) {
  linalg.copy ins(%from : memref<2x3xf32>) outs(%to : memref<2x3xf32, strided<[1, 4], offset: 2>>)
  return
}
"""


class Library:
    """Calls an exported model as C would."""

    def __init__(self, folder, name="model"):
        library = ctypes.CDLL(str(Path(folder, f"lib{name}.so").resolve()))
        self._create, self._run, self.destroy, self._error = (
            library[f"{name}_{function}"] for function in ("create", "run", "destroy", "error")
        )
        self._create.restype, self._error.restype = ctypes.c_void_p, ctypes.c_char_p

    def create(self, weights):
        return ctypes.c_void_p(self._create(bytes(Path(weights))))

    def run(self, model, inputs, outputs, sizes=None):
        addresses = [
            (ctypes.c_void_p * len(x))(*(array.ctypes.data for array in x)) for x in (inputs, outputs)
        ]
        return self._run(model, sizes and (ctypes.c_int64 * len(sizes))(*sizes), *addresses)

    @property
    def error(self):
        return self._error().decode()


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    written(tmp_path, RELU_MATMUL)

    def call(*words):
        return compile.main(words), capsys.readouterr().err

    return call


def classifier(path, seed):
    """Writes a small model of images with two outputs. Returns a function that gives its scores."""
    onnx = pytest.importorskip("onnx")
    random = np.random.default_rng(seed)
    w, b = random.normal(size=(12, 3, 4, 4)).astype(np.float32), random.normal(size=12).astype(np.float32)
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        classifier (float[1, 3, 224, 224] x) => (float[1, 12] scores) {
            features = Conv <strides = [4, 4]> (x, w, b)
            positive = Relu (features)
            pooled = GlobalAveragePool (positive)
            scores = Flatten (pooled)
        }""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in (("w", w), ("b", b)))
    onnx.save(model, path)
    return lambda x: np.maximum(np.einsum("cyixj,kcij->yxk", x.reshape(3, 56, 4, 56, 4), w) + b, 0).mean(
        (0, 1)
    )


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The folder of an exported classifier and an image, and the scores that it must give."""
    folder = tmp_path_factory.mktemp("exported")
    scores_of = classifier(folder / "net.onnx", seed=0)
    assert compile.main([str(folder / "net.onnx"), "-o", str(folder)]) == 0
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    (folder / "image.ppm").write_bytes(b"P6\n# noise\n224 224\n255\n" + pixels.tobytes())
    image = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return folder, scores_of(image.transpose(2, 0, 1))


def assert_classifies(scores, *command):
    lines = [line.replace(":", "").split() for line in succeed(*command).decode().splitlines()]
    best = np.argsort(-scores)[:5]
    assert [int(line[1]) for line in lines] == list(best)
    np.testing.assert_allclose([float(line[2]) for line in lines], scores[best], atol=2e-4)


def test_the_example_classifies_an_image_with_neither_python_nor_opencl(exported):
    folder, scores = exported
    program = folder / "classify"
    succeed(
        "cc", *STRICT, EXAMPLE, f"-I{folder}", f"-L{folder}", "-lmodel", f"-Wl,-rpath,{folder}", "-o", program
    )
    assert_classifies(scores, program, folder / "model.weights", folder / "image.ppm")
    libraries = succeed("ldd", program).decode().lower()
    assert "libmodel.so" in libraries and "libpython" not in libraries and "libopencl" not in libraries
    failed = subprocess.run([program, EXAMPLE, folder / "image.ppm"], capture_output=True, text=True)
    assert failed.returncode == 1 and "not a file of weights" in failed.stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("compiler", "emulator"),
    [
        pytest.param(["gcc", "-std=c11", "-O1", "-fsanitize=address", "-fopenmp"], [], marks=needs("gcc")),
        pytest.param([CLANG, "-O2"], [], marks=needs(CLANG)),
        pytest.param([ARM_GCC, "-O2", "-static"], ["qemu-aarch64"], marks=needs(ARM_GCC, "qemu-aarch64")),
    ],
)
def test_the_source_builds_by_itself(exported, compiler, emulator, tmp_path):
    folder, scores = exported
    succeed(
        *compiler, *STRICT, EXAMPLE, folder / "model.c", f"-I{folder}", "-o", tmp_path / "classify", "-lm"
    )
    assert_classifies(
        scores, *emulator, tmp_path / "classify", folder / "model.weights", folder / "image.ppm"
    )


INTEGER_MATMUL = """
func.func @product(%a: tensor<8x64xi8>, %b: tensor<64x32xi8>, %c: tensor<8x32xi32>) -> tensor<8x32xi32> {
  %d = linalg.matmul ins(%a, %b : tensor<8x64xi8>, tensor<64x32xi8>)
      outs(%c : tensor<8x32xi32>) -> tensor<8x32xi32>
  return %d : tensor<8x32xi32>
}
"""
CREATE = """
#include <stdio.h>
#include "model.h"
int main(void) { return puts(model_create("model.weights") ? "created" : model_error()) < 0; }
"""
LACKING = "this processor lacks instructions that the model uses: "


@pytest.mark.parametrize(
    ("compiler", "arch", "processor"),
    [
        pytest.param(
            "gcc", "avxvnni", "qemu-x86_64 -cpu max,-avx-vnni", marks=[on_x86, needs("gcc", "qemu-x86_64")]
        ),
        pytest.param(
            ARM_GCC, "dotprod", "qemu-aarch64 -cpu cortex-a53", marks=needs(ARM_GCC, "qemu-aarch64")
        ),
    ],
)
def test_only_a_model_with_dot_products_needs_a_processor_that_has_them(
    compiler, arch, processor, tool, monkeypatch
):
    monkeypatch.setenv("CC", compiler)
    Path("create.c").write_text(CREATE)
    in_floats = INTEGER_MATMUL.replace("i8", "f32").replace("i32", "f32")
    for text, answer in ((in_floats, "created"), (INTEGER_MATMUL, LACKING + arch)):
        Path("net.mlir").write_text(text)
        assert tool("net.mlir", "-o", ".", "--arch", f"cpu:{arch}") == (0, "")
        flags = re.search(r"cc -O2 (.*)-fopenmp", Path("model.c").read_text())[1].split()
        succeed(compiler, *flags, *STRICT, "-static", "create.c", "model.c", "-o", "create", "-lm")
        assert succeed(*processor.split(), "./create").decode() == answer + "\n"


def flipped(data, *places):
    return bytes(byte ^ 0x80 if at in places else byte for at, byte in enumerate(data))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a file of weights"),
        (lambda data: data[:-1], "too short"),
        (lambda data: data + b"\0", "too long"),
        (lambda data: flipped(data, 20), "header is damaged"),
        (lambda data: flipped(data, len(data) - 1), "checksum"),
        (lambda data: flipped(data, 135, 143), "checksum"),
        (lambda data: data[:128] + data[136:144] + data[128:136] + data[144:], "checksum"),
    ],
)
def test_damaged_weights_are_refused(exported, damage, cause, tmp_path):
    folder, _ = exported
    (tmp_path / "weights").write_bytes(damage((folder / "model.weights").read_bytes()))
    library = Library(folder)
    assert not library.create(tmp_path / "weights")
    assert library.error.startswith(str(tmp_path / "weights")) and cause in library.error


def test_missing_weights_and_those_of_another_model_are_refused(exported, tool):
    classifier("other.onnx", seed=1)
    assert tool("other.onnx", "-o", ".", "--name", "other") == (0, "")
    library = Library(exported[0])
    for path, cause in (("other.weights", "another model"), ("none", "No such file"), (".", "directory")):
        assert not library.create(path) and cause in library.error


def test_several_inputs_and_outputs_and_wrong_calls(tool):
    assert tool("model.mlir", "-o", "a/b", "--name", "Net_2", "--shape", "arg0=3x4") == (0, "")
    library, (inputs, expected) = Library("a/b", "Net_2"), relu_matmul_case()
    model, given, results = (
        library.create("a/b/Net_2.weights"),
        [*inputs.values()],
        [*map(np.ones_like, expected)],
    )
    assert library.run(model, given, results) == 0
    assert_all_equal(results, expected)
    assert library.run(model, given, [results[0], given[0]]) == 1 and "overlaps an input" in library.error
    assert library.run(None, given, results) == 1 and "the model is NULL" in library.error
    library.destroy(model)


SKIP_CONNECTION = """<ir_version: 8, opset_import: ["" : 17]>
    net (float[batch, 2, height, width] x, int64[count, 1, 1, 1] shift) => (float[batch, 4, rows, columns] y)
        <float[4] twice = {1, 1, 2, 2}, float[2, 2, 1, 2] w = {1, -2, 3, 4, -5, 6, 7, 8}> {
        sums = Conv <pads = [0, 1, 0, 0]> (x, w)
        small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (sums)
        large = Resize (small, , twice)
        joined = Concat <axis = 1> (sums, large)
        offsets = Cast <to = 1> (shift)
        y = Add (joined, offsets)
    }"""


def test_a_library_takes_run_time_sizes_and_refuses_those_that_it_cannot_run(tool):
    from onnx_models import assert_agree, normal, onnx, runtime_results

    source = onnx.parser.parse_model(SKIP_CONNECTION)
    onnx.save(source, "net.onnx")
    assert tool("net.onnx", "-o", ".", "--typical", "x=2x2x16x24", "--typical", "shift=2x1x1x1") == (0, "")
    library = Library(".")
    model = library.create("model.weights")
    for batch, height, width in [(2, 16, 24), (1, 2, 2), (5, 34, 66), (5, 34, 66), (3, 4, 18)]:
        inputs = {"x": normal(batch, 2, height, width), "shift": np.arange(batch).reshape(-1, 1, 1, 1)}
        y = np.full((batch, 4, height, width), np.nan, np.float32)
        assert library.run(model, inputs.values(), [y], [batch, height, width, batch]) == 0
        assert_agree([y], runtime_results(source, inputs))
    for sizes, cause in [
        (None, "sizes is NULL"),
        ([0, 4, 4, 0], "sizes[0] must be at least 1"),
        ([1, 5, 4, 1], "sizes[1] must be at least 2, and a multiple of 2"),
        ([1, 4, -4, 1], "sizes[2] must be at least 2"),
        ([1, 4, 4, 2], "sizes[3] must be equal to sizes[0]"),
        ([4, 2**14, 2**14, 4], "larger than the model was compiled for"),
        ([2**30] * 4, "larger than the model was compiled for"),
        ([2**32 + 1, 4, 4, 2**32 + 1], "larger than the model was compiled for"),
    ]:
        assert library.run(model, inputs.values(), [y], sizes) == 1 and cause in library.error
    Path("main.c").write_text(
        '#include "model.h"\nint main(void) { int64_t sizes[MODEL_SIZE_COUNT] = {3, 4, 6, 3};'
        " return MODEL_OUTPUT_0_BYTES(sizes) != 3 * 4 * 4 * 6 * sizeof(float); }"
    )
    succeed("cc", *STRICT, "main.c", "-o", "main")
    succeed("./main")
    succeed("cc", *STRICT, "-fsyntax-only", "model.c")


@pytest.mark.parametrize("has_formulas", [True, False])
def test_the_output_of_a_convolution_in_ir_follows_the_sizes_of_its_input(tool, has_formulas):
    problem = "conv -n 2 -c 2 -H 8 -W 8 -k 2 -y 3 -x 3 -u 2 -F 1"
    assert gen.main(["--conv-config", problem, "--dynamic", "n,h,w", "-o", "conv.mlir"]) == 0
    path = Path("conv.mlir")
    if not has_formulas:
        path.write_text(re.sub(r", #miopen.sizes<[^>]*>", "", path.read_text()))
    assert tool("conv.mlir", "-o", ".") == (0, "")
    assert "#define MODEL_SIZE_COUNT 3" in Path("model.h").read_text()
    shapes = [(1, 2, 2, 3, 3), (3, 1, 2, 9, 4), (3, 1, 2, 4, 2)]
    library, arrays = Library("."), [np.ones(shape, np.float32) for shape in shapes]
    assert library.run(library.create("model.weights"), arrays, arrays, [3, 9, 4]) == 0
    assert (arrays[2] == 2 * 3 * 3).all()
    assert load(path, shapes={"arg1": shapes[1]}).outputs[2].shape == shapes[2]
    with pytest.raises(Error, match="the size 'w-2' of the input 'arg2' must be 2, but is 3"):
        load(path).run([*arrays[:2], np.ones((3, 1, 2, 4, 3), np.float32)])


def test_sizes_that_cannot_stay_open_are_named(tool):
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 8, opset_import: ["" : 17]>
        size (float[length] x) => (int64[1] y) { y = Shape (x) }"""
    onnx.save(onnx.parser.parse_model(text), "size.onnx")
    status, err = tool("size.onnx", "-o", "out")
    assert status == 1 and "the output 'y'" in err and "'length'" in err and "--shape fixes" in err


def test_memrefs_are_packed_and_may_be_updated_in_place(tool, tmp_path):
    assert tool(written(tmp_path, COPY_INTO_STRIDED), "-o", ".") == (0, "")
    library = Library(".")
    model, values = library.create("model.weights"), np.arange(6, dtype=np.float32)
    arrays, results = [values.copy(), np.zeros_like(values)], [np.zeros_like(values), np.zeros_like(values)]
    assert library.run(model, arrays, results) == 0 and not arrays[1].any()
    assert library.run(model, arrays, arrays) == 0
    assert_all_equal([*arrays, *results], [values] * 4)


def test_an_output_has_the_type_that_the_model_declares(tool):
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 8, opset_import: ["" : 17]>
        best (float[3, 5] x) => (int64[3, 1] y) { y = ArgMax <axis = 1> (x) }"""
    onnx.save(onnx.parser.parse_model(text), "best.onnx")
    assert tool("best.onnx", "-o", ".") == (0, "")
    library, x, y = Library("."), np.eye(5, dtype=np.float32)[[4, 0, 2]], np.full(3, -1, np.int64)
    assert library.run(library.create("model.weights"), [x], [y]) == 0
    assert list(y) == [4, 0, 2]


@pytest.mark.parametrize(
    ("words", "compiler", "cause"),
    [
        ([], "no-such-cc", "was not found"),
        ([], "cc -fno-such-flag", "cannot build the model"),
        (["--arch", "gfx906"], "cc", "is a GPU"),
        (["--name", "my-model"], "cc", "must be an identifier"),
        (["--name", "int"], "cc", "reserved"),
    ],
)
def test_a_failure_leaves_the_folder_as_it_was(tool, words, compiler, cause, monkeypatch, tmp_path):
    monkeypatch.setenv("CC", compiler)
    (tmp_path / "old").mkdir()
    for name in FILES:
        (tmp_path / "old" / name).write_text("as before")
    for folder in ("old", "new/out"):
        status, err = tool("model.mlir", "-o", folder, "--shape", "arg0=3x4", *words)
        assert status == 1 and cause in err
    assert {file.name: file.read_text() for file in Path("old").iterdir()} == dict.fromkeys(
        FILES, "as before"
    )
    assert not Path("new").exists()


def test_a_scalar_input_and_a_file_in_the_way_are_refused(tool, tmp_path):
    status, err = tool(written(tmp_path, UPDATE, "update.mlir"), "-o", "out")
    assert status == 1 and "'arg1' is compiled in" in err
    status, err = tool("model.mlir", "--shape", "arg0=3x4", "-o", "update.mlir")
    assert status == 1 and "cannot write to update.mlir" in err


def test_an_int64_input_must_fit_the_type_that_kernels_have(tool):
    onnx = pytest.importorskip("onnx")
    text = """<ir_version: 8, opset_import: ["" : 17]>
        cast (int64[3] x) => (float[3] y) { y = Cast <to = 1> (x) }"""
    onnx.save(onnx.parser.parse_model(text), "cast.onnx")
    assert tool("cast.onnx", "-o", ".") == (0, "")
    library, y = Library("."), np.zeros(3, np.float32)
    model = library.create("model.weights")
    assert library.run(model, [np.array([-5, 0, 2**31 - 128])], [y]) == 0 and list(y) == [-5, 0, 2**31 - 128]
    assert library.run(model, [np.array([0, 0, 2**31])], [y]) == 1 and "must fit into int32" in library.error


def test_weights_are_written_as_in_version_1():
    constants = {"w": np.arange(6, dtype=np.float32).reshape(2, 3), "b": np.int8([-1, 2])}
    stored = (Path(__file__).parents[2] / "stored" / "weights-1" / "sample.weights").read_bytes()
    assert Weights.of(constants, "kernels").content.tobytes() == stored
    assert stored[:9] == b"MIOPENIR\1" and stored[128:152] == constants["w"].tobytes()
