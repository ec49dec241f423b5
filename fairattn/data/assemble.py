"""From a source's parts to checked splits: labels by name, missing splits made, bad rows counted."""

from collections import Counter
from dataclasses import replace

import numpy as np

from fairattn.console import progress
from fairattn.data.config import DataConfig
from fairattn.data.images import BrokenImageError
from fairattn.data.splits import SPLITS, Part, Split, Splits
from fairattn.data.values import class_key, in_order, unify
from fairattn.errors import FairattnError, listing, suggestion, warn

MAX_CLASSES = 25_000


def assemble(parts: dict[str, Part], config: DataConfig) -> Splits:
    dropped: Counter[str] = Counter()
    parts = {name: usable_rows(part, name, dropped) for name, part in unify_parts(parts).items()}
    _check_chosen_classes(parts["train"], config)
    parts = {name: of_classes(part, config) for name, part in parts.items()}
    _check_classes(parts["train"], config)
    parts = _with_all_splits(parts, config)
    parts["train"] = _thinned(parts["train"], config)
    classes = in_order(label for part in parts.values() for label in part.labels)
    splits = {}
    for name in SPLITS:
        part = _limited(parts[name], config)
        if config.skip_broken_images:
            part = without_broken_images(part, name, dropped)
        if not len(part):
            raise FairattnError(f"The {name} split has no rows with a label. Add rows, or give a file for each split.")
        splits[name] = as_split(part, classes)
    if unseen := [classes[code] for code in sorted(set(range(len(classes))) - set(splits["train"].labels))]:
        fix = "Raise data.limit" if config.limit else "Check the spelling of the labels, or add training rows"
        raise FairattnError(f"The training split has no rows of the class {listing(unseen)}. {fix}.")
    if absent := [name for name in config.sensitive if not any(name in part.sensitive for part in parts.values())]:
        raise FairattnError(f"No split has the sensitive column {listing(absent)}. Correct or empty data.sensitive.")
    positive = _positive(classes, config)
    return Splits(splits["train"], splits["validation"], splits["test"], tuple(classes), positive, dict(dropped))


def unify_parts(parts: dict[str, Part]) -> dict[str, Part]:
    labels = dict(zip(parts, unify(*(part.labels for part in parts.values())), strict=True))
    sensitive: dict[str, dict[str, np.ndarray]] = {name: {} for name in parts}
    for column in dict.fromkeys(column for part in parts.values() for column in part.sensitive):
        having = [name for name, part in parts.items() if column in part.sensitive]
        for name, values in zip(having, unify(*(parts[name].sensitive[column] for name in having)), strict=True):
            sensitive[name][column] = values
    return {name: replace(part, labels=labels[name], sensitive=sensitive[name]) for name, part in parts.items()}


def usable_rows(part: Part, name: str, dropped: Counter[str]) -> Part:
    labelled = np.flatnonzero([label is not None for label in part.labels])
    if missing := len(part) - len(labelled):
        dropped[f"{name} rows without a label"] = missing
        warn(f"{missing:,} of the {len(part):,} {name} rows have no label and are left out.")
    return part.select(labelled) if missing else part


def _check_chosen_classes(train: Part, config: DataConfig) -> None:
    known = in_order(train.labels)
    for name in config.classes:
        if class_key(name) not in map(class_key, known):
            raise FairattnError(f"data.classes names {name!r}, which is no class. {suggestion(name, known)}")
    if config.imbalance > 1 and not config.classes:
        raise FairattnError("data.imbalance needs data.classes, with the majority first, such as data.classes=[3,6].")


def of_classes(part: Part, config: DataConfig) -> Part:
    wanted = set(map(class_key, config.classes))
    return part.select(np.flatnonzero([label.casefold() in wanted for label in part.labels])) if wanted else part


