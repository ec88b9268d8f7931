"""The tuning database: one SQLite file, which any number of processes may share."""

from __future__ import annotations

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from miopen_ir.errors import Error
from miopen_ir.support.files import FilePath
from miopen_ir.tuning.records import History, Key, Record, Trial, TuningResult, row_values

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"MIOt")
SQLITE_MARK = b"SQLite format 3\0"
WRITER_PATIENCE = 10.0  # seconds to wait for another process's lock

Row = TypeVar("Row", Record, Trial, TuningResult)
_TABLES: dict[type[Record | Trial | TuningResult], str] = {
    Record: "records",
    Trial: "trials",
    TuningResult: "searches",
}
# For a field's annotation, the type of its column in SQL and in Python. Any other field is text.
_COLUMN_TYPES = {"int": ("INTEGER", int), "float": ("REAL", float)}
_TEXT = ("TEXT", str)
# A record is retired if a later trial of it ends in one of these ways.
_DISQUALIFYING = ("wrong", "crashed")


class DatabaseError(Error):
    """A database that cannot be read or written. The file is as it was."""


class Database:
    """Each method is one transaction on a connection of its own, so no lock outlives a call.

    The journal is SQLite's default one: write-ahead logs fail on network and read-only file systems.
    """

    def __init__(self, path: FilePath, patience: float | None = None) -> None:
        self.path = Path(path)
        self._patience = WRITER_PATIENCE if patience is None else patience
        self._checked_for_damage = False

    def records(self, **wanted: str) -> list[Record]:
        """The records whose keys have the `wanted` values in those fields."""
        with self._transaction(write=False) as connection:
            return _select(connection, Record, wanted)

    def has_record_with(self, words: Sequence[str]) -> bool:
        """Whether the problem of any record has all these words in its text."""
        conditions = " AND ".join(["instr(problem || ' ', ?)"] * len(words))
        with self._transaction(write=False) as connection:
            found = connection.execute(f"SELECT 1 FROM records WHERE {conditions}", [f" {x} " for x in words])
            return found.fetchone() is not None

    def histories(self, problem: str, options: str) -> dict[Key, History]:
        """What earlier runs found for this problem, on every device that has seen it."""
        found: dict[Key, History] = defaultdict(History)
        wanted = {"problem": problem, "options": options}
        with self._transaction(write=False) as connection:
            for record in _select(connection, Record, wanted):
                found[record.key].record = record
            for result in _select(connection, TuningResult, wanted):
                found[result.key].result = result
            for trial in _select(connection, Trial, wanted):
                found[trial.key].trials.append(trial)
        return dict(found)

    def was_searched(self, key: Key) -> bool:
        with self._transaction(write=False) as connection:
            return bool(_select(connection, TuningResult, key._asdict()))

    def add(self, findings: Iterable[Trial | TuningResult]) -> None:
        with self._transaction(write=True) as connection:
            for finding in findings:
                _insert(connection, finding)
                if isinstance(finding, Trial):
                    _update_record(connection, finding)

    def merge(self, records: Iterable[Record]) -> int:
        """Stores each record that is new, or supersedes the one here. Returns how many it stored."""
        taken = 0
        with self._transaction(write=True) as connection:
            for record in records:
                present = _select(connection, Record, record.key._asdict())
                if not present or record.supersedes(present[0]):
                    _insert(connection, record)
                    taken += 1
        return taken

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            if write:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            # A reader asks for `rw` too, in order to roll back after a writer that was killed.
            uri = f"{self.path.absolute().as_uri()}?mode={'rwc' if write else 'rw'}"
            opened = sqlite3.connect(uri, timeout=self._patience, isolation_level=None, uri=True)
            with closing(opened) as connection:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._check_format(connection, write)
                yield connection
                connection.execute("COMMIT")
        except (sqlite3.Error, OSError, UnicodeError) as error:
            raise DatabaseError(f"the tuning database {self.path} {self._cause(error)}") from None

    def _check_format(self, connection: sqlite3.Connection, write: bool) -> None:
        """Refuses a file that is not a tuning database of our format. An empty file gets the tables."""
        application, version, tables = (
            connection.execute(query).fetchone()[0]
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if not (application or version or tables):
            # SQLite takes a file of one byte for an empty one.
            if self.path.stat().st_size == 1:
                raise sqlite3.DatabaseError("file is not a database")
            _create(connection, temporary=not write)
        elif application != APPLICATION_ID:
            raise DatabaseError(f"{self.path} is another program's database, and not a tuning database")
        elif version != FORMAT_VERSION:
            raise DatabaseError(
                f"the tuning database {self.path} has format {version}, "
                f"and this release reads {FORMAT_VERSION}"
            )
        elif write and not self._checked_for_damage:
            # Writing into a file with a damaged page can destroy what might still be rescued.
            if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            self._checked_for_damage = True

    def _cause(self, error: Exception) -> str:
        code = getattr(error, "sqlite_errorname", "")
        if isinstance(error, OSError):
            return f"cannot be used: {error.strerror}"
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return "is locked by another process"
        if code.startswith("SQLITE_READONLY"):
            return "is read-only"
        if code.startswith("SQLITE_CANTOPEN"):
            return "is a folder" if os.path.isdir(self.path) else "cannot be opened"
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return f"cannot be used: {error}"
        return f"is damaged ({error}); move it away to start a new one"


def record_of(trial: Trial) -> Record:
    times = trial.seconds, trial.default_seconds
    return Record(trial.key, trial.compiler, trial.perf_config, *times, trial.scratch_bytes, _now())


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def _update_record(connection: sqlite3.Connection, trial: Trial) -> None:
    """Stores a winning trial as its key's record, or retires the record if the trial discredits it."""
    present = next(iter(_select(connection, Record, trial.key._asdict())), None)
    if trial.outcome == "won":
        record = record_of(trial)
        # If the trial did not race the present record, another tuner has stored that one meanwhile. Then
        # the better of the two stays.
        if (
            present is None
            or present.perf_config in (trial.rival, trial.perf_config)
            or present.retired
            or record.supersedes(present)
        ):
            _insert(connection, record)
    elif present is not None and present.perf_config == trial.perf_config:
        lost_to_default = trial.outcome in ("lost", "slow") and not trial.rival
        if lost_to_default or trial.outcome in _DISQUALIFYING:
            reason = "no faster than the default" if lost_to_default else trial.outcome
            _insert(connection, replace(present, retired=reason, date=_now()))


def _columns(kind: type[Record | Trial | TuningResult]) -> dict[str, tuple[str, type]]:
    """The columns of a table in order, each with its type in SQL and in Python."""
    own = {item.name: _COLUMN_TYPES.get(str(item.type), _TEXT) for item in fields(kind)[1:]}
    return dict.fromkeys(Key._fields, _TEXT) | own


def _create(connection: sqlite3.Connection, temporary: bool) -> None:
    """Creates the tables. A reader gets `temporary` ones, so that it leaves an empty file as it is."""
    create = "CREATE TEMP TABLE" if temporary else "CREATE TABLE"
    for kind, table in _TABLES.items():
        columns = ", ".join(f"{name} {sql_type} NOT NULL" for name, (sql_type, _) in _columns(kind).items())
        key = (*Key._fields, "perf_config") if kind is Trial else Key._fields
        connection.execute(f"{create} {table} ({columns}, PRIMARY KEY ({', '.join(key)}))")
    if not temporary:
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _insert(connection: sqlite3.Connection, row: Record | Trial | TuningResult) -> None:
    values = row_values(row)
    marks = ", ".join("?" * len(values))
    connection.execute(f"INSERT OR REPLACE INTO {_TABLES[type(row)]} VALUES ({marks})", values)


def _select(connection: sqlite3.Connection, kind: type[Row], wanted: dict[str, str]) -> list[Row]:
    columns, width = _columns(kind), len(Key._fields)
    condition = " AND ".join(f"{name} = :{name}" for name in wanted) or "1"
    query = f"SELECT {', '.join(columns)} FROM {_TABLES[kind]} WHERE {condition} ORDER BY rowid"
    found = []
    for row in connection.execute(query, wanted).fetchall():
        if not all(isinstance(value, held) for value, (_, held) in zip(row, columns.values())):
            raise sqlite3.DatabaseError(f"a row of {_TABLES[kind]} has a value of the wrong type")
        item = kind(Key(*row[:width]), *row[width:])
        if not isinstance(item, Trial) and not item.seconds > 0:
            raise sqlite3.DatabaseError(f"a row of {_TABLES[kind]} has no time")
        found.append(item)
    return found
