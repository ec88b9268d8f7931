"""What a problem computes, in NumPy. Shares no code with the lowering, and only ever checks it.

Arrays here are in logical order, with the groups as a dimension of their own (`Tensor.shape`). Sums are
matrix products in float64, which is exact for integer problems. They come in blocks, so memory stays bounded.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from math import gcd, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import IN_NUMPY, DType, numpy_type
from miopen_ir.model.problem import FILTERS, ConvProblem, Direction, Epilogue, GemmProblem, Problem
from miopen_ir.model.quantization import MULTIPLIER, W_ZERO_POINT, Requantization
from miopen_ir.verification.activations import activate

Array = NDArray[Any]
Index = tuple[slice, ...]
Factor = Callable[[str, Array], Array]
"""Changes a part of the named operand before it is multiplied. A filter always comes whole."""

BLOCK_ELEMENTS = 1 << 21
SATURATING = (DType.FP8, DType.BF8)


def float_info(dtype: DType) -> Any:
    if dtype in IN_NUMPY:
        return np.finfo(numpy_type(dtype))
    import ml_dtypes

    return ml_dtypes.finfo(numpy_type(dtype))


def saturate(values: Array, dtype: DType) -> Array:
    """fp8 and bf8 have no infinity. As in MIOpen, large values become their largest, and infinities NaN."""
    if dtype not in SATURATING:
        return values
    largest = float(float_info(dtype).max)
    return np.where(np.isinf(values), np.nan, np.clip(values, -largest, largest))


@np.errstate(over="ignore", invalid="ignore")
def round_to(values: Array, dtype: DType) -> Array:
    """Rounds to nearest even, by way of f32 as a device does."""
    if not dtype.is_integer:
        values = saturate(values.astype(np.float32, copy=False), dtype)
    return values.astype(numpy_type(dtype), copy=False)


@np.errstate(all="ignore")
def compute(
    problem: Problem, arrays: Mapping[str, Array], scalars: Mapping[str, float] | None = None
) -> Array:
    """The result tensor. `arrays` needs its old value only if the epilogue reads it, or for one phase."""
    tensor = problem.result
    result = np.empty(tensor.shape, numpy_type(tensor.dtype))
    for index, sums in sum_blocks(problem, arrays):
        _, terms = epilogue_terms(
            problem.epilogue, sums, epilogue_inputs(problem, arrays, index), scalars or {}
        )
        values = sum(terms[1:], terms[0])
        if problem.epilogue.activation:
            values = activate(problem.epilogue.activation, values)
        result[index] = round_to(values, tensor.dtype)
    written = written_pixels(problem)
    return result if written is None else np.where(written, result, arrays[tensor.name])


def epilogue_inputs(problem: Problem, arrays: Mapping[str, Array], index: Index) -> dict[str, Array]:
    """What the epilogue reads for one block of the result, shaped to broadcast against it."""
    result = problem.result
    inputs = {"old": arrays[result.name][index]} if problem.epilogue.beta else {}
    if problem.epilogue.has_residual:
        inputs["residual"] = arrays["residual" if problem.epilogue.residual else result.name][index]
    for vector in problem.epilogue.tensors(result.dtype, 1):
        shape = (-1,) if isinstance(problem, GemmProblem) else (*result.shape[1:3], *(1,) * problem.rank)
        inputs[vector.name] = arrays[vector.name].reshape(shape)
    return {name: values.astype(np.float64) for name, values in inputs.items()}


def epilogue_terms(
    epilogue: Epilogue, sums: Array, inputs: Mapping[str, Array], scalars: Mapping[str, float]
) -> tuple[Array | float, list[Array]]:
    """The factor that the epilogue puts on the sums, and the terms that add up to the activation's input."""
    gain: Array | float = float(np.float32(scalars.get("alpha", 1))) if epilogue.alpha else 1.0
    beta = float(np.float32(scalars.get("beta", 0))) if epilogue.beta else 0.0
    terms = [gain * sums if epilogue.alpha else sums]
    if beta != 0:
        terms.append(beta * inputs["old"])
    if epilogue.bias:
        terms.append(inputs["bias"])
    if epilogue.batch_norm:
        scale = inputs["bn_scale"] / np.sqrt(inputs["bn_variance"] + epilogue.epsilon)
        terms = [term * scale for term in (*terms, -inputs["bn_mean"])] + [inputs["bn_shift"]]
        gain = gain * scale
    if epilogue.has_residual:
        terms.append(inputs["residual"])
    if requantization := epilogue.requantization:  # It rounds, so it leaves a single term.
        steps = sum(terms[1:], terms[0]).astype(np.float32) * inputs[MULTIPLIER].astype(np.float32)
        least, greatest = requantization.bounds
        terms = [np.clip(np.rint(steps).astype(np.float64) + requantization.y_zero_point, least, greatest)]
    return gain, terms


