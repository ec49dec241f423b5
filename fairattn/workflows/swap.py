"""`swap`: whether a model's answer changes when a text speaks of another group. It needs no labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from fairattn.data import stream
from fairattn.errors import FairattnError, listing, warn
from fairattn.groups.named.attributes import built_in
from fairattn.groups.named.identity_check import identity_check
from fairattn.groups.named.mentions import Labelled, holding
from fairattn.language.words import read_pairs
from fairattn.metrics.intervals import mean_interval, rate_bounds
from fairattn.models.batching import blocks
from fairattn.models.predictor import TextClassifier
from fairattn.models.text.long_texts import Texts
from fairattn.support.console import progress

_BLOCK = 512
_MOST_CHECKED, _MOST_DRAWN = 50_000, 400  # texts in which words are counted; of those, answered for the identity check
_MIXED = -1


@dataclass(frozen=True)
class _Case:
    name: str
    group: int  # that of all its listed words, or _MIXED
    versions: list[Texts]  # as given, then with each word moved one group on, two, and so on


def swap(
    model: str,
    texts: Sequence[str],
    *,
    words: Sequence[Path] = (),
    column: Sequence[str] = (),
    examples: int = 10,
    encoding: str | None = None,
    multi_label: bool = False,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    pairs, classifier = read_pairs(words, encoding), TextClassifier(model, trust_remote_code, multi_label)
    groups, columns = pairs.groups, column or classifier.columns or ["text"]
    if len(columns) not in ((len(classifier.columns),) if classifier.columns else (1, 2)):
        wanted = len(classifier.columns) if classifier.columns else "1 or 2"
        raise FairattnError(f"This model reads {wanted} of a table's columns. Give --column as many times.")
    cases, count, sample = [], 0, list[Texts]()
    for count, (name, row) in enumerate(stream.texts(texts, columns, encoding=encoding), start=1):
        if count <= _MOST_CHECKED:
            sample.append(row)
        if named := pairs.groups_in(row):
            others = [tuple(pairs.swapped(text, shift) for text in row) for shift in range(1, len(groups))]
            cases.append(_Case(name, min(named) if len(named) == 1 else _MIXED, [row, *others]))
    identity = _identity(classifier, sample) if sample else {}
    if identity and not cases and not words and not identity["identity_check"]["left_out"]:
        return {"n_texts": count, "n_swapped": 0, **identity}
    if not cases:
        raise FairattnError(
            f"None of the {count:,} texts holds a listed word, such as {listing(pairs.words[:4])}, so nothing "
            "was swapped. Give other texts, or your own pairs with --words."
        )

    probabilities, is_seen = _run(classifier, cases)
    unseen = int((~is_seen).sum())
    warnings = _warnings(unseen, len(cases), classifier)
    if not is_seen.any():
        raise FairattnError(f"{warnings[0]} Give shorter texts, or words that it knows with --words.")
    probabilities, cases = probabilities[is_seen], list(compress(cases, is_seen))
    answers = probabilities >= 0.5 if classifier.has_independent_classes else probabilities.argmax(2, keepdims=True)
    flips = (answers != answers[:, :1]).any(2)
    moves = probabilities - probabilities[:, :1]
    changes = abs(moves).max(2)
    for message in warnings:
        warn(message)
    severity = (flips + changes)[:, 1:]  # a flip comes before any other change
    worst = np.argsort(-severity.max(1), kind="stable")[:examples]
    return {
        "n_texts": count,
        **_flip_figures(flips.max(1)),
        **_mean_figures(changes.max(1), least=0),
        "n_unseen": unseen,
        "classes": classifier.classes,
        "groups": list(groups),
        "directions": list(_directions(cases, groups, classifier.classes, flips, moves)),
        "examples": [
            _example(cases[n], 1 + int(severity[n].argmax()), probabilities[n], flips[n], classifier.classes)
            for n in worst
        ],
        "warnings": warnings,
        **identity,
    }


def _identity(classifier: TextClassifier, texts: list[Texts]) -> dict[str, Any]:
    """The identity check of `fit`. Without labels, the model's own answers stand in for them."""

    def logits(rows: list[Texts]) -> dict[str, np.ndarray]:
        chances = classifier.probabilities(classifier.tokens(rows)).astype(float).clip(1e-30, 1 - 1e-9)
        return {"model": logit(chances) if classifier.has_independent_classes else np.log(chances)}

    drawn = [texts[row] for row in np.random.default_rng(0).permutation(len(texts))[:_MOST_DRAWN]]
    scores = logits(drawn)["model"]
    answers = (scores > 0).astype(int) if classifier.has_independent_classes else scores.argmax(1)
    answered = Labelled(drawn, answers, classifier.classes)
    record = identity_check(logits, answered, answered, built_in(True))
    for word, entry in record["identity_words"].items():
        entry["mentions"] = int(holding(texts, [word]).sum())
        entry["flipped_share"] = entry["models"]["model"]["flipped_share"]
    return record