def _thinned(train: Part, config: DataConfig) -> Part:
    """The first of data.classes whole, and at most 1 / data.imbalance as many rows of each other class."""
    if config.imbalance == 1:
        return train
    keys, random = np.array([label.casefold() for label in train.labels]), np.random.default_rng(config.seed)
    majority, *others = (np.flatnonzero(keys == key) for key in dict.fromkeys(map(class_key, config.classes)))
    most = max(1, round(len(majority) / config.imbalance))
    return train.select(np.sort(np.concatenate([majority, *(random.permutation(rows)[:most] for rows in others)])))


def as_split(part: Part, classes: list[str]) -> Split:
    code_of = {label: code for code, label in enumerate(classes)}
    labels = np.array([code_of[label] for label in part.labels], dtype=np.int64)
    sensitive = {name: column for name, column in part.sensitive.items() if any(v is not None for v in column)}
    return Split(part.inputs, part.ids, labels, sensitive)


def _check_classes(train: Part, config: DataConfig) -> None:
    classes = in_order(train.labels)
    column = f"The target {config.target!r}" if config.target else "The label"
    if len(classes) < 2:
        found = f"a single class, {listing(classes)}," if classes else "no values"
        raise FairattnError(f"{column} has {found} in the training rows. Choose a target with two classes or more.")
    if len(classes) > MAX_CLASSES or (len(classes) > 20 and len(classes) > len(train) / 2):
        raise FairattnError(
            f"{column} has {len(classes):,} different values in {len(train):,} rows, so it looks like an ID or a "
            f"measurement. Choose a column of classes (at most {MAX_CLASSES:,})."
        )


def _with_all_splits(parts: dict[str, Part], config: DataConfig) -> dict[str, Part]:
    shares = {"validation": config.validation_share, "test": config.test_share}
    if config.split == "random":
        parts, shares = {"train": Part.join(list(parts.values()))}, {"validation": 0.2, "test": 0.3}
    elif "test" in parts and not len(parts["test"]):  # a public test split often has its labels withheld
        parts = {name: part for name, part in parts.items() if name != "test"}
    shares = {name: share for name, share in shares.items() if name not in parts}
    if not shares:
        return parts
    # By class only: the sensitive column must not decide which rows are trained on.
    whole, random = parts["train"], np.random.default_rng(config.seed)
    codes = np.unique(whole.labels.astype(str), return_inverse=True)[1]
    destination = np.full(len(whole), "train", dtype=object)
    order = random.permutation(len(whole))
    order = order[np.argsort(codes[order], kind="stable")]
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        size = len(rows)
        for name, share in shares.items():
            count = min(max(1, round(share * size)), len(rows) - 1)
            destination[rows[:count]], rows = name, rows[count:]
    return parts | {name: whole.select(np.flatnonzero(destination == name)) for name in ("train", *shares)}


def _limited(part: Part, config: DataConfig) -> Part:
    if config.limit is None or len(part) <= config.limit:
        return part
    return part.select(np.sort(np.random.default_rng(config.seed).permutation(len(part))[: config.limit]))


def without_broken_images(part: Part, name: str, dropped: Counter[str]) -> Part:
    if part.inputs.kind != "image":
        return part
    readable = np.ones(len(part), dtype=bool)
    with progress(f"checking {name} images", len(part)) as advance:
        for row in range(len(part)):
            try:
                part.inputs.get(row, size=8)
            except BrokenImageError:
                readable[row] = False
            advance(row + 1)
    if not readable.all():
        dropped[f"broken {name} images"] = int((~readable).sum())
        warn(f"{(~readable).sum():,} broken {name} images are left out: {listing(part.ids[~readable])}.")
    return part.select(np.flatnonzero(readable))


def _positive(classes: list[str], config: DataConfig) -> str | None:
    if config.positive is not None:
        for label in classes:
            if label.casefold() == class_key(config.positive):
                return label
        raise FairattnError(f"data.positive is {config.positive!r}, which is no class. Choose from {listing(classes)}.")
    if len(classes) > 2:
        return None
    if classes not in (["0", "1"], ["-1", "1"]) and config.sensitive:
        warn(f"Equal opportunity takes {classes[1]!r} as the positive class. Set data.positive to choose.")
    return classes[1]
