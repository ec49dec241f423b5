"""A checksum for each row of a cache entry, by which damage is noticed before the row is used."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fairattn.support.files import replacing


class RowChecksums:
    def __init__(self, path: Path, rows: int) -> None:
        self._path, self._sums = path, np.zeros(rows, np.uint32)
        self.are_known = path.exists()  # the first release wrote none
        try:
            self._sums[:] = load(path.read_bytes())["crc32"]
        except (OSError, SafetensorError, KeyError, ValueError):
            return  # no row will match

    def record(self, row: int, content: Any) -> None:
        self._sums[row] = zlib.crc32(content)

    @property
    def were_recorded(self) -> np.ndarray:
        return self._sums != 0

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self._sums[rows]

    def take(self, rows: np.ndarray, sums: np.ndarray) -> None:
        self._sums[rows] = sums

    def save(self) -> None:
        with replacing(self._path) as temporary:
            temporary.write_bytes(save({"crc32": self._sums}))

    def sound_rows(self, tokens: Path, start: int, lengths: np.ndarray, width: int) -> np.ndarray:
        """Which rows are as they were written. Without checksums, those that an encoder could have written."""
        sound = np.zeros(len(lengths), dtype=bool)
        with tokens.open("rb", buffering=2**20) as file:
            file.seek(start)
            for row, length in enumerate(lengths.tolist()):
                content = file.read(length * width * 2)
                if self.are_known:
                    sound[row] = zlib.crc32(content) == self._sums[row]
                else:
                    # Without its sign, a float16 is 0 only for zero, and from 0x7C00 on it is infinite or NaN.
                    largest = (np.frombuffer(content, "<u2").reshape(length, width) & 0x7FFF).max(1)
                    sound[row] = ((largest > 0) & (largest < 0x7C00)).all()
                    self.record(row, content)
        return sound
