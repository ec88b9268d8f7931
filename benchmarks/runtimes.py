"""One ONNX file, loaded by each runtime: in fp32, for the lowest latency, and on the same number of threads.

Each function imports its own runtime, so that a fresh process pays for no other.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

THREADS = len(os.sched_getaffinity(0))

Run = Callable[[Any], Any]
"""Takes the input `x` as a NumPy array, and gives the first output as one."""


def ours(path: str, device: str | None = None) -> Run:
    import miopen_ir

    model = miopen_ir.load(path, device=device)
    return lambda x: model.run({"x": x})[0]


def onnx_runtime(path: str) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    # Otherwise its threads keep spinning after a run, and slow the next contender down.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x})[0]


def openvino(path: str) -> Run:
    import sys

    # Its model converter is not needed here, and importing it would send usage statistics.
    sys.modules["openvino.tools.ovc"] = None
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": THREADS,
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda x: request.infer([x], share_inputs=True)[0]


RUNTIMES: dict[str, Callable[[str], Run]] = {
    "miopen-ir": ours,
    "ONNX Runtime": onnx_runtime,
    "OpenVINO": openvino,
}
