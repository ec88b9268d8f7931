"""A script's variables, and what its words expand to. Nothing here runs a program or looks at a file."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from miopen_ir.errors import ArgumentError

MAX_VALUE_LENGTH = 65536
SPECIAL_PARAMETERS = ("@", "*", "#", "?", "0")

# Three characters that no script contains serve as marks inside values.
UNKNOWN = "\ue000"  # Stands for a part that only running the script would give.
_NEXT = "\ue001"  # Stands between the words of an expansion.
_KEEP = "\0"  # Keeps a quoted word that is empty from being dropped.

# Parentheses, nested up to three deep.
_NESTED = r"\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)"
_EXPANSION = rf"\${_NESTED}|`[^`]*+`|\$\{{(?:[^{{}}]|\{{[^{{}}]*+\}})*+\}}|\$(?:[A-Za-z_]\w*|[0-9@*#?])"
# These two cut a word into pieces that each expand by themselves: inside double quotes, and outside.
_IN_QUOTES = re.compile(rf'\\["$`\\\n]|{_EXPANSION}|[^$`\\]+|.', re.DOTALL)
_PIECE = re.compile(
    rf"""'[^']*'|"(?:\${_NESTED}|\\.|[^"\\])*+"|\\.|<{_NESTED}|{_EXPANSION}|[^'"\\$`<]+|.""", re.DOTALL
)
# What stands in `${...}`: `#` or `!`, the name, `[index]`, and an operator such as `:-` with its word.
_PARAMETER = re.compile(r"([#!]?)(\w+|[@*#?])(?:\[([^\]]+)\])?(?:(:?)([-=+?])(.*))?", re.DOTALL)
# `{1..9}`, `{1..9..2}` or `{a,b}`.
_BRACES = re.compile(r"(?<!\$)\{(?:(-?\d{1,18})\.\.(-?\d{1,18})(?:\.\.(\d{1,18}))?|([\w.-]*(?:,[\w.-]*)+))\}")


def _divide(left: int, right: int) -> int:
    """The shell's division, which rounds towards zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _exponent(value: int) -> int:
    """Refuses an exponent or a shift whose result cannot fit in the shell's 64 bits."""
    if not 0 <= value < 64:
        raise OverflowError(value)
    return value


_OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Mod: lambda left, right: left - _divide(left, right) * right,
    ast.Pow: lambda base, power: base ** _exponent(power),
    ast.LShift: lambda value, places: value << _exponent(places),
    ast.RShift: operator.rshift,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class Variables:
    """A script's variables, each held as an array. Those in `defines` keep their values whatever it assigns.

    `substitute` is called with the commands in each `$(...)`, whose output stays unknown.
    """

    def __init__(self, defines: Mapping[str, str], substitute: Callable[[str], None]) -> None:
        self.defines = defines
        self.values = {name: [value] for name, value in defines.items()}
        last = max((int(name) for name in defines if re.fullmatch("[1-9][0-9]?", name)), default=0)
        self.arguments = [defines.get(str(position), "") for position in range(1, last + 1)]
        self.lacking: dict[str, None] = {}  # names that were read and had no value, or an unknown one
        self._substitute = substitute

    def assign(self, name: str, values: list[str]) -> None:
        _check_length(sum(map(len, values)) + len(values))
        if name not in self.defines:
            self.values[name] = values

    def words(self, word: str) -> list[str]:
        """The words that one word of the script expands to, which may be none or many."""
        fields = []
        for variant in _expand_braces(word):
            expanded = self._expand(variant, split=True)
            fields += [field.replace(_KEEP, "") for field in expanded.split(_NEXT) if field]
            _check_length(len(fields))
        return fields

    def text(self, word: str) -> str:
        """What a word expands to where the shell does not split it, as in an assignment."""
        return self._expand(word, split=False).replace(_NEXT, " ").replace(_KEEP, "")

    def _expand(self, word: str, split: bool) -> str:
        result = ""
        for piece in _PIECE.findall(word):
            if len(piece) > 1 and piece[0] in "'\"":
                parts = _IN_QUOTES.findall(piece[1:-1])
                inside = piece[1:-1] if piece[0] == "'" else "".join(map(self._piece, parts))
                # Only "$@" and "${array[@]}" may expand to no word at all.
                result += inside if "@" in piece else _KEEP + inside
            elif split and piece[0] in "$`":
                result += re.sub(r"\s+", _NEXT, self._piece(piece))
            else:
                result += self._piece(piece)
            _check_length(len(result))
        return result

    def _piece(self, piece: str) -> str:
        if len(piece) == 1 or piece[0] not in "\\$`<" or (piece[0] == "<" and piece[1] != "("):
            return piece
        if piece[0] == "\\":
            return piece[1:].strip("\n")
        if piece.startswith("$(("):
            value = self.calculate(piece[3:-2])
            return UNKNOWN if value is None else str(value)
        if piece[0] == "`" or piece[1] == "(":
            return self._output_of(piece[1:-1] if piece[0] == "`" else piece[2:-1])
        return self._parameter(piece[2:-1] if piece[1] == "{" else piece[1:])

    def _output_of(self, command: str) -> str:
        """What `$(command)` prints. That is known only for `seq`."""
        if not command.startswith("seq "):
            self._substitute(command)
            return UNKNOWN
        words = self.text(command).split()[1:]
        if not 1 <= len(words) <= 3 or not all(re.fullmatch(r"-?\d{1,18}", word) for word in words):
            return UNKNOWN
        *first, last = map(int, words)
        start, step = [*first, 1, 1][:2]
        return " ".join(_count(start, last, step)) if step else UNKNOWN

    def _parameter(self, text: str) -> str:
        """The value of `${text}`."""
        found = _PARAMETER.fullmatch(text)
        if found is None or found[1] == "!":
            return UNKNOWN
        counted, name, index, colon, action, alternative = found.groups()
        values = self._lookup(name)
        if index not in ("@", "*") and name not in "@*":
            position = self.calculate(index) if index else 0
            values = [UNKNOWN] if position is None else values[position:][:1]
        value = (" " if "*" in (name, index) else _NEXT).join(values)
        is_set = bool(value if colon else values)
        if action == "+":
            return self.text(alternative) if is_set else ""
        if action in ("-", "=") and not is_set:
            value = self.text(alternative)
            if action == "=":
                self.assign(name, [value])
        elif not value or UNKNOWN in value:
            self.lacking[name] = None
        if counted and UNKNOWN not in value:
            return str(len(values) if index in ("@", "*") else len(value))
        return value

    def _lookup(self, name: str) -> list[str]:
        if name in "@*":
            return self.arguments
        if name == "#" and self.arguments:
            return [str(len(self.arguments))]
        if name in "#?0":  # --define may stand in for the arguments, so their number is not known
            return [UNKNOWN]
        if re.fullmatch("[0-9]{1,4}", name):
            return self.arguments[int(name) - 1 : int(name)]
        return self.values.get(name, [])

    def calculate(self, expression: str) -> int | None:
        """The value of `(( expression ))`, or None if it cannot be known."""
        text = self.text(expression).strip()
        step = re.fullmatch(r"(?:\+\+|--)\s*(\w+)|(\w+)\s*(?:\+\+|--)", text)
        if step:  # `i++` is `i += 1`.
            text = f"{step[1] or step[2]} {'+' if '+' in text else '-'}= 1"
        if update := re.fullmatch(r"([A-Za-z_]\w*)\s*([-+*/%]|<<|>>)?=(?!=)(.*)", text):
            name, operation, right = update.groups()
            value = self.calculate(f"{name} {operation} ({right})" if operation else right)
            self.assign(name, [UNKNOWN if value is None else str(value)])
            return value
        try:
            return self._evaluate(ast.parse(text, mode="eval").body) if len(text) < 500 else None
        except (SyntaxError, ValueError, LookupError, ArithmeticError, RecursionError, MemoryError):
            return None

    def _evaluate(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                value = number
            case ast.Name(id=name):
                value = int(self._parameter(name))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                value = -self._evaluate(operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                value = int(_OPERATORS[type(op)](self._evaluate(left), self._evaluate(right)))
            case _:
                raise ValueError(node)
        if abs(value) >= 2**63:
            raise OverflowError(value)
        return value


def _check_length(length: int) -> None:
    if length > MAX_VALUE_LENGTH:
        raise ArgumentError(f"a value grows past the limit of {MAX_VALUE_LENGTH} characters or words")


def _count(start: int, last: int, step: int) -> list[str]:
    """The numbers from `start` to `last` inclusive, as words."""
    numbers = list(islice(range(start, last + (1 if step > 0 else -1), step), MAX_VALUE_LENGTH + 1))
    _check_length(len(numbers))
    return list(map(str, numbers))


def _expand_braces(word: str) -> Iterator[str]:
    found = None if re.search("['\"]", word) else _BRACES.search(word)
    if found is None:
        yield word
        return
    if found[4]:
        items = found[4].split(",")
    else:
        start, last = int(found[1]), int(found[2])
        items = _count(start, last, max(int(found[3] or 1), 1) * (1 if last >= start else -1))
    for item in items:
        yield from _expand_braces(word[: found.start()] + item + word[found.end() :])
