"""The rows of a JSON file: an object on each line, a list of objects, or any layout that pandas writes."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fairattn.data.tables.delimited import Records
from fairattn.data.values import column_key
from fairattn.errors import FairattnError
from fairattn.support.lists import Votes
from fairattn.support.text_files import open_text, read_lines

MAX_UNPACKED_CHARACTERS = 100_000_000  # of a document, which is read whole


def read(path: Path, encoding: str, start: str) -> tuple[list[list[str]], Callable[[], Records]]:
    """The header as the only top row, and a way to read the rows with their numbers."""
    is_lines = start.lstrip().startswith("{") and re.search(r"\}\s*\n\s*\{", start)
    whole = None if is_lines else _document(path, encoding)
    voted: set[str] = set()  # the fields in which some row has a value twice; the first reading finds them

    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, record in _lines(path, encoding) if whole is None else enumerate(whole, start=1):
            if not isinstance(record, dict):
                raise FairattnError(f"{path}, row {number}, is no JSON object. Give each row as {{...}}.")
            is_nested = any(type(cell) in (dict, list) for cell in record.values())
            yield number, _flat(record, voted) if is_nested else record

    # A column may start anywhere in the file, as a sensitive one that few rows have does.
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for _, record in objects() for name in record):
        spellings.setdefault(column_key(name), []).append(name)
    for key in [key for key in spellings if f"{key}.choices" in spellings]:  # Label Studio's one choice, or several
        spellings[key] += spellings.pop(f"{key}.choices")
    header = [first for first, *_ in spellings.values()]
    usual = {name: alike[0] for alike in spellings.values() for name in alike}

    def rows() -> Records:
        for number, record in objects():
            if len(usual) > len(header):
                record = {usual[name]: cell for name, cell in reversed(record.items())}
            yield number, list(map(record.get, header))

    return [header], rows


def _flat(record: dict[str, Any], voted: set[str], above: str = "") -> dict[str, Any]:
    """Nested fields as data.text. A list of objects gives each field's values, once each, as Label Studio needs."""
    fields: dict[str, Any] = {}
    for name, cell in record.items():
        if isinstance(cell, dict):
            fields |= _flat(cell, voted, f"{above}{name}.")
        elif cell and isinstance(cell, list) and all(isinstance(item, dict) for item in cell):
            items = [_flat(item, voted, f"{above}{name}.") for item in cell]
            for key in dict.fromkeys(key for item in items for key in item):
                values = [item[key] for item in items if key in item]
                spread = [part for value in values for part in (value if isinstance(value, list | Votes) else [value])]
                different = list({repr(part): part for part in spread}.values())
                if len(different) < len(spread):
                    voted.add(key)
                is_disputed = key in voted and any(value != values[0] for value in values)
                fields[key] = different[0] if len(different) == 1 else Votes(different) if is_disputed else different
        else:
            fields[above + name] = cell
    return fields


def _parsed(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise FairattnError(
            f"{path}, line {first_line + error.lineno - 1}, is not JSON: {error.msg}. Give one object on each line, "
            "or one list of them."
        ) from None


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, Any]]:
    numbered = enumerate(read_lines(path, encoding), start=1)
    return ((number, _parsed(line, path, number)) for number, line in numbered if line.strip())


def _document(path: Path, encoding: str) -> list[Any]:
    most = max(MAX_UNPACKED_CHARACTERS, path.stat().st_size)
    with open_text(path, encoding) as file:
        text = file.read(most + 1)
    if len(text) > most:
        raise FairattnError(f"{path} unpacks to more than {most:,} characters. Unpack it, or save it as JSONL.")
    if isinstance(content := _parsed(text, path, 1), list):
        return content
    values = list(content.values())
    if isinstance(content.get("columns"), list) and isinstance(content.get("data"), list):
        return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]
    if all(isinstance(value, dict) for value in values):
        if all(key.isdigit() for key in content):
            return values
        index = dict.fromkeys(key for column in values for key in column)
        return [{name: column.get(key) for name, column in content.items()} for key in index]
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) == 1 and lists[0] and all(isinstance(row, dict) for row in lists[0]):
        return lists[0]
    if len(lists) == len(values):
        return [dict(zip(content, row, strict=True)) for row in zip(*values, strict=True)]
    return [content]
