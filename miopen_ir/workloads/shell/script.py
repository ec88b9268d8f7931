"""The driver commands that a shell script would run, found by following it without running anything."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from lark import Token

from miopen_ir.errors import ArgumentError
from miopen_ir.workloads.command import DRIVER_NAME
from miopen_ir.workloads.driver_lines import looks_like_convolution, read_driver_line, read_driver_words
from miopen_ir.workloads.findings import Finding, Found, Note, Skipped
from miopen_ir.workloads.flags import BASES, shorten
from miopen_ir.workloads.shell.conditions import Truth, both, either, evaluate_test, matches, negated
from miopen_ir.workloads.shell.syntax import Node, parse_script
from miopen_ir.workloads.shell.words import UNKNOWN, Variables

MAX_STEPS = 100_000
MAX_NESTING = 100

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^\]]*\])?(\+?)=(.*)", re.DOTALL)
_DECLARATIONS = ("export", "local", "declare", "typeset", "readonly")
_ONLY_TEXT = ("echo", "printf", "grep", "sed", "awk", "which", "ls", "chmod", "cp", "ln", "make", "cmake")
_RAW_WORD = re.compile(r"""#.*|(?:"[^"]*"|'[^']*'|\$\((?:[^()]|\([^()]*\))*\)|\S)+""")


class _Leave(Exception):
    """`break`, `continue`, `return` or `exit`, as its argument."""


class _TooMuch(Exception):
    """A limit that ends the whole reading."""


def read_script(text: str, defines: Mapping[str, str], source: str) -> list[Finding]:
    script = _Script(defines, {*re.findall(r"\b(\w+)\+?=", text), *"@*#?0"})
    try:
        tree, notes = parse_script(text)
        with suppress(_Leave):
            script.follow(tree)
    except ArgumentError as error:
        raise ArgumentError(f"{source}: error: {error}") from None
    except (_TooMuch, RecursionError) as error:
        cause = error if isinstance(error, _TooMuch) else "the script is nested too deeply"
        raise ArgumentError(f"{source}:{script.line}: error: {cause}") from None
    for name in defines:
        if not name.isdigit() and not re.search(rf"\b{re.escape(name)}\b", text):
            notes.append(Note(0, f"--define {shorten(name)} has no effect: the script never uses it", False))
    return [*notes, *script.findings]


