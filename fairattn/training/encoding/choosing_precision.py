"""From `train.encoder_precision` to the arithmetic that a run's cache is filled in."""

import numpy as np
from accelerate.utils import broadcast_object_list

from fairattn.models.classifier import Classifier
from fairattn.support.console import note
from fairattn.training.encoding.feed import Feed
from fairattn.training.encoding.kernels import has_bfloat16
from fairattn.training.encoding.precision import SAMPLE_ROWS, Arithmetic, Precision, SampleCheck
from fairattn.training.session import Session

FEWEST_OPERATIONS = 2e12  # some ten seconds of a CPU; with less to encode, `auto` does not check
LEAST_GAIN = 1.15  # for which `auto` leaves float32. With AVX2 alone, int8 gains about 1.4 at 224 pixels.
LEAST_NAMED_GAIN = 0.75  # below 1, so that timing noise does not undo a named precision
_COARSER: tuple[Precision, ...] = ("int8", "bfloat16")


def rivals_for(model: Classifier, session: Session) -> list[Arithmetic]:
    """Those that the recipe allows. Of several, the last is float32."""
    wanted = session.config.encoder_precision
    is_plain_cpu = session.device.type == "cpu" and session.accelerator.mixed_precision == "no"
    if wanted is None or (wanted == "auto" and not is_plain_cpu):
        return [Arithmetic(model, session)]
    names: tuple[Precision, ...] = _COARSER if wanted == "auto" else (wanted,)
    return [Arithmetic(model, session, name) for name in dict.fromkeys((*names, "float32"))]


def chosen_arithmetic(
    model: Classifier, session: Session, feed: Feed, fingerprint: str, times: float = 1
) -> Arithmetic:
    """`feed` holds the training rows, or a sample that they are so many `times`. The first process decides for all."""
    if len(rivals := rivals_for(model, session)) == 1:
        return rivals[0]
    with session.charging("precision check"):
        place = _choose(rivals, session, feed, fingerprint, times) if session.accelerator.is_main_process else 0
    return rivals[broadcast_object_list([place])[0]]


def _choose(rivals: list[Arithmetic], session: Session, feed: Feed, fingerprint: str, times: float) -> int:
    model, is_auto, last = rivals[0].model, session.config.encoder_precision == "auto", len(rivals) - 1
    for place, rival in enumerate(rivals if is_auto else rivals[:last]):  # so a resumed run keeps its features
        if feed.is_in_cache(rival, fingerprint):
            return place
    if (encoder := model.origin + model.frozen_description()) not in session.precisions:
        if is_auto and not is_much_to_encode(model, session, feed, times):
            return last
        session.precisions[encoder] = _quickest(rivals, session, feed)
    return session.precisions[encoder]


def is_much_to_encode(model: Classifier, session: Session, feed: Feed, times: float) -> bool:
    """By a rough count of the frozen layers' operations."""
    layers = model.anatomy.layers[: model.frozen_layers] if model.anatomy else []
    weights = sum(weight.numel() for layer in layers for weight in layer.parameters())
    return times * 2.0 * weights * feed.layout(model, session).lengths.sum() >= FEWEST_OPERATIONS


def _quickest(rivals: list[Arithmetic], session: Session, feed: Feed) -> int:
    """The place of the quickest that passes the check."""
    model, is_auto, last = rivals[0].model, session.config.encoder_precision == "auto", len(rivals) - 1
    rows = np.unique(np.linspace(0, len(feed) - 1, SAMPLE_ROWS).astype(int))
    sample = feed.on_device(rows, session.device)
    check, least = SampleCheck(model, session, sample), LEAST_GAIN if is_auto else LEAST_NAMED_GAIN
    outcomes = [
        "is not in this processor"
        if is_auto and rival.precision == "bfloat16" and not has_bfloat16()
        else check.seconds_or_objection(rival, least)
        for rival in rivals[:last]
    ]
    if passed := {place: seconds for place, seconds in enumerate(outcomes) if not isinstance(seconds, str)}:
        place = min(passed, key=passed.__getitem__)
        note(f"The frozen encoder reads the training and validation rows in {rivals[place].precision}.")
        return place
    objections = [f"{rival.precision} {objection}" for rival, objection in zip(rivals, outcomes, strict=False)]
    message = f"The encoder stays in float32: {'; '.join(objections)}."
    if is_auto:
        note(message)
    else:
        session.warn(message)
    return last
