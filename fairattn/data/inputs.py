"""The texts or images of a data set, read from disk by row number. They hold no label and no group."""

import hashlib
import tempfile
import threading
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from PIL import Image

from fairattn.data.images import BrokenImageError, is_image_name, open_image, to_rgb
from fairattn.errors import FairattnError, first_line
from fairattn.support.files import scratch

Kind = Literal["image", "text", "tensor"]
MAX_IMAGE_BYTES = 2**30


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def _file_digest(checksum: int, size: int) -> int:
    # A zip's index lists these two, so its pictures need not be read, and they match the unpacked folder's.
    return checksum << 32 | size % 2**32


class Inputs(ABC):
    kind: Kind
    is_thread_safe = False  # whether several threads may decode its pictures at once

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def get(self, row: int, size: int | None = None) -> Any:
        """A tuple of texts, an RGB picture (`size` is how small it will be made) or the user's tensors."""

    @abstractmethod
    def digest(self, row: int) -> int:
        """64 bits that stand for the row's content."""

    def digests(self, rows: np.ndarray | None = None) -> np.ndarray:
        return np.fromiter(map(self.digest, range(len(self)) if rows is None else rows.tolist()), dtype="<u8")


class Texts(Inputs):
    """One or two texts a row, in a memory-mapped Arrow file that goes away with the process."""

    kind: Kind = "text"

    def __init__(self, rows: Iterable[Sequence[str]], columns: int) -> None:
        schema = pa.schema([(str(column), pa.large_string()) for column in range(columns)])
        with scratch(tempfile.TemporaryFile) as file:
            with pa.ipc.new_stream(file, schema) as writer:
                remaining = iter(rows)
                while block := list(islice(remaining, 8192)):
                    # A lone surrogate, which JSON can spell, is no UTF-8.
                    cleaned = [[text.encode(errors="replace") for text in part] for part in zip(*block, strict=True)]
                    writer.write_batch(pa.record_batch(cleaned, schema=schema))
            file.flush()
            mapped = np.memmap(file, dtype=np.uint8, mode="r")
        self._columns = pa.ipc.open_stream(pa.py_buffer(mapped)).read_all().columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def get(self, row: int, size: int | None = None) -> tuple[str, ...]:
        return tuple(column[row].as_py() for column in self._columns)

    def count_empty(self) -> int:
        return int((self._digests == digest(b"\0" * (len(self._columns) - 1))).sum())

    def digest(self, row: int) -> int:
        return int(self._digests[row])

    def digests(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self._digests if rows is None else self._digests[rows]

    @cached_property
    def _digests(self) -> np.ndarray:
        """In blocks, because fetching one row from Arrow takes longer than hashing it."""
        blocks = zip(*(column.cast(pa.large_binary()).chunks for column in self._columns), strict=True)
        rows = (row for block in blocks for row in zip(*(part.to_pylist() for part in block), strict=True))
        return np.fromiter((digest(b"\0".join(row)) for row in rows), dtype="<u8", count=len(self))


class Pictures(Inputs):
    """Each cell is a path, a PIL picture, a file's bytes, or the `bytes` and `path` that `datasets` keeps."""

    kind: Kind = "image"

    def __init__(self, cells: Sequence[Any], folder: Path = Path(), is_thread_safe: bool | None = None) -> None:
        self._cells, self._folder = cells, folder
        self._digests: dict[int, int] = {}  # asked for when splits are drawn, and again for the fingerprint
        self.is_thread_safe = is_thread_safe or not any(isinstance(cell, Image.Image) for cell in cells)

    def __len__(self) -> int:
        return len(self._cells)

    def _content(self, row: int) -> tuple[bytes | Image.Image, str]:
        """With a name for messages."""
        cell, name = self._cells[row], f"in row {row}"
        if isinstance(cell, dict):
            name = cell.get("path") or name
            cell = cell.get("bytes") or cell.get("path")
        try:
            if isinstance(cell, bytes | Image.Image):
                return cell if isinstance(cell, bytes) else to_rgb(cell), name
            if not isinstance(cell, str | PathLike):
                raise ValueError(
                    "it is missing" if cell is None else f"a {type(cell).__name__} is no PIL picture or path"
                )
            name = str(path := self._folder / Path(cell).expanduser())
            if not path.is_file():
                raise ValueError("there is no such file")
            if path.stat().st_size > MAX_IMAGE_BYTES:
                raise ValueError("it is larger than 1 GB")
            return path.read_bytes(), name
        # PIL decodes on first use.
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, AssertionError) as error:
            raise BrokenImageError(name, first_line(error)) from error

    def get(self, row: int, size: int | None = None) -> Image.Image:
        content, name = self._content(row)
        return open_image(content, name, size) if isinstance(content, bytes) else content

    def digest(self, row: int) -> int:
        if row not in self._digests:
            content = self._content(row)[0]
            content = content if isinstance(content, bytes) else content.tobytes()
            self._digests[row] = _file_digest(zlib.crc32(content), len(content))
        return self._digests[row]


