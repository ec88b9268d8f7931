"""Turns any name, a user's too, into an identifier that cannot break the source."""

from __future__ import annotations

import re

from miopen_ir.support.memo import memoized

_LONGEST_STEM = 64  # characters

# Keywords, and the functions that generated code calls. Other built-in functions may be shadowed.
# All languages share this list, because they share the launch plan and with it the kernels' names.
_RESERVED = re.compile(
    r"""([us]?(char|short|int|long)|float|double|half|quad|bool)\d*(x\d+)?|\w+_t|(as|convert|get|cl|gl)_\w*
    |v(load|store)\w*|(load|store|gather|scatter|widen|round|blend|each|unaligned|group_of)_\w+
    |auto|break|case|const|continue|default|do|else|enum|extern|for|goto|if|inline|register|restrict|return
    |signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while|asm|typeof|true|false
    |kernel|global|local|constant|private|generic|pipe|uniform|complex|imaginary|vec_step|main|linux|unix
    |read_only|write_only|read_write|barrier|select|all|max|exp|tanh|sqrt|prefetch(_ahead)?|printf
    |exp2|log2|log10|a?(sin|cos|tan)h?|pow|fma|hot_loop|multiply_add_\w+|splat|shuffle|local_array
    |alignas|alignof|(and|not|or|xor)(_eq)?|bitand|bitor|compl|catch|class|co_(await|return|yield)|concept
    |const(eval|expr|init)|(const|dynamic|reinterpret|static)_cast|decltype|delete|explicit|export|friend
    |mutable|namespace|new|noexcept|nullptr|operator|protected|public|requires|static_assert|template|this
    |thread_local|throw|try|typeid|typename|using|virtual|math_errhandling|(quotient|remainder)_int\w*""",
    re.VERBOSE,
)


@memoized
def _identifier_like(wanted: str) -> str:
    stem = re.sub("[^a-z0-9]+", "_", wanted.lower()).strip("_")[:_LONGEST_STEM]
    is_usable = stem[:1].isalpha() and not _RESERVED.fullmatch(stem)
    return stem if is_usable else f"v_{stem}".removesuffix("_t")


class Names:
    """Hands out C identifiers, each once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        """An identifier that resembles `wanted`. A name that is taken gets a number."""
        name = stem = _identifier_like(wanted)
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name
