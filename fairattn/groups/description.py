"""What sets some texts apart, so that a person can name a shortcut or a slice.

Every word that passes from the data into a file meant for sharing comes from `telling_words`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from fairattn.groups.named.attributes import built_in
from fairattn.groups.named.mentions import UNSPACED, Texts

TELLING_WORDS = 6
FEWEST_PEOPLE, LEAST_SHARE = 20, 0.02  # a word that fewer wrote may be somebody's name or diagnosis
_NEGATIONS = {"never", "nobody", "nothing"}  # known shortcuts, though on scikit-learn's list
_STOP_WORDS = ENGLISH_STOP_WORDS - _NEGATIONS | {"did", "does", "just", "ca", "wo", "ai", "s", "t"}  # "ca" of "can't"
_NO_NAMES = _NEGATIONS.union(*(named.words for named in built_in(True)))


def by_person(rows: Iterable[Texts], units: Iterable[int] | None) -> list[str]:
    """All that each person wrote, as one text. Where the `units` are not known, each different row is a person's."""
    written = defaultdict[int, list[str]](list)
    for texts, unit in zip(rows, count() if units is None else units, strict=units is not None):
        written[unit] += texts
    return list(dict.fromkeys(map(" ".join, written.values())))


def _words(text: str) -> set[str]:
    """Those in lower case: many rows may name one person, and no column need say so.

    In a script without spaces, each two neighbouring characters stand in for a word.
    """
    pairs = re.findall(f"(?=({UNSPACED.pattern}{{2}}))", text)
    words = re.findall(r"\w+(?:['\u2019]\w+)*", UNSPACED.sub(" ", text))
    return {*pairs, *(word.lower() for word in words if word == word.lower() or word.lower() in _NO_NAMES)}


def telling_words(inside: Sequence[str], outside: Sequence[str]) -> list[str]:
    """The words, stop words aside, whose share of people is most surely higher inside: by a z-score above 3.

    Both sides are texts `by_person`.
    """
    if not inside or not outside:
        return []
    mine, theirs = (Counter(word for text in people for word in _words(text)) for people in (inside, outside))

    def score(word: str) -> float:
        pooled = (mine[word] + theirs[word]) / (len(inside) + len(outside))
        spread = (pooled * (1 - pooled) * (1 / len(inside) + 1 / len(outside))) ** 0.5
        return (mine[word] / len(inside) - theirs[word] / len(outside)) / (spread or 1)

    words = [word for word in sorted(mine) if re.sub(r"(n['\u2019]t|['\u2019]\w+)$", "", word) not in _STOP_WORDS]
    fewest = max(FEWEST_PEOPLE, LEAST_SHARE * len(inside))
    common = [word for word in words if mine[word] >= fewest and not re.search(r"[\d_]", word)]
    return sorted((word for word in common if score(word) > 3), key=score, reverse=True)[:TELLING_WORDS]
