"""Texts with each listed word replaced by another group's."""

import re
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from fairattn.data.tables.reader import Table, unpacked_name
from fairattn.data.values import is_empty, tidy
from fairattn.errors import FairattnError, listing, warn
from fairattn.language.words import GENDER, WordList, read_lines, read_words
from fairattn.support import text_files
from fairattn.support.console import note

# A first row of these is a header. Any other names the groups and is swapped too, as "christian,muslim" should be.
_HEADING = re.compile(
    r"(\w|from|to|words?|terms?|names?|source|target|original|old|new|replace(ment)?|with|swap(ped)?|counterpart"
    r"|opposite|first|second|third|left|right|group|col(umn)?|pair)([ _-]?(\w|words?|terms?))?",
    re.IGNORECASE,
)
_OPPOSITES = (
    {"left", "right"},
    {"old", "new"},
    {"first", "second"},
)  # which are words to swap before they are a header
# What follows a pronoun that stands alone ("I told her so", "it is his"), and not before a noun.
_NO_NOUN = re.compile(
    r"\s*($|[.,;:!?)\]\u201d]|[\"'](?!\w))|\s+(a|an|the|this|that|these|those|and|or|but|so|to|of|in|on|at|by|for|with"
    r"|from|about|as|into|up|down|out|off|over|away|again|too|if|when|because|how|what|why|who|i|you|we|they|he|she|it"
    r"|my|your|our|their|his|her|is|was|are|were|not|now|here|there|some|any|today|yesterday|tomorrow)(?![\w-])",
    re.IGNORECASE,
)


def read_pairs(names: Sequence[Path], encoding: str | None = None) -> WordList:
    """One file with a row of counterparts on each line, or a file for each group. Without any, GENDER."""
    if not names:
        return GENDER
    words = _one_file(names[0], encoding) if len(names) == 1 and not names[0].is_dir() else read_words(names, encoding)
    whole = [row for row in words.rows if all(row)]
    if len(words.groups) < 2 or not whole:
        raise FairattnError(
            f"{listing(names)} has no word with a counterpart. Write a pair on each line, such as he,she, or give "
            "--words once for each group, with files of equal length."
        )
    if lone := [word for row in words.rows if not all(row) for word in row if word]:
        warn(f"{listing(lone, 6)} lacks a counterpart in some group, and is not swapped.")
    note(f"Swapping {listing(map('/'.join, whole), 4)}.")
    return WordList(words.groups, tuple(whole))


def _has_no_separator(path: Path, encoding: str | None) -> bool:
    is_text = path.is_file() and unpacked_name(path).casefold().endswith(".txt")
    return is_text and not any(re.search(r"[,;|\t]", line.strip()) for line in text_files.read_lines(path, encoding))


def _one_file(path: Path, encoding: str | None) -> WordList:
    if _has_no_separator(path, encoding):
        lines = read_lines(path, encoding=encoding)
        rows = [[word.strip() for word in line.split("/" if "/" in lines[0] else None)] for line in lines]
        if odd := [line for line, row in zip(lines, rows, strict=True) if len(row) != len(rows[0])]:
            raise FairattnError(
                f"In {path}, {listing(odd, 1)} has another number of words than the first line. Put a comma between "
                "the counterparts on every line."
            )
    else:
        table = Table(path, encoding=encoding)
        table.say_unread()
        named = [place for place, name in enumerate(table.columns) if name]
        rows = [
            ["" if is_empty(row[place]) else tidy(str(row[place])) for place in named]
            for row in (table.columns, *table.whole_rows())
        ]
    has_header = all(map(_HEADING.fullmatch, rows[0])) and set(map(str.casefold, rows[0])) not in _OPPOSITES
    return WordList(tuple(rows[0]), tuple(map(tuple, rows[has_header:])))


class Swapper:
    def __init__(self, words: WordList) -> None:
        self.words = words
        pairs = {frozenset(pair) for row in words.rows for pair in combinations(map(str.casefold, row), 2)}
        # "her" is "his" or "him", and "his" is "her" or "hers", by whether a noun follows.
        both = {frozenset(("her", "his")), frozenset(("her", "him"))} <= pairs and len(words.groups) == 2
        self._by_position = {"her": ("his", "him"), "his": ("her", "hers")} if both else {}

    def groups_in(self, texts: Sequence[str]) -> set[int]:
        return {group for text in texts for _, _, group in self.words.find(text)}

    def swapped(self, text: str, shift: int) -> str:
        """Each listed word becomes its counterpart `shift` groups on, in the same case."""
        parts, end = [], 0
        for match, row, group in self.words.find(text):
            word = row[(group + shift) % len(row)]
            if forms := self._by_position.get(match[0].casefold()):
                word = forms[bool(_NO_NOUN.match(text, match.end()))]
            parts += [text[end : match.start()], _in_case_of(match[0], word)]
            end = match.end()
        return "".join([*parts, text[end:]])


def _in_case_of(found: str, word: str) -> str:
    if found.islower():
        return word.lower()
    if found.isupper() and len(found) > 1:
        return word.upper()
    return word[0].upper() + word[1:] if found[0].isupper() else word
