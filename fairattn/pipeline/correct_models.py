"""`correct` for a run: each trained model's last layer goes through it, and validation chooses the corrected model."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairattn.data.inputs import Items
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError
from fairattn.groups.engine.directions import Directions, no_factors
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record
from fairattn.groups.engine.thresholds import accuracy_when_balanced
from fairattn.groups.linear import Linear
from fairattn.groups.selection import choose, group_score
from fairattn.groups.windows import Windows
from fairattn.pipeline.correct import Correction, LastLayer, Reading, correct
from fairattn.pipeline.encode import Features
from fairattn.pipeline.find_directions import TargetDirections
from fairattn.pipeline.protection.words import ProtectedWords
from fairattn.pipeline.shortcuts import Shortcuts
from fairattn.pipeline.train_plain import TrainedModels
from fairattn.runs.result import engine_records
from fairattn.support.console import note
from fairattn.training.bound_model import BoundModel, last_layer_of
from fairattn.training.rows import TrainingRows
from fairattn.training.session import Session

STAGE = "last-layer"
GROUP_SCORE = "group_score"
CLEAR_LEAD = 0.03  # in the group score, which another model needs to take the place of the plain one's correction
_WORDS = "protected words"  # a split
_KEYS = {"candidate": "chosen", "matched": "matched", "plain": "plain"}  # by role, in the checkpoint
Scores = dict[str, float]


@dataclass(frozen=True, eq=False)
class CorrectedModels:
    models: dict[str, BoundModel]  # by role
    correction: Correction
    criterion: str
    scores: Scores  # of the corrected model, on validation
    details: dict[str, Any]  # what the result says of the choice and the engine


def criterion_for(session: Session) -> str:
    """By which the corrected model is chosen."""
    selection = session.config.selection
    if selection == "last":
        raise FairattnError("The method auto chooses among candidates, so none is last. Use train.selection=auto.")
    if session.config.also_select_on_groups:
        session.warn(
            "The method auto leaves out train.also_select_on_groups. Set method.group_rows to use group labels."
        )
    return GROUP_SCORE if selection == "auto" else selection


def add_texts(models: Iterable[BoundModel], name: str, texts: Sequence[tuple[str, ...]]) -> None:
    """As a further split. Only this run needs it, so its cache is the run's own cost."""
    split = Split(Items(texts, "text"), np.arange(len(texts)), np.zeros(len(texts), int), {})
    for backbone in dict.fromkeys(model.backbone for model in models):
        backbone.connect(name, split, is_shared=False)


def read_last_layers(trained: TrainedModels, features: Features, words: ProtectedWords | None) -> dict[str, LastLayer]:
    """Each model runs on the validation rows, and on some training rows."""
    layers = {}
    for name, model in trained.all.items():
        session = model.backbone.session
        places = np.arange(0) if trained.against_words else features.reader_places(session)
        with session.charging(STAGE):
            held_out = model.windows("validation")
            train = [model.last_layer_inputs("train", features.rows[places])] if len(places) else []
        reading = Reading(np.vstack([*train, held_out.mean()]), features.with_validation(places))
        layers[name] = as_last_layer(model, held_out, reading, words)
    return layers


def as_last_layer(model: BoundModel, held_out: Windows, reading: Reading, words: ProtectedWords | None) -> LastLayer:
    """The model also runs on the texts of any protected `words`."""
    if words:
        if _WORDS not in model.backbone.feeds:
            add_texts([model], _WORDS, words.texts)
        with model.backbone.session.charging(STAGE):
            on_texts = model.windows(_WORDS).mean()
            on_kept = model.windows("train", words.kept).mean() if len(words.kept) else on_texts[:0]
        reading = replace(reading, on_words=(on_texts, on_kept))
    has_bias = model.classifier.head.bias is not None
    return LastLayer(last_layer_of(model.classifier), held_out, reading, has_bias, partial(np.asarray, dtype="float32"))


