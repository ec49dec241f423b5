"""MultiNLI (Williams et al. 2018) as the publisher's JSONL, GLUE's TSV or the hub's, with the negation attribute."""

import string
from collections.abc import Iterator

from fairattn.data.builtin import check_columns
from fairattn.data.config import DataConfig
from fairattn.data.sources import frames, hub
from fairattn.data.sources.layout import find, root_of
from fairattn.data.sources.table_files import table_part
from fairattn.data.splits.parts import Part
from fairattn.data.tables.reader import Table
from fairattn.data.values import column_key
from fairattn.errors import FairattnError

HUB_NAME = "nyu-mll/multi_nli"
NEGATIONS = frozenset({"nobody", "no", "never", "nothing"})
# The corpus's test labels are not public, so its two development files serve for validation and test.
_FILES = {"train": "train", "validation": "dev_mismatched", "test": "dev_matched"}
_HUB_ORDER = ("entailment", "neutral", "contradiction")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_NO_GUESSES = DataConfig(name="table", sensitive=("genre",), split_column=False, split_by=False)
_IN_FILES = _NO_GUESSES.model_copy(update={"text": ("sentence1", "sentence2"), "target": "gold_label"})
_ON_THE_HUB = _NO_GUESSES.model_copy(update={"text": ("premise", "hypothesis"), "target": "label"})


def has_negation(hypothesis: str) -> bool:
    return not NEGATIONS.isdisjoint(hypothesis.lower().translate(_NO_PUNCTUATION).split())


def read(config: DataConfig) -> dict[str, Part]:
    check_columns(config, ["negation", "genre"], ["label", "gold_label"])
    parts = {}
    for (split, file), part in zip(_FILES.items(), _as_stored(config), strict=True):
        labels = list(map(column_key, part.labels))
        if odd := set(labels) - {*_HUB_ORDER, "-", "-1", ""}:
            raise FairattnError(
                f"Row {labels.index(min(odd)) + 1} of MultiNLI's {file} has the label {min(odd)!r}. Labels must be the "
                f"names {', '.join(_HUB_ORDER)}, because sources number them differently."
            )
        negations = [has_negation(part.inputs.get(row)[1]) for row in range(len(part))]
        attributes = {"negation": negations, "genre": part.sensitive.get("genre", [None] * len(part))}
        sensitive = {name: attributes[column_key(name)] for name in config.sensitive}
        parts[split] = Part.of(part.inputs, f"{file}-", (y if y in _HUB_ORDER else None for y in labels), sensitive)
    return parts


def _names(file: str) -> list[str]:
    return [f"multinli_1.0_{file}.jsonl", f"{file}.jsonl", f"{file}.tsv", f"multinli_1.0_{file}.txt"]


def _as_stored(config: DataConfig) -> Iterator[Part]:
    copy = hub.published(config, [name for file in _FILES.values() for name in _names(file)], HUB_NAME)
    for file in _FILES.values():
        if (split := file.replace("dev", "validation")) in copy:
            part = frames.frame_part(copy[split], split, _ON_THE_HUB)
            for number, label in enumerate(_HUB_ORDER):  # for copies that lost the names
                part.labels[part.labels == number] = label
            yield part
        elif copy:
            raise FairattnError(f"This copy of MultiNLI has no split {split!r}. Download all of {HUB_NAME}.")
        elif path := find(root_of(config), *_names(file)):
            yield table_part(Table(path, _IN_FILES.text, quoted=False), _IN_FILES)  # GLUE's quotes are text
        else:
            raise FairattnError(
                f"{config.root} has no multinli_1.0_{file}.jsonl or {file}.tsv. Point data.root at MultiNLI's folder."
            )
