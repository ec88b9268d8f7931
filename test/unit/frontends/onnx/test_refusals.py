"""Files as users have them, and one clear error for each model that cannot be compiled."""

import random

import numpy as np
import pytest
from onnx_models import assert_agree, declared, evaluated, imported, ints, model_of, normal, one_node, onnx

import miopen_ir
from miopen_ir.frontends.program import Specialization
from miopen_ir.network.reading import read_program

X, W = normal(1, 4, 5, 5), normal(8, 4, 3, 3)


def small_network():
    text = "a = Conv<pads = [1, 1, 1, 1]>(x, w) b = MaxPool<kernel_shape = [2, 2]>(a) y = Reshape(b, shape)"
    return onnx.shape_inference.infer_shapes(model_of(text, {"x": X}, {"w": W, "shape": ints(1, -1)}))


def refusal(source, inputs=None):
    with pytest.raises(miopen_ir.Error) as caught:
        imported(source, inputs or {"x": X})
    return str(caught.value)


@pytest.fixture
def with_data_file(tmp_path):
    path = tmp_path / "net.onnx"
    onnx.save(small_network(), path, save_as_external_data=True, location="net.data", size_threshold=0)
    return path


def test_external_data(with_data_file):
    assert_agree(evaluated(with_data_file, {"x": X}), evaluated(small_network(), {"x": X}))


