"""Planted data with more than one way to go wrong: two shortcuts at once, and five classes."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import fairattn

WIDTH, SEEDS = 40, range(5)
Drawn = tuple[np.ndarray, np.ndarray, list[np.ndarray]]  # features, classes and attributes


def two_shortcuts(rows: int, random: np.random.Generator, is_linked: bool) -> Drawn:
    """One feature shows the class weakly. Two show attributes that agree with it in 95% and in 90% of the rows."""
    labels, features = random.integers(2, size=rows), random.normal(size=(rows, WIDTH))
    links = (0.95, 0.9) if is_linked else (0.5, 0.5)
    attributes = [np.where(random.random(rows) < link, labels, 1 - labels) for link in links]
    features[:, :3] += np.c_[2 * labels - 1, 4 * attributes[0] - 2, 4 * attributes[1] - 2]
    return features, labels, attributes


def five_classes(rows: int, random: np.random.Generator, is_linked: bool) -> Drawn:
    """Each class has a colour of its own in 90% of the rows, and a second attribute says nothing about it."""
    labels, features = random.integers(5, size=rows), random.normal(size=(rows, WIDTH))
    colours = np.where(random.random(rows) < 0.875 * is_linked, labels, random.integers(5, size=rows))
    idle = random.integers(2, size=rows)
    features[:, :11] += np.c_[2.5 * np.eye(5)[labels], 5 * np.eye(5)[colours], 4 * idle]
    return features, labels, [colours, idle]


SETS = {"two shortcuts": two_shortcuts, "five classes": five_classes}


def worst_groups(draw: Callable[..., Drawn], seed: int, rows: int = 6000) -> dict[str, list[float]]:
    """For each attribute, on new rows in which no attribute goes with the class. The features are rotated."""
    random = np.random.default_rng(seed)
    (features, labels, _), (new, truth, attributes) = draw(rows, random, True), draw(20_000, random, False)
    rotation = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0]
    found = {}
    for name, model in {"plain": LogisticRegression(), "fair": fairattn.FairClassifier(random_state=seed)}.items():
        with warnings.catch_warnings(action="ignore", category=fairattn.FairattnWarning):
            hits = pd.Series(model.fit(features @ rotation, labels).predict(new @ rotation) == truth)
        found[name] = [float(hits.groupby([truth, values]).mean().min()) for values in attributes]
    return found


def measure() -> dict[str, Any]:
    return {name: [worst_groups(draw, seed) for seed in SEEDS] for name, draw in SETS.items()}
