"""The texts or images of a data set, read from disk by row number. They hold no label and no group."""

import hashlib
import tempfile
import threading
import zipfile
import zlib
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from PIL import Image

from fairattn.data.images import BrokenImageError, is_image_name, open_image, to_rgb
from fairattn.errors import explained, first_line
from fairattn.support.files import scratch

Kind = Literal["image", "text", "tensor"]
MAX_IMAGE_BYTES = 2**30


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


def _file_digest(checksum: int, size: int) -> int:
    # A zip's index lists these two, so its pictures need not be read, and they match the unpacked folder's.
    return checksum << 32 | size % 2**32


class Inputs(ABC):
    def __init__(self, cells: Any, kind: Kind, is_thread_safe: bool = False) -> None:
        """There is a cell for each row. `is_thread_safe` says whether several threads may decode pictures at once."""
        self._cells, self.kind, self.is_thread_safe = cells, kind, is_thread_safe
        self.thumbnails: dict[int, np.ndarray] = {}  # by row, of the pictures that were found readable

    def __len__(self) -> int:
        return len(self._cells)

    def origin(self, row: int) -> tuple["Inputs", int]:
        """The inputs that hold the row itself, and its number there."""
        return self, row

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
        super().__init__(self._columns[0], "text")

    def get(self, row: int, size: int | None = None) -> tuple[str, ...]:
        return tuple(column[row].as_py() for column in self._columns)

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

    def __init__(self, cells: Sequence[Any], folder: Path = Path(), is_thread_safe: bool = False) -> None:
        super().__init__(cells, "image", is_thread_safe or not any(isinstance(cell, Image.Image) for cell in cells))
        self._folder = folder
        self._digests: dict[int, int] = {}  # asked for when splits are drawn, and again for the fingerprint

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
                raise ValueError("it is missing" if cell is None else f"a {type(cell).__name__} is no picture or path")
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

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        super().__init__(names, "image", is_thread_safe=True)
        problem = f"{path} is a web page that a download saved, or not a whole zip file"
        with explained(problem, "Download it again", zipfile.BadZipFile):
            self._archive = zipfile.ZipFile(path)
        pictures = [member for member in self._archive.infolist() if is_image_name(member.filename)]
        self._members = {Path(member.filename).name: member for member in pictures}
        self._lock = threading.Lock()

    def _member(self, row: int) -> tuple[zipfile.ZipInfo, str]:
        """With a name for messages."""
        member, name = self._members.get(self._cells[row]), f"{self._cells[row]} in {self._archive.filename}"
        if member is None or member.file_size > MAX_IMAGE_BYTES:
            raise BrokenImageError(name, "it is larger than 1 GB" if member else "there is no such file")
        return member, name

    def get(self, row: int, size: int | None = None) -> Image.Image:
        member, name = self._member(row)
        try:
            with self._lock:
                content = self._archive.read(member)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BrokenImageError(name, first_line(error)) from error
        return open_image(content, name, size)

    def digest(self, row: int) -> int:
        member, _ = self._member(row)
        return _file_digest(member.CRC, member.file_size)


class Pixels(Inputs):
    """Pictures as one uint8 array of (rows, height, width, 1 or 3 channels)."""

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(values, "image", is_thread_safe=True)

    def get(self, row: int, size: int | None = None) -> Image.Image:
        picture = np.asarray(self._cells[row])
        return Image.fromarray(picture if picture.shape[2] == 3 else picture.repeat(3, axis=2))

    def digest(self, row: int) -> int:
        return digest(self._cells[row].tobytes())


class Items(Inputs):
    """Inputs that Python code hands over: pictures, texts, or tensors that are ready for the model."""

    def get(self, row: int, size: int | None = None) -> Any:
        item = self._cells[row]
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
        self._parts, self._starts = parts, list(accumulate(map(len, parts), initial=0))
        super().__init__(range(self._starts[-1]), parts[0].kind, all(part.is_thread_safe for part in parts))

    def origin(self, row: int) -> tuple[Inputs, int]:
        part = bisect(self._starts, place := int(self._cells[row])) - 1
        return self._parts[part].origin(place - self._starts[part])

    def get(self, row: int, size: int | None = None) -> Any:
        source, row = self.origin(row)
        return source.get(row, size)

    def digest(self, row: int) -> int:
        source, row = self.origin(row)
        return source.digest(row)


class Selection(Joined):
    """Some rows of other inputs."""

    def __init__(self, source: Inputs, rows: np.ndarray) -> None:
        super().__init__([source])
        self._cells = rows

    def digests(self, rows: np.ndarray | None = None) -> np.ndarray:
        return self._parts[0].digests(self._cells if rows is None else self._cells[rows])
