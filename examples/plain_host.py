"""Runs a generated kernel from its source and launch plan, without importing miopen_ir.

    miopen-gen --arch cpu --conv-config "conv -n 2 -c 8 -H 16 -W 16 -k 4 -y 3 -x 3 -F 1" > conv.mlir
    miopen-opt conv.mlir --emit=opencl -o conv.cl
    miopen-opt conv.mlir --emit=plan -o conv.json
    python plain_host.py conv.cl conv.json --save arrays.npz

Each step is one call of OpenCL's C API, so a host in any language looks the same.
"""

import argparse
import ast
import json
import math
import operator
from pathlib import Path

import numpy as np
import pyopencl as cl

TYPES = {"f32": np.float32, "f16": np.float16, "i8": np.int8, "i32": np.int32}
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def at_sizes(function, given):
    """The function with a number in place of each formula. Only a plan of version 2 has formulas."""
    sizes = {size["name"]: given.get(size["name"], size["typical"]) for size in function.get("sizes", [])}

    def value(node):
        match node:
            case str():
                return value(ast.parse(node, mode="eval").body)
            case ast.BinOp():
                return OPERATORS[type(node.op)](value(node.left), value(node.right))
            case ast.UnaryOp(op=ast.USub()):
                return -value(node.operand)
            case ast.Name():
                return sizes[node.id]
        return node.value if isinstance(node, ast.Constant) else node

    def filled(record, *keys):
        return record | {key: [value(item) for item in record.get(key, [])] for key in keys}

    in_range = all(size["low"] <= sizes[size["name"]] <= size["high"] for size in function.get("sizes", []))
    if not in_range or any(value(condition) < 0 for condition in function.get("conditions", [])):
        raise SystemExit(f"error: {function['name']} was not compiled for the sizes {sizes}")
    return function | {
        "buffers": [filled(buffer, "shape") for buffer in function["buffers"]],
        "launches": [filled(launch, "global_size", "sizes") for launch in function["launches"]],
    }


def element_count(buffer):
    """From the start of the buffer to its highest address."""
    if "strides" not in buffer:
        return math.prod(buffer["shape"])
    reach = sum(max(0, (size - 1) * step) for size, step in zip(buffer["shape"], buffer["strides"]))
    return buffer["offset"] + reach + 1


def run(queue, program, function, arrays, scalars):
    """Runs one function of the plan. `arrays` has a flat array for each buffer that is not scratch."""
    arguments = {s["name"]: TYPES[s["dtype"]](scalars[s["name"]]) for s in function.get("scalars", [])}
    for buffer in function["buffers"]:
        size = element_count(buffer) * np.dtype(TYPES[buffer["dtype"]]).itemsize
        memory = arguments[buffer["name"]] = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
        if buffer["role"] in ("in", "inout"):
            cl.enqueue_copy(queue, memory, arrays[buffer["name"]])
    for launch in function["launches"]:
        kernel = cl.Kernel(program, launch["kernel"])
        values = [*(arguments[name] for name in launch["args"]), *map(np.int32, launch["sizes"])]
        for index, value in enumerate(values):
            kernel.set_arg(index, value)
        cl.enqueue_nd_range_kernel(queue, kernel, launch["global_size"], launch["local_size"])
    for buffer in function["buffers"]:
        if buffer["role"] in ("out", "inout"):
            cl.enqueue_copy(queue, arrays[buffer["name"]], arguments[buffer["name"]])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path, help="the output of --emit=opencl")
    parser.add_argument("plan", type=Path, help="the output of --emit=plan")
    parser.add_argument("--alpha", type=float, default=1.0)
    parser.add_argument("--beta", type=float, default=0.0)
    parser.add_argument("--save", type=Path, help="an .npz file for the random operands and the result")
    parser.add_argument(
        "--sizes", default="", help="run-time sizes, as in n=2,h=9 (default: the typical ones)"
    )
    options = parser.parse_args()

    plan = json.loads(options.plan.read_text())
    sizes = {
        name: int(value) for name, value in (item.split("=") for item in options.sizes.split(",") if item)
    }
    known = {size["name"] for function in plan["functions"] for size in function.get("sizes", [])}
    if unknown := sizes.keys() - known:
        parser.error(f"the plan has no run-time size {min(unknown)}")
    functions = [at_sizes(function, sizes) for function in plan["functions"]]
    context = cl.create_some_context(interactive=False)
    print(f"device: {context.devices[0].name}; PYOPENCL_CTX picks another")
    queue = cl.CommandQueue(context)
    simulated = "Oclgrind" in context.devices[0].name  # it misreads optimized vector masks
    flags = plan["build_options"] + " -cl-opt-disable" * simulated
    program = cl.Program(context, options.source.read_text()).build(flags)

    random, arrays = np.random.default_rng(0), {}
    for function in functions:
        buffers = [buffer for buffer in function["buffers"] if buffer["role"] != "scratch"]
        for buffer in buffers:
            values = random.integers(-3, 4, element_count(buffer)).astype(TYPES[buffer["dtype"]])
            arrays.setdefault(buffer["name"], values)
        run(queue, program, function, arrays, vars(options))
        for buffer in buffers:
            if buffer["role"] != "in":
                print(f"{function['name']}: {buffer['name']} {buffer['shape']} = {arrays[buffer['name']]}")
    if options.save:
        np.savez(options.save, **arrays)


if __name__ == "__main__":
    main()
