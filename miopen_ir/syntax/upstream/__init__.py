"""Upstream's spellings, from 2020's `miopen` dialect to today's `rock`.

There is one IR in memory. The parser turns every other spelling into it, so that no pass sees them:

1. `names` says which of our ops and attributes an upstream name stands for.
2. `custom_forms` parses the ops whose text has changed over the years.
3. `modernize` rewrites each op's attributes, as soon as the op is parsed.
4. `finish` does what needs the whole module: it expands `rock.gemm`, and reads the requests to the compiler.

`dictionary_form` reads the transforms of 2021, and prints them for `--syntax=2021`.
"""

from miopen_ir.syntax.upstream.custom_forms import parse_custom_form, parse_enum
from miopen_ir.syntax.upstream.dictionary_form import derived_attributes, has_2021_form, print_2021_form
from miopen_ir.syntax.upstream.modernize import finish, modernize
from miopen_ir.syntax.upstream.names import ATTRIBUTE_NAMES, ENUM_NAMES, OP_NAMES, TRANSIENT_OPS, is_note
from miopen_ir.syntax.upstream.requests import translate_perf_config

__all__ = [
    "ATTRIBUTE_NAMES",
    "ENUM_NAMES",
    "OP_NAMES",
    "TRANSIENT_OPS",
    "derived_attributes",
    "finish",
    "has_2021_form",
    "is_note",
    "modernize",
    "parse_custom_form",
    "parse_enum",
    "print_2021_form",
    "translate_perf_config",
]
