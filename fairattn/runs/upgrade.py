"""Bringing what an earlier release stored into today's form."""

from typing import Any

import numpy as np
from scipy.special import softmax

from fairattn.groups.linear import Linear

TOLERANCE = 2e-3  # in probability


def upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """A result. The first verdicts had one opponent, and their candidate was always in `model/`."""
    if "verdict" not in record or "shipped" in record:
        return record
    unmeasured = dict.fromkeys(("matched", "operating_point", "thresholds"))
    verdict = {"next_step": "", "figure": "worst_group_accuracy"} | record["verdict"]
    return record | unmeasured | {"shipped": "candidate", "candidate": record["test"], "verdict": verdict}


def lacks_its_last_layer(record: dict[str, Any]) -> bool:
    """The first runs with a verdict worked the layer out anew at each start, in a way that is gone."""
    return "verdict" in record and record["matched"] is None


def trained_model_of(candidate: str, trained: list[str]) -> str:
    """In such a run, the model whose last layer a candidate replaced."""
    name = candidate.removesuffix(", steered")
    return name if name in trained else trained[0]


def recovered_layer(start: Linear, inputs: np.ndarray, probabilities: np.ndarray, has_bias: bool) -> Linear | None:
    """The last layer that gave such a run's stored probabilities, where they are enough to settle it."""

    def agrees(layer: Linear) -> bool:
        return bool(abs(softmax(layer(inputs), 1) - probabilities).max() < TOLERANCE)

    if agrees(start):
        return start
    if len(inputs) < 2 * (inputs.shape[1] + 1):
        return None
    rows, logits = np.c_[inputs, np.full(len(inputs), float(has_bias))], start(inputs)
    wanted, anchor = np.log(probabilities.clip(1e-6)) - logits, probabilities.mean(0).argmax()
    # Probabilities are stored to six places, so a small one says little about its logit.
    weights = np.minimum(probabilities, probabilities[:, [anchor]]).clip(max=0.01).T
    leads = (wanted - wanted[:, [anchor]]).T
    change = np.array([np.linalg.lstsq(rows * w[:, None], y * w, 1e-6)[0] for w, y in zip(weights, leads, strict=True)])
    layer = Linear(start.weight + change[:, :-1], start.bias + change[:, -1])
    return layer if agrees(layer) else None
