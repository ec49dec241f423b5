"""Where files go, and writing them so that a crash never leaves half of one."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairattn.errors import FairattnError, explained, warn

MAX_JSON_BYTES = 64 * 2**20
PARTIAL = ".partial-"


def cache_root() -> Path:
    if chosen := os.environ.get("FAIRATTN_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fairattn"


def scratch(make: Callable[..., Any]) -> Any:
    """A temporary file or folder. It lies in the cache, because the system's folder for them may be memory."""
    try:
        cache_root().mkdir(parents=True, exist_ok=True)
        return make(dir=cache_root())
    except OSError as error:
        warn(
            f"The cache folder {cache_root()} cannot be written to ({error.strerror}), so the system's temporary "
            "folder holds the data. Set FAIRATTN_CACHE to a folder that can."
        )
        return make()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name for a file or folder, and move it to `path` once the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary
        if temporary.is_dir() and path.is_dir():
            # A folder cannot be renamed over another, so the old one steps aside first.
            previous = temporary.with_name(temporary.name + ".old")
            path.rename(previous)
            temporary.rename(path)
            remove(previous)
        else:
            temporary.replace(path)
    finally:
        remove(temporary)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    with explained(f"Cannot read {path}", "Restore it from a copy", OSError, ValueError, RecursionError):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"it is larger than {MAX_JSON_BYTES // 2**20} MB")
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it holds no JSON object")
    return content


def check_format(content: dict[str, Any], newest: int, path: Path) -> None:
    number = content.get("format")
    if type(number) is not int or number < 1:
        raise FairattnError(f"{path} has no format number, so fairattn did not write it. Check the path.")
    if number > newest:
        raise FairattnError(
            f"{path} has format {number}, and this fairattn reads formats up to {newest}. Upgrade fairattn."
        )


def content_digest(paths: Iterable[Path]) -> str:
    """Of these files, and of the visible ones below these folders with their names."""
    state = hashlib.sha256()
    for top in paths:
        for path in filter(Path.is_file, [top, *sorted(top.rglob("[!.]*"))]):
            with path.open("rb") as file:
                state.update(bytes(path.relative_to(top)) + hashlib.file_digest(file, "sha256").digest())
    return state.hexdigest()[:16]