def test_a_cache_may_hold_both_files_as_links(with_data_file, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for number, name in enumerate(["net.onnx", "net.data"]):
        (snapshot / name).symlink_to((tmp_path / name).rename(tmp_path / f"blob{number}"))
    assert_agree(evaluated(snapshot / "net.onnx", {"x": X}), evaluated(small_network(), {"x": X}))


def test_a_link_to_data_elsewhere_is_not_followed(with_data_file, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "net.data").symlink_to((tmp_path / "net.data").rename(tmp_path / "elsewhere/net.data"))
    assert "cannot read the weight 'w' from" in refusal(with_data_file)


def test_a_missing_or_short_data_file_is_named(with_data_file):
    data = with_data_file.with_name("net.data")
    data.write_bytes(data.read_bytes()[:100])
    assert f"cannot read the weight 'w' from {data}" in refusal(with_data_file)
    data.unlink()
    assert f"the weight 'w' from {data}: that data file is missing" in refusal(with_data_file)


def test_a_proto_without_its_data_says_how_to_load_it(with_data_file):
    assert "load the model by its path" in refusal(onnx.load(with_data_file, load_external_data=False))


def test_a_file_that_is_cut_anywhere_is_refused(tmp_path):
    whole, path = small_network().SerializeToString(), tmp_path / "net.onnx"
    for length in [*range(0, len(whole), 37), *range(len(whole) - 8, len(whole))]:
        path.write_bytes(whole[:length])
        message = refusal(path)
        assert message.startswith(f"{path}: ") and "cut short" in message


def test_a_damaged_file_gives_no_other_exception(tmp_path):
    whole, path, draw = small_network().SerializeToString(), tmp_path / "net.onnx", random.Random(0)
    weights = whole.index(W.tobytes())
    places, refused = [*range(weights), *range(weights + W.nbytes, len(whole))], 0
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[draw.choice(places)] = draw.choice([0, 1, 2, 7, 127, 255])
        path.write_bytes(damaged)
        try:
            program = read_program(path)
            program.build(Specialization({spec.name: X.shape for spec in program.inputs})).verify()
        except miopen_ir.Error:
            refused += 1
    assert 0 < refused < 150


def test_a_pointer_of_git_lfs_is_recognized(tmp_path):
    (tmp_path / "net.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    assert "git lfs pull" in refusal(tmp_path / "net.onnx")


def test_one_error_lists_all_that_cannot_be_compiled():
    text = """
        a = NonZero(x)  b, c = TopK(x, k)  d, e = TopK(b, k)  f = com.example.Fancy(d)
        g = RandomNormalLike(k)  h = Cast<to = 7>(x)  i = Gather(x, h)
    """
    model = model_of(text, {"x": X, "z": np.float64([1])}, {"k": ints(1)}, [])
    model.graph.output.extend(declared(name, np.float32, [1]) for name in "afgi")
    with pytest.raises(miopen_ir.Error) as caught:
        miopen_ir.load(model)
    assert [line.strip() for line in str(caught.value).splitlines()] == [
        "the ONNX model: these cannot be compiled:",
        "Gather whose 'indices' depends on the data, at Gather 'i'",
        "NonZero, at NonZero 'a'",
        "TopK, at TopK 'b' and 1 more",
        "com.example.Fancy, at com.example.Fancy 'f'",
        "RandomNormalLike, at RandomNormalLike 'g'",
        "the input 'z' of the type float64, which kernels lack",
    ]


@pytest.mark.parametrize(
    ("text", "opset", "message"),
    [
        ("a = Add(x, y) y = Relu(a)", 21, "the graph has a cycle: Add 'a' -> Relu 'y' -> Add 'a'"),
        ("y = Relu(y)", 21, "the graph has a cycle"),
        ("y = Add(x, lost)", 21, "Add 'y' reads 'lost', which no input, weight or node defines"),
        ("a = Relu(x)", 21, "the graph's result reads 'y'"),
        ("y = Relu(x) y = Neg(x)", 21, "Neg 'y' defines 'y', which is defined already"),
        ("y = Relu(x)", 1, "Relu of opset 1 (onnx.version_converter updates it)"),
        ("y = Relu(x)", 999, "opset 999 needs a newer onnx package"),
        ("y = Cast<to = 6>(x)", 21, "the output 'y': it is declared as float32, but is int32"),
        (
            "a = Cast<to = 11>(x) b = Exp(a) y = Cast<to = 1>(b)",
            21,
            "Exp 'b': kernels cannot compute it in float64",
        ),
    ],
)
def test_a_bad_graph_is_explained(text, opset, message):
    model = model_of(text, {"x": X}, opset=opset)
    model.graph.output[0].CopyFrom(declared("y", np.float32, X.shape))
    assert message in refusal(model)


@pytest.mark.parametrize(
    ("op", "weights", "attributes", "message"),
    [
        ("Relu", [], {"alpha": 0.1}, "alpha"),
        ("Add", [normal(3)], {}, "float32[1, 4, 5, 5], float32[3]"),
        ("Add", [np.float16(1)], {}, "float16"),
        ("Conv", [normal(8, 3, 3, 3)], {}, "8, 3, 3, 3"),
        ("Conv", [W, normal(7)], {}, "[7]"),
        ("Conv", [W], {"strides": [0, 1]}, "strides"),
        ("Conv", [W], {"auto_pad": "SAME"}, "auto_pad"),
        ("Conv", [W], {"auto_pad": "VALID", "pads": [1] * 4}, "pads"),
        ("Conv", [W], {"kernel_shape": [2, 2]}, "[2, 2]"),
        ("Conv", [normal(8, 4, 9, 9)], {}, "9"),
        ("Conv", [normal(8, 4, 6, 6)], {}, "the output height would be 0"),
        ("MaxPool", [], {"kernel_shape": [7, 7]}, "does not fit"),
        ("Reshape", [ints(7, -1)], {}, "[1, 4, 5, 5]"),
        ("Softmax", [], {"axis": 4}, "axis"),
        ("Gather", [ints(9)], {"axis": 1}, "from 9 to 9 on an axis of 4"),
        ("Pad", [ints(*[0] * 8)], {"mode": "mirror"}, "its mode is 'mirror'"),
        ("Resize", [None, np.float32([1, 1, 1e12, 1])], {}, "its new sizes must be from 1 to"),
        ("Dropout", [np.float32(0.5), np.bool_(True)], {}, "export the model for inference"),
    ],
)
def test_a_bad_node_is_named(op, weights, attributes, message):
    error = refusal(one_node(op, X, *weights, **attributes)[0])
    assert f"{op} 'y0': " in error and message in error and "\n" not in error
