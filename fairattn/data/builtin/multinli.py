"""MultiNLI (Williams et al. 2018) as the publisher's JSONL, GLUE's TSV or the hub's, with the negation attribute."""

import string
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fairattn.data.config import DataConfig
from fairattn.data.inputs import Texts
from fairattn.data.sources import frames, hub
from fairattn.data.sources.layout import find, root_of
from fairattn.data.splits.parts import Part
from fairattn.data.tables.reader import Table
from fairattn.data.values import as_text, column_key
from fairattn.errors import FairattnError, suggestion

HUB_NAME = "nyu-mll/multi_nli"
NEGATIONS = frozenset({"nobody", "no", "never", "nothing"})
ATTRIBUTES = ("negation", "genre")
# The corpus's test labels are not public, so its two development files serve for validation and test.
_FILES = {"train": "train", "validation": "dev_mismatched", "test": "dev_matched"}
_HUB_SPLITS = {"train": "train", "validation": "validation_mismatched", "test": "validation_matched"}
_HUB_ORDER = ("entailment", "neutral", "contradiction")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def has_negation(hypothesis: str) -> bool:
    return not NEGATIONS.isdisjoint(hypothesis.lower().translate(_NO_PUNCTUATION).split())


def read(config: DataConfig) -> dict[str, Part]:
    for name in config.sensitive:
        if column_key(name) not in ATTRIBUTES:
            raise FairattnError(f"MultiNLI has no attribute {name!r}. {suggestion(name, ATTRIBUTES)}")
    if column_key(config.target) not in ("", "label", "gold_label"):
        raise FairattnError(f"MultiNLI has no target {config.target!r}. Its only target is `label`.")
    if config.root is None:
        return _from_hub(hub.download(HUB_NAME), config)
    root = root_of(config)
    files = {
        split: find(root, f"multinli_1.0_{name}.jsonl", f"{name}.jsonl", f"{name}.tsv", f"multinli_1.0_{name}.txt")
        for split, name in _FILES.items()
    }
    if not any(files.values()) and (copy := hub.local_copy(root)):
        return _from_hub(copy, config)
    parts = {}
    for split, path in files.items():
        if path is None:
            raise FairattnError(
                f"{root} has no multinli_1.0_{_FILES[split]}.jsonl or {_FILES[split]}.tsv. "
                "Point data.root at the unpacked MultiNLI folder."
            )
        parts[split] = _part(_file_rows(path), _FILES[split], config)
    return parts


def _file_rows(path: Path) -> Iterator[list[Any]]:
    names = ["sentence1", "sentence2", "gold_label"]
    table = Table(path, names, quoted=False)  # GLUE's quotes are text
    if table.has("genre"):
        return table.rows([*names, "genre"])
    return ([*row, None] for row in table.rows(names))


def _from_hub(datasets: Mapping[str, Any], config: DataConfig) -> dict[str, Part]:
    parts = {}
    for split, name in _HUB_SPLITS.items():
        if name not in datasets:
            raise FairattnError(f"This copy of MultiNLI has no split {name!r}. Download all of {HUB_NAME}.")
        dataset = datasets[name]
        by_number = dict(enumerate(_HUB_ORDER))  # for copies that lost the names
        labels = [by_number.get(label, label) for label in frames.named_values(dataset, "label")]
        has_genre = frames.column_named(dataset, "genre", required=False)
        genres = frames.named_values(dataset, "genre") if has_genre else [None] * len(labels)
        pairs = frames.text_rows(dataset, ["premise", "hypothesis"])
        rows = ([*pair, label, genre] for pair, label, genre in zip(pairs, labels, genres, strict=True))
        parts[split] = _part(rows, _FILES[split], config)
    return parts


def _part(rows: Iterable[list[Any]], file: str, config: DataConfig) -> Part:
    labels: list[str | None] = []
    attributes: dict[str, list[Any]] = {name: [] for name in ATTRIBUTES}

    def pairs() -> Iterator[list[str]]:
        for *texts, label, genre in rows:
            name = column_key(label)
            if name not in (*_HUB_ORDER, "-", "-1", ""):
                raise FairattnError(
                    f"Row {len(labels) + 1} of MultiNLI's {file} has the label {label!r}. Labels must be the names "
                    f"{', '.join(_HUB_ORDER)}, because sources number them differently."
                )
            pair = list(map(as_text, texts))
            labels.append(name if name in _HUB_ORDER else None)
            attributes["negation"].append(has_negation(pair[1]))
            attributes["genre"].append(genre)
            yield pair

    inputs = Texts(pairs(), 2)
    ids = (f"{file}-{row + 1}" for row in range(len(labels)))
    return Part.of(inputs, ids, labels, {name: attributes[column_key(name)] for name in config.sensitive})
