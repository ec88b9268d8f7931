"""Users' names as text that cannot break the source."""

from __future__ import annotations

import re

# Keywords, and what the emitter itself calls. Other built-in functions may be shadowed.
_RESERVED = re.compile(
    r"""(u?(char|short|int|long)|float|double|half|quad|bool)\d*(x\d+)?|\w+_t|(as|convert|get|cl|gl)_\w*
    |v(load|store)\w*|(load|store|gather|scatter|widen|round)_\w+
    |auto|break|case|const|continue|default|do|else|enum|extern|for|goto|if|inline|register|restrict|return
    |signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while|asm|typeof|true|false
    |kernel|global|local|constant|private|generic|pipe|uniform|complex|imaginary|vec_step|main|linux|unix
    |read_only|write_only|read_write|barrier|select|all|max|exp|tanh|sqrt|prefetch(_ahead)?|printf
    |hot_loop""",
    re.VERBOSE,
)


class Names:
    """Hands out C identifiers, each once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        stem = re.sub("[^a-z0-9]+", "_", wanted.lower()).strip("_")[:64]
        if not stem[:1].isalpha() or _RESERVED.fullmatch(stem):
            stem = f"v_{stem}".removesuffix("_t")
        name = stem
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


def comment(text: str) -> str:
    """One line. A backslash, also as a trigraph, would pull the next line into it."""
    return "// " + re.sub(r"[^ -~]|[\\?]", "_", text)
