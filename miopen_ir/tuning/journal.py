"""A tuning run's use of the database. If that fails, the run warns, goes on, and keeps its winners."""

from __future__ import annotations

import os
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

from miopen_ir.errors import Error
from miopen_ir.support.files import FilePath, write_whole
from miopen_ir.tuning.database import Database, DatabaseError, record_of
from miopen_ir.tuning.exchange import records_to_text
from miopen_ir.tuning.records import History, Key, Trial, TuningResult, options_text
from miopen_ir.tuning.search import Job

_PATIENCE_AFTER_FAILURE = 0.1  # seconds; waiting in full for each trial would eat the budget


class Journal:
    """Writes findings to the database.

    If a write fails, the finding waits and is written together with the next one. Until then the winners are
    also kept in a text file, so that they outlive the process.
    """

    def __init__(self, path: FilePath) -> None:
        self._database = Database(path)
        self._waiting: list[Trial | TuningResult] = []
        self._warned: set[str] = set()
        self._spare_file: Path | None = None
        self._commit()  # If the database cannot be written, a warning now can save the user hours.

    def holds(self, key: Key) -> bool:
        """Whether all findings under this key have reached the database."""
        return all(finding.key != key for finding in self._waiting)

    def histories(self, job: Job) -> dict[Key, History]:
        try:
            if os.path.exists(self._database.path):
                return self._database.histories(job.text, options_text(job.options))
        except DatabaseError as error:
            self._failed(error)
        return {}

    def add(self, finding: Trial | TuningResult) -> None:
        self._waiting.append(finding)
        if not self._commit() and isinstance(finding, Trial) and finding.outcome == "won":
            self._save_winners()

    def _commit(self) -> bool:
        try:
            self._database.add(self._waiting)
        except DatabaseError as error:
            self._failed(error)
            return False
        self._waiting.clear()
        return True

    def _failed(self, error: DatabaseError) -> None:
        self._database = Database(self._database.path, _PATIENCE_AFTER_FAILURE)
        self._warn(f"results are not being stored: {error}")

    def _save_winners(self) -> None:
        winners = [item for item in self._waiting if isinstance(item, Trial) and item.outcome == "won"]
        text = records_to_text({trial.key: record_of(trial) for trial in winners}.values())
        for folder in (self._database.path.parent, None):  # None is the system's temporary folder.
            with suppress(OSError):
                if self._spare_file is None:
                    descriptor, name = tempfile.mkstemp(".jsonl", "tuning-unstored-", folder)
                    os.close(descriptor)
                    self._spare_file = Path(name)
        with suppress(Error):
            if self._spare_file is not None:
                write_whole(self._spare_file, text)
                self._warn(f"to store the winners later, run: miopen-tune --merge {self._spare_file}")

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, stacklevel=1)
