"""Which of a Trainer's rows train, tune the engine and judge it. No row does two of these."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

from fairattn.errors import FairattnError, listing, warn
from fairattn.support.columns import as_column, encode_groups
from fairattn.support.console import note
from fairattn.workflows.trainer.reading import Examples
from fairattn.workflows.trainer.steps import same_random_numbers

HELD_OUT_SHARE, MOST_TUNING_ROWS, FEWEST_OF_A_CLASS = 0.2, 4000, 10


def check_has_rows(name: str, dataset: Any) -> None:
    if isinstance(dataset, IterableDataset) or not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
        raise FairattnError(
            f"FairTrainer reads some rows twice, so `{name}` must have a length and an index, and it is "
            f"{'missing' if dataset is None else 'iterable only'}. Pass a list or a datasets.Dataset."
        )
    if not len(dataset):
        raise FairattnError(f"`{name}` is empty. Pass some rows.")


def joined(datasets: Any) -> Any:
    """Trainer takes several evaluation sets in a dict."""
    parts = list(datasets.values()) if isinstance(datasets, Mapping) else [datasets]
    for part in parts:
        check_has_rows("eval_dataset", part)
    return parts[0] if len(parts) == 1 else ConcatDataset(parts)


def drawn(count: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def divided(train: Any, seed: int) -> tuple[Any, Any]:
    held = drawn(len(train), min(MOST_TUNING_ROWS, max(1, round(HELD_OUT_SHARE * len(train)))), seed)
    note(
        f"Without eval_dataset, {len(held):,} of the {len(train):,} training rows are held out to tune the last layer."
    )

    def selected(places: list[int]) -> Any:
        if isinstance(train, list):
            return [train[place] for place in places]
        return train.select(places) if hasattr(type(train), "select") else Subset(train, places)

    return selected(np.setdiff1d(np.arange(len(train)), held).tolist()), selected(held.tolist())


def with_a_label(examples: Examples, name: str) -> Examples:
    has_none = examples.labels.reshape(len(examples), -1).max(1) < 0
    return _leaving_out(examples, has_none, f"{name} have no label, as with the label -1 or -100", "have one")


def new_rows(examples: Examples, name: str, seen: np.ndarray, others: str) -> Examples:
    return _leaving_out(examples, np.isin(examples.digests, seen), f"{name} are also in {others}", "are new")


def _leaving_out(examples: Examples, is_unfit: np.ndarray, fault: str, wanted: str) -> Examples:
    problem = f"{is_unfit.sum():,} of the {len(examples):,} rows of {fault}"
    if is_unfit.all():
        raise FairattnError(f"All {problem}. Pass rows that {wanted}.")
    if is_unfit.any():
        warn(f"{problem}, and FairTrainer leaves them out there when it corrects and judges.")
    return examples[~is_unfit]


def check_enough(labels: np.ndarray) -> None:
    columns = labels.T if labels.ndim == 2 else [labels]
    if all((np.bincount(column[column >= 0]) >= FEWEST_OF_A_CLASS).sum() < 2 for column in columns):
        raise FairattnError(
            f"The {len(labels):,} held-out rows are too few to tune the last layer: two classes need "
            f"{FEWEST_OF_A_CLASS} each, and some hundreds are better. Pass a larger eval_dataset."
        )


def groups_of(dataset: Any, places: np.ndarray, columns: Sequence[str]) -> dict[str, np.ndarray]:
    if columns and set(columns) <= set(getattr(dataset, "column_names", ())):
        dataset = dataset.with_format(None).select_columns(list(columns))  # so that no picture is opened for this
    rows = [_cells(dataset[int(place)], columns) for place in places] if columns else []
    groups = {name: as_column([row[name] for row in rows], f"The column {name!r}") for name in columns}
    encode_groups(groups, len(places))  # refuses a column of IDs
    return groups


def _cells(row: Any, columns: Sequence[str]) -> dict[str, Any]:
    names = list(row) if isinstance(row, Mapping) else []
    if missing := [name for name in columns if name not in names]:
        raise FairattnError(f"test_dataset has no column {listing(missing)}. Give `sensitive` a column that it has.")
    return {name: row[name].tolist() if hasattr(row[name], "tolist") else row[name] for name in columns}


class _Hiding(Dataset[Any]):
    def __init__(self, dataset: Any, columns: Sequence[str]) -> None:
        self._dataset, self._columns = dataset, columns

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, place: int) -> Any:
        row = self._dataset[place]
        return {name: row[name] for name in row if name not in self._columns}

    def __getattr__(self, name: str) -> Any:
        """A subclass's loader may ask for its data set's labels or collator."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)


def without(dataset: Any, columns: Sequence[str]) -> Any:
    """The very same where it has none of the columns."""
    if isinstance(dataset, Mapping):
        parts = {name: without(part, columns) for name, part in dataset.items()}
        return dataset if all(parts[name] is part for name, part in dataset.items()) else parts
    if not columns or not hasattr(dataset, "__len__") or not len(dataset):
        return dataset
    with same_random_numbers():  # a transform may draw some
        first = dataset[0]
    if not (present := [name for name in columns if isinstance(first, Mapping) and name in first]):
        return dataset
    if hasattr(dataset, "remove_columns") and dataset.format["type"] != "custom":
        return dataset.remove_columns(present)
    hiding = _Hiding(dataset, columns)
    return [hiding[place] for place in range(len(dataset))] if isinstance(dataset, list) else hiding


@contextmanager
def explaining_hidden(columns: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except (KeyError, FairattnError) as error:
        cause = error.__cause__ or error
        if not (isinstance(cause, KeyError) and (names := [name for name in columns if name in cause.args])):
            raise
        raise FairattnError(
            f"Your code reads the column {listing(names)}, which `sensitive` keeps from all but the audit. To train on "
            "it, give the rows a copy of it under another name."
        ) from cause
