"""What is recorded of identity words: those that flip a model, and its errors where a row has one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.groups.named.attributes import Named
from fairattn.groups.named.identity_check import Harmless, Logits, identity_check
from fairattn.groups.named.mentions import Texts, beside_none, flagged, mentioned
from fairattn.pipeline.judge.judge import Judgement
from fairattn.training.rows import TrainingRows


def identity_record(
    rows: TrainingRows,
    test: Split | None,
    judgement: Judgement,
    logits: Logits,
    lists: Sequence[Named],
    protected: Sequence[Named],
    seed: int = 0,
) -> dict[str, Any]:
    """The words of the `lists` go into validation rows, and the errors are counted on the test rows.

    `logits` runs the plain model and the one that ships.
    """
    label, title = rows.harmless
    texts = rows.texts("validation", np.flatnonzero(_classes(rows.validation.labels) == label))
    harmless = Harmless(texts, label, title)

    def of_classes(texts: list[Texts]) -> dict[str, np.ndarray]:
        return {role: beside_none(each) if title is None else each for role, each in logits(texts).items()}

    record = identity_check(of_classes, judgement.shipped, harmless, rows.texts("train"), lists, seed)
    if test is None:
        return record | {"mentions": []}
    apart = {named.name for named in protected} | {entry["attribute"] for entry in record["identity_words"].values()}
    predictions = {role: _classes(said) for role, said in judgement.predictions.items()}
    tested = map(test.inputs.get, range(len(test)))
    return record | {"mentions": _errors_by_mention(lists, apart, tested, _classes(test.labels), label, predictions)}


def _classes(labels: np.ndarray) -> np.ndarray:
    return flagged(labels, None)[0]


def _errors_by_mention(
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
            sets.append((named.name, True, np.array([not present.isdisjoint(words) for present in held])))
    return [
        {"attribute": name, "is_mentioned": is_mentioned, "is_harmless": side, "rows": int(rows.sum())}
        | {"errors": {model: int(((said[rows] == label) != side).sum()) for model, said in predictions.items()}}
        for side in (True, False)
        for name, is_mentioned, members in sets
        if (rows := members & (is_harmless == side)).any()
    ]
