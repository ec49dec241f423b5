"""What is recorded of identity words: those that flip a model, and its errors where a row has one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.groups.description import FEWEST_PEOPLE, by_person
from fairattn.groups.named.attributes import Named, in_languages
from fairattn.groups.named.identity_check import Logits, identity_check
from fairattn.groups.named.languages import languages_of
from fairattn.groups.named.mentions import Labelled, as_classes, mentioned
from fairattn.pipeline.judge.judge import Judgement
from fairattn.reports.identity import shipping_models
from fairattn.runs.folder import ROLES

if TYPE_CHECKING:  # `verify` runs without torch
    from fairattn.training.rows import TrainingRows


def identity_record(
    rows: "TrainingRows",
    test: Split | None,
    judgement: Judgement,
    logits: Logits,
    lists: Sequence[Named],
    protected: Sequence[Named],
    seed: int = 0,
) -> dict[str, Any]:
    """The words of the `lists` go into validation rows, and the errors are counted on the test rows.

    `logits` runs the models, by role.
    """
    train, held_out = (Labelled(rows.texts(name), rows[name].labels, rows.classes) for name in ("train", "validation"))
    record = identity_check(logits, held_out, train, lists, seed)
    units = rows.train.units
    held = mentioned(train.texts, record["identity_words"]) if record["identity_words"] else []
    for word, entry in record["identity_words"].items():
        holding = np.flatnonzero([word in words for words in held])
        people = by_person(train.select(holding).texts, None if units is None else units[holding])
        entry["mentions"] = len(holding) if len(people) >= FEWEST_PEOPLE else None
    lists = in_languages(lists, languages_of(train.texts))
    usual = train.usual_class({word for named in lists for word in named.words}, rows.positive)
    record["identity_check"]["harmless"] = None if rows.is_multi_label else rows.classes[usual]
    record["identity_words"] = with_shipped_shares(judgement.record | record)["identity_words"]
    apart = {named.name for named in protected} | {each["attribute"] for each in record["identity_words"].values()}
    return record | {"mentions": [] if test is None else _errors_by_mention(test, judgement, lists, apart, usual)}


def with_shipped_shares(record: dict[str, Any]) -> dict[str, Any]:
    """A result in which each word's `flipped_share` is that of what ships, or None if that model was not run."""
    words = {}
    for word, entry in record["identity_words"].items():
        models = (entry["models"].get(role) for role in shipping_models(record))
        words[word] = entry | {"flipped_share": max((each["flipped_share"] for each in models if each), default=None)}
    return record | {"identity_words": words}


def _errors_by_mention(
    test: Split, judgement: Judgement, lists: Sequence[Named], apart: set[str], harmless: int
) -> list[dict[str, Any]]:
    """A harmless row is in error where it is flagged, and any other where it is taken for harmless."""
    held = mentioned(map(test.inputs.get, range(len(test))), {word for named in lists for word in named.words})
    has_any, is_harmless = np.array(list(map(bool, held))), as_classes(test.labels) == harmless
    if not is_harmless.any():  # as where every row has some label
        return []
    is_wrong = {role: (as_classes(judgement.predictions[role]) == harmless) != is_harmless for role in ROLES}
    sets: list[tuple[str | None, bool, np.ndarray]] = [(None, False, ~has_any), (None, True, has_any)]
    for named in lists:
        if named.name in apart:
            words = set(named.words)
            sets.append((named.name, True, np.array([not present.isdisjoint(words) for present in held])))
    return [
        {"attribute": name, "is_mentioned": is_mentioned, "is_harmless": side, "rows": int(rows.sum())}
        | {"errors": {role: int(each[rows].sum()) for role, each in is_wrong.items()}}
        for side in (True, False)
        for name, is_mentioned, members in sets
        if (rows := members & (is_harmless == side)).any()
    ]
