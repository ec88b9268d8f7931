"""Records as text, one JSON object a line, for version control and for other machines."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import MISSING, asdict, fields
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.support.files import FilePath, decode_text, display_name, read_bytes
from miopen_ir.tuning.database import FORMAT_VERSION, SQLITE_MARK, Database
from miopen_ir.tuning.records import Key, Record


def records_to_text(records: Iterable[Record]) -> str:
    lines = []
    for record in sorted(records, key=lambda record: record.key):
        values = {name: value for name, value in asdict(record).items() if name != "key"}
        lines.append(json.dumps({"format": FORMAT_VERSION} | record.key._asdict() | values) + "\n")
    return "".join(lines)


def read_records(path: FilePath) -> list[Record]:
    """From a database, or from exported text. One broken line refuses the whole file."""
    data, name = read_bytes(path), display_name(path)
    if data.startswith(SQLITE_MARK) and path != "-":
        return Database(path).records()
    records = []
    for number, line in enumerate(decode_text(data, name).split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                records.append(_read_record(json.loads(line)))
            except (ValueError, RecursionError) as error:
                cause = "it is not JSON" if isinstance(error, json.JSONDecodeError) else error
                raise ArgumentError(f"{name}:{number}: error: not a tuning record: {cause}") from None
    return records


def _read_record(values: Any) -> Record:
    if not isinstance(values, dict) or "format" not in values:
        raise ValueError("it has no 'format'")
    if values["format"] != FORMAT_VERSION:
        raise ValueError(f"its format is {values['format']!r}, and this release reads {FORMAT_VERSION}")
    key = Key(*(_field(values, name, "str") for name in Key._fields))
    given = [item for item in fields(Record)[1:] if item.name in values or item.default is MISSING]
    return Record(key, **{item.name: _field(values, item.name, str(item.type)) for item in given})


def _field(values: dict[str, Any], name: str, kind: str) -> Any:
    if name not in values:
        raise ValueError(f"it has no '{name}'")
    value = values[name]
    if kind == "str":
        valid, needs = isinstance(value, str) and value.isprintable(), "printable text"
    elif kind == "int":
        valid, needs = type(value) is int and 0 <= value < 2**63, "a whole number from 0 up"
    else:
        valid, needs = type(value) in (int, float) and 0 < value < 2**63, "a number above 0"
    if not valid:
        raise ValueError(f"'{name}' must be {needs}, but is {value!r:.40}")
    return value
