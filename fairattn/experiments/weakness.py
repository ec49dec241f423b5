"""Telling a run that failed to learn from one that only traded some accuracy for fairness."""

from collections.abc import Callable

import numpy as np
import torch

from fairattn.experiments.stages import SPLITS, Stages
from fairattn.groups import selection
from fairattn.groups.heads import weighted_head
from fairattn.training.encoding.backbone import Backbone

FAR_BELOW = 0.15
PROBE_ROWS = 2000  # of each split
_ADVICE = "Train it longer, or change train.lr or the method's settings, before you use or cite it."


def weakness(scores: selection.Scores, class_count: int, probe: Callable[[], selection.Scores]) -> str | None:
    """What is wrong with a model of these validation scores, if anything."""
    accuracy, balanced = scores["accuracy"], scores.get("balanced_accuracy")
    if balanced is None:  # a checkpoint of format 1 need not have it
        return None
    if problem := selection.near_chance(balanced, class_count):
        return f"{problem} {_ADVICE}"
    is_far_below = accuracy < 1 - FAR_BELOW and probe()["accuracy"] - accuracy > FAR_BELOW
    if is_far_below and probe()["balanced_accuracy"] > balanced:  # evening out rare classes costs accuracy on purpose
        return (
            f"The model is far below a plain probe: on validation it gets {accuracy:.0%} right, where a linear "
            f"head on its untrained encoder gets {probe()['accuracy']:.0%}. {_ADVICE}"
        )
    return None


def probe_scores(stages: Stages, backbone: Backbone) -> selection.Scores:
    """Of a linear head on the untrained encoder, on validation."""
    samples = []
    with stages.session.charging("test"):
        for split in SPLITS:
            labels = stages.labels(split).numpy()
            drawn = torch.randperm(len(labels), generator=stages.generator("probe rows"))[:PROBE_ROWS].numpy()
            rows = np.union1d(drawn, np.unique(labels, return_index=True)[1])  # with a row of every class
            samples.append((backbone.summaries(split, rows).numpy(), labels[rows]))
        train, (features, labels) = samples
        head = weighted_head(*train, np.ones(len(train[1])), stages.class_count)
    return stages.session.once(selection.scores, head(features).argmax(1), labels)
