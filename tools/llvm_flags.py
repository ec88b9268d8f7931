"""Flags as LLVM's tools take them: one dash or two, `-` or `_` in a name, and `-switch=false`."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any

from miopen_ir.tools.cli import ArgumentParser

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class LlvmStyleParser(ArgumentParser):
    def __init__(self, prog: str, description: str, example: str, **options: Any) -> None:
        super().__init__(prog, description, example, **options)
        self._switches: set[argparse.Action] = set()

    def add_switch(self, *names: str, help: str, default: bool = False, group: Any = None) -> None:
        action = (group or self).add_argument(*names, action=_Switch, nargs=0, default=default, help=help)
        self._switches.add(action)

    @property
    def flag_names(self) -> list[str]:
        return [flag.lstrip("-") for flag in self._option_string_actions]

    def parse(self, words: Sequence[str], other: Callable[[str], str] | None = None) -> argparse.Namespace:
        """`other` rewrites a flag that is not declared; without it, that is a wrong call."""
        declared = {_plain(flag): (flag, action) for flag, action in self._option_string_actions.items()}
        has_positionals = bool(self._get_positional_actions())
        spelled: list[str] = []
        switched: dict[str, bool] = {}
        rest = list(words)
        while rest:
            word = rest.pop(0)
            name, equals, value = word.partition("=")
            if word == "--":
                spelled += [word, *rest]
                break
            if word == "-" or not word.startswith("-"):
                spelled.append(word)
            elif _plain(name) not in declared:
                spelled.append(other(word) if other else self._refuse(name))
            else:
                flag, action = declared[_plain(name)]
                if action in self._switches:
                    if not equals:
                        separate = rest and not has_positionals and rest[0].lower() in _TRUTHS
                        value = rest.pop(0) if separate else "true"
                    if value.lower() not in _TRUTHS:
                        self.error(f"{flag} is true or false, not '{value}'")
                    switched[action.dest] = _TRUTHS[value.lower()]
                elif action.nargs == 0 or not (equals or rest):
                    spelled.append(flag)
                else:
                    value = value if equals else rest.pop(0)
                    spelled += [f"{flag}={value}"] if value else [flag, ""]
        arguments = self.parse_args(spelled)
        vars(arguments).update(switched)
        return arguments

    def _refuse(self, name: str) -> str:
        close = get_close_matches(name[:100], list(self._option_string_actions), n=1)
        self.error(f"unknown flag '{name}'" + (f"; did you mean '{close[0]}'?" if close else ""))


class _Switch(argparse.Action):
    """Only shows the flag in --help: `parse` sets it."""


def _plain(flag: str) -> str:
    return flag.removeprefix("-").removeprefix("-").replace("_", "-")
