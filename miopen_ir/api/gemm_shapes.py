"""From the shapes of a `gemm` call to its problem."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from miopen_ir.api.forms import Form
from miopen_ir.api.keywords import refuse_unknown
from miopen_ir.api.operation import Shapes
from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import GemmProblem


def read_gemm_shapes(forms: Mapping[str, Form], _settings: object, keywords: Mapping[str, Any]) -> Shapes:
    refuse_unknown(keywords, ())
    shape = product_shape(forms["a"].shape, forms["b"].shape)
    if len(shape) > 3:  # `gemm` has already merged the batch axes of NumPy arrays.
        raise ArgumentError(f"PyOpenCL arrays may have one batch axis, but the result's shape is {shape}")
    *batch, m, n = shape
    problem = GemmProblem(batch=prod(batch) or 1, m=m or 1, n=n or 1, k=forms["a"].shape[-1] or 1)
    return Shapes(problem, shape, tuple(range(len(shape))))


def product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of `a @ b` for arrays of these shapes."""
    if min(len(a), len(b)) < 2:
        raise ArgumentError(f"a {a} and b {b} must be matrices, or batches of them")
    if a[-1] != b[-2]:
        raise ArgumentError(f"a {a} has {a[-1]} columns, but b {b} has {b[-2]} rows")
    try:
        return (*np.broadcast_shapes(a[:-2], b[:-2]), a[-2], b[-1])
    except ValueError:
        raise ArgumentError(f"the batches of a {a} and b {b} do not broadcast") from None
