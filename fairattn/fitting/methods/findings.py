"""The words that set each inferred group apart from the rest of its class, for the report."""

from typing import Any

import numpy as np
import torch

from fairattn.fitting.methods.shortcut import Shortcut
from fairattn.groups.description import telling_words
from fairattn.training.stages import Stages

MOST_GROUPS, MOST_TEXTS = 12, 3000


def describe_groups(stages: Stages, shortcut: Shortcut) -> None:
    rows, inputs = shortcut.rows, stages.inputs("train")
    groups, labels = shortcut.groups[rows], stages.labels().numpy()[rows]
    order = torch.randperm(len(rows), generator=stages.generator("described rows")).numpy()
    described = []
    for group in _largest_of_split_classes(groups, labels):
        inside = groups == group
        outside = (labels == labels[inside][0]) & ~inside
        share = inside.sum() / (inside | outside).sum()
        entry: dict[str, Any] = {
            "title": shortcut.titles[group],
            "rows": int((shortcut.groups == group).sum()),
            "share": float(share),
        }
        if stages.is_text:
            texts = (
                [inputs.get(int(row)) for row in rows[order[part[order]][:MOST_TEXTS]]] for part in (inside, outside)
            )
            entry["words"] = telling_words(*texts)
        described.append(entry)
    stages.details["groups"] = described


def _largest_of_split_classes(groups: np.ndarray, labels: np.ndarray) -> list[int]:
    """The groups of the largest classes that have more than one."""
    present, first = np.unique(groups, return_index=True)
    owners = labels[first]
    ranked = np.argsort(-np.bincount(labels)[owners], kind="stable")
    return sorted(present[ranked[np.bincount(owners)[owners[ranked]] > 1][:MOST_GROUPS]].tolist())
