"""A run's shortcut, found by `infer_groups` in the pretrained encoder's features, or in the words of sentence pairs."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, StrictInt

from fairattn.fitting.methods import poe
from fairattn.fitting.methods.error_groups import error_groups, record_sizes
from fairattn.groups.engine.directions import Cue, Directions, main_factors, no_factors
from fairattn.groups.guess import in_turns
from fairattn.groups.inference import InferredGroups, cues_of, group_titles, infer_quietly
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
    labels = stages.labels().numpy()
    order = torch.randperm(len(labels), generator=stages.generator("rows in memory")).numpy()
    is_needed = has_value(stages.allowed_values("train"), len(labels))
    is_needed[in_turns(order, labels)[: MOST_ROWS // 10]] = True
    return np.sort(order[np.argsort(~is_needed[order], kind="stable")[:MOST_ROWS]])


def from_features(stages: Stages, model: Classifier) -> Shortcut:
    rows = rows_in_memory(stages)
    features = stages.embeddings(model, "train", torch.from_numpy(rows)).numpy()
    validation = stages.embeddings(model, "validation").numpy()
    labels, known = stages.labels().numpy(), stages.allowed_values("train")
    validation_labels, validation_known = stages.labels("validation").numpy(), stages.allowed_values("validation")

    def part(columns: dict[str, np.ndarray], chosen: np.ndarray) -> dict[str, np.ndarray] | None:
        return {name: column[chosen] for name, column in columns.items()} or None

    def infer() -> InferredGroups:
        seed = stages.session.config.seed
        if known.keys() - stages.guessed.keys() or not validation_known:
            return infer_quietly(features, labels[rows], part(known, rows), seed)
        # Only validation rows have the group labels, so they join the search.
        extra = np.flatnonzero(has_value(validation_known, len(validation)))
        values = {name: np.append(np.full(len(rows), None), column[extra]) for name, column in validation_known.items()}
        values |= {name: np.append(column[rows], np.full(len(extra), None)) for name, column in known.items()}
        both = np.vstack([features, validation[extra]]), np.append(labels[rows], validation_labels[extra])
        found = infer_quietly(*both, values, seed)
        return replace(found, ids=found.ids[: len(rows)], weights=found.weights[: len(rows)])

    found = stages.once(infer)
    for message in found.warnings:
        stages.warn(message)
    groups, others = np.empty(len(labels), np.int64), np.setdiff1d(np.arange(len(labels)), rows)
    groups[rows] = found.ids
    for block in np.array_split(others, len(others) // MOST_ROWS + 1) if len(others) else ():
        more = stages.embeddings(model, "train", torch.from_numpy(block)).numpy()
        columns = dict.fromkeys(validation_known, np.full(len(labels), None)) | known
        groups[block] = found.assign(more, labels[block], sensitive=part(columns, block))
    weights = group_weights(groups, labels) if found.source == "labels" else _spread(found, groups, rows, labels)
    sensitive = dict.fromkeys(known, np.full(len(validation), None)) | validation_known or None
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
