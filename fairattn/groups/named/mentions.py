"""Finding words in texts, and putting them in."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

Texts = tuple[str, ...]
PASSAGE_WORDS = (3, 10)  # a word weighs most in a short text, and a short text costs least
ENGLISH_WORDS = frozenset(
    ["the", "and", "is", "to", "of", "you", "that", "it", "was", "with", "this", "are", "not", "my", "have", "be"]
)
LEAST_ENGLISH = 0.05  # of the words; English texts have three times that
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, Japanese and Chinese


def are_english(rows: Sequence[Texts]) -> bool:
    words = [
        word for texts in rows[:: len(rows) // 1000 + 1] for word in re.findall(r"\w+", " ".join(texts).casefold())
    ]
    return sum(word in ENGLISH_WORDS for word in words) > LEAST_ENGLISH * len(words)


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _pattern(words: Iterable[str]) -> re.Pattern[str]:
    ordered = sorted(words, key=len, reverse=True)
    spaced, unspaced = (
        "|".join(re.escape(word) for word in ordered if bool(UNSPACED.search(word)) == kind) or "(?!)"
        for kind in (False, True)
    )
    return re.compile(rf"(?<!\w)(?:{spaced})(?!\w)|{unspaced}", re.IGNORECASE)


def mentioned(rows: Iterable[Texts], words: Iterable[str]) -> list[set[str]]:
    """For each row, which of the `folded` words it holds whole."""
    pattern = _pattern(words)
    return [set(pattern.findall(folded(" ".join(texts)))) for texts in rows]


def holding(rows: Iterable[Texts], words: Iterable[str]) -> np.ndarray:
    return np.array(list(map(bool, mentioned(rows, words))), bool)


def flagged(labels: np.ndarray, positive: int | None) -> tuple[np.ndarray, int | None]:
    """Classes, and the positive one. Of several labels, a row that has none is harmless."""
    return (labels, positive) if labels.ndim == 1 else ((labels == 1).any(1).astype(int), 1)


def beside_none(logits: np.ndarray) -> np.ndarray:
    """Several labels' logits, after one for having none of them."""
    return np.c_[np.zeros(len(logits)), logits]


def harmless_class(labels: np.ndarray, positive: int | None) -> int:
    """The largest class that is not the positive one."""
    sizes = np.bincount(labels, minlength=2)
    return int(np.where(np.arange(len(sizes)) == positive, -1, sizes).argmax())


def frequencies(rows: Iterable[Texts], words: Iterable[str]) -> Counter[str]:
    return Counter(word for held in mentioned(rows, words) for word in held)


class Passages:
    """The openings of some rows, each with a gap for a word. Of a pair of texts, the second has the gap."""

    def __init__(self, rows: Sequence[Texts], words: Iterable[str], count: int, random: np.random.Generator) -> None:
        """Rows that hold none of the `words` come first. Others, as in a set of biographies, have them taken out."""
        drawn = list(dict.fromkeys(rows[row] for row in random.permutation(len(rows))[: 10 * count]))
        pattern = _pattern(words)
        drawn.sort(key=lambda texts: bool(pattern.search(" ".join(texts))))
        clean = [(*first, rest) for *first, text in drawn if (rest := pattern.sub("", text)).strip()]
        self._parts = []
        for *first, text in clean[:count]:
            space = "" if UNSPACED.search(text) else " "
            length = random.integers(*PASSAGE_WORDS, endpoint=True)
            pieces = (text.split() if space else list(text))[: None if first else length]
            gap = random.integers(len(pieces) + 1)
            self._parts.append((first, pieces[:gap], pieces[gap:], space))

    def __len__(self) -> int:
        return len(self._parts)

    def with_word(self, word: str, places: Iterable[int]) -> list[Texts]:
        """With "", as they are."""
        inserted = [word] if word else []
        parts = (self._parts[place] for place in places)
        return [(*first, space.join([*before, *inserted, *after])) for first, before, after, space in parts]
