"""Each column of the suite, as predictions for the validation and test rows. Nothing is scored here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.sessions import corrected_models, scratch_run
from benchmarks.suite.tasks import PRECISION, Task, columns_of, features_of, splits_of
from fairattn import FairClassifier
from fairattn.groups.guess import evenly
from fairattn.groups.heads import plain_head, weighted_head
from fairattn.groups.weights import equal_weights
from fairattn.pipeline import correct_models
from fairattn.pipeline.judge_models import probabilities_of

LABELS = {"30 labels": 30, "100 labels": 100, "300 labels": 300, "true groups": None}
AUTO_COLUMNS = {"plain": "auto's plain", "matched": "plain, same threshold", "candidate": "auto"}
NAMED = "auto, named"
NAMES = {"celeba": "sex,age", "utkface": "sex,age,race"}
POINTS = ("fpr=0.05", "recall=0.9", "natural")
HELD_OUT = ("validation", "test")
Predictions = dict[str, np.ndarray]  # by `key`; -1 for a row that was trained on


def key(task: Task, column: str, split: str) -> str:
    return f"{task}|{column}|{split}"


def linear(tasks: Sequence[Task], seed: int) -> Predictions:
    """The tasks share their rows and target."""
    features, found = features_of(tasks[0].data), {}
    validation_labels = columns_of(tasks[0], "validation")[0]
    # Where only validation rows have groups, every second one joins the training rows.
    joins = (np.arange(len(validation_labels)) % 2 == 0) & pd.isna(columns_of(tasks[0], "train")[1]).all()

    def training(task: Task) -> list[np.ndarray]:
        pairs = zip(columns_of(task, "train"), columns_of(task, "validation"), strict=True)
        return [np.append(train, validation[joins]) for train, validation in pairs]

    inputs, labels = np.vstack([features["train"], features["validation"][joins]]), training(tasks[0])[0]
    count, held_out = int(labels.max()) + 1, (features["validation"][~joins], validation_labels[~joins])
    heads = {
        "plain": plain_head(inputs, labels, count, held_out),
        "classes balanced": weighted_head(inputs, labels, equal_weights(labels), count),
    }
    blind = {name: partial(lambda head, rows: head(rows).argmax(1), head) for name, head in heads.items()}
    blind["no labels"] = FairClassifier(random_state=seed).fit(inputs, labels).predict
    for task in tasks:
        values, models = training(task)[1], dict(blind)
        known = np.flatnonzero(pd.notna(values))
        for name, most in LABELS.items():
            read = known[evenly(labels[known], most or len(known), np.random.default_rng(seed))]
            sensitive = np.where(np.isin(np.arange(len(labels)), read), values, None)
            models[name] = FairClassifier(random_state=seed).fit(inputs, labels, sensitive).predict
        for name, predict in models.items():
            found[key(task, name, "validation")] = np.where(joins, -1, predict(features["validation"]))
            found[key(task, name, "test")] = predict(features["test"])
    return found


@contextmanager
def fitted(task: Task, seed: int, checkpoints: Path, *settings: str) -> Iterator[Callable[[str, str], np.ndarray]]:
    """The probabilities of a run's "candidate", "matched" or "plain" model on a split. No verdict is consulted."""
    for file in checkpoints.glob(f"{correct_models.STAGE}-*"):  # only the attention head serves all tasks and settings
        file.unlink()
    recipe = task.recipe("method.name=auto", f"train.seed={seed}", *settings)
    with scratch_run(recipe, checkpoints) as run:
        models = corrected_models(run, splits_of(task)).models
        yield lambda name, split: probabilities_of(models[name], splits_of(task), split)


def auto(tasks: Sequence[Task], seed: int, checkpoints: Path) -> Predictions:
    """What `fit` gives before its verdict, as a user without groups gets it."""
    found = {}
    for served, rows in [(tasks, 0), *(([task], 100) for task in tasks if not PRECISION)]:
        with fitted(served[0], seed, checkpoints, f"method.group_rows={rows}") as probabilities:
            for name, column in ({"candidate": "auto, 100 labels"} if rows else AUTO_COLUMNS).items():
                for split in HELD_OUT:
                    predictions = probabilities(name, split).argmax(1)
                    found |= {key(task, column, split): predictions for task in served}
    return found


def named(tasks: Sequence[Task], seed: int, checkpoints: Path) -> Predictions:
    """With `--protect`, which leaves out a name that is the target."""
    with fitted(tasks[0], seed, checkpoints, f"method.protect={NAMES[tasks[0].data]}") as probabilities:
        found = {split: probabilities("candidate", split).argmax(1) for split in HELD_OUT}
    return {key(task, NAMED, split): predictions for task in tasks for split, predictions in found.items()}


def points(task: Task, seed: int, checkpoints: Path) -> dict[str, np.ndarray]:
    """By operating point, the candidate's probability of the positive class on the test rows."""
    found = {}
    for point in POINTS:
        with fitted(task, seed, checkpoints, f"method.operating_point={point}") as probabilities:
            found[point] = probabilities("candidate", "test")[:, 1]
    return found
