"""The feature cache: a frozen encoder's tokens, computed once and read a batch at a time by every run."""

import json
import os
import re
import shutil
import struct
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from fairattn.console import note, progress
from fairattn.cost.amount import Cost
from fairattn.errors import FairattnError, warn
from fairattn.files import cache_root, read_json, remove, write_json
from fairattn.training.checksums import RowChecksums

FORMAT = 1
SPARE_BYTES = 2**30
SECONDS_BETWEEN_RECORDS = 10
_TOKENS, _CHECKSUMS, INFO = "tokens.safetensors", "checksums.safetensors", "info.json"


class CannotCache(Exception):
    """The reason why training has to encode on the fly."""


def features_folder() -> Path:
    return cache_root() / "features"


@dataclass(frozen=True)
class Layout:
    """All rows' tokens end to end, as the one float16 tensor of a safetensors file."""

    lengths: np.ndarray
    width: int

    @property
    def header(self) -> bytes:
        total = int(self.lengths.sum())
        tensor = {"dtype": "F16", "shape": [total, self.width], "data_offsets": [0, total * self.width * 2]}
        text = json.dumps({"tokens": tensor}).encode().ljust(248)
        return struct.pack("<Q", len(text)) + text

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each row's first byte."""
        return len(self.header) + (np.cumsum(self.lengths) - self.lengths) * self.width * 2

    @property
    def size(self) -> int:
        return len(self.header) + int(self.lengths.sum()) * self.width * 2


class CachedTokens:
    def __init__(self, folder: Path, layout: Layout, cost: Cost) -> None:
        self.cost = cost
        self._lengths, self._offsets, self._width = layout.lengths, layout.offsets, layout.width
        # Plain reads, because a memory map also takes in the pages around each row, and so grows with the file.
        self._file = (folder / _TOKENS).open("rb", buffering=0)
        weakref.finalize(self, self._file.close)

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Float16 tokens padded to the longest row, and which of them are real."""
        lengths = self._lengths[rows]
        tokens = np.zeros((len(rows), lengths.max(), self._width), np.float16)
        for own, offset, length in zip(tokens, self._offsets[rows].tolist(), lengths.tolist(), strict=True):
            self._file.seek(offset)
            if self._file.readinto(own[:length].data) != own[:length].nbytes:
                raise FairattnError(f"{self._file.name} was cut short while in use. Run the same command again.")
        return tokens, np.arange(tokens.shape[1]) < lengths[:, None]


def _stored_info(folder: Path, layout: Layout) -> dict[str, Any] | None:
    """The entry's record, unless the entry is missing or damaged."""
    try:
        info = read_json(folder / INFO)
        Cost.from_dict(info["cost"])
        is_whole = info["format"] == FORMAT and (folder / _TOKENS).stat().st_size == layout.size
        return info if is_whole and int(info["batches_done"]) <= int(info["batches"]) else None
    except (FairattnError, OSError, KeyError, TypeError, ValueError):
        return None


