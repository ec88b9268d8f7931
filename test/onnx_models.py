"""Writes small ONNX models, and compares what we make of them with unoptimized ONNX Runtime."""

import numpy as np
import pytest
from tensor_programs import evaluate

import miopen_ir
from miopen_ir.dialect.function import functions_of
from miopen_ir.frontends.program import Specialization
from miopen_ir.network.reading import read_program

onnx = pytest.importorskip("onnx")
IR_VERSION = 10  # ONNX Runtime lags behind the newest one that `onnx` writes.


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, len(shape), *shape]).standard_normal(shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def model_of(nodes, inputs, weights=None, outputs=("y",), opset=21):
    """`nodes` is in ONNX's text syntax, or a list. `inputs` and `weights` map names to arrays."""
    if isinstance(nodes, str):
        nodes = onnx.parser.parse_graph(f"graph () => () {{ {nodes} }}").node
    graph = onnx.helper.make_graph(
        nodes,
        "test",
        [declared(name, array.dtype, array.shape) for name, array in inputs.items()],
        [onnx.helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in (weights or {}).items()],
    )
    opsets = [onnx.helper.make_opsetid("", opset)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


def one_node(op, x, *weights, outputs=1, opset=21, **attributes):
    """A model of one node, and its inputs. A weight of None is an optional input that is left out."""
    named = {f"w{index}": weight for index, weight in enumerate(weights) if weight is not None}
    names = ["x", *("" if weight is None else f"w{index}" for index, weight in enumerate(weights))]
    results = [f"y{index}" for index in range(outputs)]
    node = onnx.helper.make_node(op, names, results, **attributes)
    model = onnx.shape_inference.infer_shapes(model_of([node], {"x": x}, named, results, opset))
    for output in model.graph.output:
        if not output.type.tensor_type.elem_type:  # ONNX infers nothing for ops that it has withdrawn.
            output.CopyFrom(declared(output.name, x.dtype, None))
    return model, {"x": x}


def declared(name, dtype, shape):
    return onnx.helper.make_tensor_value_info(
        name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def runtime_results(model, inputs):
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return runtime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def loose(model, name, *shape):
    """Declares another shape for an input, in which a string is a run-time size."""
    (value,) = (value for value in model.graph.input if value.name == name)
    value.CopyFrom(onnx.helper.make_tensor_value_info(name, value.type.tensor_type.elem_type, shape))
    return model


def imported(model, inputs):
    program = read_program(model)
    module = program.build(Specialization({name: array.shape for name, array in inputs.items()}))
    module.verify()
    return program, functions_of(module)[0]


def evaluated(model, inputs):
    """The outputs by NumPy's evaluation of the imported IR, which costs no kernel."""
    program, function = imported(model, inputs)
    stored = [x.view(np.int8) if x.dtype == bool else x for x in inputs.values()]
    return [y.astype(spec.dtype) for y, spec in zip(evaluate(function, stored), program.outputs)]


def compiled(model, inputs):
    return miopen_ir.load(model).run(inputs)


# Each case is evaluated by default, and also goes through kernels in the long run.
ROUTES = pytest.mark.parametrize("route", [evaluated, pytest.param(compiled, marks=pytest.mark.long)])


def assert_agree(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.dtype.kind != "f":
            np.testing.assert_array_equal(ours, theirs)
            continue
        tolerance = 4e-3 if ours.dtype == np.float16 else 2e-5
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * largest)


def check(route, model, inputs):
    assert_agree(route(model, inputs), runtime_results(model, inputs))
