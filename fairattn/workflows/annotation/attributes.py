"""What a sheet asks: attributes, each with the values that may be answered."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairattn.data.values import class_key, column_key, tidy
from fairattn.errors import FairattnError, listing

CANNOT_TELL = "cannot tell"
_SPELLINGS = (CANNOT_TELL, "cannot_tell", "can't tell", "can\u2019t tell")
_EXAMPLE = "--attribute sex=female,male (in Python, {'sex': ['female', 'male']})"

Attributes = dict[str, list[str]]


def answer_key(cell: Any) -> str:
    """What an answer has in common with its value, in any letter case and after a spreadsheet saved it."""
    key = class_key("" if cell is None else str(cell).strip().removeprefix("'"))
    return CANNOT_TELL if key in _SPELLINGS else key


def typed_attributes(texts: Sequence[str]) -> Attributes:
    """From NAME=A,B."""
    parts = [text.partition("=") for text in texts]
    if len({name for name, _, _ in parts}) < len(parts):
        raise FairattnError(f"An attribute is named twice. List all its values at once, as in {_EXAMPLE}.")
    return {name: values.split(",") for name, _, values in parts}


def checked_attributes(given: Any, taken: Sequence[str]) -> Attributes:
    """`taken` are the sheet's other columns."""
    if not (isinstance(given, Mapping) and given):
        raise FairattnError(f"Say what to annotate, as in {_EXAMPLE}.")
    attributes: Attributes = {}
    for title, listed in given.items():
        name = tidy(str(title))
        values = listed.split(",") if isinstance(listed, str) else listed
        values = [tidy(str(value)) for value in values if answer_key(value) not in ("", CANNOT_TELL)]
        if not name or len(values) < 2:
            raise FairattnError(f"The attribute {name!r} needs a name and two values or more, as in {_EXAMPLE}.")
        if len(set(map(answer_key, values))) < len(values):
            raise FairattnError(f"Two of the values {listing(values)} of {name!r} read the same. List each once.")
        if column_key(name) in map(column_key, (*taken, *attributes)):
            raise FairattnError(f"The sheet already has a column {name!r}. Give the attribute another name.")
        attributes[name] = values
    return attributes
