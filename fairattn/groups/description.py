"""What sets a group's rows apart, so that a person can name the shortcut."""

import re
from collections import Counter

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from fairattn.groups.named.mentions import UNSPACED

TELLING_WORDS = 6
FEWEST_ROWS, LEAST_SHARE = 20, 0.02  # a rarer word may be somebody's name, and the report is for sharing
_NEGATIONS = {"never", "nobody", "nothing"}  # known shortcuts, though on scikit-learn's list
_STOP_WORDS = ENGLISH_STOP_WORDS - _NEGATIONS | {"did", "does", "just", "ca", "wo", "ai", "s", "t"}  # "ca" of "can't"


def _words(text: str) -> set[str]:
    """In a script without spaces, each two neighbouring characters stand in for a word."""
    pairs = re.findall(f"(?=({UNSPACED.pattern}{{2}}))", text)
    return {*pairs, *re.findall(r"\w+(?:['\u2019]\w+)*", UNSPACED.sub(" ", text).casefold())}


def telling_words(inside: list[tuple[str, ...]], outside: list[tuple[str, ...]]) -> list[str]:
    """The words, stop words aside, whose share of rows is most surely higher inside: by a z-score above 3."""
    if not inside or not outside:
        return []
    mine, theirs = (Counter(word for texts in rows for word in _words(" ".join(texts))) for rows in (inside, outside))

    def score(word: str) -> float:
        pooled = (mine[word] + theirs[word]) / (len(inside) + len(outside))
        spread = (pooled * (1 - pooled) * (1 / len(inside) + 1 / len(outside))) ** 0.5
        return (mine[word] / len(inside) - theirs[word] / len(outside)) / (spread or 1)

    words = [word for word in sorted(mine) if re.sub(r"(n['\u2019]t|['\u2019]\w+)$", "", word) not in _STOP_WORDS]
    fewest = max(FEWEST_ROWS, LEAST_SHARE * len(inside))
    common = [word for word in words if mine[word] >= fewest and not re.search(r"[\d_]", word)]
    return sorted((word for word in common if score(word) > 3), key=score, reverse=True)[:TELLING_WORDS]
