"""The records of a CSV or TSV file, read by the csv module."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fairattn.data.tables.outer_rows import Header, find_header, heads, names_a_target
from fairattn.errors import FairattnError, warn
from fairattn.support.text_files import MAX_LINE_CHARACTERS, read_lines

MAX_FIELD_CHARACTERS = 1_000_000
_SEPARATORS = ",;\t|"
_SAMPLED_LINES = 1000
_WORDS = re.compile(r"[^\W\d]{5}|[^\W\d] +\S")  # more than a marker such as NA or null

Records = Iterator[tuple[int, list[Any]]]


def too_long(path: Path, where: str) -> FairattnError:
    return FairattnError(
        f"{path}, {where}, has a field of more than {MAX_FIELD_CHARACTERS:,} characters, a row of more than "
        f"{MAX_LINE_CHARACTERS:,}, or a quote that is never closed. Shorten it, or close the quote."
    )


class _Top(NamedTuple):
    """The start of a file, as one separator divides it."""

    dialect: dict[str, Any]
    rows: list[list[str]]  # down to the header
    last_line: int  # of the header
    fit: tuple[int, int, int]  # the header's expected names, the lines that are as wide as it, and all its names


def read(
    path: Path, encoding: str, start: str, expected: set[str], quoted: bool
) -> tuple[list[list[str]], Callable[[], Records]]:
    """The rows down to the header, and a way to read those below it, each with the line on which it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    sample = start[:MAX_FIELD_CHARACTERS]
    # csv.Sniffer is misled by titles, short rows and commas in a column's name, so the reader tries each separator.
    top = max((_top(sample, separator, expected) for separator in _SEPARATORS), key=attrgetter("fit"))
    if len(top.rows[-1]) == 1:
        top = _top(sample, "\t", expected)  # one column: its commas are text
    dialect = top.dialect | {"quoting": csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE}
    return top.rows, _Body(path, encoding, dialect, top.last_line + 1, len(top.rows[-1])).records


def _top(sample: str, separator: str, expected: set[str]) -> _Top:
    has_spaced_quotes = re.search(rf'[{separator}] +"[^"\n{separator}]', sample) is not None
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": has_spaced_quotes}
    reader = csv.reader(islice(io.StringIO(sample), _SAMPLED_LINES), **dialect)
    last_lines, rows = zip(*((reader.line_num, row) for row in reader), strict=True)
    header, heights = find_header(rows, expected), np.diff([0, *last_lines])
    # A lone cell above rows that have no header is no title: it names the one column, whose separators are text.
    below_title = rows[header.place :]
    are_names = all(len(cell.split()) <= 3 for cell in below_title[0]) and (header.place > 1 or heads(below_title))
    if len(rows[0]) == 1 and not (header.expected_names or names_a_target(below_title[0]) or are_names):
        header = Header(0, 0, 1)
    # By lines and not by rows, or the commas inside a few long texts would count for more than the separator.
    below = range(header.place, len(rows)) if header.names > 1 else ()
    alike = sum(heights[n] for n in below if len(rows[n]) == len(rows[header.place]) or n == len(rows) - 1)
    fit = header.expected_names, alike, header.names
    return _Top(dialect, list(rows[: header.place + 1]), last_lines[header.place], fit)


@dataclass
class _Body:
    """What lies below the header."""

    path: Path
    encoding: str
    dialect: dict[str, Any]
    first_line: int
    width: int

    def records(self) -> Records:
        if self._misquoted_line is None:
            return self._standard_records()
        return enumerate(map(self._whole_row, self._lines()), self.first_line)

    def _lines(self) -> Iterator[str]:
        return islice(read_lines(self.path, self.encoding), self.first_line - 1, None)

    def _standard_records(self) -> Records:
        reader, line = csv.reader(self._lines(), **self.dialect), self.first_line
        try:
            for record in reader:
                yield line, record
                line = self.first_line + reader.line_num
        except csv.Error:
            raise too_long(self.path, f"line {line}") from None

    @cached_property
    def _misquoted_line(self) -> int | None:
        """The first that is not quoted as the standard says."""
        if self.dialect["quoting"] == csv.QUOTE_NONE or not any('"' in line for line in self._lines()):
            return None
        begins, row, size, doubtful = self.first_line, list[str](), 0, ""

        def lines() -> Iterator[str]:
            nonlocal size
            for line in self._lines():
                row.append(line)
                size += len(line)
                if size > MAX_LINE_CHARACTERS:
                    raise too_long(self.path, f"line {begins}")
                yield line

        try:
            for _ in csv.reader(lines(), strict=True, **self.dialect):
                if min(len(row), self.width) > 1 and not doubtful and self._could_be_rows(row):
                    doubtful = f"lines {begins} to {begins + len(row) - 1}"
                begins, size = begins + len(row), 0
                row.clear()
        except csv.Error as error:
            if "limit" in str(error):
                raise too_long(self.path, f"line {begins}") from None
            return begins
        if doubtful:
            warn(
                f"{self.path}, {doubtful}, are read as one row with a quoted text, but each could be a row with a "
                'lone quote. If so, write those quotes as "" inside a quoted field.'
            )
        return None

    def _could_be_rows(self, lines: list[str]) -> bool:
        """Whether each line has a row's cells, and no words where the last line has a number."""
        rows = [line.split(self.dialect["delimiter"]) for line in lines]
        if {len(row) for row in rows} != {self.width}:
            return False
        numbered = (cells for cells in zip(*rows, strict=True) if cells[-1].strip().isdigit())
        return not any(_WORDS.search(cell) for cells in numbered for cell in cells)

    def _whole_row(self, line: str) -> list[str]:
        """Programs that join cells without quoting leave lone quotes. Only if every line is a row is that plain."""
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
            dialect: dict[str, Any] = self.dialect | {"quoting": quoting}
            with suppress(csv.Error):
                fields = next(csv.reader([line], strict=True, **dialect))
                if len(fields) == self.width or not line.strip():
                    return fields
        raise FairattnError(
            f"{self.path}, line {self._misquoted_line}, opens a quote that does not end with its field, so the rows "
            'are ambiguous. Put the whole field in quotes, and write each quote inside it as "".'
        )
