"""Keeping the cache's tokens within its bound. A run claims the entries that it needs, and the others make room."""

import math
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from fairattn.errors import FairattnError
from fairattn.support.files import remove

DEFAULT_GB = 50.0  # for about as many pictures of 257 tokens as the attention head's steps can read
SPARE_BYTES = 2**30
KEY_PATTERN, TOKENS = "[0-9a-f]" * 24, "tokens.safetensors"
Sizes = dict[str, int]  # bytes, by an entry's key
_claims: ContextVar[dict[str, BaseFileLock]] = ContextVar("claims")


def bound() -> float:
    """In bytes."""
    given = os.environ.get("FAIRATTN_CACHE_GB") or DEFAULT_GB
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given) * 1e9
    raise FairattnError(f"FAIRATTN_CACHE_GB is {given!r}. Set it to a number of gigabytes, such as {DEFAULT_GB:g}.")


def gb(size: float) -> str:
    """Three digits, rounded up, so that as much room is enough."""
    unit = 10 ** max(0, len(str(int(size))) - 3)
    return np.format_float_positional(math.ceil(size / unit) * unit / 1e9, trim="-")


@contextmanager
def holding_claims() -> Iterator[None]:
    """Until the outermost such block ends. The system drops those of a process that dies."""
    is_outermost, claims = _claims.get(None) is None, _claims.get({})
    token = _claims.set(claims)
    try:
        yield
    finally:
        _claims.reset(token)
        for lock in claims.values() if is_outermost else ():
            lock.release()


def stored_in(folder: Path) -> dict[str, os.stat_result]:
    """The files of tokens by key, least recently used first."""
    files = {}
    for path in folder.glob(f"{KEY_PATTERN}/{TOKENS}"):
        with suppress(OSError):  # just cleared
            files[path.parent.stat().st_mtime_ns, path.parent.name] = path.stat()
    return {key: file for (_, key), file in sorted(files.items())}


def remove_entry(folder: Path) -> bool:
    """Unless a run is filling it. A run that is reading it keeps its open file."""
    try:
        with FileLock(folder.with_suffix(".lock"), timeout=0):
            remove(folder)
    except Timeout:
        return False
    return True


def _claimed(folder: Path) -> Sizes:
    """By runs that are at work."""
    sizes = {}
    for path in folder.glob("*.*.*.claim"):
        try:
            FileLock(path, timeout=0).acquire().lock.release()
            path.unlink(missing_ok=True)
        except Timeout:
            key, size, *_ = path.name.split(".")
            sizes[key] = int(size)
    return sizes


def lack_of_disk(folder: Path, needed: float, free: float) -> str:
    return (
        f"the tokens need {gb(needed)} GB, and {folder} has {gb(free)} GB free, counting the entries that can go. "
        "Make room, move the cache with FAIRATTN_CACHE, or lower FAIRATTN_CACHE_GB so that a new `fit` takes fewer rows"
    )


def claim(folder: Path, sizes: Sizes) -> str | None:
    """Makes room for these entries and keeps other runs off it. Or it deletes nothing, and says why there is none."""
    if (own := _claims.get({})).keys() >= sizes.keys():
        return None
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "room.lock"):
        stored, claimed = stored_in(folder), _claimed(folder) | sizes
        # A file has its whole size from the start, and takes up only what has been written.
        written = {key: min(file.st_size, getattr(file, "st_blocks", 2**60) * 512) for key, file in stored.items()}
        idle = [key for key in stored if key not in claimed]
        held, free = sum(claimed.values()), shutil.disk_usage(folder).free
        to_write = sum(max(0, size - written.get(key, 0)) for key, size in claimed.items())
        needed, freeable = to_write + min(SPARE_BYTES, to_write), sum(written[key] for key in idle)
        if any(written.get(key, 0) < size for key, size in sizes.items()):
            if held > bound():
                return (
                    f"the runs at work need {gb(held)} GB for their tokens, and the cache's bound is {gb(bound())} GB. "
                    "Raise it with FAIRATTN_CACHE_GB"
                )
            if needed > free + freeable:
                return lack_of_disk(folder, needed, free + freeable)
        total = held + sum(stored[key].st_size for key in idle)
        for key in idle:
            if (total > bound() or needed > free) and remove_entry(folder / key):
                total, free = total - stored[key].st_size, free + written[key]
        for key in sizes.keys() - own.keys():
            own[key] = FileLock(folder / f"{key}.{sizes[key]}.{uuid.uuid4().hex}.claim")
            own[key].acquire()
            with suppress(OSError):  # it is new
                os.utime(folder / key)
    return None
