"""What the rows of each inferred group and slice look like, so that a person can name it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fairattn.data.splits.parts import Split
from fairattn.groups.description import telling_words
from fairattn.models.batching import blocks
from fairattn.models.classifier import linear_inputs
from fairattn.pipeline.shortcuts import written_by_person
from fairattn.reports.slices import class_title
from fairattn.runs.inferred_groups import read_inferred_groups
from fairattn.support.columns import encode_groups
from fairattn.workflows.trained_run import TrainedRun

MOST_GROUPS, MOST_ROWS_READ = 24, 200


@dataclass(frozen=True)
class InferredGroup:
    number: int
    label: str
    rows: int
    share_of_class: float
    true_groups: dict[str, float]  # the largest shares, where the rows have a sensitive column
    words: list[str]
    typical: list[tuple[str, Any]]  # id, and a picture or texts


def _head_inputs(run: TrainedRun, split: Split, rows: np.ndarray) -> np.ndarray:
    predictor, features = run.predictor, []
    with linear_inputs(predictor.model, len(predictor.classes)) as seen:
        for block in blocks(run.items(split, rows)):
            predictor.run(predictor.inputs(block))
            features.append(seen[-1][1].flatten(1).cpu())
    return torch.cat(features).numpy()


def inferred_groups(run: TrainedRun, split: Split, examples: int) -> list[InferredGroup]:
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
            InferredGroup(
                int(number),
                run.predictor.classes[label],
                len(members),
                len(members) / (len(members) + len(others)),
                {names[code]: count / known.total() for code, count in known.most_common(3)},
                telling_words(*sides) if split.inputs.kind == "text" else [],
                list(zip(map(str, split.ids[nearest]), run.items(split, nearest), strict=True)),
            )
        )
    return described


def slice_examples(run: TrainedRun, examples: int, overrides: Sequence[str]) -> dict[str, list[tuple[str, Any]]]:
    """By its title, each slice's most typical test rows."""
    if run.result is None or not (slices := run.result.record.get("slices")):
        return {}
    test, shown = run.test_rows(overrides), {}
    for number, entry in enumerate(slices, 1):
        rows = np.array(entry["typical_rows"][:examples])
        title = f"Typical test rows of slice {number}, of {class_title(entry)}."
        shown[title] = list(zip(map(str, test.ids[rows]), run.items(test, rows), strict=True))
    return shown
