"""The driver commands that a shell script would run, found by following it without running anything."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from lark import Token

from miopen_ir.errors import ArgumentError
from miopen_ir.workloads.benchdnn import BenchdnnReader
from miopen_ir.workloads.command import DRIVER_NAME
from miopen_ir.workloads.driver_lines import looks_like_convolution, read_driver_line, read_driver_words
from miopen_ir.workloads.findings import Finding, Found, Note, Skipped
from miopen_ir.workloads.flags import BASES, shorten
from miopen_ir.workloads.shell.conditions import Truth, both, either, evaluate_test, matches, negated
from miopen_ir.workloads.shell.syntax import Node, parse_script
from miopen_ir.workloads.shell.words import SPECIAL_PARAMETERS, UNKNOWN, Variables

MAX_STEPS = 100_000
MAX_NESTING = 100
_NODES_PER_COMMAND = 4  # Roughly how many nodes of the parse tree one command takes.
_WORDS_PER_STEP = 64  # A command with very many words counts as several steps.

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^\]]*\])?(\+?)=(.*)", re.DOTALL)
_DECLARATIONS = ("export", "local", "declare", "typeset", "readonly")
# These programs may have the driver's name among their arguments, but do not run it.
_ONLY_TEXT = ("echo", "printf", "grep", "sed", "awk", "which", "ls", "chmod", "cp", "ln", "make", "cmake")
_RAW_WORD = re.compile(r"""#.*|(?:"[^"]*"|'[^']*'|\$\((?:[^()]|\([^()]*\))*\)|\S)+""")


class _Leave(Exception):
    """The script leaves a block by `break`, `continue`, `return` or `exit`. `levels` counts the loops."""

    def __init__(self, keyword: str, levels: int) -> None:
        self.keyword, self.levels = keyword, levels


class _LimitReached(Exception):
    """The script is past one of the limits, which ends the whole reading."""


def read_script(text: str, defines: Mapping[str, str], source: str, folder: Path = Path()) -> list[Finding]:
    """`source` names the script in errors, and `folder` is where its benchdnn batch files are looked for."""
    assigned = {*re.findall(r"\b(\w+)\+?=", text), *SPECIAL_PARAMETERS}
    script = _Script(defines, assigned, folder)
    try:
        tree, notes = parse_script(text)
        with suppress(_Leave):
            script.follow(tree)
    except ArgumentError as error:
        raise ArgumentError(f"{source}: error: {error}") from None
    except (_LimitReached, RecursionError) as error:
        cause = error if isinstance(error, _LimitReached) else "the script is nested too deeply"
        raise ArgumentError(f"{source}:{script.line}: error: {cause}") from None
    for name in defines:
        if not name.isdigit() and not re.search(rf"\b{re.escape(name)}\b", text):
            notes.append(Note.warning(0, f"--define {shorten(name)} has no effect: the script never uses it"))
    return [*notes, *script.findings]


