"""Each column of the suite, as predictions for the validation and test rows. Nothing is scored here."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.suite_tasks import PRECISION, Task, columns_of, features_of, splits_of
from fairattn import FairClassifier
from fairattn.groups.guess import evenly
from fairattn.groups.heads import plain_head, weighted_head
from fairattn.groups.weights import equal_weights
from fairattn.tasks.classification import ClassificationRun
from fairattn.training.session import Session, start_accelerator

LABELS = {"30 labels": 30, "100 labels": 100, "300 labels": 300, "true groups": None}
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


def auto(tasks: Sequence[Task], seed: int, checkpoints: Path) -> Predictions:
    """What `fit` gives. Its attention head reads no groups, so one set of checkpoints serves all the tasks."""
    found = {}
    for served, rows in [(tasks, 0), *(([task], 100) for task in tasks if not PRECISION)]:
        recipe = served[0].recipe("method.name=auto", f"method.group_rows={rows}", f"train.seed={seed}")
        session = Session(start_accelerator(recipe.train, checkpoints), recipe.train, checkpoints)
        try:
            run = ClassificationRun(recipe, splits_of(served[0]), session, None, False)
            stages, chosen = run.train()
            models = {"auto, 100 labels": chosen} if rows else {"auto": chosen, "auto's plain": stages.plain}
            for name, model in models.items():
                for split in HELD_OUT:
                    predictions = run.probabilities(stages, model, split).argmax(1)
                    found |= {key(task, name, split): predictions for task in served}
        finally:
            session.meter.close()
    return found
