"""Which identity words flip a model's answer on harmless texts, beyond what any other word does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, stdtrit

from fairattn.groups.named.attributes import Named
from fairattn.groups.named.built_in import NEUTRAL
from fairattn.groups.named.mentions import Passages, Texts, frequencies

SCREENED_ROWS, CONFIRMED_ROWS, FEWEST_ROWS = 12, 60, 24
ALIKE_WORDS, CONFIRMING_WORDS, MOST_NAMED = 24, 6, 8
LEAST_EXCESS = 0.1  # of flipped rows, over the neutral words' share
ALPHA, SCREENING_ALPHA = 0.05, 0.005  # the second is low because a few rows can give a rare word a large weight

Logits = Callable[[list[Texts]], Mapping[str, np.ndarray]]  # by model


@dataclass(frozen=True)
class Harmless:
    rows: Sequence[Texts]  # that no model trained on
    label: int
    title: str | None  # of that class; None for the rows without any of several labels


def texts_of(title: str | None) -> str:
    return "texts without any label" if title is None else f"texts of class {title}"


def identity_check(
    logits: Logits, shipped: str, harmless: Harmless, corpus: Sequence[Texts], lists: Sequence[Named], seed: int = 0
) -> dict[str, Any]:
    """The words that any of the models is named for, worst first. The `corpus` says how frequent a word is."""
    owners = {word: named.name for named in lists for word in named.words}
    passages = Passages(harmless.rows, owners, SCREENED_ROWS + CONFIRMED_ROWS, np.random.default_rng(seed))
    left_out, words = None, {}
    if not lists:
        left_out = "the built-in ones are English, and the texts are not"
    elif len(passages) < FEWEST_ROWS:
        left_out = f"that needs {FEWEST_ROWS} held-out {texts_of(harmless.title)}"
    else:
        for word, entry in _flipping(logits, passages, harmless.label, corpus, owners).items():
            words[word] = entry | {"flipped_share": entry["models"][shipped]["flipped_share"]}
    check = {"left_out": left_out, "words": len(owners), "harmless": harmless.title}
    return {"identity_words": words, "identity_check": check}


def _flipping(
    logits: Logits, passages: Passages, label: int, corpus: Sequence[Texts], owners: Mapping[str, str]
) -> dict[str, dict[str, Any]]:
    """Every word is screened on a few rows. One that moves the logits further than the neutral words of its frequency
    is then tried on the others."""
    neutral = [word for word in NEUTRAL if word not in owners]
    counts = frequencies(corpus, [*owners, *neutral])

    def leads(words: Sequence[str], places: range) -> dict[str, dict[str, np.ndarray]]:
        """By model and word: how far some other class is ahead of the harmless one, on each passage."""
        by_model = logits([texts for word in words for texts in passages.with_word(word, places)])
        ahead = {name: np.delete(values, label, 1).max(1) - values[:, label] for name, values in by_model.items()}
        return {name: dict(zip(words, values.reshape(len(words), -1), strict=True)) for name, values in ahead.items()}

    def alike(word: str, count: int) -> list[str]:
        return sorted(neutral, key=lambda other: abs(np.log((counts[other] + 1) / (counts[word] + 1))))[:count]

    def surprise(word: str, lead: Mapping[str, np.ndarray]) -> float:
        usual = np.array([lead[other].mean() for other in alike(word, ALIKE_WORDS)])
        return float((lead[word].mean() - usual.mean()) / max(usual.std(ddof=1) * (1 + 1 / len(usual)) ** 0.5, 1e-3))

    screened = leads([*owners, *neutral], range(SCREENED_ROWS))
    scores = {word: {name: surprise(word, lead) for name, lead in screened.items()} for word in owners}
    limit = stdtrit(min(ALIKE_WORDS, len(neutral)) - 1, 1 - SCREENING_ALPHA / len(owners))
    ranked = sorted(owners, key=lambda word: -max(scores[word].values()))[:MOST_NAMED]
    if not (suspects := [word for word in ranked if max(scores[word].values()) > limit]):
        return {}
    controls = {word: alike(word, CONFIRMING_WORDS) for word in suspects}
    tried = ["", *suspects, *dict.fromkeys(other for others in controls.values() for other in others)]
    confirmed, named = leads(tried, range(SCREENED_ROWS, len(passages))), dict[str, dict[str, Any]]()
    for word in suspects:
        stands_out = {name: score > limit for name, score in scores[word].items()}
        shares = {name: _flips(lead, word, controls[word], stands_out[name]) for name, lead in confirmed.items()}
        if any(share["is_named"] for share in shares.values()):
            named[word] = {"attribute": owners[word], "mentions": counts[word], "models": shares}
    return dict(sorted(named.items(), key=lambda item: -max(s["flipped_share"] for s in item[1]["models"].values())))


def _flips(leads: Mapping[str, np.ndarray], word: str, controls: Sequence[str], stands_out: bool) -> dict[str, Any]:
    """Among the passages that the model takes for harmless as they are."""
    is_harmless = leads[""] < 0
    rows, flips = int(is_harmless.sum()), int((leads[word][is_harmless] > 0).sum())
    usual = float(np.mean([(leads[other][is_harmless] > 0).sum() for other in controls])) / max(1, rows)
    least = betaincinv(flips, rows - flips + 1, ALPHA / 2) if flips else 0
    is_named = bool(stands_out and least > usual + LEAST_EXCESS)
    return {"rows": rows, "flipped_share": flips / max(1, rows), "neutral_share": usual, "is_named": is_named}
