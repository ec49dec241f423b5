"""The feature cache: a frozen encoder's tokens, computed once and read a batch at a time by every run."""

import errno
import json
import os
import re
import struct
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from fairattn.cost.amount import Cost
from fairattn.errors import FairattnError, warn
from fairattn.support.console import note, progress
from fairattn.support.files import cache_root, read_json, remove, write_json
from fairattn.support.sharing_work import Team
from fairattn.training.checksums import RowChecksums
from fairattn.training.encoding import room, shards
from fairattn.training.encoding.room import TOKENS
from fairattn.training.encoding.shards import Shard, shards_in

FORMAT = 1
SECONDS_BETWEEN_RECORDS = 10
_CHECKSUMS, INFO = "checksums.safetensors", "info.json"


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
        self._file = (folder / TOKENS).open("rb", buffering=0)
        weakref.finalize(self, self._file.close)

    def read(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Float16 tokens padded to the longest row, and which of them are real."""
        lengths = self._lengths[rows]
        tokens = np.zeros((len(rows), lengths.max(), self._width), np.float16)
        for padded, offset, length in zip(tokens, self._offsets[rows].tolist(), lengths.tolist(), strict=True):
            self._file.seek(offset)
            if self._file.readinto(padded[:length].data) != padded[:length].nbytes:
                raise FairattnError(f"{self._file.name} was cut short while in use. Run the same command again.")
        return tokens, np.arange(tokens.shape[1]) < lengths[:, None]


def _stored_info(folder: Path, layout: Layout) -> dict[str, Any] | None:
    """The entry's record, unless the entry is missing or damaged."""
    try:
        info = read_json(folder / INFO)
        Cost.from_dict(info["cost"])
        is_whole = info["format"] == FORMAT and (folder / TOKENS).stat().st_size == layout.size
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


def reserve(sizes: room.Sizes, team: Team) -> None:
    """Room for entries that a run cannot do without, before any is filled."""

    def claim() -> None:
        try:
            reason = room.claim(features_folder(), sizes)
        except OSError as error:  # a folder that cannot be written to is named when an entry is opened
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            reason = room.lack_of_disk(features_folder(), sum(sizes.values()), 0) if is_full else None
        if reason:
            raise FairattnError(f"The rows are not encoded, because {reason}.")

    team.from_leader(claim)


Encode = Callable[[list[np.ndarray]], Iterator[np.ndarray]]


def open_or_fill(
    key: str,
    title: str,
    layout: Layout,
    batches: list[np.ndarray],
    encode: Encode,
    read_meter: Callable[[], Cost],
    team: Team = Team(),  # noqa: B008
) -> CachedTokens:
    """Open the entry, first encoding whichever of `batches` are missing or damaged. The `team` shares that work."""
    folder = features_folder() / key
    with room.holding_claims(), ExitStack() as held:

        def plan() -> list[int] | str:
            try:
                if lack := room.claim(folder.parent, {key: layout.size}):
                    return lack
                held.callback(acquire(folder, title).release)
            except OSError:
                return f"{folder.parent} cannot be written to (FAIRATTN_CACHE moves the cache)"
            try:
                return _missing(folder, title, layout, batches)
            except PermissionError:
                return f"{folder} cannot be read or written to (FAIRATTN_CACHE moves the cache)"

        missing = team.from_leader(plan)
        mine = [] if isinstance(missing, str) else [batches[place] for place in missing[team.place :: team.size]]
        reasons = team.of_each(lambda: _fill(folder, layout, mine, encode, read_meter, is_first=not team.place))
        reason = missing if isinstance(missing, str) else next(filter(None, reasons), None)

        def finish() -> Cost:
            if team.size > 1 and missing:  # on a network's file system, one writer may undo another's rows
                lost = [batches[place] for place in _missing(folder, title, layout, batches)]
                _fill(folder, layout, lost, encode, read_meter, is_first=True)
            return _finish(folder, layout)

        cost = team.from_leader(lambda: Cost() if reason else finish())
        if reason:
            raise CannotCache(reason)
        return CachedTokens(folder, layout, cost)


def _with_shards(folder: Path, info: dict[str, Any], size: int) -> tuple[dict[str, Any], RowChecksums]:
    """Take the processes' records into the entry's own. A full entry keeps its cost: lost work is not counted."""
    checksums, cost = RowChecksums(folder / _CHECKSUMS, size), Cost.from_dict(info["cost"])
    records = list(shards_in(folder, size))
    for shard in records:
        checksums.take(shard.rows, shard.checksums)
        if info["batches_done"] < info["batches"] and shard.path.name not in info.get("shards", ()):
            cost += shard.cost
    if records:
        checksums.save()
        info = info | {"cost": cost.to_dict(), "shards": [shard.path.name for shard in records]}
        write_json(folder / INFO, info)
    for path in folder.glob(shards.PATTERN):
        path.unlink()
    return info, checksums


def _missing(folder: Path, title: str, layout: Layout, batches: list[np.ndarray]) -> list[int]:
    """The places of the batches that hold a row which is not as it was written."""
    size, sound = len(layout.lengths), np.zeros(len(layout.lengths), bool)
    if (info := _stored_info(folder, layout)) is None:
        _create(folder, title, layout, len(batches))
    else:
        info, checksums = _with_shards(folder, info, size)
        was_written = checksums.were_recorded | (info["batches_done"] == info["batches"])
        sound = checksums.sound_rows(folder / TOKENS, len(layout.header), layout.lengths, layout.width)
        if damaged := int((was_written & ~sound).sum()):
            warn(f"{title}: {damaged:,} rows of the cache entry {folder} are damaged, and are encoded again.")
        if not checksums.are_known:
            checksums.save()
    if not sound.all():
        (folder / TOKENS).open("r+b").close()  # so that an entry which cannot be written to is known now
        note(f"{title}: encoding {(~sound).sum():,} rows into the cache ({layout.size / 1e9:.2f} GB)")
    return [place for place, rows in enumerate(batches) if not sound[rows].all()]


def _finish(folder: Path, layout: Layout) -> Cost:
    info = _with_shards(folder, read_json(folder / INFO), len(layout.lengths))[0]
    if info["batches_done"] < info["batches"]:
        write_json(folder / INFO, info | {"batches_done": info["batches"]})
    return Cost.from_dict(info["cost"])


def _create(folder: Path, title: str, layout: Layout, batches: int) -> None:
    remove(folder)
    folder.mkdir()
    with (folder / TOKENS).open("wb") as file:
        file.write(layout.header)
        file.truncate(layout.size)
    info = {"format": FORMAT, "title": title, "rows": len(layout.lengths), "bytes": layout.size}
    RowChecksums(folder / _CHECKSUMS, len(layout.lengths)).save()
    write_json(folder / INFO, info | {"batches": batches, "batches_done": 0, "cost": Cost().to_dict()})


def _fill(
    folder: Path,
    layout: Layout,
    batches: list[np.ndarray],
    encode: Encode,
    read_meter: Callable[[], Cost],
    is_first: bool,
) -> str | None:
    """This process's batches. It gives the reason if they cannot be cached."""
    if not batches:
        return None
    path = shards.new_path(folder)
    checksums = RowChecksums(folder / _CHECKSUMS, len(layout.lengths))
    mark, recorded_at = read_meter(), time.monotonic()
    # Plain writes, because a full disk under a memory map kills the process without a word.
    with (folder / TOKENS).open("r+b") as file, progress("encoding", len(batches)) as advance:
        file.write(layout.header)
        try:
            for done, (rows, tokens) in enumerate(zip(batches, encode(batches), strict=True), 1):
                for row, padded in zip(rows, tokens, strict=True):
                    file.seek(layout.offsets[row])
                    file.write(content := padded[: layout.lengths[row]].data)
                    checksums.record(row, content)
                if done == len(batches) or time.monotonic() - recorded_at > SECONDS_BETWEEN_RECORDS:
                    file.flush()
                    os.fsync(file.fileno())
                    written, cost = np.concatenate(batches[:done]), read_meter() - mark
                    Shard(path, written, checksums.of(written), replace(cost, seconds=cost.seconds * is_first)).write()
                    recorded_at = time.monotonic()
                advance(done)
        except CannotCache as reason:
            return str(reason)
    return None


def entries() -> list[dict[str, Any]]:
    """What the cache holds."""
    folders = sorted(features_folder().glob("*/"))
    return [_entry(folder) for folder in folders if re.fullmatch(r"[0-9a-f]{24}", folder.name)]


def _entry(folder: Path) -> dict[str, Any]:
    try:
        info = read_json(folder / INFO)
    except FairattnError:  # it was cut off before its first record
        info = {}
    rows, share = info.get("rows", 0), info.get("batches_done", 0) / info.get("batches", 1)
    if share < 1 and rows:
        written = RowChecksums(folder / _CHECKSUMS, rows).were_recorded
        for shard in shards_in(folder, rows):
            written[shard.rows] = True
        share = float(written.mean())
    size = sum(file.stat().st_size for file in folder.iterdir())
    return {"key": folder.name, "title": info.get("title", ""), "rows": rows, "bytes": size, "filled": share}


def clear(key: str) -> bool:
    return room.remove_entry(features_folder() / key)
