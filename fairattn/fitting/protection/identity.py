"""What a run on texts records of identity words: those that flip its models, and its errors where a row has one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch

from fairattn.data.splits.parts import Split
from fairattn.groups.named.attributes import Named, checked_for
from fairattn.groups.named.identity_check import Harmless, identity_check
from fairattn.groups.named.mentions import Texts, are_english, beside_none, flagged, harmless_class, mentioned
from fairattn.models.classifier import Classifier
from fairattn.training.stages import Stages

STAGE = "identity-check"


def identity_record(
    stages: Stages, models: Mapping[str, Classifier], shipped: str, test: Split, predictions: Mapping[str, np.ndarray]
) -> dict[str, Any]:
    """The words go into validation rows, and the errors are counted on the test rows."""
    record: dict[str, Any] = {"protected": [named.name for named in stages.protected]}
    record |= {"identity_words": {}, "identity_check": None, "mentions": []}
    if not stages.is_text:
        return record
    corpus, label = stages.texts("train"), harmless_class(*flagged(stages.labels().numpy(), stages.positive))
    lists = checked_for(list(stages.protected), are_english(corpus))
    rounds, checked = count(1), {name: models[name] for name in ("plain", shipped)}

    def classes(labels: np.ndarray) -> np.ndarray:
        return flagged(labels, None)[0]

    def logits(texts: list[Texts]) -> dict[str, np.ndarray]:
        stages.add_texts(checked.values(), name := f"identity words {next(rounds)}", texts)
        with stages.charging(STAGE):
            found = {role: stages.logits(model, name).numpy() for role, model in checked.items()}
        return {role: beside_none(own) for role, own in found.items()} if stages.is_multi_label else found

    rows = stages.texts(
        "validation", torch.from_numpy(np.flatnonzero(classes(stages.labels("validation").numpy()) == label))
    )
    harmless = Harmless(rows, label, None if stages.is_multi_label else stages.classes[label])
    record |= identity_check(logits, shipped, harmless, corpus, lists, stages.session.config.seed)
    named_for = {*record["protected"], *(entry["attribute"] for entry in record["identity_words"].values())}
    texts = map(test.inputs.get, range(len(test)))
    predictions = {name: classes(own) for name, own in predictions.items()}
    return record | {"mentions": errors_by_mention(lists, named_for, texts, classes(test.labels), label, predictions)}


def errors_by_mention(
    lists: Sequence[Named],
    apart: set[str],
    texts: Iterable[Texts],
    labels: np.ndarray,
    label: int,
    predictions: Mapping[str, np.ndarray],
) -> list[dict[str, Any]]:
    """A harmless row is in error where it is flagged, and any other where it is taken for harmless."""
    held = mentioned(texts, {word for named in lists for word in named.words})
    has_any, is_harmless = np.array(list(map(bool, held))), labels == label
    if not is_harmless.any():  # as where every row has some label
        return []
    sets: list[tuple[str | None, bool, np.ndarray]] = [(None, False, ~has_any), (None, True, has_any)]
    for named in lists:
        if named.name in apart:
            words = set(named.words)
            sets.append((named.name, True, np.array([not found.isdisjoint(words) for found in held])))
    return [
        {"attribute": name, "is_mentioned": is_mentioned, "is_harmless": side, "rows": int(rows.sum())}
        | {"errors": {model: int(((own[rows] == label) != side).sum()) for model, own in predictions.items()}}
        for side in (True, False)
        for name, is_mentioned, members in sets
        if (rows := members & (is_harmless == side)).any()
    ]
