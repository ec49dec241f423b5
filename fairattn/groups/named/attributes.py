"""What `--protect` says: a built-in name, or NAME: PART | PART."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairattn.errors import FairattnError, listing
from fairattn.groups.named.languages import ALSO_CALLED, ENGLISH, FOR_PICTURES, WORD_LISTS
from fairattn.groups.named.mentions import folded
from fairattn.groups.weights import equal_weights

# The mean class's accuracy from the attribute alone. A shortcut may come as close as a guess of the target does, so
# short of the first, the names must agree too.
ALONE, WITH_ITS_NAME = 0.985, 0.7


@dataclass(frozen=True)
class Named:
    name: str
    parts: tuple[str, ...]  # each describes pictures, or lists words with commas
    is_built_in: bool = False

    def __str__(self) -> str:
        return f"{self.name}: {' | '.join(self.parts)}"

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (folded(word) for part in self.parts for word in part.split(",")))))


def built_in(is_text: bool) -> list[Named]:
    return parse(list(WORD_LISTS[ENGLISH] if is_text else FOR_PICTURES), is_text)


def parse(given: Sequence[str], is_text: bool) -> list[Named]:
    known, by_name = WORD_LISTS[ENGLISH] if is_text else FOR_PICTURES, dict[str, Named]()
    for text in (name for each in given for name in ([each] if ":" in each else each.split(","))):
        name, is_custom, content = (part.strip() for part in text.partition(":"))
        name = name if is_custom else name.casefold()
        parts = tuple(filter(None, map(str.strip, (content if is_custom else known.get(name, "")).split("|"))))
        named = Named(name, parts, not is_custom)
        if not name or len(parts) < (1 if is_text else 2) or not named.words:
            problem = f"is no built-in attribute of {'texts' if is_text else 'pictures'}"
            problem = f"needs a name and {'some words' if is_text else 'two descriptions'}" if is_custom else problem
            own = "diet: vegan, vegans | vegetarian" if is_text else "glasses: a person with glasses | a person without"
            fix = f'Give --protect one of {listing(known)}, or your own, as in "{own}".'
            raise FairattnError(f"{listing([text])} {problem}. {fix}")
        if by_name.setdefault(name.casefold(), named) != named:
            raise FairattnError(f"--protect has two attributes named {name!r}. Rename one.")
    return list(by_name.values())


def in_languages(lists: Sequence[Named], languages: Sequence[str]) -> list[Named]:
    """Each built-in list of texts with its words in these languages, and a user's own as it is."""
    translated = []
    for named in lists:
        parts = (part.strip() for language in languages for part in WORD_LISTS[language][named.name].split("|"))
        translated.append(replace(named, parts=tuple(parts)) if named.is_built_in else named)
    return translated


def checked_for(protected: Sequence[Named]) -> list[Named]:
    """The word lists of the identity check. A user's list takes the place of a built-in one of its name."""
    return list({named.name.casefold(): named for named in (*built_in(True), *protected)}.values())


def is_the_target(named: Named, values: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> bool:
    """Then it cannot be protected: a model blind to it would be blind to its task.

    `values` are the attribute's codes on rows with these `labels`. `names` are the target's and its classes'.
    """
    shares = np.zeros((values.max() + 1, labels.max() + 1))
    np.add.at(shares, (values, labels), equal_weights(labels) / len(labels))
    called = [named.name, *named.parts, ALSO_CALLED.get(named.name.casefold(), "")]
    words, its_words = (set(re.findall(r"[^\W\d_]{3,}", " ".join(texts).casefold())) for texts in (called, names))
    return len(np.unique(labels)) > 1 and shares.max(1).sum() >= (WITH_ITS_NAME if words & its_words else ALONE)