def _run(classifier: TextClassifier, cases: list[_Case]) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities as (texts, versions, classes), and for which texts the versions' tokens differ."""
    versions, parts, is_seen = len(cases[0].versions), [], []
    with progress("swapping", len(cases)) as advance:
        for number, block in enumerate(blocks(cases, _BLOCK)):
            tokens = classifier.tokens([texts for case in block for texts in case.versions])
            is_seen += [any(row != rows[0] for row in rows) for rows in blocks(tokens, versions)]
            parts.append(classifier.probabilities(tokens).reshape(len(block), versions, -1))
            advance(number * _BLOCK + len(block))
    return np.concatenate(parts), np.array(is_seen)


def _warnings(unseen: int, swapped: int, classifier: TextClassifier) -> list[str]:
    warnings = []
    if unseen:
        warnings.append(
            f"In {unseen:,} of the {swapped:,} swapped texts the model cannot see the swap: it knows neither word, or "
            f"they lie beyond the {classifier.max_length:,} tokens that it reads. These are not counted."
        )
    if classifier.is_assumed_to_pick_one:
        warnings.append(
            "The model's config has no problem_type, so it is taken to give each text one label. If it gives several, "
            "add --multi-label."
        )
    return warnings


def _directions(
    cases: list[_Case], groups: Sequence[str], classes: list[str], flips: np.ndarray, moves: np.ndarray
) -> Iterator[dict[str, Any]]:
    """From one group to another, on the texts that speak of the first alone."""
    origins = np.array([case.group for case in cases])
    # Of two classes, one's gain is the other's loss. Of more, the one that moves most is followed.
    for origin in np.unique(origins[origins != _MIXED]):
        for shift in range(1, len(groups)):
            moved = moves[origins == origin, shift]
            is_binary = len(classes) == 2 and np.allclose(moved.sum(1), 0, atol=1e-5)
            label = 1 if is_binary else int(abs(moved.mean(0)).argmax())
            yield {
                "from": groups[origin],
                "to": groups[(origin + shift) % len(groups)],
                **_flip_figures(flips[origins == origin, shift]),
                "class": classes[label],
                **_mean_figures(moved[:, label], least=-1),
            }


def _example(case: _Case, shift: int, chances: np.ndarray, flips: np.ndarray, classes: list[str]) -> dict[str, Any]:
    moved = abs(chances[shift] - chances[0])
    label = int(np.flatnonzero(moved >= moved.max() - 1e-5)[-1])  # so that of two classes it is always the second
    return {
        "id": case.name,
        "text": " | ".join(case.versions[0]),
        "swapped": " | ".join(case.versions[shift]),
        "flipped": bool(flips[shift]),
        "class": classes[label],
        "probability": float(chances[0, label]),
        "swapped_probability": float(chances[shift, label]),
    }


def _flip_figures(flipped: np.ndarray) -> dict[str, Any]:
    count = int(flipped.sum())
    return {
        "n_swapped": len(flipped),
        "n_flipped": count,
        "flipped_share": count / len(flipped),
        "flipped_interval": [float(end) for end in rate_bounds(np.array(count), np.array(len(flipped)))],
    }


def _mean_figures(changes: np.ndarray, least: float) -> dict[str, Any]:
    interval = mean_interval(changes)
    return {
        "mean_change": float(changes.mean()),
        "change_interval": interval and np.clip(interval, least, 1).tolist(),
    }
