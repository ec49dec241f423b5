"""From cells to classes and groups, saying whatever is merged, missing or no class at all."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median_high

import numpy as np

from fairattn.data.bins import binned
from fairattn.data.cells import without_unknown
from fairattn.data.config import DataConfig
from fairattn.data.splits.names import names_a_split
from fairattn.data.splits.parts import Part
from fairattn.data.values import as_number, class_key, in_order, tidy, unify, unwrapped
from fairattn.errors import FairattnError, listing, warn
from fairattn.support.columns import MAX_CLASSES, MISSING_MARKS

MANY_GROUPS = 20
_NO_LABEL = {*MISSING_MARKS, "-1", "-100", "-99", "-999", "unlabeled", "unlabelled", "unk", "missing", "tbd", "hidden"}
_NO_LABEL |= {"inf", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}  # what a failed formula leaves


def unify_parts(parts: Mapping[str, Part], config: DataConfig | None = None) -> dict[str, Part]:
    """Each label and group in one spelling throughout, or as its bin."""
    folders = config is not None and config.name == "folder" and not config.targets
    labels = _named([part.labels for part in parts.values()], config.target if config else None, config, folders)
    sensitive: dict[str, dict[str, np.ndarray]] = {name: {} for name in parts}
    for column in dict.fromkeys(column for part in parts.values() for column in part.sensitive):
        having = [name for name, part in parts.items() if column in part.sensitive]
        unknown = config.unknown if config else ()
        named = _named([without_unknown(parts[name].sensitive[column], unknown) for name in having], column, config)
        for name, values in zip(having, named, strict=True):
            sensitive[name][column] = values
        groups = set().union(*named) - {None}
        if len(groups) > MANY_GROUPS and not any(isinstance(as_number(group), str) for group in groups):
            warn(
                f"Each of the {len(groups):,} numbers in {column!r} is a group of its own. If it is a measurement, "
                f"cut it into ranges, as in data.bins.{column}=[30,50]."
            )
    return {
        name: replace(part, labels=column, sensitive=sensitive[name])
        for (name, part), column in zip(parts.items(), labels, strict=True)
    }


def _named(
    columns: list[np.ndarray], title: str | None, config: DataConfig | None, are_folders: bool = False
) -> list[np.ndarray]:
    columns = list(map(unwrapped, columns))
    if config is not None and title is not None and (edges := config.edges_of(title)):
        return [binned(column, edges, title) for column in columns]
    unified = unify(*columns)
    pairs = [set(zip(map(str, column), names, strict=True)) for column, names in zip(columns, unified, strict=True)]
    if are_folders:  # two that lie side by side were made to differ
        apart = {name for held in pairs for name, count in Counter(name for _, name in held).items() if count > 1}
        for column, names in zip(columns, unified, strict=True):
            names[:] = [
                tidy(cell) if name and name in apart else name for cell, name in zip(column, names, strict=True)
            ]
        pairs = [{pair for pair in held if pair[1] not in apart} for held in pairs]
    spellings: dict[str, set[str]] = {}
    for cell, name in set().union(*pairs):
        if name is not None:
            spellings.setdefault(name, set()).add(tidy(cell))
    if merges := [f"{listing(sorted(cells), 4)} as {name!r}" for name, cells in spellings.items() if len(cells) > 1]:
        more = f"; and {len(merges) - 4:,} more" if len(merges) > 4 else ""
        where = repr(title) if title else "the labels"
        warn(
            f"In {where}, spellings are merged: {'; '.join(sorted(merges)[:4])}{more}. "
            "If they mean different things, rename them."
        )
    return unified


def class_named(typed: str, classes: Sequence[str]) -> str | None:
    """The class that is spelled so, or else the one that is but for case and the form of a number."""
    if typed in classes:
        return typed
    return next((name for name in classes if class_key(name) == class_key(typed)), None)


def are_withheld(part: Part, known: set[str]) -> bool:
    """A public test split often has no labels, or one mark in their place."""
    labels = set(part.labels) - {None}
    return len(labels) <= 1 and all(
        label not in known and (label.casefold() in _NO_LABEL or names_a_split(label)) for label in labels
    )


def check_classes(train: Part, config: DataConfig) -> None:
    counts = Counter(train.labels)
    classes = in_order(counts)
    column = f"The target {config.target!r}" if config.target else "The label"
    if len(classes) < 2:
        values = f"a single class, {listing(classes)}," if classes else "no values"
        raise FairattnError(
            f"{column} has {values} in the training rows. Choose one with two classes or more: --target or data.target."
        )
    if config.target and not config.classes and not config.edges_of(config.target):
        _check_are_no_shares(classes, config.target)
    if len(classes) > MAX_CLASSES or (len(classes) > 20 and len(classes) > len(train) / 2):
        raise FairattnError(
            f"{column} has {len(classes):,} different values in {len(train):,} rows, so it looks like an ID or a "
            f"measurement. Choose a column of classes (at most {MAX_CLASSES:,}) with --target or data.target, or cut "
            f"numbers into ranges with data.bins.{config.target or 'COLUMN'}=[30,50]."
        )
    marks = [name for name in classes if name.casefold() in _NO_LABEL]
    if marks and len(classes) > 2 and not config.classes:
        others = [name for name in classes if name not in marks]
        fix = f", or set data.classes=[{','.join(others)}]" if len(others) <= 8 else ""
        warn(
            f"{column} is {listing(marks)} in {sum(map(counts.__getitem__, marks)):,} rows, and that counts as a "
            f"class of its own. If it means that a row has no label, empty those cells{fix}."
        )
    lone = [name for name in classes if counts[name] == 1 and name not in marks]
    if lone and not config.classes and median_high(counts.values()) >= 10:
        warn(
            f"{column} is {listing(lone, 6)} in one row only, and that counts as a class. If the row is a total, a "
            "second line of the header or a typing error, delete or correct it."
        )


def are_shares(values: Sequence[str]) -> bool:
    """Such as the share of raters who found a text toxic."""
    numbers = list(map(as_number, values))
    return len(values) > 2 and all(isinstance(number, int | float) and 0 <= number <= 1 for number in numbers)


def _check_are_no_shares(classes: list[str], target: str) -> None:
    if are_shares([name for name in classes if name.casefold() not in MISSING_MARKS]):
        raise FairattnError(
            f"The target {target!r} holds shares or scores such as {listing(classes[1:], 3)}, and not classes. Give "
            f"the threshold from which a row is positive, as in data.bins.{target}=0.5, or list them in data.classes."
        )
