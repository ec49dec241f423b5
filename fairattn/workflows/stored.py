"""A finished run together with the inputs or labelled rows that a command gives it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data import stream
from fairattn.data.assemble import as_split, unify_parts, usable_rows, without_broken_images
from fairattn.data.config import DataConfig
from fairattn.data.sources import load_splits, reader_for
from fairattn.data.splits import Part, Split
from fairattn.data.survey import holds_tables, survey
from fairattn.errors import FairattnError, listing, warn
from fairattn.models.predictor import Predictor
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.models.storage import model_folder
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result, read_result
from fairattn.settings import checked
from fairattn.workflows.recipe_files import parse_overrides

_PUBLISHED = ("celeba", "multinli", "waterbirds", "colored_mnist")


class StoredRun:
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
        if self.result is None or self.trained_on["name"] == "python":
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
        part = usable_rows(part, "given", dropped)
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
        is_published = section.get("name") in _PUBLISHED and data.is_dir() and any(data.rglob("*.*"))
        if not (is_published and (section["name"] != "celeba" or any(data.rglob("list_attr_celeba.*")))):
            found, steps = survey(str(data)), self.predictor.preprocessing
            section["name"] = "table" if holds_tables(data) else "folder"
            if isinstance(steps, TextPreprocessing):
                section["text"] = steps.columns
            elif found.source == "table" and not found.column(section.get("image") or ""):
                section["image"] = next((column.name for column in found.columns if column.is_image), None)
            if not found.column(section.get("target") or ""):
                section["target"] = None if found.source == "folder" else section.get("target") or "label"
            absent = [name for name in section.get("sensitive", ()) if not found.column(name)]
            if absent and "sensitive" not in changes:
                warn(
                    f"{data} has no column {listing(absent)}. Name its groups with data.sensitive=COLUMN, if it has any."
                )
                section["sensitive"] = [name for name in section["sensitive"] if name not in absent]
            section["id"] = section.get("id") if found.column(section.get("id") or "") else None
        return checked(DataConfig, section | changes, "data")


def _data_changes(overrides: Sequence[str]) -> dict[str, Any]:
    changes = parse_overrides(overrides)
    if set(changes) - {"data"} or not isinstance(changes.get("data", {}), dict):
        raise FairattnError("A trained model takes changes to `data` only, such as data.sensitive=COLUMN.")
    return changes.get("data", {})
