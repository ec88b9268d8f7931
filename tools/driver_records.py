"""The driver's results as JSON and CSV. Files are rewritten after each result, in case of a crash."""

from __future__ import annotations

import csv
import io
import json
import math
import os
from collections.abc import Iterable
from typing import Any

from miopen_ir.support.files import write_whole
from miopen_ir.tools.driver_run import Result
from miopen_ir.workloads import Entry

Record = dict[str, Any]


def entry_record(entry: Entry) -> Record:
    return {
        "command": entry.text,
        "name": entry.name,
        "line": entry.line or None,
        "count": entry.count,
        "flops": entry.problem.flops,
    }


def result_record(result: Result, device: str) -> Record:
    function, verdict = result.function, result.verdict
    return entry_record(result.entry) | {
        "verdict": result.status,
        "time_ms": None if result.kernel_time is None else result.kernel_time * 1e3,
        "gflops": result.gflops,
        "padding_share": function and function.gemm_padding,
        "algorithm": function and result.algorithm,
        "perf_config": function and function.perf_config,
        "tuned": function and function.tuned,
        "workspace_bytes": function and function.scratch_bytes,
        "difference": None if verdict is None else _finite(verdict.error),
        "limit": None if verdict is None else _finite(verdict.limit),
        "message": result.refusal if verdict is None else verdict.message,
        "device": device,
    }


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


class RecordFiles:
    """Collects records, and writes them to a JSON file, a CSV file, both or neither."""

    def __init__(self, json_path: str | None, csv_path: str | None) -> None:
        self._json_path, self._csv_path = json_path, csv_path
        self._objects: list[str] = []
        self._rows: list[str] = []

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            self._objects.append(json.dumps(record))
            if not self._rows:
                self._rows.append(_csv_row(record.keys()))
            self._rows.append(_csv_row(record.values()))
        self._write(streams=False)

    def finish(self) -> None:
        """Writes to standard output and pipes, which cannot be written a second time."""
        if self._objects:
            self._write(streams=True)

    def _write(self, streams: bool) -> None:
        """Writes either the outputs that are streams, or those that are regular files."""
        if self._json_path and is_stream(self._json_path) == streams:
            write_whole(self._json_path, "[\n" + ",\n".join(self._objects) + "\n]\n")
        if self._csv_path and is_stream(self._csv_path) == streams:
            write_whole(self._csv_path, "".join(self._rows))


def is_stream(path: str) -> bool:
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))


def _csv_row(values: Iterable[object]) -> str:
    def as_text(value: object) -> object:
        # A spreadsheet would run text that starts with one of these signs as a formula.
        formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if formula else value

    row = io.StringIO()
    csv.writer(row).writerow(map(as_text, values))
    return row.getvalue()
