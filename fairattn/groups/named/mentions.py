"""Finding words in texts."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

Texts = tuple[str, ...]
ENGLISH_WORDS = frozenset(
    ["the", "and", "is", "to", "of", "you", "that", "it", "was", "with", "this", "are", "not", "my", "have", "be"]
)
LEAST_ENGLISH = 0.05  # of the words; English texts have three times that
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, Japanese and Chinese


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def any_of(words: Iterable[str]) -> re.Pattern[str]:
    ordered = sorted(words, key=len, reverse=True)
    spaced, unspaced = (
        "|".join(re.escape(word) for word in ordered if bool(UNSPACED.search(word)) == kind) or "(?!)"
        for kind in (False, True)
    )
    return re.compile(rf"(?<!\w)(?:{spaced})(?!\w)|{unspaced}", re.IGNORECASE)


def mentioned(rows: Iterable[Texts], words: Iterable[str]) -> list[set[str]]:
    """For each row, which of the `folded` words it holds whole."""
    pattern = any_of(words)
    return [set(pattern.findall(folded(" ".join(texts)))) for texts in rows]


def holding(rows: Iterable[Texts], words: Iterable[str]) -> np.ndarray:
    return np.array(list(map(bool, mentioned(rows, words))), bool)
