"""A stored model together with labelled rows: its run's own, or new ones."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fairattn.data.config import FROM_PYTHON, DataConfig
from fairattn.data.splits.assemble import limited, positive_class
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError
from fairattn.runs.held_out import as_the_models
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.seen_rows import SeenRows
from fairattn.runs.splits import rows_of_run
from fairattn.settings.sections import checked
from fairattn.support.console import progress
from fairattn.support.prefetch import prefetched
from fairattn.workflows.new_rows import changes_to_data, new_rows
from fairattn.workflows.request import Changes
from fairattn.workflows.stored_model import StoredModel


class TrainedRun(StoredModel):
    @cached_property
    def seen(self) -> SeenRows | None:
        return rows_seen_by(self.files)

    def items(self, split: Split, rows: np.ndarray | None = None) -> Iterator[Any]:
        size = getattr(self.predictor.preprocessing, "decoded_size", None)
        numbers = range(len(split)) if rows is None else rows.tolist()
        workers = self._workers if split.inputs.is_thread_safe else 1
        return prefetched(lambda row: split.inputs.get(row, size), numbers, workers)

    def probabilities(self, split: Split, title: str) -> np.ndarray:
        probabilities = np.empty((len(split), len(self.predictor.classes)), dtype=np.float32)
        with progress(title, len(split)) as advance:
            for row, chances in enumerate(self.predictor.probabilities(self.items(split))):
                probabilities[row] = chances
                advance(row + 1)
        return probabilities

    def positive(self, named: Any = None) -> str | None:
        """The class that rates are about: as the user says now, or else as in training."""
        usage = getattr(getattr(self.predictor, "model", None), "fairattn_usage", None)
        trained = self.record["data"]["positive"] if self.record else usage and usage.positive
        section = {"name": "table", "positive": trained if named is None else named}
        return positive_class(self.predictor.classes, checked(DataConfig, section, "data"))

    def labelled_rows(self, data: Any, overrides: Changes = ()) -> Split:
        return new_rows(self, data, changes_to_data(self, overrides), self.seen).split

    def validation_rows(self, overrides: Changes = ()) -> Split:
        if self.predictor.is_multi_label:
            raise FairattnError(
                f"{self.title} gives several labels to a row, and groups are described within classes. "
                "To see those of one label, fit a model with that --target alone."
            )
        return self._own_rows("validation", overrides, "Name a table or folder.")

    def test_rows(self, overrides: Changes = (), fix: str = "Fit from files.") -> Split:
        return self._own_rows("test", overrides, fix)

    def _own_rows(self, name: str, overrides: Changes, fix: str) -> Split:
        """A split of the run, read again from where its data lie."""
        if self.result is None or self.trained_on["name"] == FROM_PYTHON:
            raise FairattnError(f"{self.title} does not record where its {name} rows are. {fix}")
        changes = changes_to_data(self, overrides, also_fixed=("split_by", "classes"))
        has_original = self.result.record["data"].get("knows_the_originals_rows")
        seen = rows_seen_by(self.result.local_recipe["model"]["name"]) if has_original else None
        rows = rows_of_run(self.result, [name], changes, seen)
        split = as_the_models(rows.parts[name], rows.label_names, self.predictor.classes)
        return limited(split, checked(DataConfig, self.trained_on | changes, "data"))
