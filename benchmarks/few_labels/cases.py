"""Three models' predictions with every row's true group: from the suite's runs, and simulated."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.record import runs_folder
from benchmarks.suite.contenders import AUTO_COLUMNS, HELD_OUT, key
from benchmarks.suite.run import path_of
from benchmarks.suite.tasks import STRONG, TASKS, Task, columns_of, inputs_of
from fairattn.errors import FairattnError
from fairattn.groups.engine.goal import Goal
from fairattn.groups.heads import cross_validated_head
from fairattn.groups.inputs import as_features
from fairattn.groups.windows import Windows
from fairattn.metrics.sampled.outcomes import Outcomes, lifts_of
from fairattn.pipeline.correct import LastLayer, correct
from fairattn.pipeline.find_directions import Sample, find_directions
from fairattn.runs.folder import ROLES
from fairattn.support.files import replacing

NAME = "few-labels"
AGE_EDGES = (10, 20, 30, 40, 50, 65)


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    outcomes: Outcomes
    groups: np.ndarray
    is_untold: np.ndarray | None = None  # the rows of which an annotator cannot tell the group


def _columns(task: Task, split: str) -> tuple[np.ndarray, np.ndarray]:
    """As `columns_of`, with the attribute as text. They are kept, since reading a data set takes long."""
    file = runs_folder(NAME) / "columns" / f"{task.fitted_as}-{task.attribute}-{split}.npz"
    if not file.exists():
        labels, values = columns_of(task, split)
        with replacing(file) as temporary:
            np.savez(temporary, labels=labels, values=np.where(pd.isna(values), "", values).astype(str))
    with np.load(file) as stored:
        return stored["labels"], stored["values"]


def _linear_heads(task: Task) -> dict[str, np.ndarray]:
    """The suite has no run of `fit` on thinned rows. So its steps run on the features, with a linear head."""
    file = runs_folder(NAME) / "linear" / f"{task.fitted_as}.npz"
    if not file.exists():
        features = inputs_of(task)
        rows = Sample(as_features(features["train"]), columns_of(task, "train")[0], {})
        shuffled = np.random.default_rng(0).permutation(len(rows.labels))
        head, logits = cross_validated_head(rows.features, rows.labels, None, shuffled, np.ones(len(shuffled)))
        plain = LastLayer(head, Windows.single(rows.features), cross_validated=[logits])
        layers, stored = correct(plain, find_directions(rows, rows, [0, 1], 0), rows.labels, Goal()).layers, {}
        for role, split in product(ROLES, HELD_OUT):
            chances = stored[f"probabilities|{AUTO_COLUMNS[role]}|{split}"] = softmax(layers[role](features[split]), 1)
            stored[key(task, AUTO_COLUMNS[role], split)] = chances.argmax(1)
        with replacing(file) as temporary:
            np.savez(temporary, **stored)
    return dict(np.load(file))


def _case(task: Task, split: str, attribute: str | None = None) -> Case | None:
    """None where the suite has not run the task."""
    if not (task.is_thinned or path_of("auto", task, 0).exists()):
        return None
    stored = _linear_heads(task) if task.is_thinned else np.load(path_of("auto", task, 0))
    predictions = np.array([stored[key(task, AUTO_COLUMNS[role], split)] for role in ROLES])
    shown = Task(task.data, task.target, attribute or task.attribute, task.is_thinned)
    labels, values = _columns(shown, split)
    if predictions.shape[1] != len(labels) or (predictions[0] == labels).mean() < 0.6:
        raise FairattnError(f"The suite's predictions for {task} are of other rows. Run `make suite` anew.")
    names = [f"probabilities|{AUTO_COLUMNS[role]}|{split}" for role in ROLES[:2]]
    chances = [stored[name][np.arange(len(labels)), labels] for name in names if name in stored]
    known, classes, lifts = values != "", int(labels.max()) + 1, lifts_of(labels, *chances) if chances else None
    groups = np.digitize(values.astype(float), AGE_EDGES) if attribute == "age" else values
    outcomes = Outcomes(labels, predictions, classes, 1 if classes == 2 else None, lifts=lifts).on(known)
    return Case(str(shown), outcomes, np.unique(groups[known], return_inverse=True)[1])


@cache
def suite_cases(split: str) -> list[Case]:
    cases = [_case(task, split) for task in (*TASKS, *STRONG)]
    cases += [_case(Task("utkface", "gender", "white"), split, attribute) for attribute in ("race", "age")]
    if not any(cases):
        raise FairattnError("There are no runs of the suite. Run `make suite` with the same RUNS= first.")
    return list(filter(None, cases))


def simulated(
    name: str,
    seed: int,
    groups: int,
    classes: int,
    rows: int = 6000,
    unit_size: int = 1,
    untold: float = 0.0,
    failure: float = 1.0,
) -> Case:
    """Groups of falling size. The plain model fails the last group on the first class, and the candidate less so.

    The rows of a unit share their group, their class and half of their luck. An annotator cannot tell the group of the
    share `untold` of all rows, and of four times that share of the last group's rows that the candidate gets wrong.
    """
    random, units = np.random.default_rng(seed), np.arange(rows) // unit_size
    shares = np.geomspace(4, 1, groups)
    group = random.choice(groups, rows, p=shares / shares.sum())[units]
    labels = random.integers(classes, size=rows)[units]
    luck = (random.normal(size=rows) + random.normal(size=rows)[units]) / 2**0.5
    luck += 1.2 + random.normal(0, 0.15, (groups, classes))[group, labels]
    is_failed = (group == groups - 1) & (labels == 0)
    plain = luck - failure * is_failed + random.normal(0, 0.2, rows)
    right = np.array([luck - 0.4 * is_failed + random.normal(0, 0.2, rows), plain, plain - 0.1 * (labels == 0)]) > 0
    predictions = np.where(right, labels, (labels + random.integers(1, classes, rows)) % classes)
    is_untold = random.random(rows) < untold * np.where((group == groups - 1) & ~right[0], 4, 1)
    outcomes = Outcomes(labels, predictions, classes, 1 if classes == 2 else None, units if unit_size > 1 else None)
    return Case(f"simulated: {name}", outcomes, group, is_untold)


def simulated_cases(seed: int) -> list[Case]:
    return [
        simulated("7 groups", seed, 7, 2),
        simulated("7 classes", seed, 2, 7),
        simulated("7 groups, 7 classes", seed, 7, 7),
        simulated("50 classes", seed, 2, 50),
        simulated("20 rows a person", seed, 2, 2, unit_size=20),
        simulated("5% untold, not at random", seed, 2, 2, untold=0.05),
    ]
