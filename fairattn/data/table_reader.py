"""The one reader of users' tables: CSV, TSV, JSONL, Parquet and xlsx, a row at a time."""

import csv
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from fairattn.data import delimited
from fairattn.data.values import column_key, is_empty, tidy
from fairattn.errors import FairattnError, first_line, listing, suggestion

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".txt")
MAX_UNPACKED_BYTES = 2 * 2**30
_HEADER_SEARCH_ROWS = 50
_DELIMITERS = ",;\t|"

Rows = Iterator[tuple[int, Sequence[Any]]]


def is_table(path: Path) -> bool:
    return path.name.casefold().removesuffix(".gz").endswith(SUFFIXES) and not path.name.startswith((".", "~$"))


class Table:
    """Columns are found whatever their case and spacing. `expected` names help to find the header below a title."""

    def __init__(self, path: Path, expected: Sequence[str] = (), *, quoted: bool = True) -> None:
        self.path = path
        self._expected = {column_key(name) for name in expected}
        if not path.is_file():
            problem = "is a folder" if path.is_dir() else "does not exist"
            raise FairattnError(f"{path} {problem}. Give the path of a CSV, TSV, JSONL, Parquet or xlsx file.")
        with self._reading():
            with delimited.open_bytes(path) as file:
                magic = file.read(4)
            if magic == b"PAR1":
                header, self._rows = self._parquet()
            elif magic == b"PK\x03\x04":
                header, self._rows = self._workbook()
            elif magic == b"\xd0\xcf\x11\xe0":
                raise FairattnError(f"{path} is an old or a locked Excel file. Save it as xlsx or CSV, unlocked.")
            else:
                header, self._rows = self._text(quoted)
        self.columns = ["" if name is None else tidy(str(name)) for name in header]

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.columns)

    def rows(self, names: Sequence[str]) -> Iterator[list[Any]]:
        """The named cells of each row that is not blank."""
        places = [self._place(name) for name in names]
        width = len(self.columns)
        with self._reading():
            for number, row in self._rows():
                if all(map(is_empty, row)):
                    continue
                if len(row) > width and not all(map(is_empty, row[width:])):
                    raise FairattnError(
                        f"{self.path}, line {number}, has {len(row)} fields and the header has {width}, so it is "
                        "ambiguous which is which. Put quotes around a field that holds the separator."
                    )
                cells = [row[place] if place < len(row) else None for place in places]
                if any(isinstance(cell, str) and len(cell) > delimited.MAX_FIELD_CHARACTERS for cell in cells):
                    raise FairattnError(
                        f"{self.path}, line {number}, has a field of more than {delimited.MAX_FIELD_CHARACTERS:,} "
                        "characters. Shorten it."
                    )
                yield cells

    def _place(self, name: str) -> int:
        places = [place for place, column in enumerate(self.columns) if column_key(column) == column_key(name)]
        exact = [place for place in places if self.columns[place] == name]
        if len(places) == 1 or len(exact) == 1:
            return (exact or places)[0]
        if places:
            raise FairattnError(
                f"{self.path} has {len(places)} columns named {name!r}, which is ambiguous. Rename one."
            )
        raise FairattnError(f"{self.path} has no column {name!r}. {suggestion(name, filter(None, self.columns))}")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FairattnError:
            raise
        except (
            OSError,
            EOFError,
            ValueError,
            KeyError,
            SyntaxError,  # broken XML in a workbook
            RecursionError,
            csv.Error,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise FairattnError(
                f"Cannot read {self.path} as a table: {first_line(error)}. Export or download it again."
            ) from error

    def _header(self, rows: Sequence[Sequence[Any]]) -> tuple[tuple[int, int, int], int]:
        """How well the best of the first rows does as a header, and its place."""
        filled = [sum(not is_empty(cell) for cell in row) for row in rows]
        if not any(filled):
            return (0, 0, 0), 0
        found = [len(self._expected & {column_key(cell) for cell in row}) for row in rows]
        usual = max(Counter(count for count in filled if count).items(), key=lambda item: (item[1], item[0]))[0]
        # A title has fewer cells than the rows below it; a header may lack one, above an index.
        is_wide = [
            count >= usual or (1 < count == usual - 1 < len(row)) for count, row in zip(filled, rows, strict=True)
        ]
        first_wide = is_wide.index(True)
        place = found.index(max(found)) if max(found) else first_wide
        alike = sum(len(row) == len(rows[place]) for row in rows[place:]) if filled[place] > 1 else 0
        return (found[place], alike, filled[place]), place

    def _text(self, quoted: bool) -> tuple[Sequence[Any], Callable[[], Rows]]:
        path, encoding = self.path, delimited.encoding_of(self.path)
        top = list(islice(delimited.read_lines(path, encoding), _HEADER_SEARCH_ROWS))
        start = "".join(top).lstrip()[:200].casefold()
        if not start:
            raise FairattnError(f"{path} is empty. Give a table with a header and rows.")
        if start.startswith(("<!doctype", "<html", "<?xml")):
            raise FairattnError(f"{path} is a web page, perhaps an error page saved by a download. Download it again.")
        if start.startswith("{") or "".join(start.split()).startswith("[{"):
            return self._json(encoding, is_array=start.startswith("["))
        split = {mark: [delimited.split_line(line, mark) for line in top] for mark in _DELIMITERS}
        delimiter = max(_DELIMITERS, key=lambda mark: self._header(split[mark])[0])
        if len(split[delimiter][self._header(split[delimiter])[1]]) == 1:
            delimiter = "\t"  # one column: its commas are text
        place = self._header(split[delimiter])[1]
        header = split[delimiter][place]

        def rows() -> Rows:
            lines = islice(delimited.read_lines(path, encoding), place + 1, None)
            return delimited.records(lines, delimiter, len(header), path, place + 2, quoted=quoted)

        return header, rows

    def _json(self, encoding: str, is_array: bool) -> tuple[Sequence[Any], Callable[[], Rows]]:
        def objects() -> Iterator[tuple[int, dict[str, Any]]]:
            lines = delimited.read_lines(self.path, encoding)
            for number, item in enumerate(json.loads("".join(lines)) if is_array else lines, start=1):
                if not is_array and not item.strip():
                    continue
                try:
                    record = item if is_array else json.loads(item)
                except ValueError as error:
                    raise FairattnError(
                        f"{self.path}, line {number}, is not JSON: {first_line(error)}. Put one object on each line."
                    ) from None
                if not isinstance(record, dict):
                    raise FairattnError(f"{self.path}, row {number}, is no JSON object. Give each row as {{...}}.")
                yield number, record

        # A column may start anywhere in the file, as a sensitive one that few rows have does.
        names = dict.fromkeys(name for _, record in objects() for name in record)
        spellings: dict[str, list[str]] = {}
        for name in names:
            spellings.setdefault(column_key(name), []).append(name)

        def cell(record: dict[str, Any], alike: list[str]) -> Any:
            return next((record[name] for name in alike if name in record), None)

        def rows() -> Rows:
            return ((number, [cell(record, alike) for alike in spellings.values()]) for number, record in objects())

        return [alike[0] for alike in spellings.values()], rows

    def _parquet(self) -> tuple[Sequence[Any], Callable[[], Rows]]:
        from pyarrow import parquet

        def rows() -> Rows:
            with parquet.ParquetFile(self.path) as file:
                for batch in file.iter_batches(batch_size=1024):
                    yield from enumerate(zip(*(column.to_pylist() for column in batch.columns), strict=True), start=1)

        return parquet.read_schema(self.path).names, rows

    def _workbook(self) -> tuple[Sequence[Any], Callable[[], Rows]]:
        import openpyxl

        with zipfile.ZipFile(self.path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise FairattnError(f"{self.path} unpacks to more than 2 GB. Save it as CSV or Parquet.")

        @contextmanager
        def sheets() -> Iterator[dict[str, Any]]:
            with self.path.open("rb") as file:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
                yield {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}

        with sheets() as found:
            tops = {name: list(islice(sheet.values, _HEADER_SEARCH_ROWS)) for name, sheet in found.items()}
        headers = {name: self._header(top) for name, top in tops.items()}
        filled = {name: fit[0] for name, (fit, _) in headers.items() if fit[2]}
        if not filled:
            raise FairattnError(f"{self.path} is empty. Give a table with a header and rows.")
        name, *others = (name for name, matches in filled.items() if matches == max(filled.values()))
        if others and (filled[name] or not self._expected):
            raise FairattnError(
                f"{self.path} is ambiguous: the sheets {listing([name, *others])} could each be the table. "
                "Save one of them as a file of its own."
            )
        place = headers[name][1]

        def rows() -> Rows:
            with sheets() as found:
                yield from islice(enumerate(found[name].values, start=1), place + 1, None)

        return tops[name][place], rows
