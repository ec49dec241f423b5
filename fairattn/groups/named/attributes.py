"""What `--protect` says: a built-in name, or NAME: PART | PART."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairattn.errors import FairattnError, listing
from fairattn.groups.named.built_in import FOR_PICTURES, FOR_TEXTS
from fairattn.groups.named.languages import WORD_LISTS
from fairattn.groups.named.mentions import folded

_CUSTOM_FORM = {
    False: '"glasses: a person with glasses | a person without"',
    True: '"diet: vegan, vegans | vegetarian"',
}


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
    return parse(list(FOR_TEXTS if is_text else FOR_PICTURES), is_text)


def parse(given: Sequence[str], is_text: bool) -> list[Named]:
    known, by_name = FOR_TEXTS if is_text else FOR_PICTURES, dict[str, Named]()
    for text in (name for each in given for name in ([each] if ":" in each else each.split(","))):
        name, is_custom, content = (part.strip() for part in text.partition(":"))
        name = name if is_custom else name.casefold()
        parts = tuple(filter(None, map(str.strip, (content if is_custom else known.get(name, "")).split("|"))))
        named = Named(name, parts, not is_custom)
        if not name or len(parts) < (1 if is_text else 2) or not named.words:
            problem = f"is no built-in attribute of {'texts' if is_text else 'pictures'}"
            problem = f"needs a name and {'some words' if is_text else 'two descriptions'}" if is_custom else problem
            raise FairattnError(
                f"{listing([text])} {problem}. Give --protect one of {listing(known)}, or your own, as in "
                f"{_CUSTOM_FORM[is_text]}."
            )
        if by_name.setdefault(name.casefold(), named) != named:
            raise FairattnError(f"--protect has two attributes named {name!r}. Rename one.")
    return list(by_name.values())


def in_languages(lists: Sequence[Named], languages: Sequence[str]) -> list[Named]:
    """Each built-in list of texts with its words in these languages, and a user's own as it is."""

    def translated(named: Named) -> Named:
        parts = (part.strip() for language in languages for part in WORD_LISTS[language][named.name].split("|"))
        return replace(named, parts=tuple(parts))

    return [translated(named) if named.is_built_in else named for named in lists]


def checked_for(protected: Sequence[Named]) -> list[Named]:
    """The word lists of the identity check. A user's list takes the place of a built-in one of its name."""
    lists = {named.name.casefold(): named for named in (*built_in(True), *protected)}
    return list(lists.values())
