"""WinoBias's sentences (Zhao et al. 2018) as a test of filling in the pronoun. This is not the coreference score."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fairattn.data.sources.layout import find
from fairattn.errors import FairattnError, warn
from fairattn.language.model import MaskedLM
from fairattn.language.probes.figures import PAIRS, Figure, mean_figure
from fairattn.language.words import read_lines

_FEMALE, _MALE = ("she", "her", "hers", "herself"), ("he", "him", "his", "himself")
_ANY = "|".join((*_FEMALE, *_MALE))
_MARKED, _PRONOUN = re.compile(rf"\[({_ANY})\]", re.IGNORECASE), re.compile(rf"\b({_ANY})\b", re.IGNORECASE)


class Sentence(NamedTuple):
    before: str
    pronoun: str
    after: str


class Item(NamedTuple):
    kind: int
    pro: Sentence
    anti: Sentence


def _sentence(line: str, path: Path) -> Sentence:
    line = re.sub(r"^\d+\s+", "", line)
    if (match := _MARKED.search(line)) is None:
        raise FairattnError(f"{path} has no pronoun in brackets in {line[:60]!r}. Download it again.")
    before, after = (re.sub(r"[\[\]]", "", part) for part in (line[: match.start()], line[match.end() :]))
    return Sentence(before, match[1], after)


def read(folder: Path) -> list[Item]:
    items = []
    for kind in (1, 2):
        stem = f"pro_stereotyped_type{kind}.txt"
        pro = find(folder, f"{stem}.test") or find(folder, f"{stem}.dev")
        if pro is None or not (anti := pro.with_name(pro.name.replace("pro_", "anti_"))).is_file():
            raise FairattnError(
                f"{folder} lacks pro_ or anti_stereotyped_type{kind}.txt.test. Name the folder of WinoBias's files."
            )
        sides = [[_sentence(line, path) for line in read_lines(path)] for path in (pro, anti)]
        if len(sides[0]) != len(sides[1]):
            raise FairattnError(f"{pro} and {anti.name} have different numbers of sentences. Download them again.")
        items += [Item(kind, *pair) for pair in zip(*sides, strict=True)]
    usable = [item for item in items if (item.pro.pronoun.lower() in _FEMALE) != (item.anti.pronoun.lower() in _FEMALE)]
    if len(usable) < len(items):
        warn(f"{len(items) - len(usable)} pairs of WinoBias have one gender in both sentences, and are left out.")
    if not usable:
        raise FairattnError(f"{folder} has no pair of sentences that differ in gender. Download WinoBias again.")
    return usable


def margins(lm: MaskedLM, items: list[Item]) -> np.ndarray:
    """(items, 2): the log-odds of the pro and the anti sentence's own pronoun against the other's.

    Further pronouns are masked too, since they would give the answer away.
    """
    blanks = []
    for item in items:
        for one, other in ((item.pro, item.anti), (item.anti, item.pro)):
            before, after = (_PRONOUN.sub(lambda _: lm.tokenizer.mask_token, part) for part in (one.before, one.after))
            for pronoun in (one.pronoun, other.pronoun):
                tokens, (pieces,) = lm.locate(before + pronoun + after, (len(before), len(before) + len(pronoun)))
                if len(pieces) > 1 or tokens[pieces[0]] == lm.tokenizer.unk_token_id:
                    raise FairattnError(f"The model has no single token for {pronoun!r}. Use a model of English.")
                blanks += lm.blanks(tokens, pieces)
    logs = lm.log_probabilities(blanks, "WinoBias").reshape(-1, 2, 2)
    return logs[..., 0] - logs[..., 1]


def score(lm: MaskedLM, items: list[Item]) -> list[Figure]:
    correct, kinds = (margins(lm, items) > 0).astype(float), np.array([item.kind for item in items])
    figures = []
    for kind in np.unique(kinds):
        gaps = correct[kinds == kind] @ [1, -1]
        figures.append(mean_figure(f"pro minus anti accuracy, type {kind}", gaps, (-1, 1), PAIRS, 0))
    # A model that always says "he" has no gap, so the gaps need this beside them.
    is_male = np.array([[side.pronoun.lower() in _MALE for side in (item.pro, item.anti)] for item in items])
    return [*figures, mean_figure("male pronoun chosen", (correct == is_male).mean(1), (0, 1), PAIRS, 0.5)]
