"""A finished run together with the labelled rows that a command gives it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.config import FROM_PYTHON, RULES, DataConfig
from fairattn.data.held_out import held_out_rows, in_the_models_order
from fairattn.data.loading import load_splits
from fairattn.data.splits.assemble import positive_class
from fairattn.data.splits.parts import Split, Splits
from fairattn.data.survey import survey
from fairattn.data.values import column_key
from fairattn.errors import FairattnError, listing, warn
from fairattn.fitting.defaults import RepairData
from fairattn.models.formats.storage import model_folder
from fairattn.models.opening import open_model
from fairattn.models.predictor import Predictor
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result, read_result
from fairattn.runs.seen import rows_seen_by
from fairattn.settings.overrides import data_changes
from fairattn.settings.sections import checked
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
        if self.folder.model == model and self.folder.result.is_file():
            self.result = read_result(self.folder.path)
        self.trained_on: dict[str, Any] = self.result.local_recipe["data"] if self.result else {}
        super().__init__(predictor, model, self.trained_on.get("image"), workers_for(predictor.device.type))

    def items(self, split: Split, rows: np.ndarray | None = None) -> Iterator[Any]:
        size = getattr(self.predictor.preprocessing, "decoded_size", None)
        numbers = range(len(split)) if rows is None else rows.tolist()
        workers = self._workers if split.inputs.is_thread_safe else 1
        return prefetched(lambda row: split.inputs.get(row, size), numbers, workers)

    def check_has_classes(self) -> None:
        if self.predictor.is_multi_label:
            raise FairattnError(
                f"{self.predictor.title} gives several labels to a row, and groups are described within classes. "
                "To see those of one label, fit a model with that --target alone."
            )

    def validation_rows(self, overrides: Sequence[str] = ()) -> Split:
        """The run's own, read again from where its data lie."""
        self.check_has_classes()
        return self._own_splits(overrides).validation

    def test_rows(self, overrides: Sequence[str] = ()) -> Split:
        if self.result is None or self.trained_on["name"] == FROM_PYTHON:
            raise FairattnError(
                f"An int8 export is audited on its run's test rows, and {self.predictor.title} does not record where "
                "those are. Fit from files, or export without --int8."
            )
        return self._own_splits(overrides).test

    def _own_splits(self, overrides: Sequence[str]) -> Splits:
        if self.result is None or self.trained_on["name"] == FROM_PYTHON:
            raise FairattnError(f"{self.predictor.title} does not record where its data are. Name a table or folder.")
        section = self.trained_on | self._changes(overrides, _FIXED_BY_THE_MODEL)
        if self.result.task == "repair":
            known = self.result.record["data"].get("knows_the_originals_rows")
            seen = rows_seen_by(self.result.local_recipe["model"]["name"]) if known else None
            splits = load_splits(checked(RepairData, section, "data"), without=seen)
            splits = in_the_models_order(splits, self.predictor.classes)
        else:
            splits = load_splits(checked(DataConfig, section, "data"))
        if list(splits.classes) != self.predictor.classes:
            raise FairattnError(f"The data of {self.folder.path} now have other classes. Point data.root at the old.")
        return splits

    def labelled_rows(
        self, data: Path, overrides: Sequence[str] = (), skip_broken: bool = False, encoding: str | None = None
    ) -> Split:
        """All rows of new data, or their test split if they have one. Columns are named as in training."""
        changes = {"skip_broken_images": skip_broken} | ({"encoding": encoding} if encoding else {})
        changes |= self._changes(overrides, (*_FIXED_BY_THE_MODEL, *_FOR_TRAINING, "root", "subset"))
        config, predictor = self._config_for(data, changes), self.predictor
        split = held_out_rows(config, predictor.classes, rows_seen_by(self._files), predictor.is_multi_label)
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
        section |= {"root": str(data), "limit": None, "rules": RULES}
        section |= {} if self._was_trained_on(data) else {"encoding": None, "image_root": None}
        marks = _PUBLISHED.get(self.trained_on.get("name", ""), ())
        if not any(any(data.glob(depth + mark)) for mark in marks for depth in ("", "*/")):
            named = checked(DataConfig, {"name": "table"} | section | changes, "data")
            section |= self._own_layout(data, named, changes)
        config = checked(DataConfig, section | changes, "data")
        trained = checked(DataConfig, {"name": "table"} | self.trained_on, "data")
        edges = {config.target: trained.edges_of(trained.target)} | {n: trained.edges_of(n) for n in config.sensitive}
        bins = {column_key(name): found for name, found in edges.items() if found}
        return config.model_copy(update={"bins": bins | (config.bins if "bins" in changes else {})})

    def _own_layout(self, data: Path, named: DataConfig, changes: dict[str, Any]) -> dict[str, Any]:
        """The source that reads `data`, with each of the run's columns that is there."""
        expected = [*named.text, *named.sensitive, *named.targets, *filter(None, [named.image])]
        found = survey(
            str(data),
            expected=expected,
            encoding=named.encoding,
            source=changes.get("name"),
            image_root=named.image_root,
        )
        steps, known = self.predictor.preprocessing, self.trained_on

        def kept(key: str) -> str | None:
            return known[key] if known.get(key) and found.column(known[key]) else None

        layout: dict[str, Any] = {"name": found.source, "id": kept("id"), "image": kept("image"), "text": ()}
        layout |= {"correlation": None, "second_correlation": None, "split_column": kept("split_column")}
        layout["split_by"] = False if known.get("split_by") is False else kept("split_by")
        if isinstance(steps, TextPreprocessing):
            layout["text"] = steps.columns
        elif found.source == "table" and layout["image"] is None:
            layout["image"] = next((column.name for column in found.columns if column.is_image), None)
        usual = None if found.source == "folder" or (named.labels and not named.target) else "label"
        layout["target"] = kept("target") or (usual and (known.get("target") or usual))
        absent = [name for name in known.get("sensitive", ()) if not found.column(name)]
        if absent and "sensitive" not in changes:
            warn(f"{data} has no column {listing(absent)}. If it has groups, name them with data.sensitive=COLUMN.")
        return layout | {"sensitive": [name for name in known.get("sensitive", ()) if name not in absent]}
