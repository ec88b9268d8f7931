"""Races the layers between convolutions against PyTorch, and against a plain copy of as many bytes.

python benchmarks/maps.py [WORD ...]

Only the cases whose names have one of the words run. All times are of whole calls.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from contenders import THREADS
from timing import race
from torch.nn import functional
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region

from miopen_ir.api.model import Model
from miopen_ir.dialect.tensor import tensor_type
from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.frontends.layers import pooling, reductions, resize
from miopen_ir.model.dtypes import DType
from miopen_ir.model.options import Options
from miopen_ir.network.mlir_program import MlirProgram
from miopen_ir.runtime import open_device
from miopen_ir.syntax import Source, print_module

FIRST, LAST = (0, 1, 2, 3), (0, 2, 3, 1)  # The order in memory of N, C, H and W.
LAYOUTS = {"NCHW": (FIRST, FIRST), "NHWC": (LAST, LAST)}
CHANGES = {"NCHW to NHWC": (FIRST, LAST), "NHWC to NCHW": (LAST, FIRST)}


class Case(NamedTuple):
    name: str
    shapes: list[tuple[int, ...]]
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    layouts: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = LAYOUTS


def window(taps: int, stride: int, padding: int) -> pooling.Window:
    return pooling.Window([taps] * 2, [stride] * 2, [1, 1], [(padding, padding)] * 2)


def doubled(x: Any, shift: float) -> dict[int, np.ndarray]:
    return {axis: (np.arange(2 * shape_of(x)[axis]) + shift) / 2 - shift for axis in (2, 3)}


def cases() -> Iterator[Case]:
    for shape, geometry in [
        ((1, 64, 112, 112), (3, 2, 1)),
        ((1, 128, 112, 112), (2, 2, 0)),
        ((4, 256, 20, 20), (5, 1, 2)),
    ]:
        yield Case(
            "max pool {}/{}".format(*geometry),
            [shape],
            lambda b, x, geometry=geometry: pooling.max_pool(b, x, window(*geometry)),
            lambda x, geometry=geometry: functional.max_pool2d(x, *geometry),
        )
    yield Case(
        "average pool 3/1",
        [(2, 256, 35, 35)],
        lambda b, x: pooling.average_pool(b, x, window(3, 1, 1), count_padding=False),
        lambda x: functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
    )
    for shape in [(8, 2048, 7, 7), (1, 96, 112, 112)]:
        yield Case(
            "global average",
            [shape],
            lambda b, x: reductions.mean(b, x, [2, 3], keep_dims=True),
            lambda x: functional.adaptive_avg_pool2d(x, 1),
        )
    yield Case(
        "softmax of channels",
        [(1, 21, 192, 192)],
        lambda b, x: reductions.softmax(b, x, [1]),
        lambda x: x.softmax(1),
    )
    yield Case(
        "softmax of rows",
        [(1, 12, 197, 197)],
        lambda b, x: reductions.softmax(b, x, [3]),
        lambda x: x.softmax(3),
        {"NCHW": LAYOUTS["NCHW"]},
    )
    yield Case(
        "nearest resize",
        [(1, 128, 40, 40)],
        lambda b, x: resize.resize_nearest(b, x, doubled(x, 0)),
        lambda x: functional.interpolate(x, scale_factor=2),
    )
    yield Case(
        "bilinear resize",
        [(1, 128, 40, 40)],
        lambda b, x: resize.resize_smoothly(b, x, doubled(x, 0.5)),
        lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear"),
    )
    yield Case(
        "concat",
        [(1, 128, 56, 56), (1, 40, 56, 56)],
        lambda b, *parts: b.concat(parts, 1),
        lambda *parts: torch.cat(parts, 1),
    )
    for shape in [(8, 2048, 7, 7), (4, 3, 224, 224)]:
        yield Case(
            "scale channels",
            [shape, (*shape[:2], 1, 1)],
            lambda b, *operands: b.map(lambda x, scale: x * scale, *operands),
            torch.mul,
        )
    for shape in [(1, 256, 56, 56), (4, 3, 224, 224)]:
        yield Case("change layout", [shape], lambda b, x: x, lambda x: x, CHANGES)


def compiled(build: Callable[..., Any], shapes: list[tuple[int, ...]], device: str | None) -> Model:
    block = Block(arg_types=[tensor_type(shape, DType.F32) for shape in shapes])
    result = build(TensorBuilder(block), *block.args)
    block.add_op(ReturnOp(result))
    module = ModuleOp([FuncOp("main", (block.arg_types, [result.type]), Region(block))])
    return Model(MlirProgram(Source(print_module(module)), None), Options(), open_device(device))


def in_layout(
    case: Case, source: tuple[int, ...], target: tuple[int, ...], device: str | None
) -> tuple[Model, list[np.ndarray]]:
    """A model whose inputs and result have their dimensions in these orders, and inputs for it."""

    def build(b: TensorBuilder, *inputs: Any) -> Any:
        logical = [b.transpose(x, np.argsort(source).tolist()) for x in inputs]
        return b.transpose(case.ours(b, *logical), target)

    shapes = [tuple(shape[dim] for dim in source) for shape in case.shapes]
    random = np.random.default_rng(0)
    return compiled(build, shapes, device), [random.standard_normal(shape, np.float32) for shape in shapes]


def measure(
    case: Case, source: tuple[int, ...], target: tuple[int, ...], rounds: int, device: str | None
) -> dict[str, float]:
    model, arrays = in_layout(case, source, target, device)
    tensors = [torch.from_numpy(array).clone().permute(*np.argsort(source)) for array in arrays]

    def peer() -> torch.Tensor:
        return case.peer(*tensors).permute(target).contiguous()

    (result,) = model.run(arrays)
    np.testing.assert_allclose(result, peer(), rtol=1e-5, atol=1e-5)
    half = np.ones(sum(prod(array.shape) for array in [*arrays, result]) // 2, np.float32)
    copy = compiled(lambda b, x: x, [half.shape], device)
    return race({"ours": lambda: model.run(arrays), "peer": peer, "copy": lambda: copy.run([half])}, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--device", help="such as native (default: an OpenCL device)")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    print("| Layer | Input | Layout | ms | Speed against PyTorch | Speed against a copy |")
    print("|---|---|---|---|---|---|")
    for case in cases():
        if arguments.words and not any(word in case.name for word in arguments.words):
            continue
        for layout, orders in case.layouts.items():
            seconds = measure(case, *orders, arguments.rounds, arguments.device)
            ratios = " | ".join(f"{seconds[other] / seconds['ours']:.2f}x" for other in ("peer", "copy"))
            shape = "x".join(map(str, case.shapes[0]))
            print(
                f"| {case.name} | {shape} | {layout} | {seconds['ours'] * 1e3:.3f} | {ratios} |", flush=True
            )


if __name__ == "__main__":
    main()
