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


def is_test_unseen(data: Mapping[str, Any]) -> bool:
    return not any(data.get(key) for key, (counted, *_) in OVERLAPS.items() if counted == "test")
