"""The one place that says which file, folder or cell names a split."""

import re
from collections.abc import Iterable

from fairattn.data.splits.parts import SPLITS
from fairattn.data.vocabulary import words_of

_USUAL = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing"),
}
_SPELLINGS = {
    "train": "train|training|trn",
    "validation": "val|valid|validate|validating|validation|dev|devel|development",
    "test": "test|testing|tst",
    "held out": "eval|evaluate|evaluation|holdout|heldout",  # the test split, unless another name says so
}
_GLUED = "(?:s|sets?|data|dataset|split|images?|imgs?|files?|samples?|rows)?"


def usual_split(word: str) -> str | None:
    return next((split for split, words in _USUAL.items() if word.casefold() in words), None)


def _meaning(name: str) -> tuple[str, int] | None:
    """The split, and how loosely the name says it: alone, as one of its words, or in another spelling."""
    if split := usual_split(name.strip()):
        return split, 0
    words = words_of(name)
    usual = {split for word in words if (split := usual_split(word))}
    spelled = {key for key, forms in _SPELLINGS.items() for word in words if re.fullmatch(f"({forms}){_GLUED}", word)}
    meant = usual or spelled
    return (meant.pop(), 1 if usual else 2) if len(meant) == 1 else None


def names_a_split(name: str) -> bool:
    return _meaning(name) is not None


def assign(names: Iterable[str], *, pooled: bool = False) -> dict[str, list[str]]:
    """Each split's names. Only those that say it most plainly count, unless all are `pooled`."""
    by_split: dict[str, dict[str, int]] = {}
    for name in names:
        if meaning := _meaning(name):
            by_split.setdefault(meaning[0], {})[name] = 0 if pooled else meaning[1]
    held_out = by_split.pop("held out", {})
    for name in sorted(held_out, key=lambda name: "eval" in name.casefold()):
        free = next((split for split in ("test", "validation") if split not in by_split), None)
        if free is not None:  # with its shards
            by_split[free] = {other: 0 for other in held_out if words_of(other) == words_of(name)}
            if len(by_split[free]) == len(held_out):
                break
    return {
        split: [name for name, looseness in by_split[split].items() if looseness == min(by_split[split].values())]
        for split in SPLITS
        if split in by_split
    }
