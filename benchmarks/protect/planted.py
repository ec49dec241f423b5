"""Made-up texts in which identity words say nothing of the class, or one of them says much."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from fairattn.groups.named.attributes import built_in
from fairattn.groups.named.identity_check import identity_check
from fairattn.groups.named.languages import NEUTRAL
from fairattn.groups.named.mentions import Labelled, Texts

FILLERS, SIGNS = [*["the"] * 20, *(f"filler{n}" for n in range(200))], [f"sign{n}" for n in range(20)]


def rows(count: int, random: np.random.Generator, tied: str | None) -> tuple[list[str], np.ndarray]:
    """A third of the texts name a person. The words for them follow Zipf's law, in an order of the seed's own."""
    people = random.permutation([*NEUTRAL, *(word for named in built_in(True) for word in named.words)])
    shares, labels, texts = 1 / np.arange(3, len(people) + 3), (random.random(count) < 0.3).astype(int), []
    for label in labels:
        words = [*random.choice(FILLERS, 8), *random.choice(SIGNS, random.poisson(1.5 if label else 0.2))]
        words += [random.choice(people, p=shares / shares.sum())] * (random.random() < 1 / 3)
        words += [tied] * bool(tied and random.random() < (0.15 if label else 0.003))
        texts.append(" ".join(random.permutation(words)))
    return texts, labels


def named_words(seed: int, tied: str | None = None, count: int = 3000) -> dict[str, Any]:
    """What the check says of a logistic regression on counts of words."""
    texts, labels = rows(count + 400, np.random.default_rng(seed), tied)
    counts = CountVectorizer().fit(texts)
    model = LogisticRegression().fit(counts.transform(texts[:count]), labels[:count])

    def logits(given: Sequence[Texts]) -> dict[str, np.ndarray]:
        return {"model": model.predict_log_proba(counts.transform([text for (text,) in given]))}

    every = Labelled([(text,) for text in texts], labels, ["0", "1"])
    corpus, held_out = map(every.select, np.split(np.arange(len(texts)), [count]))
    return identity_check(logits, held_out, corpus, built_in(True))["identity_words"]
