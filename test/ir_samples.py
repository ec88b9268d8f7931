"""Small IR for the tests of the parser, the printer and the tools."""

from functools import cache

from xdsl.context import Context

from miopen_ir.dialect.build import build_module
from miopen_ir.passes.pipeline import lower, passes_to_flat
from miopen_ir.syntax import print_module
from miopen_ir.workloads import parse_command

CONVOLUTION = """\
func.func @conv(%filter: memref<1x4x3x3x3xf32>, %input: memref<2x1x3x5x6xf32>, %out: memref<2x1x4x5x6xf32>) {
  miopen.conv2d(%filter, %input, %out) {
    filter_layout = ["g", "k", "c", "y", "x"],
    input_layout = ["ni", "gi", "ci", "hi", "wi"],
    output_layout = ["no", "go", "ko", "ho", "wo"],
    dilations = [1, 1], strides = [1, 1], padding = [1, 1, 1, 1]
  } : memref<1x4x3x3x3xf32>, memref<2x1x3x5x6xf32>, memref<2x1x4x5x6xf32>
  return
}
"""

# Between them, these reach every kind of op.
COMMANDS = {
    "forward-cpu": "conv -n 1 -c 3 -H 5 -W 6 -k 4 -y 3 -x 2 -p 1 -F 1 --arch cpu",
    "fused-gpu": "convfp16 -n 1 -c 3 -H 5 -W 6 -k 4 -y 2 -x 2 -F 1 --bias 1 --activation relu --beta 2 "
    "--perf_config 16,8,8,4,2,2",
    "backward-data": "conv -n 1 -c 3 -H 5 -W 6 -k 4 -y 1 -x 2 -u 2 -F 2 --arch cpu:sse",
    "split-k": "convint8 -n 2 -c 3 -H 5 -W 6 -k 4 -y 2 -x 2 -F 1 --perf_config v2:16,8,8,4,2,2,2",
    "winograd": "conv -n 1 -c 4 -H 6 -W 6 -k 4 -y 3 -x 3 -F 1 --arch cpu:sse --perf_config "
    "winograd:lanes=4,rows=2,vectors=1,m_per_block=4,n_per_block=4,k_per_block=4,tile=2",
    "depthwise": "conv -n 1 -c 8 -g 8 -H 5 -W 6 -k 8 -y 2 -x 2 -q 1 -F 1 --arch cpu:sse",
}


@cache
def levels(sample):
    """The sample's module as it is built, after each lowering pass (by its name), and ready to emit."""
    command = parse_command(COMMANDS[sample])
    module, options = build_module(command.problems[0]), command.options
    found = {"built": module.clone()}
    for step in passes_to_flat(module, options):
        step.apply(Context(), module)
        found[step.name] = module.clone()
    lower(module)
    return found | {"miopen-emit-pipeline": module}


def texts(sample, **style):
    return [print_module(module, **style) for module in levels(sample).values()]