class ZippedImages(Inputs):
    """Pictures in a zip, by file name, wherever in it they lie."""

    kind: Kind = "image"
    is_thread_safe = True

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        try:
            self._archive = zipfile.ZipFile(path)
        except zipfile.BadZipFile:
            with path.open("rb") as file:
                is_page = file.read(200).lstrip().startswith(b"<")
            what = "a web page, perhaps an HTML error page saved by the download" if is_page else "not a whole zip file"
            raise FairattnError(f"{path} is {what}. Download it again.") from None
        pictures = [member for member in self._archive.infolist() if is_image_name(member.filename)]
        self._members = {Path(member.filename).name: member for member in pictures}
        self._path, self._names = path, names
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._names)

    def _member(self, row: int) -> zipfile.ZipInfo:
        member = self._members.get(self._names[row])
        if member is None or member.file_size > MAX_IMAGE_BYTES:
            raise BrokenImageError(self._describe(row), "it is larger than 1 GB" if member else "there is no such file")
        return member

    def _describe(self, row: int) -> str:
        return f"{self._names[row]} in {self._path}"

    def get(self, row: int, size: int | None = None) -> Image.Image:
        try:
            with self._lock:
                content = self._archive.read(self._member(row))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BrokenImageError(self._describe(row), first_line(error)) from error
        return open_image(content, self._describe(row), size)

    def digest(self, row: int) -> int:
        member = self._member(row)
        return _file_digest(member.CRC, member.file_size)


class Pixels(Inputs):
    """Pictures as one uint8 array of (rows, height, width, 1 or 3 channels)."""

    kind: Kind = "image"
    is_thread_safe = True

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def get(self, row: int, size: int | None = None) -> Image.Image:
        picture = np.asarray(self.values[row])
        return Image.fromarray(picture if picture.shape[2] == 3 else picture.repeat(3, axis=2))

    def digest(self, row: int) -> int:
        return digest(self.values[row].tobytes())


class Items(Inputs):
    """Inputs that Python code hands over: pictures, texts, or tensors that are ready for the model."""

    def __init__(self, items: Any, kind: Kind) -> None:
        self._items, self.kind = items, kind

    def __len__(self) -> int:
        return len(self._items)

    def get(self, row: int, size: int | None = None) -> Any:
        item = self._items[row]
        if self.kind == "text":
            return (item,) if isinstance(item, str) else tuple(item)
        return to_rgb(item) if self.kind == "image" else item

    def digest(self, row: int) -> int:
        item = self.get(row)
        if self.kind == "text":
            return digest("\0".join(item).encode(errors="replace"))
        parts = item.values() if hasattr(item, "keys") else [item]
        return digest(b"".join(np.asarray(part).tobytes() for part in parts))


class Joined(Inputs):
    """Several inputs of one kind, end to end."""

    def __init__(self, parts: Sequence[Inputs]) -> None:
        self._parts, self.kind = parts, parts[0].kind
        self.is_thread_safe = all(part.is_thread_safe for part in parts)
        self._starts = np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _locate(self, row: int) -> tuple[Inputs, int]:
        part = int(np.searchsorted(self._starts, row, side="right")) - 1
        return self._parts[part], int(row - self._starts[part])

    def get(self, row: int, size: int | None = None) -> Any:
        part, row = self._locate(row)
        return part.get(row, size)

    def digest(self, row: int) -> int:
        part, row = self._locate(row)
        return part.digest(row)


class Selection(Inputs):
    """Some rows of other inputs."""

    def __init__(self, source: Inputs, rows: np.ndarray) -> None:
        self._source, self._rows, self.kind = source, rows, source.kind
        self.is_thread_safe = source.is_thread_safe

    def __len__(self) -> int:
        return len(self._rows)

    def get(self, row: int, size: int | None = None) -> Any:
        return self._source.get(int(self._rows[row]), size)

    def digest(self, row: int) -> int:
        return self._source.digest(int(self._rows[row]))

    def digests(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self._source.digests(self._rows if rows is None else self._rows[rows])
