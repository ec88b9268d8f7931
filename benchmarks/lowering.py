"""The CPU time that the passes and the code writer take for a network. No kernel is built or run.

python benchmarks/lowering.py resnet50 mobilenet_v2
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import networks
import onnx
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from miopen_ir.codegen import emit_program
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.levels import Level
from miopen_ir.frontends.program import Specialization
from miopen_ir.model.options import Options
from miopen_ir.network.compiling import imported_module
from miopen_ir.network.reading import read_program
from miopen_ir.network.steps import steps_of
from miopen_ir.passes.pipeline import remaining_passes
from miopen_ir.support.garbage import without_garbage_collection
from miopen_ir.syntax import print_module


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds[stage] += time.process_time() - start

    def run_passes(self, module: ModuleOp, options: Options, last: Level) -> None:
        for step in remaining_passes(module, options):
            if step.accepts <= last and not step.only_for_readers:
                with self.timing(step.name):
                    step.apply(Context(), module)


def measure(name: str, options: Options) -> None:
    x = networks.images(1)
    program = read_program(onnx.load_from_string(networks.to_onnx(networks.build(name), x)))
    module, watch = imported_module(program, Specialization({"x": tuple(x.shape)})), Stopwatch()
    with without_garbage_collection():
        watch.run_passes(module, options, last=Level.TENSOR)
        with watch.timing("finding the distinct steps"):
            (function,) = functions_of(module)
            steps = {print_module(step.module): step.module for step in steps_of(function)}
        for step in steps.values():
            watch.run_passes(step, options, last=Level.FLAT)
            with watch.timing("writing the source"):
                emit_program(step)
    print(f"{name}: {sum(watch.seconds.values()):.2f} s for {len(steps)} distinct steps")
    for stage, seconds in watch.seconds.items():
        print(f"{seconds:8.3f} s  {stage}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="+", choices=networks.NETWORKS)
    parser.add_argument("--arch", default="cpu:avx512")
    parser.add_argument("--num-cu", type=int, default=2)
    arguments = parser.parse_args()
    for name in arguments.networks:
        measure(name, Options(arch=arguments.arch, num_cu=arguments.num_cu, readable=False))


if __name__ == "__main__":
    main()
