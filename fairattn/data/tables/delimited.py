"""The records of a CSV or TSV file, read by the csv module."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from fairattn.data.tables.header import find_header
from fairattn.errors import FairattnError, warn
from fairattn.support.text_files import MAX_LINE_CHARACTERS, open_text, read_lines

MAX_FIELD_CHARACTERS = 1_000_000
_DELIMITERS = ",;\t|"
_SAMPLED_LINES = 1000
_WORDS = re.compile(r"[^\W\d]{5}|[^\W\d] +\S")  # more than a marker such as NA or null

Records = Iterator[tuple[int, list[str]]]


def _numbered(reader: Any) -> Records:
    line = 1
    for record in reader:
        yield line, record
        line = reader.line_num + 1


def read(
    path: Path, encoding: str, start: str, expected: set[str], quoted: bool
) -> tuple[list[list[str]], Callable[[], Records]]:
    """The rows down to the header, and a way to read those below it, each with the line on which it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_CHARACTERS))
    sample = list(islice(io.StringIO(start[:MAX_FIELD_CHARACTERS]), _SAMPLED_LINES))

    def trial(delimiter: str) -> tuple[tuple[int, int, int], dict[str, Any], list[list[str]], int]:
        is_spaced = re.search(rf'[{delimiter}] +"[^"\n{delimiter}]', start[:MAX_FIELD_CHARACTERS]) is not None
        dialect: dict[str, Any] = {"delimiter": delimiter, "skipinitialspace": is_spaced}
        lines, rows = zip(*_numbered(csv.reader(sample, **dialect)), strict=True)
        header, ends = find_header(rows, expected), [*lines[1:], len(sample) + 1]
        # By lines and not by rows, or the commas inside a few long texts would outvote the separator.
        below = range(header.place, len(rows)) if header.names > 1 else ()
        alike = sum(ends[n] - lines[n] for n in below if len(rows[n]) == len(rows[header.place]) or n == len(rows) - 1)
        return (header.expected_names, alike, header.names), dialect, list(rows[: header.place + 1]), ends[header.place]

    _, dialect, top, first = max(map(trial, _DELIMITERS), key=lambda tried: tried[0])
    if len(top[-1]) == 1:
        _, dialect, top, first = trial("\t")  # one column: its commas are text
    body = _Body(path, encoding, dialect if quoted else dialect | {"quoting": csv.QUOTE_NONE}, first, len(top[-1]))
    problem = cache(body.problem)
    return top, lambda: body.line_by_line(found) if quoted and (found := problem()) else body.records()


class _Body:
    def __init__(self, path: Path, encoding: str, dialect: dict[str, Any], first_line: int, width: int) -> None:
        self.path, self.encoding, self.dialect, self.first_line, self.width = path, encoding, dialect, first_line, width

    def _lines(self) -> Iterator[str]:
        return islice(read_lines(self.path, self.encoding), self.first_line - 1, None)

    def records(self) -> Records:
        reader, line = csv.reader(self._lines(), **self.dialect), self.first_line
        try:
            for record in reader:
                yield line, record
                line = self.first_line + reader.line_num
        except csv.Error:
            raise self._too_long(line) from None

    def _too_long(self, line: int) -> FairattnError:
        return FairattnError(
            f"{self.path}, line {line}, has a field of more than {MAX_FIELD_CHARACTERS:,} characters, a row of "
            f"more than {MAX_LINE_CHARACTERS:,}, or a quote that is never closed. Shorten it, or close the quote."
        )

    def _may_hold_quotes(self) -> bool:
        """A block without a line's end stops the search, so that an endless line is not read to its end."""
        with open_text(self.path, self.encoding) as file:
            blocks = iter(partial(file.read, MAX_FIELD_CHARACTERS), "")
            return any('"' in block or "\n" not in block for block in blocks)

    def problem(self) -> str | None:
        """Why the file is not quoted as the standard says, if it is not."""
        if not self._may_hold_quotes():
            return None
        begins, row, size, doubtful = self.first_line, list[str](), 0, ""

        def lines() -> Iterator[str]:
            nonlocal size
            for line in self._lines():
                row.append(line)
                if (size := size + len(line)) > MAX_LINE_CHARACTERS:
                    raise csv.Error("row larger than its limit")
                yield line

        try:
            for _ in csv.reader(lines(), strict=True, **self.dialect):
                if min(len(row), self.width) > 1 and not doubtful and self._could_be_rows(row):
                    doubtful = f"lines {begins} to {begins + len(row) - 1}"
                begins, size = begins + len(row), 0
                row.clear()
        except csv.Error as error:
            if "limit" in str(error):
                raise self._too_long(begins) from None
            return (
                f"{self.path}, line {begins}, opens a quote that does not end with its field, so the rows are "
                'ambiguous. Put the whole field in quotes, and write each quote inside it as "".'
            )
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

    def _alone(self, line: str) -> list[str] | None:
        """The line as a whole row, if it is one, with or without heed to its quotes."""
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
            try:
                fields = next(csv.reader([line], strict=True, quoting=quoting, **self.dialect))
            except csv.Error:
                continue
            if len(fields) == self.width or not line.strip():
                return fields
        return None

    def line_by_line(self, problem: str) -> Records:
        """Programs that join cells without quoting leave lone quotes. Only if every line is a row is that plain."""
        for number, line in enumerate(self._lines(), self.first_line):
            if (fields := self._alone(line)) is None:
                raise FairattnError(problem)
            yield number, fields
