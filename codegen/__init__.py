"""From the flat level to OpenCL C 1.2 and a launch plan."""

from miopen_ir.codegen.program import emit_program

__all__ = ["emit_program"]
