"""The file of weights: a header, and then each constant's bytes at an aligned offset.

The header is `MAGIC`, the version as 8 bytes, and a SHA-256 of the kernels and the constants. The C source
that belongs to a file knows its header, its size and its checksum, and takes no other file.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from miopen_ir.model.network import side_by_side

MAGIC = b"MIOPENIR"
VERSION = 1
CHECKSUM_FACTOR = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, an odd number whose bits look random
_HEADER_BYTES = 48
_WORDS_AT_A_TIME = 2**15


@dataclass(frozen=True)
class Weights:
    content: NDArray[np.uint8]
    offsets: Mapping[str, int]

    @staticmethod
    def of(constants: Mapping[str, NDArray[Any]], kernels: str) -> Weights:
        (_, *starts), size = side_by_side([_HEADER_BYTES, *(values.nbytes for values in constants.values())])
        content = np.zeros(size, np.uint8)
        for start, values in zip(starts, constants.values()):
            content[start : start + values.nbytes] = np.ravel(values).view(np.uint8)
        identity = hashlib.sha256(kernels.encode())
        identity.update(content.data)
        header = MAGIC + VERSION.to_bytes(8, "little") + identity.digest()
        content[:_HEADER_BYTES] = np.frombuffer(header, np.uint8)
        return Weights(content, dict(zip(constants, starts)))

    @property
    def header(self) -> bytes:
        return self.content[:_HEADER_BYTES].tobytes()

    def checksum(self) -> int:
        """What `checksum` in `model.c` computes."""
        words, factor, total = self.content.view(np.uint64), np.uint64(CHECKSUM_FACTOR), 0
        for first in range(0, len(words), _WORDS_AT_A_TIME):
            part = words[first : first + _WORDS_AT_A_TIME]
            mixed: NDArray[Any] = (part + np.arange(first, first + len(part), dtype=np.uint64)) * factor
            total += int(np.sum((mixed ^ mixed >> np.uint64(32)) * factor))
        return total % 2**64
