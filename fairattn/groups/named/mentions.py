"""Finding words in texts, and putting them in."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

Texts = tuple[str, ...]
PASSAGE_WORDS = (3, 10)  # a word weighs most in a short text, and a short text costs least
_ENGLISH = {"the", "and", "is", "to", "of", "you", "that", "it", "was", "with", "this", "are", "not", "my", "have", "be"}
_LEAST_ENGLISH = 0.05  # of the words; English texts have three times that
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, Japanese and Chinese


def are_english(rows: Sequence[Texts]) -> bool:
    words = [word for texts in rows[:: len(rows) // 1000 + 1] for word in re.findall(r"\w+", " ".join(texts).casefold())]
    return sum(word in _ENGLISH for word in words) > _LEAST_ENGLISH * len(words)


def mentioned(rows: Iterable[Texts], words: Iterable[str]) -> list[set[str]]:
    """For each row, which of the words it holds whole, in any case."""
    forms = (re.escape(w) if _UNSPACED.search(w) else rf"(?<!\w){re.escape(w)}(?!\w)" for w in sorted(words, key=len, reverse=True))
    pattern = re.compile("|".join(forms) or "(?!)")
    return [set(pattern.findall(" ".join(" ".join(texts).casefold().split()))) for texts in rows]


def frequencies(rows: Iterable[Texts], words: Iterable[str]) -> Counter[str]:
    return Counter(word for found in mentioned(rows, words) for word in found)


class Passages:
    """The openings of some rows, each with a gap for a word. Of a pair of texts, the second has the gap."""

    def __init__(self, rows: Sequence[Texts], random: np.random.Generator) -> None:
        self._parts = []
        for *first, text in rows:
            space = "" if _UNSPACED.search(text) else " "
            words = (text.split() if space else list(text))[: None if first else random.integers(*PASSAGE_WORDS, endpoint=True)]
            gap = random.integers(len(words) + 1)
            self._parts.append((first, words[:gap], words[gap:], space))

    def __len__(self) -> int:
        return len(self._parts)

    def with_word(self, word: str, places: Iterable[int]) -> list[Texts]:
        """With "", as they are."""
        parts = (self._parts[place] for place in places)
        return [(*first, space.join([*before, *[word] * bool(word), *after])) for first, before, after, space in parts]
