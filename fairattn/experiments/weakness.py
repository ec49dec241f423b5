"""Telling a run that failed to learn from one that only traded some accuracy for fairness."""

from functools import cached_property

import numpy as np
import torch

from fairattn.experiments.stages import Stages
from fairattn.groups import selection
from fairattn.groups.heads import weighted_head
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.rows import SplitName

FAR_BELOW = 0.15
PROBE_ROWS = 2000  # of each split


class WeaknessCheck:
    def __init__(self, stages: Stages, backbone: Backbone) -> None:
        self._stages, self._backbone = stages, backbone

    def warning(self, scores: selection.Scores) -> str | None:
        """What is wrong with a model of these validation scores, if anything."""
        accuracy, balanced = scores["accuracy"], scores.get("balanced_accuracy")
        if balanced is None:  # a checkpoint of format 1 need not have it
            return None
        advice = "Train it longer, or change train.lr or the method's settings, before you use or cite it."
        if problem := selection.near_chance(balanced, self._stages.class_count):
            return f"{problem} {advice}"
        if accuracy >= 1 - FAR_BELOW:
            return None
        # Evening out rare classes costs accuracy on purpose, and then the mean class gains.
        if self._probe["accuracy"] - accuracy > FAR_BELOW and self._probe["balanced_accuracy"] > balanced:
            return (
                f"The model is far below a plain probe: on validation it gets {accuracy:.0%} right, where a linear "
                f"head on its untrained encoder gets {self._probe['accuracy']:.0%}. {advice}"
            )
        return None

    @cached_property
    def _probe(self) -> selection.Scores:
        stages, session = self._stages, self._stages.session
        with session.charging("test"):
            train, (features, labels) = self._sample("train"), self._sample("validation")
            head = weighted_head(*train, np.ones(len(train[1])), stages.class_count)
        return session.once(selection.scores, head(features).argmax(1), labels)

    def _sample(self, split: SplitName) -> tuple[np.ndarray, np.ndarray]:
        labels = self._stages.labels(split).numpy()
        drawn = torch.randperm(len(labels), generator=self._stages.generator("probe rows"))[:PROBE_ROWS].numpy()
        rows = np.union1d(drawn, np.unique(labels, return_index=True)[1])  # with a row of every class
        return self._backbone.summaries(split, rows).numpy(), labels[rows]
