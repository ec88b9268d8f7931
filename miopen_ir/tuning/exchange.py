"""Records as text, one JSON object a line, for version control and for other machines."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, asdict, fields
from datetime import datetime
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.params import parse_perf_config
from miopen_ir.model.problem_text import problem_from_text, problem_within
from miopen_ir.support.files import FilePath, decode_text, display_name, read_bytes
from miopen_ir.tuning.database import FORMAT_VERSION, SQLITE_MARK, Database
from miopen_ir.tuning.records import Key, Record

_SQLITE_INTEGER_LIMIT = 2**63


def records_to_text(records: Iterable[Record]) -> str:
    lines = []
    for record in sorted(records, key=lambda record: record.key):
        values = {name: value for name, value in asdict(record).items() if name != "key"}
        lines.append(json.dumps({"format": FORMAT_VERSION} | record.key._asdict() | values) + "\n")
    return "".join(lines)


def read_records(path: FilePath) -> list[Record]:
    """The records of a database or an export. If one line is broken, the whole file is refused."""
    return [record for _, record in _records_with_places(path)]


def read_records_to_merge(path: FilePath) -> list[Record]:
    """As `read_records`, but each record must also make sense, since it may replace a good one."""
    records = []
    for place, record in _records_with_places(path):
        try:
            _check_meaning(record)
        except ValueError as error:
            raise ArgumentError(f"{place}: error: not a tuning record: {error}") from None
        records.append(record)
    return records


def _records_with_places(path: FilePath) -> Iterator[tuple[str, Record]]:
    """Each record, after its place in the file as an error message would give it."""
    data, name = read_bytes(path), display_name(path)
    if data.startswith(SQLITE_MARK) and path != "-":
        for number, record in enumerate(Database(path).records(), 1):
            yield f"{name}, record {number}", record
        return
    for number, line in enumerate(decode_text(data, name).split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            record = _read_record(json.loads(line))
        except (ValueError, RecursionError) as error:
            cause = "it is not JSON" if isinstance(error, json.JSONDecodeError) else error
            raise ArgumentError(f"{name}:{number}: error: not a tuning record: {cause}") from None
        yield f"{name}:{number}", record


def _check_meaning(record: Record) -> None:
    key = record.key
    texts = key._asdict() | {"perf_config": record.perf_config}
    for name in ("problem", "device", "target", "perf_config"):
        if not texts[name].strip():
            raise ValueError(f"its '{name}' is empty")
    problem_from_text(problem_within(key.problem))
    parse_perf_config(record.perf_config)
    try:
        datetime.fromisoformat(record.date)  # The date decides between the records of two compilers.
    except ValueError:
        raise ValueError(f"its 'date' is {record.date!r:.40}, which is not a date") from None


def _read_record(values: Any) -> Record:
    if not isinstance(values, dict) or "format" not in values:
        raise ValueError("it has no 'format'")
    if values["format"] != FORMAT_VERSION:
        raise ValueError(f"its format is {values['format']!r}, and this release reads {FORMAT_VERSION}")
    key = Key(*(_read_field(values, name, "str") for name in Key._fields))
    others = {}
    for field in fields(Record):
        if field.name != "key" and (field.name in values or field.default is MISSING):
            others[field.name] = _read_field(values, field.name, str(field.type))
    return Record(key, **others)


def _read_field(values: dict[str, Any], name: str, annotation: str) -> Any:
    if name not in values:
        raise ValueError(f"it has no '{name}'")
    value = values[name]
    if annotation == "str":
        needs = "printable text"
        valid = isinstance(value, str) and value.isprintable()
    elif annotation == "int":
        needs = "a whole number from 0 up"
        valid = type(value) is int and 0 <= value < _SQLITE_INTEGER_LIMIT
    else:
        needs = "a number above 0"
        valid = type(value) in (int, float) and 0 < value < _SQLITE_INTEGER_LIMIT
    if not valid:
        raise ValueError(f"'{name}' must be {needs}, but is {value!r:.40}")
    return value
