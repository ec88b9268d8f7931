"""Index expressions with ranges, coordinate transforms, and views. Plain Python, with no xDSL."""

from miopen_ir.algebra.access import Access, Check
from miopen_ir.algebra.expr import Div, Expr, Mod, Var
from miopen_ir.algebra.transform import Kind, Transform, TransformMap
from miopen_ir.algebra.view import View

__all__ = ["Access", "Check", "Div", "Expr", "Kind", "Mod", "Transform", "TransformMap", "Var", "View"]