class _Script:
    """Follows a parsed script. Each rule of shell.lark has a method, which returns whether it succeeds."""

    def __init__(self, defines: Mapping[str, str], assigned: set[str], folder: Path) -> None:
        # The script assigns these names somewhere, so it is no mistake if one of them is empty.
        self._assigned = assigned
        self._folder = folder
        self.findings: list[Finding] = []
        self.line = 1
        self._variables = Variables(defines, self._follow_text)
        self._functions: dict[str, Node] = {}
        self._locals: list[dict[str, list[str]]] = []
        self._steps = self._depth = 0
        self._inside_text = False  # in `$(...)` or `eval`, whose lines count from 1 again
        self._conditional = False  # in a branch or a loop
        self._uncertain = False  # under a condition whose outcome is not known
        self._testing = False  # in a condition; elsewhere an unknown program is taken to succeed

    def follow(self, node: Any) -> Truth:
        self._steps += 1
        if self._steps > _NODES_PER_COMMAND * MAX_STEPS:
            raise _LimitReached(f"the script runs more than the limit of {MAX_STEPS} commands")
        if self._depth >= _NODES_PER_COMMAND * MAX_NESTING:
            raise _LimitReached("the script is nested too deeply")
        if node.children and isinstance(node.children[0], Token) and not self._inside_text:
            self.line = node.children[0].line or self.line
        self._depth += 1
        try:
            outcome: Truth = getattr(self, f"_{node.data}")(*node.children)
        except ArgumentError as error:
            raise _LimitReached(error) from None
        finally:
            self._depth -= 1
        return outcome

    @contextmanager
    def _with(self, **state: bool) -> Iterator[None]:
        """Sets these attributes for the length of a `with` block."""
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        try:
            yield
        finally:
            vars(self).update(before)

    def _follow_if(self, taken: Truth, node: Node) -> Truth:
        """Follows a branch. If it may or may not be taken, the variables that it changes become unknown."""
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
        """Follows the commands in `$(...)`, or in the argument of `eval`."""
        lacking = self._variables.lacking
        tree, notes = parse_script(text)
        self.findings += [Note(self.line, note.message) for note in notes if re.search(DRIVER_NAME, text)]
        with self._with(_inside_text=True), suppress(_Leave):
            self.follow(tree)
        self._variables.lacking = lacking

    def _body(self, *commands: Node) -> Truth:
        outcome: Truth = True
        for command in commands:
            outcome = self.follow(command)
        return outcome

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
            if joiner == "&&":
                outcome = both([outcome, self._follow_if(outcome, node)])
            else:
                outcome = either([outcome, self._follow_if(negated(outcome), node)])
        return outcome

    def _pipeline(self, *parts: Any) -> Truth:
        if isinstance(parts[0], Token):  # The pipeline starts with `!`.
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
        has_else = len(bodies) % 2 == 1
        return self._follow_if(reached, bodies[-1]) if has_else else True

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
        """Follows one round of a loop, and returns whether the loop goes on."""
        try:
            self._follow_if(taken, body)
        except _Leave as leave:
            if leave.keyword not in ("break", "continue"):
                raise
            if leave.levels > 1:
                raise _Leave(leave.keyword, leave.levels - 1) from None
            return leave.keyword == "continue"
        return True

    def _each(self, name: Token, *rest: Any) -> Truth:
        *words, body = rest
        self._variables.lacking = {}
        values = [value for word in words[1:] or ['"$@"'] for value in self._variables.words(word)]
        if name in self._variables.defines:
            values = [""]  # The loop runs once, and the variable keeps its defined value.
        elif not values:
            self.findings.append(Note.warning(self.line, f"the loop over {name} is empty{self._advice()}"))
        for value in values:
            self._variables.assign(str(name), [value])
            if not self._goes_on_after(True, body):
                break
        return True

    def _loop(self, head: Token, *bodies: Node) -> Truth:
        """Follows `while`, `until` or `for ((first; test; step))`. An undecided test gives one round."""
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
        return evaluate_test(
            [self._variables.text(word) for word in _RAW_WORD.findall(text[2:-2])], patterns=True
        )

    def _arithmetic(self, text: str) -> Truth:
        value = self._variables.calculate(text[2:-2])
        return None if value is None else bool(value)

    def _simple(self, *tokens: Token) -> Truth:
        self._variables.lacking = {}
        declares = tokens[0] in _DECLARATIONS
        if declares or all(map(_ASSIGNMENT.match, tokens)):
            for token in tokens[1:] if declares else tokens:
                self._assign(token, is_local=tokens[0] == "local")
            return True
        start = next(index for index, token in enumerate(tokens) if not _ASSIGNMENT.match(token))
        words = [word for token in tokens[start:] for word in self._variables.words(token)]
        self._steps += len(words) // _WORDS_PER_STEP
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
        kept = old if appends else []
        if token.type == "ARRAY":
            items = [word for word in _RAW_WORD.findall(text[1:-1]) if not word.startswith("#")]
            values = kept + [value for word in items for value in variables.words(word)]
        else:
            values = ["".join(kept[:1]) + variables.text(text)]
        if index:
            position = variables.calculate(index[1:-1])
            if position is not None and 0 <= position <= len(old):
                values = [*old[:position], *values, *old[position + 1 :]]
            else:
                values = [UNKNOWN]
        variables.assign(name, values)

    def _run(self, program: str, *arguments: str) -> Truth:
        """Follows a function or a built-in command. Any other program may be the driver."""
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
        elif program == "eval":
            self._follow_text(" ".join(arguments))
        elif program in ("sh", "bash") and arguments[:1] == ("-c",):
            self._follow_text("".join(arguments[1:2]))
        elif program == "shift":
            variables.arguments = variables.arguments[count or 1 :]
        elif program == "set" and arguments and (arguments[0] == "--" or arguments[0][:1] not in "-+"):
            variables.arguments = list(arguments[1:] if arguments[0] == "--" else arguments)
        elif program == "let":
            for expression in arguments:
                variables.calculate(expression)
        elif program in ("unset", "read", "getopts", "mapfile", "readarray"):
            for name in filter(str.isidentifier, arguments):
                variables.assign(name, [] if program == "unset" else [UNKNOWN])
        elif program in ("source", ".") and arguments:
            sourced = shorten(arguments[0].replace(UNKNOWN, "..."))
            self.findings.append(
                Note.warning(self.line, f"{sourced} is not read; --define sets its variables")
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
            if leave.keyword == "exit":
                raise
            return None if self._testing else True
        finally:
            variables.arguments = outer
            variables.values |= self._locals.pop()

    def _look_for_driver(self, words: list[str]) -> None:
        for finding in self._read_command(words):
            self.findings.append(self._explained(finding))

    def _read_command(self, words: list[str]) -> list[Finding]:
        start = _base_command_index(words)
        unknown = Note(self.line, "the command has a value that only running the script would give")
        if start is not None and any(UNKNOWN in word for word in words[start:]):
            base_alone = read_driver_words(self.line, words[start : start + 1])
            is_other_operation = UNKNOWN not in words[start] and isinstance(base_alone[-1], Skipped)
            return base_alone if is_other_operation else [unknown]
        if start is not None:
            return read_driver_words(self.line, words[start:])
        if any(word.endswith("benchdnn") for word in words):
            return list(BenchdnnReader(self._folder).read(self.line, " ".join(words)))
        if looks_like_convolution(words) and self._variables.lacking:
            return [Note(self.line, "the base command, such as conv, is missing")]
        # The command may be inside one quoted argument, as with `ssh HOST "..."` or `--config="..."`.
        line = shlex.join(words)
        is_wrapped = words[0].startswith("-")  # A backslash is missing on the line above.
        if is_wrapped or looks_like_convolution(line.split()) or re.search(rf"{DRIVER_NAME}|-transA", line):
            return list(read_driver_line(self.line, line))
        return []

    def _explained(self, finding: Finding) -> Finding:
        """Adds what the script's variables have to do with a finding, as advice or as warnings."""
        if isinstance(finding, Note) and finding.broken:
            return Note(finding.line, finding.message + self._advice())
        if isinstance(finding, Found):
            if self._uncertain:
                message = "commands are included whose condition only running the script would decide"
                self.findings.append(Note.warning(self.line, message))
            never_set = self._variables.lacking.keys() - self._assigned - self._variables.values.keys()
            for name in sorted(never_set):
                self.findings.append(Note.warning(self.line, f"${name} is not set, and reads as empty"))
        return finding

    def _advice(self) -> str:
        names = [name for name in self._variables.lacking if name not in SPECIAL_PARAMETERS]
        shown = ", ".join(f"${shorten(name)}" for name in names[:4])
        return f" (no value for {shown}: --define NAME=VALUE sets one)" if names else ""


def _base_command_index(words: list[str]) -> int | None:
    """Where the driver's arguments start: after its name, or else at a base command that has flags."""
    for index, word in enumerate(words):
        if re.search(DRIVER_NAME + "$", word):
            return index + 1
    for index, word in enumerate(words[:-1]):
        is_value_of_flag = index > 0 and words[index - 1].startswith("-")
        if word in BASES and words[index + 1].startswith("-") and not is_value_of_flag:
            return index
    return None
