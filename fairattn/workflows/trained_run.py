"""A finished run together with the labelled rows that a command gives it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.config import FROM_PYTHON, DataConfig
from fairattn.data.splits.assemble import limited, positive_class
from fairattn.data.splits.parts import Split
from fairattn.data.survey import survey
from fairattn.data.values import column_key
from fairattn.errors import FairattnError, listing, warn
from fairattn.models.formats.storage import model_folder
from fairattn.models.opening import open_model
from fairattn.models.predictor import Predictor
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.runs.folder import MODELS, RunFolder
from fairattn.runs.held_out import as_the_models, check_has_classes, held_out_rows
from fairattn.runs.result import Result, read_result
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.seen_rows import SeenRows
from fairattn.runs.splits import rows_of_run
from fairattn.settings.overrides import data_changes
from fairattn.settings.sections import checked
from fairattn.support.console import progress
from fairattn.support.prefetch import prefetched, workers_for
from fairattn.workflows.stored_model import StoredModel

_MNIST = ("t10k-*", "test-*-of-*.parquet", "MNIST/raw")
# By these files a folder is known to hold the published data set, and not the user's own rows.
_PUBLISHED = {
    "celeba": ("list_attr_celeba.*", "test-*-of-*.parquet", "dataset_dict.json"),
    "multinli": ("*dev_matched.*", "validation_matched*"),
    "mnist": _MNIST,
    "colored_mnist": _MNIST,
    "waterbirds": ("001.*",),
}
_FIXED_BY_THE_MODEL = ("image_size", "max_length", "augment")
_FOR_TRAINING = ("split", "validation_share", "test_share", "imbalance", "most_rows")


class TrainedRun(StoredModel):
    predictor: Predictor

    def __init__(self, path: Path, tokenizer: Any = None) -> None:
        predictor = Predictor(open_model(path, tokenizer=tokenizer))
        model = model_folder(path).absolute()
        self.folder = RunFolder(model.parent)
        self.result: Result | None = None
        if model.name in MODELS and self.folder.result.is_file():
            self.result = read_result(self.folder.path).of_model(model.name)
        self.trained_on: dict[str, Any] = self.result.local_recipe["data"] if self.result else {}
        super().__init__(predictor, model, self.trained_on.get("image"), workers_for(predictor.device.type))

    @cached_property
    def seen(self) -> SeenRows | None:
        return rows_seen_by(self._files)

    def items(self, split: Split, rows: np.ndarray | None = None) -> Iterator[Any]:
        size = getattr(self.predictor.preprocessing, "decoded_size", None)
        numbers = range(len(split)) if rows is None else rows.tolist()
        workers = self._workers if split.inputs.is_thread_safe else 1
        return prefetched(lambda row: split.inputs.get(row, size), numbers, workers)

    def probabilities(self, split: Split, title: str, predictor: Any = None) -> np.ndarray:
        """Those of the run's model, or of a `predictor` that was made from it."""
        probabilities = np.empty((len(split), len(self.predictor.classes)), dtype=np.float32)
        with progress(title, len(split)) as advance:
            for row, chances in enumerate((predictor or self.predictor).probabilities(self.items(split))):
                probabilities[row] = chances
                advance(row + 1)
        return probabilities

    def check_has_classes(self) -> None:
        check_has_classes(self.predictor)

    def validation_rows(self, overrides: Sequence[str] = ()) -> Split:
        """The run's own, read again from where its data lie."""
        self.check_has_classes()
        return self._stored_split("validation", overrides)

    def test_rows(self, overrides: Sequence[str] = ()) -> Split:
        if self.result is None or self.trained_on["name"] == FROM_PYTHON:
            raise FairattnError(
                f"An int8 export is audited on its run's test rows, and {self.predictor.title} does not record where "
                "those are. Fit from files, or export without --int8."
            )
        return self._stored_split("test", overrides)

    def _stored_split(self, name: str, overrides: Sequence[str]) -> Split:
        if self.result is None or self.trained_on["name"] == FROM_PYTHON:
            raise FairattnError(f"{self.predictor.title} does not record where its data are. Name a table or folder.")
        changes = self._changes(overrides, (*_FIXED_BY_THE_MODEL, *_FOR_TRAINING, "split_by", "classes"))
        has_original = self.result.record["data"].get("knows_the_originals_rows")
        seen = rows_seen_by(self.result.local_recipe["model"]["name"]) if has_original else None
        rows = rows_of_run(self.result, [name], changes, seen)
        split = as_the_models(rows.parts[name], rows.label_names, self.predictor.classes)
        return limited(split, checked(DataConfig, self.trained_on | changes, "data"))

    def labelled_rows(
        self, data: Path, overrides: Sequence[str] = (), skip_broken: bool = False, encoding: str | None = None
    ) -> Split:
        """All rows of new data, or their test split if they have one. Columns are named as in training."""
        changes = {"skip_broken_images": skip_broken} | ({"encoding": encoding} if encoding else {})
        changes |= self._changes(overrides, (*_FIXED_BY_THE_MODEL, *_FOR_TRAINING, "root", "subset"))
        split = held_out_rows(self._config_for(data, changes), self.predictor, self.seen)
        if (split.inputs.kind == "image") != (self.predictor.image_size is not None):
            raise FairattnError(f"{data} holds {split.inputs.kind}s, which this model does not read. Give other data.")
        return split

    def positive(self, overrides: Sequence[str] = ()) -> str | None:
        """The class whose misses equal opportunity counts: as the user says now, or else as in training."""
        usage = getattr(self.predictor.model, "fairattn_usage", None)
        trained = self.result.record["data"]["positive"] if self.result else usage and usage.positive
        section = {"name": "table", "positive": self._changes(overrides).get("positive", trained)}
        return positive_class(self.predictor.classes, checked(DataConfig, section, "data"))

    def _changes(self, overrides: Sequence[str], refused: Sequence[str] = ()) -> dict[str, Any]:
        changes = data_changes(overrides, "A trained model")
        for key in refused:
            if key in changes and changes[key] != self.trained_on.get(key):
                reason = (
                    "the data are named already"
                    if key in ("root", "subset")
                    else "it acts only when a model is trained"
                )
                raise FairattnError(f"data.{key} would have no effect here, because {reason}. Remove it.")
        return changes

    def _was_trained_on(self, data: Path) -> bool:
        return bool(self.trained_on.get("root")) and Path(self.trained_on["root"]).resolve() == data.resolve()

    def _config_for(self, data: Path, changes: dict[str, Any]) -> DataConfig:
        if not data.exists():
            raise FairattnError(f"{data} does not exist. Name a table, or a folder of pictures by class.")
        section = {key: value for key, value in self.trained_on.items() if key not in _FOR_TRAINING}
        section |= {"root": str(data), "limit": None}
        section |= {} if self._was_trained_on(data) else {"encoding": None, "image_root": None}
        marks = _PUBLISHED.get(self.trained_on.get("name", ""), ())
        if not any(any(data.glob(depth + mark)) for mark in marks for depth in ("", "*/")):
            named = checked(DataConfig, {"name": "table"} | section | changes, "data")
            section |= self._layout_of(data, named, changes)
        config = checked(DataConfig, section | changes, "data")
        trained = checked(DataConfig, {"name": "table"} | self.trained_on, "data")
        edges = {config.target: trained.edges_of(trained.target)} | {n: trained.edges_of(n) for n in config.sensitive}
        bins = {column_key(name): cuts for name, cuts in edges.items() if cuts}
        return config.model_copy(update={"bins": bins | (config.bins if "bins" in changes else {})})

    def _layout_of(self, data: Path, named: DataConfig, changes: dict[str, Any]) -> dict[str, Any]:
        """The source that reads `data`, with each of the run's columns that is there."""
        expected = [*named.text, *named.sensitive, *named.targets, *filter(None, [named.image])]
        surveyed = survey(
            str(data),
            expected=expected,
            encoding=named.encoding,
            source=changes.get("name"),
            image_root=named.image_root,
        )
        steps, known = self.predictor.preprocessing, self.trained_on

        def kept(key: str) -> str | None:
            return known[key] if known.get(key) and surveyed.column(known[key]) else None

        layout: dict[str, Any] = {"name": surveyed.source, "id": kept("id"), "image": kept("image"), "text": ()}
        layout |= {"correlation": None, "second_correlation": None, "split_column": kept("split_column")}
        layout["split_by"] = False if known.get("split_by") is False else kept("split_by")
        if isinstance(steps, TextPreprocessing):
            layout["text"] = steps.columns
        elif surveyed.source == "table" and layout["image"] is None:
            layout["image"] = next((column.name for column in surveyed.columns if column.is_image), None)
        usual = None if surveyed.source == "folder" or (named.labels and not named.target) else "label"
        layout["target"] = kept("target") or (usual and (known.get("target") or usual))
        absent = [name for name in known.get("sensitive", ()) if not surveyed.column(name)]
        if absent and "sensitive" not in changes:
            warn(f"{data} has no column {listing(absent)}. If it has groups, name them with data.sensitive=COLUMN.")
        return layout | {"sensitive": [name for name in known.get("sensitive", ()) if name not in absent]}
