"""Finding a problem's tuning record. Whatever is wrong with the database costs a warning and no more."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from miopen_ir.errors import ArgumentError, Error
from miopen_ir.model.options import Options, ParamsLookup
from miopen_ir.model.target import Target
from miopen_ir.runtime.cache import cache_dir
from miopen_ir.tuning.records import Key, Record, make_key, options_text, target_text

READER_PATIENCE = 1.0  # seconds; a tuner holds the lock for milliseconds
_RETRY_AFTER = 30.0  # seconds; a locked database then delays one layer of a model, and not every layer

_failed_at: dict[Path, float] = {}  # when each database last could not be read
_unstored: dict[tuple[Path, Key], str] = {}  # the winners given to `use_in_this_process`


def default_database() -> Path:
    return cache_dir() / "tuning.db"


class DatabaseState(NamedTuple):
    """The default database's file at one moment. It shows a later write without opening the database."""

    path: str
    stamp: tuple[int, int] | None
    """When the file last changed, and its size. None if there was no file."""

    @staticmethod
    def now() -> DatabaseState:
        path = str(default_database())
        return DatabaseState(path, _stamp_of(path))

    def is_current(self) -> bool:
        return _stamp_of(self.path) == self.stamp


def _stamp_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def use_in_this_process(key: Key, perf_config: str | None) -> None:
    """Makes this process use a winner that is not in the default database. None ends that."""
    _failed_at.clear()
    if perf_config is None:
        _unstored.pop((default_database(), key), None)
    else:
        _unstored[default_database(), key] = perf_config


def may_have_stored_params(words: Sequence[str]) -> bool:
    """False if `stored_params` has nothing for any problem that has all these words in its text."""
    path = default_database()
    if any(set(words) <= set(key.problem.split()) for _, key in list(_unstored)) or path in _failed_at:
        return True
    if not os.path.exists(path):
        return False
    from miopen_ir.tuning.database import Database

    try:
        return Database(path, READER_PATIENCE).has_record_with(words)
    except Error:
        return True  # `stored_params` gives the warning.


def stored_params(
    problem: str, options: Options, device: str, driver: str, bare: str | None = None
) -> str | None:
    """The `perf_config` that the default database has for this device, whose target is `options.device`.

    `bare` is the problem with no epilogue. Its record serves until the problem has had a search of its own.
    """
    path, key = default_database(), make_key(problem, options, device, driver)
    if (path, key) in _unstored:
        return _unstored[path, key]
    failed_lately = path in _failed_at and time.monotonic() < _failed_at[path] + _RETRY_AFTER
    if not failed_lately and os.path.exists(path):
        from miopen_ir.tuning.database import Database

        database = Database(path, READER_PATIENCE)
        try:
            usable = _usable(
                database.records(problem=problem, device=device, driver=driver, target=key.target), options
            )
            if usable and usable[0].key == key:
                return usable[0].perf_config
            # A record that was tuned without these limits or this epilogue serves only until there has been
            # a search with them, even one that found the default best.
            if (usable or bare) and database.was_searched(key):
                return None
            if usable:
                return usable[0].perf_config
        except Error as error:
            _failed_at[path] = time.monotonic()
            warnings.warn(f"using default parameters: {error}", stacklevel=1)
    return None if bare is None else stored_params(bare, options, device, driver)


def with_stored_params(options: Options, device: str, driver: str) -> Options:
    """`options` with a lookup in the default database, unless they have one already.

    The lookups of this module can be pickled, and so sent to another process.
    """
    if options.lookup is not None:
        return options
    winners = {key: winner for (path, key), winner in _unstored.items() if path == default_database()}
    return replace(options, lookup=_DefaultLookup(options, device, driver, winners))


@dataclass(frozen=True, eq=False)
class _DefaultLookup:
    options: Options
    device: str
    driver: str
    unstored: dict[Key, str]

    def __call__(self, problem: str, _target: Target, constant_filter: bool) -> str | None:
        options = replace(self.options, constant_filter=constant_filter)
        key = make_key(problem, options, self.device, self.driver)
        return self.unstored.get(key) or stored_params(problem, options, self.device, self.driver)


def lookup_in_file(path: str, options: Options) -> ParamsLookup:
    """A lookup in a database or an export, for compiling with no device.

    Of a problem's records for the target's kind of machine, it takes the one whose target has most in common
    with that target, and of those the newest.
    """
    from miopen_ir.tuning.database import DatabaseError
    from miopen_ir.tuning.exchange import read_records

    if path == "-":
        raise ArgumentError("--tuning-db needs a file, and cannot read standard input")
    records: list[Record] = []
    try:
        records = read_records(path)
    except Error as error:
        if not isinstance(error, DatabaseError) and not os.path.isfile(path):
            raise
        warnings.warn(f"using default parameters: {error}".replace(": error:", ":"), stacklevel=1)
    return partial(_closest_record, records, options)


def _closest_record(
    records: list[Record], options: Options, problem: str, target: Target, constant_filter: bool
) -> str | None:
    words = set(target_text(target).split())
    found = [record for record in records if record.key.problem == problem]

    def closeness(record: Record) -> tuple[int, str]:
        return len(words.intersection(record.key.target.split())), record.date

    found.sort(key=closeness, reverse=True)
    usable = _usable(found, replace(options, constant_filter=constant_filter))
    for record in usable:
        if record.key.target.startswith(target.kind):
            return record.perf_config
    if usable:
        schedule = usable[0].key.target.partition(" ")[0]
        warnings.warn(f"the tuning record of '{problem}' needs --arch {schedule}", stacklevel=1)
    return None


def _usable(records: list[Record], options: Options) -> list[Record]:
    """The records that keep the limits in `options`, on Winograd and on scratch memory.

    Those that were tuned under the same limits come first, and then those that were tuned under none.
    """
    exact = options_text(options)
    unlimited = options_text(replace(options, winograd=True, workspace_limit=None, matrix_instructions=None))
    usable = [
        record
        for record in records
        if record.key.options in (exact, unlimited)
        and not record.retired
        and (options.winograd or not record.perf_config.startswith("winograd"))
        and (options.workspace_limit is None or _keeps_limit(record, options.workspace_limit))
    ]
    return sorted(usable, key=lambda record: record.key.options != exact)


def _keeps_limit(record: Record, workspace_limit: int) -> bool:
    """The schedule that reorders the input is never used under a limit."""
    return record.scratch_bytes <= workspace_limit and not record.perf_config.startswith("reordered")
