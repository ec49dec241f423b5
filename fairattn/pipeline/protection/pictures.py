"""Guessing named attributes of a few training pictures, by the nearest description. A guess only shapes the model."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np

from fairattn.data.inputs import Inputs
from fairattn.errors import FairattnError, listing
from fairattn.groups.named.attributes import Named
from fairattn.models.pictures.image_text import ImageTextModel
from fairattn.training.batches import inference_batches
from fairattn.training.encoding import cache
from fairattn.training.session import Session

STAGE = "named-attributes"
ROWS, FEWEST_OF_A_PART, BATCH_SIZE = 200, 5, 8
MOST_ALIKE = 0.96  # the cosine of two descriptions


def guessed_parts(
    session: Session, inputs: Inputs, model_name: str, attributes: Sequence[Named]
) -> dict[Named, np.ndarray]:
    """For each training row, the place of its part, or -1 where it has no guess."""
    rows = np.sort(np.argsort(inputs.digests(), kind="stable")[:ROWS])  # whatever the seed, so that the cache serves
    with session.charging(STAGE), session.meter.flops.counting():
        model = ImageTextModel(model_name, session.device)
        described = descriptions(model, attributes)
    seen = _vectors(session, inputs, model, rows, described[attributes[0]].shape[1])
    return nearest_parts(session.once(np.asarray, seen), described, rows, len(inputs), session.warn)


def descriptions(model: ImageTextModel, attributes: Sequence[Named]) -> dict[Named, np.ndarray]:
    described = {named: model.of_texts(named.parts).numpy() for named in attributes}
    for named, parts in described.items():
        for first, second in combinations(range(len(parts)), 2):
            if parts[first] @ parts[second] > MOST_ALIKE:
                raise FairattnError(
                    f"{model.name} cannot tell {listing([named.parts[first]])} from {listing([named.parts[second]])}. "
                    "Give --protect descriptions of what looks different."
                )
    return described


def nearest_parts(
    seen: np.ndarray, described: dict[Named, np.ndarray], rows: np.ndarray, count: int, warn: Callable[[str], None]
) -> dict[Named, np.ndarray]:
    """`seen` are the vectors of those `rows`, out of `count`."""
    guesses = {named: np.full(count, -1) for named in described}
    for named, parts in described.items():
        places = (seen @ parts.T).argmax(1)
        is_rare = np.bincount(places, minlength=len(named.parts)) < FEWEST_OF_A_PART
        rare = listing(np.array(named.parts)[is_rare])
        problem = f"Fewer than {FEWEST_OF_A_PART} of {len(places)} training pictures match {rare}"
        if (~is_rare).sum() < 2:
            raise FairattnError(
                f"{problem}, so {named.name!r} has no groups. Describe it otherwise in --protect, or drop it."
            )
        if is_rare.any():
            warn(f"{problem}. That part of {named.name!r} is left out, and is not protected.")
        guesses[named][rows] = np.where(is_rare[places], -1, places)
    return guesses


def _vectors(session: Session, inputs: Inputs, model: ImageTextModel, rows: np.ndarray, width: int) -> np.ndarray:
    """The cache holds these, and so no guess."""
    places = np.arange(len(rows))
    batches, counted = inference_batches(places, BATCH_SIZE), dict[str, int]()

    def encode(wanted: list[np.ndarray]) -> Iterator[np.ndarray]:
        for batch in wanted:
            with session.meter.flops.counting(counted, str(len(batch))):
                vectors = model.of_pictures([inputs.get(int(row)) for row in rows[batch]])
            yield vectors[:, None].half().numpy()

    stored = None
    if session.config.cache:
        key = hashlib.sha256(model.fingerprint().encode() + inputs.digests(rows).tobytes()).hexdigest()[:24]
        layout = cache.Layout(np.ones(len(rows), int), width)
        with suppress(cache.CannotCache):
            stored = cache.open_or_fill(
                key, model.name, layout, batches, encode, lambda: session.meter.read(fresh=True), session.cache_team
            )
    if not session.sum(stored is None)[0] and stored is not None:  # every process must take the same path
        session.shared[f"encode {len(rows)} pictures ({model.name})"] = stored.cost
        return stored.read(places)[0][:, 0].astype(np.float32)
    with session.charging(STAGE):
        return np.concatenate(list(encode(batches)))[:, 0].astype(np.float32)
