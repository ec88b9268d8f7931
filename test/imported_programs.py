"""Writes small functions of foreign ops, imports them, and evaluates the tensor IR with NumPy."""

import numpy as np
from tensor_programs import evaluate
from xdsl.context import Context

from miopen_ir.dialect.function import functions_of
from miopen_ir.frontends.mlir import fix_sizes
from miopen_ir.passes.registry import PASSES
from miopen_ir.syntax import parse_module, print_module, verify_module
from miopen_ir.syntax.source import Source

_ELEMENTS = {"float32": "f32", "float16": "f16", "int8": "i8", "int32": "i32", "bool": "i1"}


def whole_numbers(*shape, dtype=np.float32):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng([len(shape), *shape]).integers(-5, 6, shape).astype(dtype)


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{_ELEMENTS[array.dtype.name]}>"


def function_text(body, result, *arrays):
    """A function of `%a`, `%b` and so on that returns `%r`. Their types are `!a`, `!b` and `!r`."""
    names = "abcde"[: len(arrays)]
    aliases = "".join(f"!{name} = {type_of(x)}\n" for name, x in zip(names + "r", [*arrays, result]))
    arguments = ", ".join(f"%{name}: !{name}" for name in names)
    return f"{aliases}func.func @main({arguments}) -> !r {{\n{body}\nreturn %r : !r\n}}"


def imported(text, shapes=None):
    """The first function after the import, which also shows that the source prints and parses back."""
    source = Source(text, "test.mlir")
    module = parse_module(source)
    printed = print_module(module)
    assert print_module(parse_module(printed)) == printed
    if shapes is not None:
        fix_sizes(functions_of(module)[0], shapes)
        verify_module(module)
    with source.locating():
        PASSES["miopen-import"]().apply(Context(), module)
    verify_module(module)
    return functions_of(module)[0]


def computing_ops(function):
    """The names of the function's ops, less their prefix, but for views, constants and the return."""
    names = [op.name.rpartition(".")[2].removeprefix("tensor_") for op in function.body.block.ops]
    return [name for name in names if name not in ("view", "constant", "return")]


def check(body, expected, *arrays, rtol=0):
    """Asserts that the body gives `expected`, and returns its `computing_ops`. An i1 is an i8 by then."""
    function = imported(function_text(body, expected, *arrays))
    (result,) = evaluate(function, [x.astype(np.int8) if x.dtype == bool else x for x in arrays])
    assert result.shape == expected.shape
    assert result.dtype == (np.int8 if expected.dtype == bool else expected.dtype)
    np.testing.assert_allclose(result, expected, rtol=rtol)
    return computing_ops(function)
