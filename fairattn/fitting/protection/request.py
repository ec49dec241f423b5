"""From what `--protect` says to what the engine gets. All is checked before the data are encoded."""

from collections.abc import Callable, Sequence

import numpy as np

from fairattn.errors import FairattnError, listing
from fairattn.fitting.protection.pictures import as_columns, guessed_parts
from fairattn.fitting.protection.words import ProtectedWords, mentions_in_training
from fairattn.groups.named.attributes import Named, parse
from fairattn.groups.named.mentions import flagged
from fairattn.groups.named.the_target import is_the_target
from fairattn.training.stages import Stages


def protect(stages: Stages, given: Sequence[str], model_name: str) -> ProtectedWords | None:
    """Guesses about pictures join the group labels that the stages allow."""
    if stages.inputs("train").kind == "tensor":
        raise FairattnError("--protect needs texts or pictures, and the data are tensors. Leave it out.")
    attributes, labels = parse(given, stages.is_text), stages.labels().numpy()
    texts = stages.texts("train") if stages.is_text else []
    found = (
        mentions_in_training(texts, attributes, stages.warn) if texts else guessed_parts(stages, attributes, model_name)
    )
    kept = without_the_target(found, labels, [stages.target or "", *stages.classes], stages.warn)
    stages.protected = kept
    if texts:
        task = flagged(labels, stages.positive)
        return ProtectedWords(kept, texts, *task, stages.texts("validation"), stages.session.config.seed)
    stages.details["guessed_by"], stages.guessed = model_name, as_columns(kept)
    return None


def without_the_target(
    found: dict[Named, np.ndarray], labels: np.ndarray, names: Sequence[str], warn: Callable[[str], None]
) -> dict[Named, np.ndarray]:
    """`names` are the target's and its classes'. Several labels keep all, since each is looked at by itself."""
    if labels.ndim == 2:
        return found
    kept = {
        named: codes
        for named, codes in found.items()
        if not is_the_target(named, codes[codes >= 0], labels[codes >= 0], names)
    }
    problem = f"{listing(named.name for named in found if named not in kept)} is the target itself, or all but"
    if not kept:
        raise FairattnError(f"{problem}, and a model cannot be blind to its task. Name another attribute in --protect.")
    if len(kept) < len(found):
        warn(f"{problem}, so it is left out of --protect.")
    return kept
