"""Edits an attribute dictionary as it was written, before the verifier has seen it."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import Attribute

from miopen_ir.dialect.declarations import INTEGERS, STRINGS, plain_list
from miopen_ir.errors import ArgumentError


def rename(attributes: dict[str, Attribute], new_names: Mapping[str, str]) -> None:
    for old, new in new_names.items():
        if old in attributes:
            value = attributes.pop(old)
            if attributes.setdefault(new, value) != value:
                raise ArgumentError(f"'{old}' is another spelling of '{new}', but their values differ")


def add_properties(attributes: dict[str, Attribute], properties: Mapping[str, Attribute]) -> None:
    """MLIR now prints an op's own attributes as properties, in `<{...}>`. Ours stay in the dictionary."""
    for name, value in properties.items():
        if attributes.setdefault(name, value) != value:
            raise ArgumentError(f"'{name}' is both a property and an attribute, and their values differ")


def integers(attributes: Mapping[str, Attribute], name: str) -> tuple[int, ...]:
    return tuple(plain_list(INTEGERS.find(attributes, name)))


def strings(attributes: Mapping[str, Attribute], name: str) -> tuple[str, ...]:
    return tuple(plain_list(STRINGS.find(attributes, name)))
