"""What the rows of each inferred group and slice look like, so that a person can name it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairattn.data.splits.parts import Split
from fairattn.groups.description import telling_words
from fairattn.models.batching import blocks
from fairattn.models.classifier import linear_inputs
from fairattn.pipeline.shortcuts import written_by_person
from fairattn.reports.inspection import describe_group
from fairattn.reports.run_report import Examples
from fairattn.reports.slices import class_title
from fairattn.runs.predictions import read_inferred_groups
from fairattn.support.columns import encode_groups
from fairattn.workflows.trained_run import TrainedRun

MOST_GROUPS, MOST_ROWS_READ, MOST_ROWS_SEARCHED = 24, 200, 1000


def _head_inputs(run: TrainedRun, split: Split, rows: np.ndarray) -> np.ndarray:
    predictor, features = run.predictor, []
    with linear_inputs(predictor.model, len(predictor.classes)) as seen:
        for block in blocks(run.items(split, rows)):
            predictor.run(predictor.inputs(block))
            features.append(seen[-1][1].flatten(1).cpu())
    return torch.cat(features).numpy()


def inferred_groups(run: TrainedRun, split: Split, examples: int) -> list[dict[str, Any]]:
    """For the run's validation rows. Typical ones are nearest their group's mean in what the model's head reads."""
    if run.result is None or not run.folder.inferred_groups.is_file():
        return []
    groups = read_inferred_groups(run.folder.inferred_groups, "validation", split.ids)
    true, names = encode_groups(split.sensitive, len(split))
    random, described = np.random.default_rng(0), []
    for number in np.unique(groups)[:MOST_GROUPS]:
        members = np.flatnonzero(groups == number)
        label = np.bincount(split.labels[members]).argmax()
        sample = random.permutation(members)[:MOST_ROWS_READ]
        features = _head_inputs(run, split, sample)
        nearest = sample[np.argsort(np.linalg.norm(features - features.mean(0), axis=1), kind="stable")[:examples]]
        others = np.flatnonzero((split.labels == label) & (groups != number))
        sides = (written_by_person(split.select(side)) for side in (members, others))
        known = Counter(true[members][true[members] >= 0].tolist())
        described.append(
            {
                "number": int(number),
                "label": run.predictor.classes[label],
                "rows": len(members),
                "share_of_class": len(members) / (len(members) + len(others)),
                "true_groups": {names[code]: count / known.total() for code, count in known.most_common(3)},
                "words": telling_words(*sides) if split.inputs.kind == "text" else [],
                "typical": _with_ids(run, split, nearest),
            }
        )
    return described


def _with_ids(run: TrainedRun, split: Split, rows: np.ndarray) -> list[tuple[str, Any]]:
    return list(zip(map(str, split.ids[rows]), run.items(split, rows), strict=True))


def examples_of(path: Path, count: int, overrides: Sequence[str]) -> Examples:
    """By their titles, the typical rows of each inferred group and each slice, and the worst mistakes."""
    run, slices = TrainedRun(path), {}
    entries = (run.result and run.result.record.get("slices")) or []
    test: Any = entries and run.test_rows(overrides)
    for number, entry in enumerate(entries, 1):
        title = f"Typical test rows of slice {number}, of {class_title(entry)}."
        slices[title] = _with_ids(run, test, np.array(entry["typical_rows"][:count]))
    if run.predictor.is_multi_label and slices:
        return slices  # several labels have no inferred groups
    split, classes = run.validation_rows(overrides), run.predictor.classes
    typical = {describe_group(group): group["typical"] for group in inferred_groups(run, split, count)} | slices
    rows = np.random.default_rng(0).permutation(len(split))[:MOST_ROWS_SEARCHED]
    probabilities = np.stack(list(run.predictor.probabilities(run.items(split, rows))))
    guesses, labels = probabilities.argmax(1), split.labels[rows]
    worst = [n for n in np.argsort(probabilities[np.arange(len(rows)), labels])[:count] if guesses[n] != labels[n]]
    captions = [f"{split.ids[rows[n]]}: {classes[labels[n]]}, taken for {classes[guesses[n]]}" for n in worst]
    mistakes = list(zip(captions, run.items(split, rows[worst]), strict=True))
    return typical | ({"The model's most confident mistakes on validation rows.": mistakes} if mistakes else {})
