"""Each column of the suite, as predictions for the validation and test rows. Nothing is scored here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler

from benchmarks.sessions import corrected_models, scratch_run
from benchmarks.suite.tasks import IS_STANDARD, PRECISION, Task, columns_of, inputs_of, splits_of
from fairattn import FairClassifier
from fairattn.groups.heads import plain_head, weighted_head
from fairattn.groups.order import evenly
from fairattn.groups.weights import equal_weights
from fairattn.pipeline import correct_models
from fairattn.pipeline.judge_models import probabilities_of

MORE_LABELS = {"100 labels": 100, "300 labels": 300, "true groups": None}
LABELS = {"30 labels": 30} | ({} if IS_STANDARD else MORE_LABELS)
AUTO_COLUMNS = {"plain": "auto's plain", "matched": "plain, same threshold", "candidate": "auto"}
NAMED, SCRIPT = "auto, named", "script"
SCRIPT_CS = (1e-4, 1e-3, 1e-2, 0.1, 1)
NAMES = {"celeba": "sex,age", "utkface": "sex,age,race"}
POINTS = ("fpr=0.05", "recall=0.9", "natural")
HELD_OUT = ("validation", "test")
Predictions = dict[str, np.ndarray]  # by `key`; -1 for a row that was trained on


def key(task: Task, column: str, split: str) -> str:
    return f"{task}|{column}|{split}"


def script(tasks: Sequence[Task], seed: int) -> Predictions:
    """What a good engineer writes in ten lines, with scikit-learn alone. Nothing in it is random."""
    features, labels = inputs_of(tasks[0]), {split: columns_of(tasks[0], split)[0] for split in ("train", "validation")}
    scaler = StandardScaler().fit(features["train"])
    inputs, tried = {split: scaler.transform(rows) for split, rows in features.items()}, []
    for c in SCRIPT_CS:
        model = LogisticRegression(C=c, class_weight="balanced", max_iter=1000).fit(inputs["train"], labels["train"])
        tried.append({split: model.predict(inputs[split]) for split in HELD_OUT})
    best = max(tried, key=lambda found: balanced_accuracy_score(labels["validation"], found["validation"]))
    return {key(task, SCRIPT, split): predictions for task in tasks for split, predictions in best.items()}


class _Arrays:
    """A task's rows for a linear model. Where only validation rows have groups, every second one is trained on."""

    def __init__(self, task: Task) -> None:
        self._task, self._features = task, inputs_of(task)
        train, validation = columns_of(task, "train"), columns_of(task, "validation")
        self._joins = joins = (np.arange(len(validation[0])) % 2 == 0) & pd.isna(train[1]).all()
        self.inputs = np.vstack([self._features["train"], self._features["validation"][joins]])
        self.labels, self.values = np.append(train[0], validation[0][joins]), np.append(train[1], validation[1][joins])
        self.held_out = self._features["validation"][~joins], validation[0][~joins]

    def predictions(self, column: str, predict: Callable[[np.ndarray], np.ndarray]) -> Predictions:
        return {
            key(self._task, column, "validation"): np.where(self._joins, -1, predict(self._features["validation"])),
            key(self._task, column, "test"): predict(self._features["test"]),
        }


def unlabelled(tasks: Sequence[Task], seed: int) -> Predictions:
    """The tasks share their rows and target."""
    rows, found = list(map(_Arrays, tasks)), {}
    model = FairClassifier(random_state=seed).fit(rows[0].inputs, rows[0].labels)
    for each in rows:
        found |= each.predictions("no labels", model.predict)
    return found


def linear(tasks: Sequence[Task], seed: int) -> Predictions:
    """Two plain heads, and FairClassifier with group labels."""
    rows, found = list(map(_Arrays, tasks)), {}
    inputs, labels, count = rows[0].inputs, rows[0].labels, int(rows[0].labels.max()) + 1
    heads = {
        "plain": plain_head(inputs, labels, count, rows[0].held_out),
        "classes balanced": weighted_head(inputs, labels, equal_weights(labels), count),
    }
    for each in rows:
        for name, head in heads.items():
            found |= each.predictions(name, partial(lambda head, features: head(features).argmax(1), head))
        known = np.flatnonzero(pd.notna(each.values))
        for name, most in LABELS.items():
            read = known[evenly(labels[known], most or len(known), np.random.default_rng(seed))]
            sensitive = np.where(np.isin(np.arange(len(labels)), read), each.values, None)
            found |= each.predictions(name, FairClassifier(random_state=seed).fit(inputs, labels, sensitive).predict)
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
    for served, rows in [(tasks, 0), *(([task], 100) for task in tasks if not (PRECISION or IS_STANDARD))]:
        with fitted(served[0], seed, checkpoints, f"method.group_rows={rows}") as probabilities:
            for name, column in ({"candidate": "auto, 100 labels"} if rows else AUTO_COLUMNS).items():
                for split in HELD_OUT:
                    chances = probabilities(name, split)
                    found |= {key(task, column, split): chances.argmax(1) for task in served}
                    if not rows:  # for `make few-labels`
                        found[f"probabilities|{column}|{split}"] = chances.astype(np.float32)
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
