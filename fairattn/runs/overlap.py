"""What a result's `data` says of inputs that are in more than one split."""

from collections.abc import Mapping
from typing import Any

# By key: the split whose rows are counted, the one that also has them, and the harm.
OVERLAPS = {
    "test_rows_also_in_train": ("test", "train", "can flatter the result"),
    "test_rows_also_in_validation": ("test", "validation", "can flatter the result, as validation chooses the model"),
    "validation_rows_also_in_train": ("validation", "train", "favours a model that has learned its rows by heart"),
}


def overlap_warnings(data: Mapping[str, Any]) -> list[str]:
    return [
        f"{data[key]:,} {counted} rows occur in both {other} and {counted}, which {harm}. Remove them from one."
        for key, (counted, other, harm) in OVERLAPS.items()
        if data.get(key)
    ]


def what_the_test_rows_are(record: Mapping[str, Any]) -> str:
    """A clause that claims no more than the run can know."""
    data = record["data"]
    if any(data.get(key) for key, (counted, *_) in OVERLAPS.items() if counted == "test"):
        return "some of which the model was trained or chosen on"
    if record["task"] == "repair" and not data.get("knows_the_originals_rows"):
        return "which the repair did not see. Whether the original was trained on them is not known"
    alike = data.get("test_rows_like_training")
    likeness = f", though {alike:,} look like rows that did" if alike else ""
    return f"which played no part in training or in setting a threshold{likeness}"
