"""Scoring samples against real rows that played no part in training."""

from dataclasses import asdict
from typing import Any

import numpy as np

from fairattn.data.inputs import Pixels
from fairattn.generative.points import Points
from fairattn.generative.scoring.classes import class_scores
from fairattn.generative.scoring.encoder import ImageEncoder, PixelEncoder
from fairattn.generative.scoring.frechet import Moments

MOST_REAL_ROWS = 10_000


def some_rows(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:MOST_REAL_ROWS])


class Judge:
    """FID is against the test rows. A class-balanced linear classifier from the validation rows sorts the samples."""

    def __init__(self, points: Points, encoder: PixelEncoder | ImageEncoder | None, per_class: int) -> None:
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        self._points, self._encoder, self._per_class = points, encoder, per_class
        rows = {name: some_rows(len(points.values[name])) for name in ("validation", "test")}
        self._real = self._features(points.values["test"][rows["test"]])
        self._moments = Moments.of(self._real) if len(self._real) > 1 else None
        self._labels = {name: points.labels[name][chosen] for name, chosen in rows.items() if points.labels}
        self.sorter_accuracy: float | None = None
        counts = [np.bincount(labels, minlength=len(points.classes)).min() for labels in self._labels.values()]
        if counts and min(counts) >= 2:
            self._sorter = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))
            self._sorter.fit(
                self._features(points.values["validation"][rows["validation"]]), self._labels["validation"]
            )
            correct = self._sorter.predict(self._real) == self._labels["test"]
            self.sorter_accuracy = float(
                (np.bincount(self._labels["test"], correct) / np.bincount(self._labels["test"])).min()
            )

    def _features(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), -1) if self._encoder is None else self._encoder(Pixels(values))

    def scores(self, samples: np.ndarray) -> dict[str, Any]:
        features, points = self._features(samples), self._points
        found = {"fid": self._moments and self._moments.distance_to(Moments.of(features))}
        if self.sorter_accuracy is None:
            return found | {"classes": [], "r_fair": None, "imbalance": None, "generated_imbalance": None}
        by_class = class_scores(
            self._real,
            self._labels["test"],
            features,
            self._sorter.predict(features),
            training_labels=points.labels["train"],
            per_class=self._per_class,
        )
        named = [asdict(score) | {"label": points.classes[score.label]} for score in by_class.classes]
        return found | asdict(by_class) | {"classes": named}
