"""A warm `load` takes the whole network from the cache, and never a stale one."""

import subprocess
import sys

import numpy as np
import pytest

import miopen_ir

onnx = pytest.importorskip("onnx")

X = np.arange(8, dtype=np.float32)
WITH_AND_WITHOUT_DATA_FILE = pytest.mark.parametrize(
    "keywords", [{}, {"save_as_external_data": True, "location": "a.data", "size_threshold": 0}]
)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MIOPEN_IR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def save(path, offset, size=8, **keywords):
    """A model that adds `offset` to its input."""
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [size, 8]) for name in "xy")
    weights = [onnx.numpy_helper.from_array(X + offset, "w")]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Add", ["x", "w"], ["y"])], "g", [x], [y], weights)
    onnx.save(onnx.helper.make_model(graph), path, **keywords)
    return path


def added(model, size=8):
    return model.run([np.zeros((size, 8), np.float32)])[0][0] - X


@WITH_AND_WITHOUT_DATA_FILE
def test_a_warm_load_imports_neither_onnx_nor_xdsl(tmp_path, keywords):
    path = save(tmp_path / "a.onnx", 3, **keywords)
    miopen_ir.load(path)
    script = f"""
import sys, numpy, miopen_ir
(y,) = miopen_ir.load({str(path)!r}).run([numpy.ones((8, 8), "f")])
print(y[0, 0], {{"onnx", "xdsl"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "4.0 set()\n"


@WITH_AND_WITHOUT_DATA_FILE
def test_new_weights_in_the_same_files_are_used(tmp_path, keywords):
    for offset in (1, 2, 1):
        (tmp_path / "a.data").unlink(missing_ok=True)
        assert (added(miopen_ir.load(save(tmp_path / "a.onnx", offset, **keywords))) == offset).all()


@WITH_AND_WITHOUT_DATA_FILE
def test_a_model_outlives_its_files(tmp_path, keywords):
    path = save(tmp_path / "a.onnx", 1, "n", **keywords)
    miopen_ir.load(path)
    model = miopen_ir.load(path)
    (tmp_path / "a.data").unlink(missing_ok=True)
    save(path, 2, "n", **keywords)
    assert (added(model, 3) == 1).all()
    path.unlink()
    assert "arith.addf" in model.ir()


def test_a_data_file_that_is_gone_is_missed_although_the_network_is_cached(tmp_path):
    path = save(tmp_path / "a.onnx", 1, save_as_external_data=True, location="a.data", size_threshold=0)
    miopen_ir.load(path)
    (tmp_path / "a.data").unlink()
    with pytest.raises(miopen_ir.Error, match=r"a\.data: that data file is missing"):
        miopen_ir.load(path)


def test_a_model_is_known_by_its_content(tmp_path):
    assert (added(miopen_ir.load(save(tmp_path / "model.bin", 4))) == 4).all()


def test_damaged_entries_are_compiled_again(tmp_path, cache):
    path = save(tmp_path / "a.onnx", 5)
    miopen_ir.load(path)
    weights = (X + 5).tobytes()
    (entry,) = [entry for entry in cache.rglob("*.entry") if weights in entry.read_bytes()]
    entry.write_bytes(entry.read_bytes().replace(weights, X.tobytes()))
    assert (added(miopen_ir.load(path)) == 5).all()
