"""Finding words in texts."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

Texts = tuple[str, ...]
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


def flagged(labels: np.ndarray, positive: int | None) -> tuple[np.ndarray, int | None]:
    """Classes, and the positive one. Of several labels, a row that has none is harmless."""
    return (labels, positive) if labels.ndim == 1 else ((labels == 1).any(1).astype(int), 1)


def harmless_class(labels: np.ndarray, positive: int | None) -> int:
    """The largest class that is not the positive one."""
    sizes = np.bincount(labels, minlength=2)
    return int(np.where(np.arange(len(sizes)) == positive, -1, sizes).argmax())
