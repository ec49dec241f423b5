"""Text files as people save them: finding the encoding, and splitting CSV or TSV into records."""

import codecs
import csv
import gzip
import io
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from fairattn.errors import FairattnError, warn

MAX_FIELD_CHARACTERS = 1_000_000
MAX_LINE_CHARACTERS = 8_000_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def open_bytes(path: Path) -> BinaryIO:
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return cast(BinaryIO, gzip.open(path)) if is_gzip else path.open("rb")


def encoding_of(path: Path) -> str:
    with open_bytes(path) as file:
        block = file.read(2**20)
        for mark, encoding in _MARKS:
            if block.startswith(mark):
                return encoding
        even, odd = block[0:400:2].count(0), block[1:400:2].count(0)
        if max(even, odd) > len(block[:400]) / 8 and min(even, odd) < max(even, odd) / 4:
            return "utf-16-le" if odd > even else "utf-16-be"
        if b"\0" in block[:400]:
            raise FairattnError(f"{path} is not a text file. Save it as CSV, TSV, JSONL, Parquet or xlsx.")
        decoder, saw_utf8 = codecs.getincrementaldecoder("utf-8")(), False
        try:
            while block:
                saw_utf8 |= not decoder.decode(block).isascii()
                block = file.read(2**20)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            if saw_utf8 or not error.object[: error.start].isascii():
                raise FairattnError(
                    f"{path} starts as UTF-8 and goes on in another encoding, so its letters are ambiguous. "
                    "Save all of it as UTF-8."
                ) from None
            return "cp1252"
    return "utf-8"


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    with io.TextIOWrapper(open_bytes(path), encoding) as file:
        try:
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise FairattnError(
                        f"{path} has a line of more than {MAX_LINE_CHARACTERS:,} characters. Put one row on each line."
                    )
                yield line
        except UnicodeError:
            raise FairattnError(f"{path} is not UTF-8, UTF-16 or Windows-1252 throughout. Save it as UTF-8.") from None


def split_line(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return line.rstrip("\n").split(delimiter)


def records(
    lines: Iterator[str], delimiter: str, width: int, path: Path, line_number: int, *, quoted: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each record with its line number. A quote that does not enclose a whole field is text."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    put_back: deque[str] = deque()
    used: list[str] = []
    warned = False

    def take() -> str | None:
        return put_back.popleft() if put_back else next(lines, None)

    def continuing() -> Iterator[str]:
        yield used[0]
        while (line := take()) is not None:
            used.append(line)
            yield line

    while (first := take()) is not None:
        used[:] = [first]
        fields = first.rstrip("\n").split(delimiter)
        if quoted and '"' in first:
            try:
                parsed = next(csv.reader(continuing(), delimiter=delimiter, skipinitialspace=True, strict=True))
            except csv.Error:
                parsed = None
            if parsed is not None and len(used) > 1:
                rows_alone = all(line.count(delimiter) == width - 1 for line in used) and width > 1
                if rows_alone and (delimiter == "\t" or len(parsed) != width):
                    parsed = None
                elif rows_alone and not warned:
                    warned = True
                    warn(
                        f"{path}, lines {line_number} to {line_number + len(used) - 1}, are read as one row with a "
                        'quoted text, but each could be a row with a lone quote. If so, write those quotes as "" '
                        "inside a quoted field."
                    )
            if parsed is None:
                put_back.extendleft(reversed(used[1:]))
                del used[1:]
                fields = fields if len(fields) == width else _with_lone_quotes(first, delimiter, width) or fields
            else:
                fields = parsed
        yield line_number, fields
        line_number += len(used)


def _with_lone_quotes(line: str, delimiter: str, width: int) -> list[str] | None:
    """Split a line whose quoted field holds both delimiters and quotes that were not doubled."""
    fields: list[str] = []
    is_open = False
    for piece in line.rstrip("\n").split(delimiter):
        if is_open:
            fields[-1] += delimiter + piece
        else:
            fields.append(piece)
        field = fields[-1].strip()
        is_enclosed = len(field) > 1 and field[0] == field[-1] == '"'
        is_open = field.startswith('"') and not is_enclosed
        if is_enclosed:
            fields[-1] = field[1:-1].replace('""', '"')
    return fields if len(fields) == width and not is_open else None
