"""A finished run together with the inputs or labelled rows that a command gives it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data import stream
from fairattn.data.assemble import as_split, of_classes, unify_parts, usable_rows, without_broken_images
from fairattn.data.config import FROM_PYTHON, DataConfig
from fairattn.data.sources import load_splits, reader_for
from fairattn.data.splits import Part, Split
from fairattn.data.survey import survey
from fairattn.errors import FairattnError, listing, warn
from fairattn.models.predictor import Predictor
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.models.storage import model_folder
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result, read_result
from fairattn.settings import checked
from fairattn.tasks.recipe_files import parse_overrides

_MNIST = ("t10k-*", "test-*-of-*.parquet", "MNIST/raw")
# By these files a folder is known to hold the published data set, and not the user's own rows.
_PUBLISHED = {
    "celeba": ("list_attr_celeba.*", "test-*-of-*.parquet", "dataset_dict.json"),
    "multinli": ("*dev_matched.*", "validation_matched*"),
    "mnist": _MNIST,
    "colored_mnist": _MNIST,
    "waterbirds": ("001.*",),
}


class TrainedRun:
    def __init__(self, path: Path) -> None:
        self.predictor = Predictor(path)
        model = model_folder(path).absolute()
        self.folder = RunFolder(model.parent)
        self.result: Result | None = None
        if self.folder.model == model and self.folder.result.is_file():
            self.result = read_result(self.folder.path)
        self.trained_on: dict[str, Any] = self.result.record["recipe"]["data"] if self.result else {}

    def check_output(self, out: Path, sources: Sequence[str] = ()) -> None:
        target, model = out.resolve(), model_folder(self.predictor.path).resolve()
        is_ours = model in target.parents or (self.result is not None and self.folder.owns(target))
        if is_ours or out.is_dir() or any(len(name) < 4096 and Path(name).resolve() == target for name in sources):
            raise FairattnError(f"{out} is a folder, an input or part of the run. Choose another --out.")

    def inputs(
        self, given: Sequence[str], columns: Sequence[str] = (), id_column: str | None = None, skip_broken: bool = False
    ) -> Iterator[stream.Named]:
        steps = self.predictor.preprocessing
        wanted = len(steps.columns) if isinstance(steps, TextPreprocessing) else 1
        if columns and len(columns) != wanted:
            raise FairattnError(f"This model reads {wanted} of a table's columns. Give --column as many times.")
        if isinstance(steps, TextPreprocessing):
            return stream.texts(given, columns or steps.columns, id_column)
        column = next(iter(columns), self.trained_on.get("image"))
        return stream.pictures(given, steps.size, column, id_column, skip_broken)

    def items(self, split: Split, rows: np.ndarray | None = None) -> Iterator[Any]:
        size = self.predictor.image_size
        return (split.inputs.get(int(row), size) for row in (range(len(split)) if rows is None else rows))

    def validation_rows(self, overrides: Sequence[str] = ()) -> Split:
        """The run's own, read again from where its data lie."""
        if self.result is None or self.trained_on["name"] == FROM_PYTHON:
            raise FairattnError(f"{self.predictor.path} does not record where its data are. Name a table or folder.")
        splits = load_splits(checked(DataConfig, self.trained_on | _data_changes(overrides), "data"))
        if list(splits.classes) != self.predictor.classes:
            raise FairattnError(f"The data of {self.folder.path} now have other classes. Point data.root at the old.")
        return splits.validation

    def labelled_rows(self, data: Path, overrides: Sequence[str] = (), skip_broken: bool = False) -> Split:
        """All rows of new data, or their test split if they have one. Columns are named as in training."""
        config, dropped = self._config_for(data, _data_changes(overrides)), Counter[str]()
        parts = reader_for(config)(config)
        (part,) = unify_parts({"": parts["test"] if "test" in parts else Part.join(list(parts.values()))}).values()
        part = of_classes(usable_rows(part, "given", dropped), config)
        part = without_broken_images(part, "given", dropped) if skip_broken else part
        if not len(part):
            raise FairattnError(f"{data} has no rows with a label. Check data.target, or use `fairattn predict`.")
        if (part.inputs.kind == "image") != (self.predictor.image_size is not None):
            raise FairattnError(f"{data} holds {part.inputs.kind}s, which this model does not read. Give other data.")
        spelled = {label.casefold(): label for label in part.labels}
        if unknown := set(spelled) - {name.casefold() for name in self.predictor.classes}:
            raise FairattnError(
                f"{data} has the labels {listing(sorted(spelled[key] for key in unknown))}, and the model knows only "
                f"{listing(self.predictor.classes)}. Rename them, or leave those rows out."
            )
        return as_split(part, [spelled.get(name.casefold(), name) for name in self.predictor.classes])

    def _config_for(self, data: Path, changes: dict[str, Any]) -> DataConfig:
        if not data.exists():
            raise FairattnError(f"{data} does not exist. Name a table, or a folder of pictures by class.")
        section = self.trained_on | {"root": str(data), "limit": None}
        marks = _PUBLISHED.get(self.trained_on.get("name", ""), ())
        if not any(any(data.glob(depth + mark)) for mark in marks for depth in ("", "*/")):
            section |= self._own_layout(data, warns="sensitive" not in changes)
        return checked(DataConfig, section | changes, "data")

    def _own_layout(self, data: Path, warns: bool) -> dict[str, Any]:
        """The source that reads `data`, with each of the run's columns that is there."""
        found, steps, known = survey(str(data)), self.predictor.preprocessing, self.trained_on

        def kept(key: str) -> str | None:
            return known[key] if known.get(key) and found.column(known[key]) else None

        layout: dict[str, Any] = {"name": found.source, "id": kept("id"), "image": kept("image"), "text": ()}
        layout |= {"correlation": None, "second_correlation": None}
        if isinstance(steps, TextPreprocessing):
            layout["text"] = steps.columns
        elif found.source == "table" and layout["image"] is None:
            layout["image"] = next((column.name for column in found.columns if column.is_image), None)
        layout["target"] = kept("target") or (None if found.source == "folder" else known.get("target") or "label")
        absent = [name for name in known.get("sensitive", ()) if not found.column(name)]
        if absent and warns:
            warn(f"{data} has no column {listing(absent)}. If it has groups, name them with data.sensitive=COLUMN.")
        return layout | {"sensitive": [name for name in known.get("sensitive", ()) if name not in absent]}


def _data_changes(overrides: Sequence[str]) -> dict[str, Any]:
    changes = parse_overrides(overrides)
    if set(changes) - {"data"} or not isinstance(changes.get("data", {}), dict):
        raise FairattnError("A trained model takes changes to `data` only, such as data.sensitive=COLUMN.")
    return changes.get("data", {})