class _Script:
    """One method per rule of shell.lark. Each returns whether its command succeeds."""

    def __init__(self, defines: Mapping[str, str], assigned: set[str]) -> None:
        self._assigned = assigned  # somewhere in the script, so their being empty is its own choice
        self.findings: list[Finding] = []
        self.line = 1
        self._variables = Variables(defines, self._follow_text)
        self._functions: dict[str, Node] = {}
        self._locals: list[dict[str, list[str]]] = []
        self._steps = self._depth = 0
        self._inside_text = False  # in `$(...)` or `eval`, whose lines count from 1 again
        self._conditional = False
        self._uncertain = False  # under a condition whose outcome is not known
        self._testing = False  # in a condition; elsewhere an unknown program is taken to succeed

    def follow(self, node: Any) -> Truth:
        self._steps += 1
        if self._steps > 4 * MAX_STEPS:  # a command is about four nodes
            raise _TooMuch(f"the script runs more than the limit of {MAX_STEPS} commands")
        if self._depth >= 4 * MAX_NESTING:
            raise _TooMuch("the script is nested too deeply")
        if node.children and isinstance(node.children[0], Token) and not self._inside_text:
            self.line = node.children[0].line or self.line
        self._depth += 1
        try:
            outcome: Truth = getattr(self, f"_{node.data}")(*node.children)
        except ArgumentError as error:
            raise _TooMuch(error) from None
        finally:
            self._depth -= 1
        return outcome

    @contextmanager
    def _with(self, **state: bool) -> Iterator[None]:
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        try:
            yield
        finally:
            vars(self).update(before)

    def _follow_if(self, taken: Truth, node: Node) -> Truth:
        if taken is False:
            return True
        before = dict(self._variables.values) if taken is None else {}
        with self._with(_conditional=True, _uncertain=self._uncertain or taken is None):
            outcome = self.follow(node)
        if taken is None:
            after = self._variables.values
            after |= {name: [UNKNOWN] for name in after if after[name] != before.get(name)}
        return outcome

    def _condition(self, node: Node) -> Truth:
        with self._with(_testing=True):
            return self.follow(node)

    def _follow_text(self, text: str) -> None:
        lacking = self._variables.lacking
        tree, notes = parse_script(text)
        self.findings += [Note(self.line, note.message) for note in notes if re.search(DRIVER_NAME, text)]
        with self._with(_inside_text=True), suppress(_Leave):
            self.follow(tree)
        self._variables.lacking = lacking

    def _body(self, *commands: Node) -> Truth:
        return [True, *map(self.follow, commands)][-1]

    _start = _group = _body

    def _subshell(self, body: Node) -> Truth:
        values = dict(self._variables.values)
        try:
            return self.follow(body)
        except _Leave:
            return None
        finally:
            self._variables.values = values

    def _chain(self, first: Node, *rest: Any) -> Truth:
        outcome = self.follow(first)
        for joiner, node in zip(rest[::2], rest[1::2]):
            next_outcome = self._follow_if(outcome if joiner == "&&" else negated(outcome), node)
            outcome = (both if joiner == "&&" else either)([outcome, next_outcome])
        return outcome

    def _pipeline(self, *parts: Any) -> Truth:
        if isinstance(parts[0], Token):
            return negated(self._body(*parts[1:]))
        return self._body(*parts)

    def _branching(self, *bodies: Node) -> Truth:
        reached: Truth = True
        for condition, body in zip(bodies[::2], bodies[1::2]):
            holds = self._condition(condition)
            self._follow_if(both([reached, holds]), body)
            reached = both([reached, negated(holds)])
            if reached is False:
                return True
        return self._follow_if(reached, bodies[-1]) if len(bodies) % 2 else True

    def _case(self, word: Token, _: Token, *branches: Node) -> Truth:
        text = self._variables.text(word)
        reached: Truth = True
        for branch in branches:
            *patterns, body = branch.children
            holds = either(matches(text, self._variables.text(str(pattern))) for pattern in patterns)
            assert not isinstance(body, Token)
            self._follow_if(both([reached, holds]), body)
            reached = both([reached, negated(holds)])
        return True

    def _goes_on_after(self, taken: Truth, body: Node) -> bool:
        try:
            self._follow_if(taken, body)
        except _Leave as leave:
            if leave.args[0] not in ("break", "continue"):
                raise
            if leave.args[1] > 1:
                raise _Leave(leave.args[0], leave.args[1] - 1) from None
            return bool(leave.args[0] == "continue")
        return True

    def _each(self, name: Token, *rest: Any) -> Truth:
        *words, body = rest
        self._variables.lacking = {}
        values = [value for word in words[1:] or ['"$@"'] for value in self._variables.words(word)]
        if name in self._variables.defines:
            values = [""]  # once, and the definition beats this
        elif not values:
            self.findings.append(Note(self.line, f"the loop over {name} is empty{self._advice()}", False))
        for value in values:
            self._variables.assign(str(name), [value])
            if not self._goes_on_after(True, body):
                break
        return True

    def _loop(self, head: Token, *bodies: Node) -> Truth:
        first, test, step = [*head[2:-2].split(";"), "", ""][:3]
        counted = head.type == "ARITHMETIC"
        if counted:
            self._variables.calculate(first)
            if first.partition("=")[0].strip() in self._variables.defines:
                self._goes_on_after(True, bodies[-1])
                return True
        while True:
            holds = self._arithmetic(f"(({test}))") if counted else self._condition(bodies[0])
            holds = negated(holds) if head == "until" else holds
            if holds is False or not self._goes_on_after(holds, bodies[-1]) or holds is None:
                return True
            if counted:
                self._variables.calculate(step)

    def _function(self, head: Token, body: Node) -> Truth:
        self._functions[re.sub(r"^function\s|[\s()]", "", head)] = body
        return True

    def _test(self, text: str) -> Truth:
        return evaluate_test([self._variables.text(word) for word in _RAW_WORD.findall(text[2:-2])], True)

    def _arithmetic(self, text: str) -> Truth:
        value = self._variables.calculate(text[2:-2])
        return None if value is None else bool(value)

    def _simple(self, *tokens: Token) -> Truth:
        self._variables.lacking = {}
        declares = tokens[0] in _DECLARATIONS
        if declares or all(map(_ASSIGNMENT.match, tokens)):
            for token in tokens[declares:]:
                self._assign(token, is_local=tokens[0] == "local")
            return True
        start = next(index for index, token in enumerate(tokens) if not _ASSIGNMENT.match(token))
        words = [word for token in tokens[start:] for word in self._variables.words(token)]
        self._steps += len(words) // 64
        return self._run(*words) if words else True

    def _assign(self, token: Token, is_local: bool) -> None:
        found, variables = _ASSIGNMENT.fullmatch(token), self._variables
        name = found[1] if found else str(token)
        old = variables.values.get(name, [])
        if is_local and self._locals:
            self._locals[-1].setdefault(name, old)
        if found is None:
            return
        _, index, appends, text = found.groups()
        if token.type == "ARRAY":
            items = [word for word in _RAW_WORD.findall(text[1:-1]) if not word.startswith("#")]
            values = old * bool(appends) + [value for word in items for value in variables.words(word)]
        else:
            values = ["".join(old[:1]) * bool(appends) + variables.text(text)]
        if index:
            position = variables.calculate(index[1:-1])
            known = position is not None and 0 <= position <= len(old)
            values = [*old[:position], *values, *old[position or 0 :][1:]] if known else [UNKNOWN]
        variables.assign(name, values)

    def _run(self, program: str, *arguments: str) -> Truth:
        variables = self._variables
        count = int(arguments[0]) if arguments and re.fullmatch("[0-9]{1,9}", arguments[0]) else None
        if program in self._functions:
            return self._call(self._functions[program], list(arguments))
        if program in ("[", "test"):
            return evaluate_test(list(arguments[:-1] if program == "[" else arguments))
        if program in ("true", ":", "false"):
            return program != "false"
        if program in ("break", "continue", "return", "exit"):
            # A script that stops for want of its arguments is still worth reading.
            is_usage_check = program == "exit" and self._conditional and count
            if not (self._uncertain or is_usage_check):
                raise _Leave(program, count or 1)
        elif program == "eval" or (program in ("sh", "bash") and arguments[:1] == ("-c",)):
            self._follow_text(" ".join(arguments) if program == "eval" else "".join(arguments[1:2]))
        elif program == "shift":
            variables.arguments = variables.arguments[count or 1 :]
        elif program == "set" and arguments and (arguments[0] == "--" or arguments[0][:1] not in "-+"):
            variables.arguments = list(arguments[arguments[0] == "--" :])
        elif program == "let":
            for expression in arguments:
                variables.calculate(expression)
        elif program in ("unset", "read", "getopts", "mapfile", "readarray"):
            for name in filter(str.isidentifier, arguments):
                variables.assign(name, [] if program == "unset" else [UNKNOWN])
        elif program in ("source", ".") and arguments:
            sourced = shorten(arguments[0].replace(UNKNOWN, "..."))
            self.findings.append(
                Note(self.line, f"{sourced} is not read; --define sets its variables", False)
            )
        elif program not in _ONLY_TEXT:
            self._look_for_driver([program, *arguments])
        return None if self._testing else True

    def _call(self, body: Node, arguments: list[str]) -> Truth:
        variables = self._variables
        outer, variables.arguments = variables.arguments, arguments
        self._locals.append({})
        try:
            return self.follow(body)
        except _Leave as leave:
            if leave.args[0] == "exit":
                raise
            return None if self._testing else True
        finally:
            variables.arguments = outer
            variables.values |= self._locals.pop()

    def _look_for_driver(self, words: list[str]) -> None:
        named = next((i + 1 for i, word in enumerate(words) if re.search(DRIVER_NAME + "$", word)), None)
        based = (i for i, word in enumerate(words[:-1]) if word in BASES and words[i + 1].startswith("-"))
        start = named or next((i for i in based if not i or not words[i - 1].startswith("-")), None)
        finding: Finding
        if start is not None and any(UNKNOWN in word for word in words[start:]):
            finding = read_driver_words(self.line, words[start : start + 1])
            if UNKNOWN in words[start] or not isinstance(finding, Skipped):
                finding = Note(self.line, "the command has a value that only running the script would give")
        elif start is not None:
            finding = read_driver_words(self.line, words[start:])
        elif looks_like_convolution(words) and self._variables.lacking:
            finding = Note(self.line, "the base command, such as conv, is missing")
        elif looks_like_convolution(words) or any(re.search(DRIVER_NAME, word) for word in words):
            finding = next(read_driver_line(self.line, shlex.join(words)))
        else:
            return
        self.findings.append(self._explained(finding))

    def _explained(self, finding: Finding) -> Finding:
        if isinstance(finding, Note):
            return Note(finding.line, finding.message + self._advice())
        if isinstance(finding, Found):
            if self._uncertain:
                message = "commands are included whose condition only running the script would decide"
                self.findings.append(Note(self.line, message, broken=False))
            for name in sorted(
                self._variables.lacking.keys() - self._assigned - self._variables.values.keys()
            ):
                self.findings.append(Note(self.line, f"${name} is not set, and reads as empty", broken=False))
        return finding

    def _advice(self) -> str:
        names = [name for name in self._variables.lacking if name not in "@*#?0"]
        shown = ", ".join(f"${shorten(name)}" for name in names[:4])
        return f" (no value for {shown}: --define NAME=VALUE sets one)" if names else ""
