"""The training and validation rows whose tokens fit the cache's bound. All rows, where they do."""

from collections.abc import Callable

import numpy as np

from fairattn.data.splits.fewer_rows import drawn_rows
from fairattn.errors import FairattnError
from fairattn.pipeline.backbones import Backbones
from fairattn.pipeline.time_limit import FEWEST_ROWS, VALIDATION_SHARE, Rows
from fairattn.pipeline.train_plain import backbones_to_feed
from fairattn.runs.lifecycle import Run
from fairattn.settings.sections import Settings, checked
from fairattn.support.files import read_json, remove, write_json
from fairattn.training.encoding import room
from fairattn.training.encoding.backbone import entries_of
from fairattn.training.rows import TrainingRows

FILLED_SHARE = 0.95  # of the bound. The rest is for small entries, such as the protected words'


class _Kept(Settings):
    train: int
    validation: int
    bytes_of_all: int


def rows_that_fit(run: Run, backbones: Backbones, data: TrainingRows) -> TrainingRows:
    """Only the bound decides, never the free disk. A run that has a checkpoint keeps the rows that it began with."""
    session, seed, path = run.session, run.recipe.data.seed, run.kept_rows
    fed = backbones_to_feed(run.recipe, backbones, data)

    def size_of(rows: TrainingRows) -> int:
        return sum(entries_of(fed, rows.train, rows.validation).values())

    if session.once(lambda: run.folder.has_checkpoints):
        kept = checked(_Kept, read_json(path), path.name) if path.exists() else None
        fewer = data if kept is None else _with_rows(data, kept.model_dump(), seed)
    else:
        whole = size_of(data)
        fewer = _within(session.once(room.bound), data, whole, size_of, seed)
        kept = _Kept(train=len(fewer.train), validation=len(fewer.validation), bytes_of_all=whole)
        if session.accelerator.is_main_process:
            remove(path)
            if fewer is not data:
                write_json(path, kept.model_dump())
    if kept and fewer is not data:
        session.warn(
            f"To keep the cache within its bound, only {len(fewer.train):,} of the {len(data.train):,} training rows "
            f"and {len(fewer.validation):,} of the {len(data.validation):,} validation rows are used. Every test row "
            f"is tested. With FAIRATTN_CACHE_GB={room.gb(kept.bytes_of_all)}, a new run uses all."
        )
    return fewer


def _within(
    bound: float, data: TrainingRows, whole: int, size_of: Callable[[TrainingRows], int], seed: int
) -> TrainingRows:
    """Texts differ in length, so each draw is measured."""
    most = {name: len(data[name]) for name in ("train", "validation")}
    fewest = {name: min(count, FEWEST_ROWS[name]) for name, count in most.items()}
    rows, fewer, size = most, data, whole
    while size > bound:
        if rows == fewest:
            raise FairattnError(
                f"The cache's bound of {room.gb(bound)} GB is too small. The tokens of all rows need "
                f"{room.gb(whole)} GB, and those of the fewest that a run takes {room.gb(size)} GB. "
                "Raise it with FAIRATTN_CACHE_GB."
            )
        total = int(sum(rows.values()) * FILLED_SHARE * bound / size)
        wanted = max(total * VALIDATION_SHARE, total - most["train"])
        validation = int(np.clip(wanted, fewest["validation"], most["validation"]))
        rows = {"train": int(np.clip(total - validation, fewest["train"], most["train"])), "validation": validation}
        size = size_of(fewer := _with_rows(data, rows, seed))
    return fewer


def _with_rows(data: TrainingRows, rows: Rows, seed: int) -> TrainingRows:
    """Those whose groups the run may read come first."""
    train, validation = (drawn_rows(data[name], name, rows[name], seed, True) for name in ("train", "validation"))
    return data.select(train, validation)