def reduction_length(problem: Problem) -> int:
    """The most terms that one element of the result can sum."""
    if isinstance(problem, GemmProblem):
        return problem.k
    if problem.direction is Direction.BACKWARD_BIAS:
        return problem.batch * prod(problem.output_size)
    image, windows = _sides(problem)
    _, window_channels, image_channels, *taps = problem.grouped_shape("filter")
    if problem.result_name == "filter":
        return problem.batch * prod(problem.grouped_shape(windows)[3:])
    if problem.result_name == image:
        return window_channels * prod(-(-size // count) for size, count in zip(taps, phase_counts(problem)))
    return image_channels * prod(taps)


def phase_counts(problem: ConvProblem) -> tuple[int, ...]:
    return tuple(stride // gcd(stride, step) for stride, step in zip(problem.stride, problem.dilation))


def written_pixels(problem: Problem) -> Array | None:
    """For one phase of backward data, a mask over the result's spatial axes. Otherwise None: all of them."""
    if (
        isinstance(problem, GemmProblem)
        or problem.gemm_id is None
        or problem.result_name != _sides(problem)[0]
    ):
        return None
    counts = phase_counts(problem)
    if not 0 <= problem.gemm_id < prod(counts):
        raise ArgumentError(f"gemm_id must be from 0 to {prod(counts) - 1}, but is {problem.gemm_id}")
    mask = np.ones((), bool)
    for axis, phase in enumerate(np.unravel_index(problem.gemm_id, counts)):
        padded = np.arange(problem.result.shape[3 + axis]) + problem.padding[axis][0]
        mask = mask[..., None] & ((padded - phase * problem.dilation[axis]) % problem.stride[axis] == 0)
    return mask


def sum_blocks(
    problem: Problem, arrays: Mapping[str, Array], factor: Factor | None = None
) -> Iterator[tuple[Index, Array]]:
    """The sums of products before the epilogue, as blocks that tile the result in row-major order."""

    def read(name: str, index: Index = ()) -> Array:
        values = arrays[name][index]
        if cast := getattr(problem, f"{name}_cast", None):
            values = round_to(values, cast)
        values = values.astype(np.float64)
        if problem.epilogue.requantization:
            values -= _zero_point(problem, problem.epilogue.requantization, name, arrays)
        return factor(name, values) if factor else values

    if isinstance(problem, GemmProblem):
        return _gemm(problem, read)
    if problem.direction is Direction.BACKWARD_BIAS:
        return _bias_gradient(problem, read)
    return _Convolution(problem, read).blocks()


def _zero_point(
    problem: Problem, settings: Requantization, name: str, arrays: Mapping[str, Array]
) -> Array | int:
    """That of the operand `name`, shaped to broadcast against it."""
    if name not in FILTERS:
        return settings.x_zero_point
    if not settings.has_w_zero_point:
        return 0
    if isinstance(problem, GemmProblem):
        return arrays[W_ZERO_POINT]
    return arrays[W_ZERO_POINT].reshape(problem.groups, -1, *(1,) * (problem.rank + 1))


def _chunks(count: int, elements_each: int) -> Iterator[slice]:
    step = max(1, BLOCK_ELEMENTS // elements_each)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _gemm(problem: GemmProblem, read: Callable[..., Array]) -> Iterator[tuple[Index, Array]]:
    row = max(problem.n, problem.k)
    for batches in _chunks(problem.batch, max(problem.m * row, problem.k * problem.n)):
        b = read("b", (batches,))
        for rows in _chunks(problem.m, row):
            yield (batches, rows), read("a", (batches, rows)) @ b


def _bias_gradient(problem: ConvProblem, read: Callable[..., Array]) -> Iterator[tuple[Index, Array]]:
    total = np.zeros(problem.out_channels)
    for images in _chunks(problem.batch, prod(problem.output_shape[1:])):
        total += read("output", (images,)).sum(axis=(0, *range(3, 3 + problem.rank))).ravel()
    yield (), total


def _sides(problem: ConvProblem) -> tuple[str, str]:
    """The tensor that the filter slides over, and the one with a pixel for each of its positions."""
    return ("output", "input") if problem.transposed else ("input", "output")


class _Convolution:
    """All three directions as products with the patch matrix (im2col), a band of windows at a time.

    Activations are held as (group, channel, image, *pixel), patches as (group, channel, tap, ...).
    """

    def __init__(self, problem: ConvProblem, read: Callable[..., Array]) -> None:
        self.problem, self.read = problem, read
        self.image, self.windows = _sides(problem)
        self.image_size = problem.grouped_shape(self.image)[3:]
        self.window_count = problem.grouped_shape(self.windows)[3:]
        self.groups, self.k, self.c = problem.grouped_shape("filter")[:3]
        self.taps = prod(problem.filter_size)
        self.window_elements = self.groups * max(self.c * self.taps, self.k)

    def blocks(self) -> Iterator[tuple[Index, Array]]:
        problem = self.problem
        per_image = max(self.window_elements * prod(self.window_count), prod(problem.input_shape[1:]))
        chunks = _chunks(problem.batch, max(per_image, prod(problem.output_shape[1:])))
        if problem.result_name == "filter":
            total = sum(self._correlate(images) for images in chunks)
            yield (), np.reshape(total, problem.result.shape)
            return
        weights = self.read("filter").reshape(self.groups, self.k, -1)
        step = self._gather if problem.result_name == self.windows else self._scatter
        for images in chunks:
            yield (images,), np.moveaxis(step(weights, images), 2, 0)

    def _gather(self, weights: Array, images: slice) -> Array:
        image = self._activation(self.image, images)
        result = np.empty((self.groups, self.k, image.shape[2], *self.window_count))
        for band in self._bands():
            part = result[:, :, :, band]
            part[...] = (weights @ self._patches(image, band)).reshape(part.shape)
        return result

    def _scatter(self, weights: Array, images: slice) -> Array:
        windows = self._activation(self.windows, images)
        result = np.zeros((self.groups, self.c, windows.shape[2], *self.image_size))
        for band in self._bands():
            part = windows[:, :, :, band]
            patches = weights.swapaxes(1, 2) @ part.reshape(self.groups, self.k, -1)
            patches = patches.reshape(self.groups, self.c, self.taps, *part.shape[2:])
            for in_patches, in_image in self._overlaps(band):
                result[in_image] += patches[in_patches]
        return result

    def _correlate(self, images: slice) -> Array:
        image, windows = self._activation(self.image, images), self._activation(self.windows, images)
        total = np.zeros((self.groups, self.k, self.c * self.taps))
        for band in self._bands():
            part = windows[:, :, :, band].reshape(self.groups, self.k, -1)
            total += part @ self._patches(image, band).swapaxes(1, 2)
        return total

    def _activation(self, name: str, images: slice) -> Array:
        return np.moveaxis(self.read(name, (images,)), 0, 2)

    def _bands(self) -> Iterator[slice]:
        return _chunks(self.window_count[0], self.window_elements * prod(self.window_count[1:]))

    def _patches(self, image: Array, band: slice) -> Array:
        windows = (image.shape[2], band.stop - band.start, *self.window_count[1:])
        patches = np.zeros((self.groups, self.c, self.taps, *windows))
        for in_patches, in_image in self._overlaps(band):
            patches[in_patches] = image[in_image]
        return patches.reshape(self.groups, self.c * self.taps, -1)

    def _overlaps(self, band: slice) -> Iterator[tuple[Any, Any]]:
        """For each tap, where it lies on the image: an index into the patches, and one into the image."""
        problem = self.problem
        ranges = [band, *(slice(0, count) for count in self.window_count[1:])]
        axes = []
        for axis, windows in enumerate(ranges):
            stride, overlaps = problem.stride[axis], []
            for tap in range(problem.filter_size[axis]):
                shift = tap * problem.dilation[axis] - problem.padding[axis][0]
                first = max(windows.start, -(shift // stride))
                count = max(0, min(windows.stop, (self.image_size[axis] - 1 - shift) // stride + 1) - first)
                start, pixel = first - windows.start, first * stride + shift
                overlaps.append((slice(start, start + count), slice(pixel, pixel + count * stride, stride)))
            axes.append(overlaps[::-1] if problem.flip else overlaps)
        for tap, pairs in enumerate(product(*axes)):
            in_band, in_image = zip(*pairs)
            yield (..., tap, slice(None), *in_band), (..., *in_image)
