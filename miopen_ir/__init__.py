"""A convolution compiler: an xDSL dialect, lowered through coordinate transforms to OpenCL."""

from typing import TYPE_CHECKING

from miopen_ir.errors import ArgumentError, DeviceError, Error
from miopen_ir.support.lazy import lazy_exports
from miopen_ir.support.moved import keep_old_paths

__version__ = "0.1.0"

keep_old_paths()

# Loaded on first use, so that the compiler's tools start without NumPy and PyOpenCL.
if TYPE_CHECKING:
    from miopen_ir.api.compiled import Compiled, compile
    from miopen_ir.api.convolution import (
        conv,
        conv_backward_bias,
        conv_backward_data,
        conv_backward_weight,
        conv_transpose,
    )
    from miopen_ir.api.keywords import BatchNorm
    from miopen_ir.api.layer import Conv
    from miopen_ir.api.matmul import gemm
    from miopen_ir.api.model import Model, load
    from miopen_ir.api.quantization import Quantization
    from miopen_ir.api.tuning import tune, tune_calls
    from miopen_ir.model.dtypes import DType
    from miopen_ir.model.layout import Layout
    from miopen_ir.model.plan import Plan
    from miopen_ir.model.problem import ConvProblem, Direction, Epilogue, GemmProblem
    from miopen_ir.runtime import list_devices
    from miopen_ir.tuning.records import TuningResult
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "api.compiled": ("Compiled", "compile"),
            "api.convolution": (
                "conv",
                "conv_backward_bias",
                "conv_backward_data",
                "conv_backward_weight",
                "conv_transpose",
            ),
            "api.keywords": ("BatchNorm",),
            "api.layer": ("Conv",),
            "api.matmul": ("gemm",),
            "api.model": ("Model", "load"),
            "api.quantization": ("Quantization",),
            "api.tuning": ("tune", "tune_calls"),
            "model.dtypes": ("DType",),
            "model.layout": ("Layout",),
            "model.plan": ("Plan",),
            "model.problem": ("ConvProblem", "Direction", "Epilogue", "GemmProblem"),
            "runtime": ("list_devices",),
            "tuning.records": ("TuningResult",),
        },
    )

__all__ = [
    "ArgumentError",
    "BatchNorm",
    "Compiled",
    "Conv",
    "ConvProblem",
    "DType",
    "DeviceError",
    "Direction",
    "Epilogue",
    "Error",
    "GemmProblem",
    "Layout",
    "Model",
    "Plan",
    "Quantization",
    "TuningResult",
    "compile",
    "conv",
    "conv_backward_bias",
    "conv_backward_data",
    "conv_backward_weight",
    "conv_transpose",
    "gemm",
    "list_devices",
    "load",
    "tune",
    "tune_calls",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
