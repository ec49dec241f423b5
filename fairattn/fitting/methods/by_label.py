"""`fit` and `repair` for several labels to a row: one model, and the engine once for each label."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairattn.attention.debiaser import debiasers
from fairattn.errors import FairattnError
from fairattn.fitting.methods import shortcut as sources
from fairattn.fitting.methods.head import as_tensors, set_head
from fairattn.fitting.methods.last_layer import INSERTED, Base, Found, LastLayerMethod
from fairattn.fitting.methods.models import FINE_TUNED, head_windows, last_layer_inputs
from fairattn.fitting.protection.labels import ProtectedLabels
from fairattn.groups.correction import Sample, directions_of_label, layers_by_label
from fairattn.groups.engine.directions import Directions, no_factors
from fairattn.groups.linear import without_bias
from fairattn.groups.selection import label_scores
from fairattn.groups.window_heads import label_heads
from fairattn.models.classifier import Classifier, Output
from fairattn.models.text.mean_pooling import reading_the_mean
from fairattn.training.learner import Batch, Learner
from fairattn.training.stages import Stages

CRITERION, READER_ROWS = "auc", 4000


class EachLabel(Learner):
    def loss(self, batch: Batch, output: Output) -> Tensor:
        is_known, labels = batch.label >= 0, batch.label.clamp_min(0).float()
        losses = F.binary_cross_entropy_with_logits(output.logits, labels, reduction="none")
        return (losses * is_known).sum() / is_known.sum().clamp_min(1)


def fit(method: LastLayerMethod, stages: Stages, fine_tune: bool) -> Classifier:
    if stages.session.config.selection != "auto":
        raise FairattnError("A model of several labels is chosen by its mean AUC. Use train.selection=auto.")
    if fine_tune and debiasers(stages.new_model()):
        raise FairattnError(
            "Debiased attention aligns rows by their one class. For several labels, set model.debias=false."
        )
    rows, frozen = sources.rows_in_memory(stages), stages.frozen_model()
    with stages.charging("linear-head"):
        train, validation = sources.samples(stages, frozen, rows)
        models = {"linear head": _linear_head(stages, frozen, rows, train, validation)}
    if fine_tune:
        models[FINE_TUNED] = stages.fit(FINE_TUNED, EachLabel(), select=CRITERION, budget_share=0.9)
    return _conclude(method, stages, models, rows, train, validation)


def repair(method: LastLayerMethod, stages: Stages, original: Classifier, name: str) -> Classifier:
    rows, encoder = sources.rows_in_memory(stages), stages.frozen_model()
    with stages.charging(sources.STAGE):
        train, validation = sources.samples(stages, encoder, rows)
    return _conclude(method, stages, {name: original}, rows, train, validation)


def _linear_head(stages: Stages, frozen: Classifier, rows: np.ndarray, *samples: Sample) -> Classifier:
    model = stages.derive(frozen, reading_the_mean)
    inputs = head_windows(stages, model, rows, *(sample.features for sample in samples))
    head = stages.once(lambda: label_heads((inputs[0], samples[0].labels), (inputs[1], samples[1].labels)))
    return set_head(model, **as_tensors(without_bias(head, inputs[0].values) if model.head.bias is None else head))


def _conclude(
    method: LastLayerMethod,
    stages: Stages,
    models: dict[str, Classifier],
    rows: np.ndarray,
    train: Sample,
    validation: Sample,
) -> Classifier:
    """The model with the best mean AUC is the plain one, and its last layer goes through the engine."""
    places = torch.randperm(len(rows), generator=stages.generator("reader rows")).numpy()
    places = np.sort(places[: max(8, READER_ROWS - len(validation.labels))])
    features = np.vstack([train.features[places], validation.features])
    protected = ProtectedLabels.of(stages.protected, stages.labels().numpy(), stages.classes, stages.warn)

    def search() -> Found:
        tried = {name: stages.validate(model, method) for name, model in models.items()}
        plain = max(tried, key=lambda name: tried[name][CRITERION])
        known, inputs = last_layer_inputs(stages, model := models[plain], rows[places])
        base, known = Base.of(model, inputs, Directions(no_factors(known.shape[1]))), np.vstack([known, inputs.mean()])
        with_words = _with_words(method, stages, model, known)

        def directions(label: int) -> Directions:
            own = protected.sample_of(train, label), validation.of_label(label)
            found = directions_of_label(*own, stages.session.config.seed).read_from(known, features)
            return with_words(found, label) if protected.is_blind(label) else found

        goal, labels = method.goal(stages), validation.labels
        layers, records = stages.once(
            lambda: layers_by_label(base.head, inputs, labels, directions, goal, method.storing(base))
        )
        logits, chosen = replace(inputs, values=layers["candidate"](inputs.values)).as_logits(), f"{plain}, corrected"
        scores = tried | {chosen: label_scores(logits, labels)}
        candidates = [{"name": name, "validation": own} for name, own in scores.items()]
        details = {"base": plain, "plain": plain, "chosen": chosen, "candidates": candidates}
        return layers.values(), details | {"engine": list(map(asdict, records))}

    return method.adopt(stages, models, search, CRITERION)


def _with_words(
    method: LastLayerMethod, stages: Stages, model: Classifier, rows: np.ndarray
) -> Callable[[Directions, int], Directions]:
    if (words := method.words) is None:
        return lambda directions, _: directions
    kept = stages.features(model, "train", torch.from_numpy(words.kept)).numpy() if len(words.kept) else rows[:0]
    on_texts, labels = stages.features(model, INSERTED).numpy(), stages.labels().numpy()[words.kept]
    return lambda directions, label: words.added_to(directions, on_texts, kept[labels[:, label] == 1], rows)