def acquire(folder: Path, title: str) -> BaseFileLock:
    """Hold an entry against other runs, waiting for one that holds it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        note(f"{title}: waiting for another run that is filling the same cache")
        lock.acquire()
    return lock


def open_or_fill(
    key: str,
    title: str,
    layout: Layout,
    batches: list[np.ndarray],
    encode: Callable[[list[np.ndarray]], Iterator[np.ndarray]],
    read_meter: Callable[[], Cost],
    *,
    is_checked: bool = False,
) -> CachedTokens:
    """Open the entry, first encoding whichever of `batches` are missing or damaged.

    `is_checked` says that another process of this run has just looked for damage.
    """
    folder = features_folder() / key
    try:
        lock = acquire(folder, title)
    except OSError as error:
        raise CannotCache(f"{folder.parent} cannot be written to (FAIRATTN_CACHE moves the cache)") from error
    try:
        info = _stored_info(folder, layout)
        if info is None or info["batches_done"] < info["batches"] != len(batches):
            info = _create(folder, title, layout, len(batches))
        is_full = info["batches_done"] == info["batches"]
        checksums = RowChecksums(folder / _CHECKSUMS, len(layout.lengths))
        if info["batches_done"] and not (is_full and is_checked):
            _mend(folder, title, layout, checksums, batches if is_full else batches[: info["batches_done"]], encode)
        if not is_full:
            _check_room(folder, layout.size * (1 - info["batches_done"] / len(batches)))
            _fill(folder, info, layout, checksums, batches, encode, read_meter)
        return CachedTokens(folder, layout, Cost.from_dict(info["cost"]))
    except PermissionError as error:
        raise CannotCache(f"{folder} cannot be read or written to (FAIRATTN_CACHE moves the cache)") from error
    finally:
        lock.release()


def _check_room(folder: Path, needed: float) -> None:
    free = shutil.disk_usage(folder.parent).free
    if needed + min(SPARE_BYTES, needed) > free:
        raise CannotCache(
            f"its features need {needed / 1e9:.2f} GB and {folder.parent} has {free / 1e9:.2f} GB free "
            "(FAIRATTN_CACHE moves the cache, and `fairattn cache clear` empties it)"
        )


def _create(folder: Path, title: str, layout: Layout, batches: int) -> dict[str, Any]:
    remove(folder)
    _check_room(folder, layout.size)
    folder.mkdir()
    with (folder / _TOKENS).open("wb") as file:
        file.write(layout.header)
        file.truncate(layout.size)
    info = {"format": FORMAT, "title": title, "rows": len(layout.lengths), "bytes": layout.size}
    return info | {"batches": batches, "batches_done": 0, "cost": Cost().to_dict()}


def _write(file: BinaryIO, rows: np.ndarray, tokens: np.ndarray, layout: Layout, checksums: RowChecksums) -> None:
    for row, padded in zip(rows, tokens, strict=True):
        content = padded[: layout.lengths[row]].data
        file.seek(layout.offsets[row])
        file.write(content)
        checksums.record(row, content)


def _mend(
    folder: Path,
    title: str,
    layout: Layout,
    checksums: RowChecksums,
    written: list[np.ndarray],
    encode: Callable[[list[np.ndarray]], Iterator[np.ndarray]],
) -> None:
    """Encode damaged batches again. The entry keeps its cost, as a resumed run does: lost work is not counted."""
    sound = checksums.sound_rows(folder / _TOKENS, len(layout.header), layout.lengths, layout.width)
    if damaged := [rows for rows in written if not sound[rows].all()]:
        count = sum(int((~sound[rows]).sum()) for rows in damaged)
        warn(f"{title}: {count:,} rows of the cache entry {folder} are damaged, and are encoded again.")
        with (folder / _TOKENS).open("r+b") as file, progress("encoding", len(damaged)) as advance:
            file.write(layout.header)
            for done, (rows, tokens) in enumerate(zip(damaged, encode(damaged), strict=True), 1):
                _write(file, rows, tokens, layout, checksums)
                advance(done)
    if damaged or not checksums.are_known:
        checksums.save()


def _fill(
    folder: Path,
    info: dict[str, Any],
    layout: Layout,
    checksums: RowChecksums,
    batches: list[np.ndarray],
    encode: Callable[[list[np.ndarray]], Iterator[np.ndarray]],
    read_meter: Callable[[], Cost],
) -> None:
    first, earlier, mark = info["batches_done"], Cost.from_dict(info["cost"]), read_meter()
    recorded_at = time.monotonic()
    note(f"{info['title']}: encoding {info['rows']:,} rows into the cache ({layout.size / 1e9:.2f} GB)")
    # Plain writes, because a full disk under a memory map kills the process without a word.
    with (folder / _TOKENS).open("r+b") as file, progress("encoding", len(batches), first) as advance:
        for done, (rows, tokens) in enumerate(zip(batches[first:], encode(batches[first:]), strict=True), first + 1):
            _write(file, rows, tokens, layout, checksums)
            if done == len(batches) or time.monotonic() - recorded_at > SECONDS_BETWEEN_RECORDS:
                file.flush()
                os.fsync(file.fileno())
                checksums.save()
                info |= {"batches_done": done, "cost": (earlier + (read_meter() - mark)).to_dict()}
                write_json(folder / INFO, info)
                recorded_at = time.monotonic()
            advance(done)


def entries() -> list[dict[str, Any]]:
    """What the cache holds. An entry that was cut off early has no record yet."""
    found = []
    for folder in sorted(features_folder().glob("*/")):
        if re.fullmatch(r"[0-9a-f]{24}", folder.name):
            try:
                info = read_json(folder / INFO)
            except FairattnError:
                info = {}
            size = sum(file.stat().st_size for file in folder.iterdir())
            share = info.get("batches_done", 0) / info.get("batches", 1)
            found.append({"key": folder.name, "title": info.get("title", ""), "rows": info.get("rows", 0)})
            found[-1] |= {"bytes": size, "filled": share}
    return found


def clear(key: str) -> bool:
    """Remove an entry unless a run is filling it. A run that is reading it keeps its open file."""
    folder = features_folder() / key
    try:
        with FileLock(folder.with_suffix(".lock"), timeout=0):
            remove(folder)
    except Timeout:
        return False
    return True
