"""`correct` for a run: each trained model's last layer goes through it, and validation chooses the corrected model."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairattn.data.inputs import Items
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record
from fairattn.groups.engine.thresholds import accuracy_when_balanced
from fairattn.groups.linear import Linear
from fairattn.groups.selection import choose, group_score
from fairattn.groups.windows import Windows
from fairattn.pipeline.correct import ROLES, Correction, LastLayer, Reading, correct
from fairattn.pipeline.encode import Features
from fairattn.pipeline.protection.words import ProtectedWords
from fairattn.pipeline.shortcuts import Shortcuts
from fairattn.pipeline.train_plain import TrainedModels
from fairattn.support.console import note
from fairattn.training.bound_model import BoundModel, last_layer_of
from fairattn.training.rows import TrainingRows
from fairattn.training.session import Session

STAGE = "last-layer"
GROUP_SCORE = "group_score"
CLEAR_LEAD = 0.03  # in the group score, which another model needs to take the place of the plain one's correction
_WORDS = "protected words"  # a split
_STORED_ROLES = dict(zip(ROLES, ("chosen", "matched", "plain"), strict=True))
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


def read_last_layers(
    session: Session, trained: TrainedModels, features: Features, words: ProtectedWords | None
) -> dict[str, LastLayer]:
    """Each model runs on the validation rows, and on some training rows."""
    places = np.arange(0) if trained.against_words else features.reader_places(session)
    layers, pretrained = {}, features.with_validation(places)
    on_words = read_words(session, trained.all, words)
    with session.charging(STAGE):
        for name, model in trained.all.items():
            held_out = model.windows("validation")
            train = [model.last_layer_inputs("train", features.rows[places])] if len(places) else []
            reading = Reading(np.vstack([*train, held_out.mean()]), pretrained, on_words.get(name))
            layers[name] = as_last_layer(model, held_out, reading)
    return layers


def read_words(
    session: Session, models: Mapping[str, BoundModel], words: ProtectedWords | None
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """By model, `Reading.on_words`."""
    if words is None:
        return {}
    add_texts(models.values(), _WORDS, words.texts)
    inputs = {}
    with session.charging(STAGE):
        for name, model in models.items():
            on_texts = model.windows(_WORDS).mean()
            inputs[name] = on_texts, model.windows("train", words.kept).mean() if len(words.kept) else on_texts[:0]
    return inputs


def as_last_layer(
    model: BoundModel, held_out: Windows, reading: Reading, rounded: Callable[[Tensor], Tensor] = Tensor.float
) -> LastLayer:
    def as_stored(values: np.ndarray) -> np.ndarray:
        return rounded(torch.tensor(values, dtype=torch.float32)).numpy()

    return LastLayer(
        last_layer_of(model.classifier), held_out, reading, model.classifier.head.bias is not None, as_stored
    )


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
    source, labels = _digest_below_the_last_layers(trained.all.values()), data.validation.labels
    groups = None if shortcuts.groups is None else shortcuts.groups.validation.numpy()
    layers = {name: replace(layer, row_weights=data.validation.weights) for name, layer in layers.items()}
    criterion = data.main_score if groups is None else criterion
    if (stored := session.recall(STAGE, source)) is None:
        with session.charging(STAGE):
            before = {
                name: session.once(_scores, layer, layer.weights, data, groups, goal) for name, layer in layers.items()
            }
            plain = max(trained.plain, key=lambda name: before[name][data.main_score])
            corrections, after = {}, {}
            for name in [plain] if groups is None else layers:  # without groups, nothing could favour another model
                correction = session.once(correct, layers[name], shortcuts.directions, labels, goal, layers[plain])
                corrections[name] = correction
                if not correction.is_unchanged:
                    after[name] = session.once(
                        _scores, layers[name], correction.layers["candidate"], data, groups, goal
                    )
        if plain not in after and before[plain]["accuracy"] == 1:
            after = {}  # none can do better
        winner = _winner(after, plain, criterion, len(data.classes))
        stored = _checkpoint_of(corrections[winner], winner, plain, before, after)
        session.keep(STAGE, stored, source)
    corrected = _from_checkpoint(stored, trained.all, criterion)
    remedy = "Group labels on 30 rows (--use-groups 30)" + ("" if data.is_text else " or --protect")
    for message in corrected.correction.warnings(remedy, data.classes):
        session.warn(message)
    return corrected


def _scores(layer: LastLayer, weights: Linear, data: TrainingRows, groups: np.ndarray | None, goal: Goal) -> Scores:
    logits = layer.logits(weights)
    scores = data.scores(logits, groups)
    if groups is not None:
        scores[GROUP_SCORE] = group_score(logits.argmax(1), data.validation.labels, groups)
    if goal.point != "balanced" and not data.is_multi_label:
        scores["accuracy_when_balanced"] = accuracy_when_balanced(logits, data.validation.labels)
    return scores


def _winner(scores: Mapping[str, Scores], plain: str, criterion: str, class_count: int) -> str:
    """Inferred groups only stand in for real ones, so by default a small lead on them decides nothing."""
    if not scores:
        return plain
    best = choose(scores, criterion, class_count)
    if criterion == GROUP_SCORE and plain in scores and scores[best][criterion] < scores[plain][criterion] + CLEAR_LEAD:
        return plain
    return best


def _checkpoint_of(
    correction: Correction, winner: str, plain: str, before: dict[str, Scores], after: dict[str, Scores]
) -> dict[str, Tensor]:
    tried = before | {f"{name}, corrected": scores for name, scores in after.items()}
    details = {
        "base": winner,
        "chosen": f"{winner}, corrected" if after else plain,
        "plain": plain,
        "candidates": [{"name": name, "validation": scores} for name, scores in tried.items()],
        "engine": correction.engine,
    }
    tensors = {"details": torch.tensor(list(json.dumps(details).encode()), dtype=torch.uint8)}
    for role, key in _STORED_ROLES.items():
        for part, values in vars(correction.layers[role]).items():
            tensors[f"{key}.{part}"] = torch.tensor(values, dtype=torch.float32)
    return tensors


def _from_checkpoint(tensors: dict[str, Tensor], models: Mapping[str, BoundModel], criterion: str) -> CorrectedModels:
    details = json.loads(tensors["details"].numpy().tobytes())
    layers = {
        role: Linear(tensors[f"{key}.weight"].numpy(), tensors[f"{key}.bias"].numpy())
        for role, key in _STORED_ROLES.items()
    }
    bases = {"candidate": details.pop("base"), "matched": details["plain"], "plain": details["plain"]}
    by_role = {role: models[bases[role]].with_last_layer(layers[role]) for role in ROLES}
    records = details["engine"] if isinstance(details["engine"], list) else [details["engine"]]
    scores = next(entry["validation"] for entry in details["candidates"] if entry["name"] == details["chosen"])
    note(f"Chosen on validation: {details['chosen']}.")
    return CorrectedModels(
        by_role, Correction(layers, [Record(**each) for each in records]), criterion, scores, details
    )


def _digest_below_the_last_layers(models: Iterable[BoundModel]) -> str:
    """A stored layer is worth nothing on a model that had to be trained again."""
    digest = hashlib.sha256()
    for model in models:
        for weight in model.classifier.parameters():
            if weight.requires_grad and all(weight is not last for last in model.classifier.head.parameters()):
                digest.update(weight.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()
