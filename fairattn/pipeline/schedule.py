"""A run against the clock: saying how long it will take, or keeping its time limit."""

import time
from collections.abc import Callable
from dataclasses import replace

from fairattn.data.config import DataConfig
from fairattn.data.splits.fewer_rows import left_out, with_most_rows
from fairattn.data.splits.parts import SPLITS, Splits
from fairattn.data.splits.readable import check_readable
from fairattn.groups.targets import targets_in
from fairattn.pipeline.backbones import Backbones
from fairattn.pipeline.encode import READER_ROWS
from fairattn.pipeline.options import FitOptions
from fairattn.pipeline.quality import Qualities
from fairattn.pipeline.time_limit import Work
from fairattn.runs.recipe import Recipe
from fairattn.support.clock import began, written
from fairattn.support.console import note
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.encoding.pace import Probe
from fairattn.training.rows import TrainingRows
from fairattn.training.session import Session

MEASURED_SHARE, MOST_MEASURED_SECONDS = 0.03, 10  # of the limit
# With so many training rows, a better encoding gains more than further rows do.
ENOUGH_ROWS = 900
WORTH_A_QUALITY = 1.5  # times the training rows, for which the quality is lowered


def _sizes(splits: Splits) -> dict[str, int]:
    return {name: len(split) for name, split in splits.items()}


class Schedule:
    def __init__(self, config: FitOptions, session: Session, qualities: Qualities) -> None:
        self._config, self._session, self._qualities, self._began = config, session, qualities, began()
        self._work: Work | None = None

    def _measured(self, probe: Probe, splits: Splits) -> Work:
        config, labels = self._config, len(targets_in(splits.train.labels))
        pace = probe.pace(min(MOST_MEASURED_SECONDS, MEASURED_SHARE * (config.time_limit or 0)))
        return Work(pace, labels, config.fine_tune, bool(config.protect))

    def needs_a_plan(self, data: DataConfig) -> bool:
        return bool(self._config.time_limit) and any(getattr(data.most_rows, name) is None for name in SPLITS)

    def planned(self, recipe: Recipe, splits: Splits, opened: Callable[[Recipe], Backbones]) -> tuple[Recipe, Splits]:
        """With the quality, and the rows of each split, that the limit allows."""
        check_readable(splits)
        limit, sizes = self._config.time_limit, _sizes(splits)
        assert limit
        given = {name for name in SPLITS if getattr(recipe.data.most_rows, name) is not None}
        tried: list[tuple[Recipe, Work]] = []
        for each in self._qualities.recipes.values() or [recipe]:
            tried.append((each, work := self._measured(Probe(opened(each).encoder, splits.train), splits)))
            if work.training_rows_within(limit, self._spent(), sizes, given) >= min(ENOUGH_ROWS, sizes["train"]):
                break
        spent = self._spent()
        allowed = [work.training_rows_within(limit, spent, sizes, given) for _, work in tried]
        place = next((n for n, count in enumerate(allowed) if count * WORTH_A_QUALITY > max(allowed)), -1)
        recipe, work = tried[place]
        self._work, data, rows = work, recipe.data, work.rows_within(limit, spent, sizes, given)
        parts = [f"{rows[name]:,} of {sizes[name]:,} {name} rows" for name in SPLITS]
        note(f"At {1 / work.pace.quick:,.0f} rows a second, {written(limit)} allow {', '.join(parts)}.")
        update = {name: max(2, rows[name]) for name in SPLITS if name not in given}
        update["keep_groups"] = data.most_rows.keep_groups or bool(self._config.group_rows)
        data = data.model_copy(update={"most_rows": data.most_rows.model_copy(update=update)})
        return replace(recipe, data=data), with_most_rows(splits, data.most_rows, data.seed)

    def _spent(self) -> float:
        """By the first process's clock."""
        return self._session.sum((time.monotonic() - self._began) * self._session.accelerator.is_main_process)[0]

    def start(self, splits: Splits, data: TrainingRows, encoder: Backbone) -> None:
        splits = replace(splits, train=data.train, validation=data.validation)  # which the cache may have cut
        probe, sizes = Probe(encoder, splits.train), _sizes(splits)
        if limit := self._config.time_limit:
            work = self._work or self._measured(probe, splits)
            later = {"test": sizes["test"]}
            if work.fine_tunes:
                later |= {"train": min(READER_ROWS, sizes["train"]) // 2, "validation": sizes["validation"] // 2}
            self._session.deadline = self._began + limit - work.seconds(later)
        elif probe.has_much_to_encode():
            note(self._measured(probe, splits).expected(sizes))

    def say_what_it_cost(self, recipe: Recipe, splits: Splits) -> None:
        lost = [f"{n:,} {name} rows" for name in SPLITS if (n := splits.dropped.get(left_out(name)))]
        costs = [f"{', '.join(lost)} were left out"] if lost else []
        if (quality := self._qualities.of(recipe.to_dict())) != next(iter(self._qualities.recipes), None):
            costs.insert(0, f"the quality was lowered to {quality}")
        if self._session.reached_budget:
            costs.append("training ended early")
        if costs and (limit := self._config.time_limit):
            self._session.warn(f"To keep the time limit of {written(limit)}, {', and '.join(costs)}.")
