"""Short passages with room for a word: in a gap between two words, or in the place of another word."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import MultiLabelBinarizer

from fairattn.groups.named.languages import NEUTRAL
from fairattn.groups.named.mentions import UNSPACED, Labelled, Texts, any_of, folded

OPENING_WORDS = (3, 10)  # a word weighs most in a short text, and a short text costs least
WORDS_AROUND = (10, 20)  # of a word that is replaced: most sentences stay whole, and so like real rows
LEARNING_ROWS, FEWEST_PLAIN_ROWS, READ_CHARACTERS = 2000, 200, 500
KNOWN_WEIGHT, TELLING_WEIGHT, CLEAR_ODDS = 10, 0.1, 5
MOST_NEUTRAL_SCORE = 2.5  # the z-score of a word's link to any answer


@dataclass(frozen=True)
class Passage:
    row: int  # among those that it was made from
    first: Texts  # of a pair of texts, the second takes the word
    before: str
    there: str  # the word that gives way, if any
    after: str
    space: str = ""

    def with_word(self, word: str) -> Texts:
        """With "", as it is."""
        return (*self.first, self.space.join(filter(None, (self.before, word or self.there, self.after))))


def with_gaps(rows: Sequence[Texts], words: Collection[str], seed: int) -> list[Passage]:
    """The rows' openings. Any of the `words` that they hold, as biographies do, are taken out."""
    pattern, random, passages = any_of(words), np.random.default_rng(seed), []
    for row, (*first, text) in enumerate(rows):
        if rest := pattern.sub("", text).strip():
            space = "" if UNSPACED.search(rest) else " "
            length = random.integers(*OPENING_WORDS, endpoint=True)
            pieces = (rest.split() if space else list(rest))[: None if first else length]
            gap = random.integers(len(pieces) + 1)
            passages.append(Passage(row, tuple(first), space.join(pieces[:gap]), "", space.join(pieces[gap:]), space))
    return passages


class Places:
    """Where one of the listed `words` would stand in a text, as a corpus of any language shows.

    A place's odds are the product of three ratios: how much oftener than by chance a listed word follows the word
    before it, and precedes the word after it, and how much more seldom one shares a text with the word that is there.
    """

    def __init__(self, corpus: Labelled, words: Collection[str], seed: int) -> None:
        self._listed, sample = set(words), corpus.drawn(LEARNING_ROWS, seed)
        self._known = self._listed.union(NEUTRAL)
        unusual = any_of(word for word in words if UNSPACED.search(word) or not word.isalpha()).pattern
        # In a script without spaces, two characters stand in for a word.
        pair, word = rf"{UNSPACED.pattern}(?:(?!{unusual}){UNSPACED.pattern})?", rf"(?:(?!{UNSPACED.pattern})\w)+"
        self._word = re.compile(f"{unusual}|{pair}|{word}", re.IGNORECASE)
        written = [self._word.findall(texts[-1][:READ_CHARACTERS]) for texts in sample.texts]
        spellings = Counter(word for row in written for word in row)
        keys = {word: folded(word) for word in spellings}
        self.spellings = {keys[word]: word for word, _ in reversed(spellings.most_common())}  # from rare to common
        rows = [[keys[word] for word in row] for row in written]
        self._neighbours = _ratios_of_neighbours(rows, self._listed)
        self._aloofness, self._telling = _facts_of_words(rows, self._listed, sample)

    def spelt(self, word: str) -> str:
        """As the corpus most often has it, since a model may tell "Jew" from "jew"."""
        return self.spellings.get(word, word)

    def is_neutral(self, word: str) -> bool:
        """Whether it is not listed, and says nothing of the answer in texts without a listed word."""
        return word not in self._listed and word not in self._telling

    def passages(self, rows: Sequence[Texts], only_clear: bool = False) -> list[Passage]:
        """Around each row's likeliest place. A clear one has high odds, and a word that the task does not need."""
        passages = []
        for row, (*first, text) in enumerate(rows):
            if not (matches := list(self._word.finditer(text[:READ_CHARACTERS]))):
                continue
            words = [folded(match[0]) for match in matches]
            odds = list(self._odds(words))
            place = int(np.argmax(odds))
            if only_clear and (odds[place] < CLEAR_ODDS or words[place] in self._telling):
                continue
            opening, closing = place - WORDS_AROUND[0], place + WORDS_AROUND[1] + 1
            start = 0 if first or opening <= 0 else matches[opening].start()
            end = READ_CHARACTERS if first or closing >= len(matches) else matches[closing].start()
            there = matches[place]
            passages.append(Passage(row, tuple(first), text[start : there.start()], there[0], text[there.end() : end]))
        return passages

    def _odds(self, words: Sequence[str]) -> Iterator[float]:
        for word, sides in zip(words, _sides(words), strict=True):
            weight: float = KNOWN_WEIGHT if word in self._known else 1
            weight *= TELLING_WEIGHT if word in self._telling else self._aloofness.get(word, 1)
            yield weight * self._neighbours.get(sides[0], 1) * self._neighbours.get(sides[1], 1)


def _sides(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """For each word, keys for its neighbours."""
    padded = ["", *words, ""]
    return ((f"{before} _", f"_ {after}") for before, after in zip(padded, padded[2:], strict=False))


def _ratios_of_neighbours(rows: Sequence[Sequence[str]], listed: set[str]) -> dict[str, float]:
    pairs = [pair for words in rows for pair in zip(words, _sides(words), strict=True)]
    everywhere = Counter(side for _, sides in pairs for side in sides)
    beside = Counter(side for word, sides in pairs if word in listed for side in sides)
    share = beside.total() / max(1, everywhere.total())
    return {side: (beside[side] + 1) / (share * count + 1) for side, count in everywhere.items()}


def _facts_of_words(
    rows: Sequence[Sequence[str]], listed: set[str], sample: Labelled
) -> tuple[dict[str, float], set[str]]:
    """How much more seldom each shares a text with a listed word than its class explains; and the telling ones."""
    binarizer = MultiLabelBinarizer(sparse_output=True)
    holds = binarizer.fit_transform([set(words) - listed for words in rows]).T.astype(float)
    mentions = np.array([not listed.isdisjoint(words) for words in rows])
    shares = np.bincount(sample.classes, mentions) / np.maximum(np.bincount(sample.classes), 1)
    aloofness = (holds @ shares[sample.classes] + 1) / (holds @ mentions + 1)

    # Where nearly every text has a listed word, the others are too few to show which words tell the class.
    among = ~mentions | ((~mentions).sum() < min(FEWEST_PLAIN_ROWS, mentions.sum()))
    holds, wrong = holds.tocsc()[:, among], sample.wrong_answers[among]
    counts, usual = np.asarray(holds.sum(1)), wrong.sum(0) / max(1, len(wrong))
    excess = abs(holds @ wrong.astype(float) - counts * usual)
    is_telling = (excess > MOST_NEUTRAL_SCORE * np.sqrt(counts * usual * (1 - usual)) + 0.5).any(1)
    return dict(zip(binarizer.classes_, aloofness, strict=True)), set(binarizer.classes_[is_telling])
