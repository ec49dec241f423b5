"""A run's shortcut, found by `infer_groups` in the pretrained encoder's features, or in the words of sentence pairs."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, StrictInt

from fairattn.fitting.methods import poe
from fairattn.fitting.methods.error_groups import error_groups, record_sizes
from fairattn.groups.correction import Sample, groups_in
from fairattn.groups.engine.directions import Cue, Directions, main_factors, no_factors
from fairattn.groups.guess import in_turns
from fairattn.groups.inference import InferredGroups, cues_of, group_titles
from fairattn.groups.linear import Linear
from fairattn.groups.weights import classes_balanced, group_weights
from fairattn.models.classifier import Classifier
from fairattn.training.learner import Groups
from fairattn.training.stages import Stages
from fairattn.training.true_groups import has_value

GroupRows = Annotated[StrictInt, Field(ge=0)] | Literal["all"]
MOST_ROWS = 40_000  # whose features are held in memory
WORD_EXPERT = poe.ProductOfExperts.Config(penalty=0.004, strength=1.6, scale_prior=False)
STAGE = "groups"


@dataclass(frozen=True, eq=False)
class Shortcut:
    source: str
    groups: np.ndarray  # of all training rows
    weights: np.ndarray  # of all training rows
    validation_groups: np.ndarray
    titles: dict[int, str]  # by group
    rows: np.ndarray  # the training rows that are held in memory
    features: np.ndarray  # of those rows, in which the shortcut was found
    validation_features: np.ndarray
    cues: list[Cue]  # which read the features, and have groups for the validation rows

    def directions(self, stages: Stages) -> Directions:
        if self.source == "words":
            return Directions(no_factors(stages.class_count), self.cues)
        return Directions(main_factors(self.features, stages.labels().numpy()[self.rows]), self.cues)

    def as_groups(self) -> Groups:
        return Groups(torch.from_numpy(self.groups), torch.from_numpy(self.validation_groups))


def rows_in_memory(stages: Stages) -> np.ndarray:
    """All training rows, or a random sample that holds those with group labels and some of each class."""
    labels = stages.strata()
    order = torch.randperm(len(labels), generator=stages.generator("rows in memory")).numpy()
    is_needed = has_value(stages.allowed_values("train"), len(labels))
    is_needed[in_turns(order, labels)[: MOST_ROWS // 10]] = True
    return np.sort(order[np.argsort(~is_needed[order], kind="stable")[:MOST_ROWS]])


def samples(stages: Stages, model: Classifier, rows: np.ndarray) -> tuple[Sample, Sample]:
    """These training rows and all validation rows, as the model's encoder saw them before any training."""
    columns = {name: column[rows] for name, column in stages.allowed_values("train").items()}
    guessed = {name: columns.pop(name) for name in stages.guessed}
    features = stages.embeddings(model, "train", torch.from_numpy(rows)).numpy()
    held_out = stages.embeddings(model, "validation").numpy(), stages.labels("validation").numpy()
    train = Sample(features, stages.labels().numpy()[rows], columns, guessed)
    return train, Sample(*held_out, stages.allowed_values("validation"))


def from_features(stages: Stages, model: Classifier) -> Shortcut:
    rows = rows_in_memory(stages)
    train, held_out = samples(stages, model, rows)
    features, validation, validation_labels = train.features, held_out.features, held_out.labels
    labels, known = stages.labels().numpy(), stages.allowed_values("train")
    found = stages.once(lambda: groups_in(train, held_out, stages.session.config.seed))
    for message in found.warnings:
        stages.warn(message)
    groups, others = np.empty(len(labels), np.int64), np.setdiff1d(np.arange(len(labels)), rows)
    groups[rows] = found.ids
    for block in np.array_split(others, len(others) // MOST_ROWS + 1) if len(others) else ():
        more = stages.embeddings(model, "train", torch.from_numpy(block)).numpy()
        own = Sample(more, labels[block], {name: column[block] for name, column in known.items()})
        groups[block] = found.assign(more, own.labels, sensitive=own.groups_like(held_out))
    weights = group_weights(groups, labels) if found.source == "labels" else _spread(found, groups, rows, labels)
    sensitive = held_out.groups_like(train)
    shortcut = Shortcut(
        found.source,
        groups,
        weights,
        found.assign(validation, validation_labels, sensitive=sensitive),
        group_titles(found, stages.classes),
        rows,
        features,
        validation,
        cues_of(found, validation, validation_labels, sensitive),
    )
    return _recorded(stages, shortcut)


def _spread(found: InferredGroups, groups: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Rows outside the search get their group's mean weight."""
    size = groups.max() + 1
    weights = (np.bincount(found.ids, found.weights, size) / np.bincount(found.ids, minlength=size).clip(1))[groups]
    weights[rows] = found.weights
    return classes_balanced(weights, labels)


def from_words(stages: Stages) -> Shortcut:
    """Single words cannot tell how two texts relate, so whatever they predict is a shortcut."""
    with stages.session.meter.flops.counting():
        chances = poe.fit_expert(stages, WORD_EXPERT)
    train, validation = (
        error_groups(labels, poe.against_the_expert(chances[split], labels)).numpy()
        for split, labels in (("train", stages.labels("train")), ("validation", stages.labels("validation")))
    )
    titles = {
        2 * code + side: f"{name}, {kind}"
        for code, name in enumerate(stages.classes)
        for side, kind in enumerate(("as its words suggest", "against its words"))
    }
    weights, rows, count = group_weights(train, stages.labels().numpy()), rows_in_memory(stages), stages.class_count
    features = chances["train"].numpy()[rows], chances["validation"].numpy()
    cue = Cue.of_misses(Linear(np.eye(count), np.zeros(count)), validation % 2, validation // 2)
    shortcut = Shortcut("words", train, weights, validation, titles, rows, *features, [cue])
    return _recorded(stages, stages.once(lambda: shortcut))


def _recorded(stages: Stages, shortcut: Shortcut) -> Shortcut:
    stages.details["group_source"] = shortcut.source
    if shortcut.source != "labels":
        record_sizes(stages, *shortcut.as_groups())
    return shortcut
