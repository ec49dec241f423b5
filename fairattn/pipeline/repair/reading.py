"""The original's last layer, and what it reads on the rows."""

import numpy as np
import torch

from fairattn.groups.windows import Windows
from fairattn.pipeline.correct import LastLayer, Reading
from fairattn.pipeline.correct_models import STAGE, as_last_layer, read_words
from fairattn.pipeline.encode import Features
from fairattn.pipeline.protection.words import ProtectedWords
from fairattn.pipeline.repair.checks import memorised_warning
from fairattn.pipeline.repair.original import Original
from fairattn.training.bound_model import BoundModel

ORIGINAL = "original"


def read_original(original: Original, model: BoundModel, features: Features, words: ProtectedWords | None) -> LastLayer:
    session, has_classes = model.backbone.session, features.train.labels.ndim == 1
    # With classes, all rows are read and checkpointed: their losses show whether the model was trained on them.
    places = np.arange(len(features.rows)) if has_classes else features.reader_places(session)

    def read() -> dict[str, torch.Tensor]:
        inputs = {"train": model.windows("train", features.rows[places]), "validation": model.windows("validation")}
        return {split: torch.from_numpy(windows.mean()) for split, windows in inputs.items()}

    if has_classes:
        inputs = session.compute(ORIGINAL, read)
    else:
        with session.charging(STAGE):
            inputs = read()
    train, validation = inputs["train"].numpy(), inputs["validation"].numpy()
    held_out = Windows.single(validation)
    if model.backbone.feeds["validation"].counts is not None:
        with session.charging("inference"):
            held_out = model.windows("validation")
    on_words = read_words(session, {ORIGINAL: model}, words).get(ORIGINAL)
    reading = Reading(np.vstack([train, validation]), features.with_validation(places), on_words)
    layer = as_last_layer(model, held_out, reading, original.rounded)
    samples = {"train": (train, features.train.labels), "validation": (validation, features.validation.labels)}
    if has_classes and (problem := memorised_warning(layer.weights, samples)):
        session.warn(problem)
    return layer
