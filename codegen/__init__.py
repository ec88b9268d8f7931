"""Spells flat IR as source code and a launch plan. Every choice has been made by a pass before.

`writer.py` walks a kernel and knows no language. `language.py` lists what it asks of one, `common_ops.py`
has the ops that all relatives of C spell alike, and `opencl/`, `c/` and `cuda/` have the rest of each.
"""

from miopen_ir.codegen.program import emit_program

__all__ = ["emit_program"]
