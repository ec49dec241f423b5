"""Scoring each generation against real rows that played no part in training."""

from collections.abc import Sequence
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
    """The `test` of result.json. A linear classifier from the validation rows sorts the samples into classes."""

    def encode(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), -1) if encoder is None else encoder(Pixels(values))

    real = encode(_some(points.values["test"]))
    moments, accuracy, warnings, generations = Moments.of(real) if len(real) > 1 else None, None, [], []
    sorter = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000))
    if points.classes:
        labels, truth = _some(points.labels["validation"]), _some(points.labels["test"])
        if any(np.bincount(part, minlength=len(points.classes)).min() < 2 for part in (labels, truth)):
            warnings = ["Some class has fewer than 2 validation or test rows, so classes are not scored. Add rows."]
        else:
            is_right = sorter.fit(encode(_some(points.values["validation"])), labels).predict(real) == truth
            accuracy = float((np.bincount(truth, is_right) / np.bincount(truth)).min())
    if accuracy is not None and accuracy < RELIABLE_SORTER:
        warnings = [
            f"The classifier that sorts the samples gets only {accuracy:.0%} of one real class right, "
            "so the figures by class are rough. For pictures, set a better score.encoder."
        ]

    def by_class(features: np.ndarray) -> dict[str, Any]:
        if accuracy is None:
            return {"classes": [], "r_fair": None, "imbalance": None, "generated_imbalance": None}
        drawn, trained = sorter.predict(features), points.labels["train"]
        scores = class_scores(real, truth, features, drawn, training_labels=trained, per_class=config.per_class)
        named = [asdict(score) | {"label": points.classes[score.label]} for score in scores.classes]
        return asdict(scores) | {"classes": named}

    for number, generator in enumerate(generators, start=1):
        samples = generator.sample(config.samples, seed=derived_seed(seed, "score", number))
        if not np.isfinite(loss := generator.loss(points.values["test"])):
            raise FairattnError(f"Generation {number} has the loss {loss} on the test rows. Lower train.lr.")
        features, true_loss = encode(samples), points.true_loss
        is_likelihood = generator.config is not None  # which the loss of a user's model need not be
        kl = loss - true_loss if true_loss is not None and is_likelihood else None
        tail = None if true_loss is None else float((samples > RARE_MEAN).mean())
        fid = moments and moments.distance_to(Moments.of(features))
        generations.append({"loss": loss, "kl": kl, "tail": tail, "fid": fid} | by_class(features))
    return {
        "n": len(points.values["test"]),
        "fid_rows": len(real),
        "encoder": encoder and {"name": encoder.name, "fingerprint": encoder.fingerprint},
        "sorter_accuracy": accuracy,
        "generations": generations,
        "warnings": warnings,
    }


def _some(values: np.ndarray) -> np.ndarray:
    return values[some_rows(len(values))]
