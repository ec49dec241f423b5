"""From a file's bytes, packed or not, to its lines of text."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from charset_normalizer import from_bytes

from fairattn.errors import FairattnError, listing, warn

MAX_LINE_CHARACTERS = 8_000_000
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
_PROMISED = ["utf_8", "cp1252", "utf_32", "utf_16", "utf_16_le", "utf_16_be"]
_BLOCK, _SAMPLED_BLOCKS = 2**16, 4096
# Up to the end of the first word that is not ASCII, cut where none of the encodings is inside a character.
_FIRST_FOREIGN_WORD = re.compile(rb"(?:[\0-\x7f]{4})*+(?:.{4})+?..[\0-\x7f]{2}|.*", re.DOTALL)
_NAME_IT = "Save it as UTF-8, or name its encoding with --encoding or data.encoding, such as cp1251"


def open_bytes(path: Path) -> Any:
    """The file's content, unpacked if it is gzip, bzip2, xz or a zip of one file. A workbook stays a zip."""
    with path.open("rb") as file:
        start = file.read(10)
    for magic, module in ((b"\x1f\x8b", gzip), (rb"BZh\d1AY&SY", bz2), (b"\xfd7zXZ", lzma)):
        if re.match(magic, start):
            return module.open(path)
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX/)|/$", name)]
            if len(names) == 1:
                return archive.open(names[0])
            if "[Content_Types].xml" not in names:
                raise FairattnError(f"{path} is a zip of {listing(names, 4)}, and not of one table. Unpack it first.")
    return path.open("rb")


def encoding_of(path: Path, named: str | None = None) -> str:
    """The encoding that the user named, or else the first of those that we promise which fits."""
    if named is not None:
        try:
            "".encode(named)
        except (LookupError, ValueError):
            raise FairattnError(f"{named!r} is no encoding. Name one such as utf-8, cp1251 or shift_jis.") from None
        return codecs.lookup(named).name
    with open_bytes(path) as file:
        blocks = (file.read(_BLOCK) for _ in range(_SAMPLED_BLOCKS))
        sample = next((block for block in blocks if not block.isascii() or b"\0" in block[:400]), b"")
        sample = _FIRST_FOREIGN_WORD.findall(sample + file.read(_BLOCK))[0] if sample else b"plain"
    # The library's own ranking takes a UTF-8 "€5" for Windows-1252, so ours decides among those that fit.
    fits = [
        (not match.bom, _PROMISED.index(match.encoding))
        for match in from_bytes(sample, cp_isolation=_PROMISED, threshold=100, preemptive_behaviour=False)
        if "\0" not in str(match)[:400] and (match.bom or match.encoding in _PROMISED[:2] or str(match)[0].isascii())
    ]
    if not fits:
        raise FairattnError(f"{path} is not a text file in UTF-8, UTF-16 or Windows-1252. {_NAME_IT}.")
    if (encoding := _PROMISED[min(fits)[1]]) == "cp1252":
        shown = " ".join(sample[-40:].decode(encoding).split())
        warn(f"{path} is not UTF-8, and is read as Windows-1252: {shown!r}. Is that garbled? {_NAME_IT}.")
    return codecs.lookup(encoding).name


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    with io.TextIOWrapper(open_bytes(path), "utf-8-sig" if encoding == "utf-8" else encoding) as file:
        try:
            yield file
        except UnicodeError as error:
            place = getattr(error, "start", 0)
            near = getattr(error, "object", b"")[max(0, place - 30) : place + 10].decode(encoding, "replace")
            raise FairattnError(
                f"{path} is read as {encoding.upper()}, but has another encoding near {near!r}. {_NAME_IT}."
            ) from None


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    with open_text(path, encoding_of(path, encoding)) as file:
        while line := file.readline(MAX_LINE_CHARACTERS + 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise FairattnError(
                    f"{path} has a line of more than {MAX_LINE_CHARACTERS:,} characters. Put one row on each line."
                )
            yield line
