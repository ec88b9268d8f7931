"""From a tool's output to FileCheck lines that match it, whatever its values and aliases are called."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from miopen_ir.syntax.source import SPLIT_MARKER

FUNCTION = re.compile(r'\s*(?:func\.)?func (?:\w+ )?(@(?:[\w$.]+|"[^"]*"))\(')
_ALIAS_DEFINITION = re.compile(r"#[\w$]+ = ")
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"|%[\w$.]+|#[\w$]+(?![\w$.<])')
_SPECIAL = re.compile(r"\[{2,}|\{{2,}")


@dataclass
class Block:
    """The checks of one function, with the aliases before it: pairs of a directive's suffix and a pattern."""

    function: str | None = None
    checks: list[tuple[str, str]] = field(default_factory=list)


def checks_for(output: str, path: str) -> list[Block]:
    """`path` is the test's own. Where a diagnostic names it, the place is left open."""
    lines = output.splitlines()
    is_ir = any(map(FUNCTION.match, lines))
    blocks, names, adjacent = [Block()], _Names(), False
    for line in lines:
        function = FUNCTION.match(line)
        if not line.strip() or (is_ir and line in ("module {", "}", SPLIT_MARKER)):
            adjacent = False
            continue
        if blocks[-1].function and (function or _ALIAS_DEFINITION.match(line)):
            blocks.append(Block())
        checks = blocks[-1].checks
        if function:
            blocks[-1].function = function[1]
            checks.append(("-LABEL", _escaped(function[0].strip())))
            checks.append(("-SAME", names.pattern(line, function.end())))
        else:
            pattern = names.pattern(line) if is_ir else _escaped(line.strip())
            pattern = re.sub(re.escape(path) + r"(:\d+:\d+)?", "{{.*}}", pattern)
            checks.append(("-NEXT" if adjacent else "", pattern))
        adjacent = True
    return [block for block in blocks if block.checks]


class _Names:
    """A name is captured where it is defined, and used through its capture until its region ends."""

    def __init__(self) -> None:
        self._depths: dict[str, int] = {}
        self._variables: dict[str, str] = {}

    def pattern(self, line: str, start: int = 0) -> str:
        indent = len(line) - len(line.lstrip())
        self._depths = {name: depth for name, depth in self._depths.items() if depth <= indent}
        results = line.partition(" = ")[0] if line.lstrip().startswith("%") else ""
        position, pattern = start or indent, ""
        for found in _PIECE.finditer(line, position):
            name = found[0]
            if name[0] == '"' or (name[0] == "#" and found.start() and name not in self._depths):
                continue
            pattern += _escaped(line[position : found.start()]) + name[0]
            position = found.end()
            if name in self._depths and found.start():
                pattern += f"[[{self._variable(name)}]]"
            else:
                is_argument = name[0] == "%" and found.end() > len(results)
                self._depths[name] = indent + is_argument
                pattern += f"[[{self._variable(name)}:[^ ]+]]"
        return pattern + _escaped(line[position:].rstrip())

    def _variable(self, name: str) -> str:
        if name not in self._variables:
            variable = re.sub(r"\W", "_", name[1:]).upper()
            variable = ("$" if name[0] == "#" else "V" * variable[0].isdigit()) + variable
            while variable in self._variables.values():
                variable += "_"
            self._variables[name] = variable
        return self._variables[name]


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: "{{" + re.escape(found[0]) + "}}", text)
