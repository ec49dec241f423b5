"""Whether a target's cells are classes or lists of labels. Where that is in doubt, the user says which."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from fairattn.data.values import as_number, class_key
from fairattn.errors import FairattnError, listing
from fairattn.support.columns import MISSING_MARKS, WITHHELD_MARKS, is_blank_mark
from fairattn.support.lists import BRACKETS, SPACE, USUAL_SEPARATORS, Votes, are_lists, is_list, items_of

_FEWEST_ODD_LISTS = 3
_JOINT = re.compile(r"\s*[^\w\s]+\s*|\s+")
_SHARE = re.compile(r"0\.0*[1-9]")
_RECORD = re.compile(r"""\{\s*["'][^"']*["']\s*:""")
_ONE_CLASS = "Give a column with each row's class, such as the majority's. If every value is a label, set "

Option = tuple[str, str]  # that names a separator, and its value for none


def separator_of(cells: Collection[Any], column: str, option: Option = ("data.separator=", "false")) -> str | None:
    """From the different `hashable` cells of a target. None where they are classes, whatever their names hold."""

    def refuse(examples: list[Any], cause: str, fix: str) -> None:
        if examples:
            example = listing([min(str(list(cell) if isinstance(cell, tuple) else cell) for cell in examples)])
            keep = f"If each cell is one class, set {''.join(option)}"
            raise FairattnError(f"The target {column!r} {cause}, as in {example}. {fix}. {keep}.")

    filled = [cell for cell in cells if cell is not None and cell not in WITHHELD_MARKS]
    records = [cell for cell in filled if any(map(_RECORD.search, items_of(cell)))]
    refuse(records, "holds nested records", "Give a column with each row's class, or its list of labels")
    votes = [cell for cell in filled if isinstance(cell, Votes)]
    refuse(votes, "holds the votes of annotators who disagree", _ONE_CLASS + option[0] + BRACKETS)

    texts = sorted(cell for cell in filled if not is_list(cell))
    numbers = list(map(as_number, _without_marks(texts)))
    are_numbers = not any(isinstance(number, str) for number in numbers)
    if are_lists(filled) or (not texts and are_places(list(map(items_of, filled)))):
        separator = BRACKETS
    elif are_numbers and all(float(str(number)) % 0.5 == 0 for number in numbers):
        return None  # such as half stars, 4,5 or 4.5
    elif not (separator := next((usual for usual in USUAL_SEPARATORS if _joins(texts, usual)), "")):
        for joint, joined in _other_joints([] if are_numbers else texts).items():
            refuse(joined, f"seems to join labels with {joint!r}", f"If so, set {option[0]}{joint!r}")
        return None
    if separator == ",":
        doubtful = [text for text in texts if "," in text] if are_numbers else _one_name(texts)
        fix = f"Split at every comma with {option[0]}',', or write the lists as JSON"
        refuse(doubtful, "is ambiguous: a comma may join two labels, or be part of a name or a number", fix)
    lists = {cell: items_of(cell, separator) for cell in filled}
    told = {cell: _without_marks(items) for cell, items in lists.items()}
    repeating = [cell for cell, items in told.items() if len(set(items)) < len(items) or any(map(_SHARE.match, items))]
    if len(repeating) > len(lists) / 10 and not are_places(list(lists.values())):
        refuse(repeating, "lists votes or scores, and not labels", _ONE_CLASS + option[0] + repr(separator))
    return separator


def _without_marks(items: list[str]) -> list[str]:
    return [item for item in items if item.casefold() not in MISSING_MARKS]


def _joins(texts: list[str], separator: str) -> bool:
    """Short lists may be padded, as in joy;NA;NA."""
    unpadded = [separator.join(_without_marks(items_of(text, separator))) for text in texts]
    return joins_labels(texts + unpadded, separator)


def are_places(lists: list[list[str]]) -> bool:
    """Whether each list has a place for every label, which holds 1, 0, or a mark for not known."""
    items = {class_key(item) for item in set().union(*lists) if item and not is_blank_mark(class_key(item))}
    return items == {"0", "1"} and len(set(map(len, lists))) == 1 and len(lists[0]) > 1


def joins_labels(texts: list[str], separator: str) -> bool:
    """A label also occurs alone or in other company. The halves of a name such as "Food, Drink" do not."""
    parts = {frozenset(items_of(text.casefold(), separator)) for text in texts}
    company = Counter(item for items in parts for item in items)
    alone = {item for items in parts if len(items) == 1 for item in items}
    lists = [items for items in parts if len(items) > 1 and all(company[item] > 1 for item in items)]
    return any(items <= alone for items in lists) or (len(lists) >= 10 and (separator != "," or bool(alone)))


def _one_name(texts: list[str]) -> list[str]:
    """Those with halves that never part, though other cells join labels with commas."""
    parts = {text: set(items_of(text.casefold(), ",")) for text in texts}
    places = {item: tuple(text for text in texts if item in parts[text]) for item in set().union(*parts.values())}
    return [text for text in texts if len({places[item] for item in parts[text]}) < len(parts[text])]


def _other_joints(texts: list[str]) -> dict[str, list[str]]:
    known, joints = set(texts), dict[str, list[str]]()
    for text in texts:
        for joint in set(_JOINT.findall(text)):
            if len(parts := set(text.split(joint))) > 1 and parts <= known:
                joints.setdefault(joint.strip() or SPACE, []).append(text)
    return {joint: joined for joint, joined in joints.items() if len(joined) >= _FEWEST_ODD_LISTS}
