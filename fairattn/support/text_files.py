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

from bs4 import UnicodeDammit

from fairattn.errors import FairattnError, listing, warn

MAX_LINE_CHARACTERS = 8_000_000
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")
_SAMPLED_BYTES = 2**25
_NAME_IT = "Save it as UTF-8, or name its encoding with --encoding or data.encoding, such as cp1251 or utf-16-le"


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
    """The encoding that the user named, or else the one that Beautiful Soup finds."""
    if named is not None:
        try:
            "".encode(named)
        except (LookupError, ValueError):
            raise FairattnError(f"{named!r} is no encoding. Name one such as utf-8, cp1251 or shift_jis.") from None
        return codecs.lookup(named).name
    with open_bytes(path) as file:
        sample = file.read(_SAMPLED_BYTES)
    end = len(sample)
    while len(sample) == _SAMPLED_BYTES and not sample[end - 2 : end].isascii():  # not inside a character
        end -= 4
    guess = UnicodeDammit(sample[:end] or b" ", user_encodings=["utf-8", "windows-1252"])
    encoding, text = codecs.lookup(guess.original_encoding or "ascii").name, guess.unicode_markup or ""
    if not encoding.startswith(("utf-", "cp1252")) or guess.contains_replacement_characters or "\0" in text[:8]:
        raise FairattnError(f"{path} is not a text file in UTF-8, Windows-1252 or marked UTF-16. {_NAME_IT}.")
    if encoding == "cp1252" and re.search(rb"\xc3[\x80-\xbf]|\xe2\x80[\x80-\xbf]", sample):  # UTF-8's accents
        raise FairattnError(f"{path} is partly UTF-8 and partly in another encoding. {_NAME_IT}.")
    if encoding == "cp1252":
        shown = " ".join("".join(re.findall(r".{0,20}[^\0-\x7f].{0,20}", text)[:1]).split())
        warn(f"{path} is not UTF-8, and is read as Windows-1252: {shown!r}. Is that garbled? {_NAME_IT}.")
    return encoding


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    with io.TextIOWrapper(open_bytes(path), encoding) as file:
        try:
            if file.read(1) != "\ufeff":
                file.seek(0)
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
