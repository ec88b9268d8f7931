"""The IR as text: parsing, printing, and errors that point at their place.

source = Source.read(path)
module = parse_module(source)
with source.locating():  # an IRError from a pass becomes `file:line:col: error: ...`
    ...
text = print_module(module)
"""

from miopen_ir.syntax.parser import parse_module
from miopen_ir.syntax.printer import print_module
from miopen_ir.syntax.source import Diagnostic, Source, SourceError
from miopen_ir.syntax.verifier import verify_module

__all__ = ["Diagnostic", "Source", "SourceError", "parse_module", "print_module", "verify_module"]
