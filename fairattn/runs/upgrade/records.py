"""Bringing what an earlier release stored into today's form."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy.special import softmax

from fairattn.errors import FairattnError
from fairattn.groups.linear import Linear
from fairattn.runs.overlap import overlap_warnings

TOLERANCE = 2e-3  # in probability
DATA, DATA_BEFORE_TEST = "data", "data for training"  # fingerprints


def upgraded_recipe(content: dict[str, Any]) -> dict[str, Any]:
    """The first runs wrote every key of `data`, and there was none for the rules by which they drew their splits."""
    data = content.get("data")
    is_first = "format" in content and isinstance(data, dict) and "skip_broken_images" in data
    return content | {"data": {"rules": 1} | content["data"]} if is_first else content


def runnable_recipe(content: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """A stored recipe without the key that is gone, and a warning if it was set. A finished run's record keeps it."""
    content = upgraded_recipe(content)
    if "format" not in content or content.get("task") != "masked_lm" or not isinstance(content.get("method"), dict):
        return content, []
    method = dict(content["method"])
    was_set = bool(method.pop("train_features", False))
    warning = "Left out: method.train_features, which is gone because it added bias. Any new steps train without it."
    return content | {"method": method}, [warning] * was_set


def upgraded_identity(stored: dict[str, Any], current: dict[str, str], data: Any) -> dict[str, Any]:
    """The first runs had one fingerprint for all splits, and met a broken test picture only after training."""
    is_changed = stored.get(DATA, current[DATA]) != current[DATA] and DATA_BEFORE_TEST not in stored
    if is_changed and getattr(data, "skip_broken_images", False):
        from fairattn.data.loading import load_splits

        with suppress(FairattnError):
            whole = load_splits(data.model_copy(update={"skip_broken_images": False}))
            if whole.fingerprint() == stored[DATA]:
                return stored | {DATA_BEFORE_TEST: whole.fingerprint_before_test()}
    return stored


def upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """A result. The first listed no files, and kept their warnings with the method and the audit."""
    files = ["model", *["predictions.csv"] * ("selection" in record)]
    files += ["predictions-group-selected.csv"] * bool(record.get("group_selected"))
    warnings = [*record.get("method", {}).get("warnings", []), *record["test"].get("warnings", [])]
    added = {"files": files, "warnings": warnings + overlap_warnings(record["data"]), "group_label_rows": None}
    record = added | record | {"recipe": upgraded_recipe(record["recipe"])}
    if "verdict" not in record:
        return record
    record = {"protected": [], "identity_words": {}, "identity_check": None, "mentions": []} | record
    if "shipped" in record:
        return record
    # The first verdicts had one opponent, and their candidate was always in `model/`.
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
