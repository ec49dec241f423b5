"""Scoring each generation against real rows that played no part in training."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairattn.data.inputs import Pixels
from fairattn.errors import FairattnError
from fairattn.generative.config import ScoreConfig
from fairattn.generative.generator import Generator
from fairattn.generative.points import RARE_MEAN, Points
from fairattn.generative.scoring.classes import class_scores
from fairattn.generative.scoring.encoder import Encoder
from fairattn.generative.scoring.features import some_rows
from fairattn.generative.scoring.frechet import Moments
from fairattn.training.batches import derived_seed

RELIABLE_SORTER = 0.9


def evaluate(
    generators: Sequence[Generator], points: Points, encoder: Encoder | None, config: ScoreConfig, seed: int
) -> dict[str, Any]:
    """The `test` of result.json. Numbers have no encoder."""

    def encode(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), -1) if encoder is None else encoder(Pixels(values))

    real = encode(_some(points.values["test"]))
    moments = Moments.of(real) if len(real) > 1 else None
    sorter, generations = _Sorter(points, encode, real), []
    for number, generator in enumerate(generators, start=1):
        samples = generator.sample(config.samples, seed=derived_seed(seed, "score", number))
        loss = generator.loss(points.values["test"])
        if not np.isfinite(loss):
            raise FairattnError(f"Generation {number} has the loss {loss} on the test rows. Lower train.lr.")
        scores = {"loss": loss, "kl": None, "tail": None}
        if points.true_loss is not None:
            scores["tail"] = float((samples > RARE_MEAN).mean())
            if generator.config is not None:  # the loss of a user's model may be no likelihood
                scores["kl"] = loss - points.true_loss
        features = encode(samples)
        scores["fid"] = None if moments is None else moments.distance_to(Moments.of(features))
        generations.append(scores | sorter.scores(features, config.per_class))
    return {
        "n": len(points.values["test"]),
        "fid_rows": len(real),
        "encoder": encoder and {"name": encoder.name, "fingerprint": encoder.fingerprint},
        "sorter_accuracy": sorter.accuracy,
        "generations": generations,
        "warnings": sorter.warnings,
    }


def _some(values: np.ndarray) -> np.ndarray:
    return values[some_rows(len(values))]


class _Sorter:
    """A class-balanced linear classifier from the validation rows, which sorts samples into classes."""

    def __init__(self, points: Points, encode: Callable[[np.ndarray], np.ndarray], real: np.ndarray) -> None:
        self._points, self._real = points, real
        self.accuracy: float | None = None  # of its worst class among the `real` test rows
        self.warnings: list[str] = []
        if not points.classes:
            return
        labels, self._truth = _some(points.labels["validation"]), _some(points.labels["test"])
        if any(np.bincount(part, minlength=len(points.classes)).min() < 2 for part in (labels, self._truth)):
            self.warnings = [
                "Some class has fewer than 2 validation or test rows, so classes are not scored. Add rows."
            ]
            return
        self._model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))
        self._model.fit(encode(_some(points.values["validation"])), labels)
        is_right = self._model.predict(real) == self._truth
        self.accuracy = float((np.bincount(self._truth, is_right) / np.bincount(self._truth)).min())
        if self.accuracy < RELIABLE_SORTER:
            self.warnings = [
                f"The classifier that sorts the samples gets only {self.accuracy:.0%} of one real class right, "
                "so the figures by class are rough. For pictures, set a better score.encoder."
            ]

    def scores(self, features: np.ndarray, per_class: int) -> dict[str, Any]:
        if self.accuracy is None:
            return {"classes": [], "r_fair": None, "imbalance": None, "generated_imbalance": None}
        labels, trained = self._model.predict(features), self._points.labels["train"]
        scores = class_scores(self._real, self._truth, features, labels, training_labels=trained, per_class=per_class)
        named = [asdict(score) | {"label": self._points.classes[score.label]} for score in scores.classes]
        return asdict(scores) | {"classes": named}
