"""A copy of a user's file, which stays as it is when the user changes or deletes theirs."""

from __future__ import annotations

import hashlib
import os
import tempfile
import weakref

from miopen_ir.support.files import FilePath, read_pieces


class PrivateCopy:
    """It lies in a temporary file with no name. Making one raises an `OSError` if there is no room."""

    def __init__(self, path: FilePath, limit: int) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        digest = hashlib.sha256()
        with open(self._file.fileno(), "wb", closefd=False) as writer:
            for piece in read_pieces(path, limit):
                digest.update(piece)
                writer.write(piece)
        self.digest = digest.hexdigest()

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        """Without a `length`, this reads to the end."""
        descriptor = self._file.fileno()
        return os.pread(
            descriptor, os.fstat(descriptor).st_size - offset if length is None else length, offset
        )