def correct_models(
    session: Session,
    trained: TrainedModels,
    layers: Mapping[str, LastLayer],
    shortcuts: Shortcuts,
    data: TrainingRows,
    goal: Goal,
    criterion: str,
) -> CorrectedModels:
    """The outcome goes through its checkpoint, so that a finished run can always be written again as it was."""
    groups = None if shortcuts.groups is None else shortcuts.groups.validation.numpy()
    criterion = data.main_score if groups is None else criterion
    directions = shortcuts.directions
    if trained.against_words:  # rows that defy their words are also just hard, so only thresholds move
        directions = [replace(directions[0], directions=Directions(no_factors(len(data.classes))))]
    # A stored layer is worth nothing on a model that had to be trained again.
    source = _digest_below_the_last_layers(trained.all.values())
    if (stored := session.recall(STAGE, source)) is None:
        with session.charging(STAGE):
            stored = session.once(_chosen, layers, trained.plain, directions, data, groups, goal, criterion)
        session.keep(STAGE, stored, source)

    arrays = {key: tensor.numpy() for key, tensor in stored.items()}
    details = json.loads(arrays["details"].tobytes())
    bases = {"candidate": details.pop("base"), "matched": details["plain"], "plain": details["plain"]}
    by_role = {role: Linear(arrays[f"{key}.weight"], arrays[f"{key}.bias"]) for role, key in _KEYS.items()}
    models = {role: trained.all[bases[role]].with_last_layer(layer) for role, layer in by_role.items()}
    correction = Correction(by_role, [Record(**each) for each in engine_records(details)])
    note(f"Chosen on validation: {details['chosen']}.")
    remedy = "Group labels on 30 rows (--use-groups 30)" + ("" if data.is_text else " or --protect")
    for message in correction.warnings(remedy, data.classes):
        session.warn(message)
    scores = next(entry["validation"] for entry in details["candidates"] if entry["name"] == details["chosen"])
    return CorrectedModels(models, correction, criterion, scores, details)


def _chosen(
    layers: Mapping[str, LastLayer],
    plain_models: Iterable[str],
    directions: Sequence[TargetDirections],
    data: TrainingRows,
    groups: np.ndarray | None,
    goal: Goal,
    criterion: str,
) -> dict[str, Tensor]:
    """The three last layers, and the details of their choice, as a checkpoint holds them."""
    labels = data.validation.labels

    def scores_of(name: str, weights: Linear) -> Scores:
        logits = layers[name].held_out.logits(weights)
        scores = data.scores(logits, groups)
        if groups is not None:
            scores[GROUP_SCORE] = group_score(logits.argmax(1), labels, groups)
        if goal.point != "balanced" and not data.is_multi_label:
            scores["accuracy_when_balanced"] = accuracy_when_balanced(logits, labels)
        return scores

    before = {name: scores_of(name, layer.weights) for name, layer in layers.items()}
    plain = max(plain_models, key=lambda name: before[name][data.main_score])
    corrections, after = {}, {}
    for name in [plain] if groups is None else layers:  # without groups, nothing could favour another model
        layer = replace(layers[name], row_weights=data.validation.weights)
        corrections[name] = correct(layer, directions, labels, goal, layers[plain])
        if not corrections[name].is_unchanged:
            after[name] = scores_of(name, corrections[name].layers["candidate"])
    if plain not in after and before[plain]["accuracy"] == 1:
        after = {}  # none can do better
    best = choose(after, criterion, len(data.classes)) if after else plain
    if criterion == GROUP_SCORE and plain in after and after[best][criterion] < after[plain][criterion] + CLEAR_LEAD:
        best = plain  # inferred groups only stand in for real ones, so a small lead on them decides nothing

    tried = before | {f"{name}, corrected": scores for name, scores in after.items()}
    details = {
        "base": best,
        "chosen": f"{best}, corrected" if after else plain,
        "plain": plain,
        "candidates": [{"name": name, "validation": scores} for name, scores in tried.items()],
        "engine": corrections[best].engine,
    }
    tensors = {"details": torch.tensor(list(json.dumps(details).encode()), dtype=torch.uint8)}
    for role, key in _KEYS.items():
        for part, values in vars(corrections[best].layers[role]).items():
            tensors[f"{key}.{part}"] = torch.tensor(values, dtype=torch.float32)
    return tensors


def _digest_below_the_last_layers(models: Iterable[BoundModel]) -> str:
    digest = hashlib.sha256()
    for model in models:
        for weight in model.classifier.parameters():
            if weight.requires_grad and all(weight is not last for last in model.classifier.head.parameters()):
                digest.update(weight.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()
