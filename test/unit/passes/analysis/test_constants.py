"""Which launches a host may run once."""

import pytest

from miopen_ir.compiler import compile_module
from miopen_ir.model.options import Options
from miopen_ir.syntax import Source, parse_module

CONSTANT = "{miopen.constant}"
CHAIN_OF_COPIES = """
func.func @f(%a: memref<8xf32> {a}, %b: memref<8xf32> {b}) attributes {{buffers = {names}}} {{
  %first = miopen.scratch "first" : memref<8xf32>
  %second = miopen.scratch "second" : memref<8xf32>
  miopen.copy %a to %first : memref<8xf32> to memref<8xf32>
  miopen.copy %first to %second : memref<8xf32> to memref<8xf32>
  miopen.copy %second to {last} : memref<8xf32> to memref<8xf32>
  func.return
}}"""


@pytest.mark.parametrize(
    ("a", "b", "names", "last", "expected"),
    [
        (CONSTANT, "", '["a", "b"]', "%b", [0, 1]),
        ("", "", '["a", "b"]', "%b", []),
        ("", "", '["filter", "b"]', "%b", [0, 1]),
        ("", CONSTANT, '["filter", "b"]', "%b", []),  # The marks say what is constant, where there are any.
        (CONSTANT, "", '["a", "b"]', "%a", []),  # The argument changes after all.
        (CONSTANT, "", '["a", "b"]', "%first", []),  # Two launches write one scratch buffer.
    ],
)
def test_launches_that_depend_only_on_constants(a, b, names, last, expected):
    module = parse_module(Source(CHAIN_OF_COPIES.format(a=a, b=b, names=names, last=last)))
    (plan,) = compile_module(module, Options(arch="cpu")).plan.functions
    assert [position for position, launch in enumerate(plan.launches) if launch.prepare] == expected
