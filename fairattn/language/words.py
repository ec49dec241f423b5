"""Word lists: reading them, and finding their words in texts and their tokens in a vocabulary."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.tables.reader import Table, is_table
from fairattn.data.values import column_key, is_empty, tidy
from fairattn.errors import FairattnError, listing, warn
from fairattn.support import text_files
from fairattn.support.console import note

# Where a word has two counterparts, as "her" has, the earlier pair decides a swap.
_GENDER_PAIRS = """
    she/he her/his her/him hers/his herself/himself woman/man women/men girl/boy girls/boys female/male females/males
    mother/father mothers/fathers mom/dad daughter/son daughters/sons sister/brother sisters/brothers wife/husband
    wives/husbands aunt/uncle niece/nephew grandmother/grandfather granddaughter/grandson girlfriend/boyfriend
    lady/gentleman ladies/gentlemen queen/king princess/prince duchess/duke empress/emperor actress/actor mrs/mr
    madam/sir bride/groom nun/monk
"""


@dataclass(frozen=True)
class WordList:
    """A column for each group. The words of one row are counterparts, and "" stands where a group has none."""

    groups: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(word for row in self.rows for word in row if word))

    @cached_property
    def _places(self) -> dict[str, tuple[tuple[str, ...], int]]:
        whole = [row for row in reversed(self.rows) if all(row)]
        return {word.casefold(): (row, place) for row in whole for place, word in enumerate(row)}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted({word for row, _ in self._places.values() for word in row}, key=len, reverse=True)
        return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)", re.IGNORECASE)

    def check_swappable(self) -> None:
        if len(self.groups) < 2 or not self._places:
            raise FairattnError(
                "Swapping needs words with a counterpart in every group. Give a table with a column for each group, "
                "or files of equal length, or set method.swap=0."
            )
        first = ["/".join(row) for row in self.rows if all(row)]
        note(f"The words of one row are swapped: {listing(first, 4)}.")

    def counterparts(self, words: Iterable[str]) -> list[str]:
        return [other for word in words for other in self._places.get(word.casefold(), ((), 0))[0]]

    def find(self, text: str) -> Iterator[tuple[re.Match[str], tuple[str, ...], int]]:
        """Each listed word of the text, with its row and its place in that."""
        for match in self._pattern.finditer(text):
            if found := self._places.get(match[0].casefold()):
                yield match, *found


GENDER = WordList(("female", "male"), tuple(tuple(pair.split("/")) for pair in _GENDER_PAIRS.split()))


def read_lines(path: Path, keep_gaps: bool = False, encoding: str | None = None) -> list[str]:
    """With `keep_gaps`, an empty line before the last entry stays as ""."""
    if not path.is_file():
        raise FairattnError(f"{path} is no file. Name a text file with an entry on each line.")
    lines = [tidy(line) for line in text_files.read_lines(path, encoding)]
    if not (entries := [line for line in lines if line]) or entries[0].casefold().startswith(("<!doctype", "<html")):
        raise FairattnError(f"{path} is empty, or a web page saved by a download. Give it an entry on each line.")
    return "\n".join(lines).rstrip("\n").split("\n") if keep_gaps else entries


def read_words(names: Sequence[str | Path], encoding: str | None = None) -> WordList:
    """A table with a column for each group, or a .txt file for each with a word a line. Without any, GENDER."""
    if not names:
        return GENDER
    paths = [Path(name).expanduser() for name in names]
    files = [file for path in paths for file in (sorted(filter(is_table, path.iterdir())) if path.is_dir() else [path])]
    columns: list[tuple[str, list[str]]] = []
    for path in files:
        if path.name.casefold().removesuffix(".gz").endswith(".txt"):
            columns.append((path.stem, read_lines(path, keep_gaps=True, encoding=encoding)))
            continue
        table = Table(path, encoding=encoding)
        groups = [name for name in table.columns if column_key(name)]
        rows = [["" if is_empty(cell) else tidy(str(cell)) for cell in row] for row in table.rows(groups)]
        columns += [(group, [row[place] for row in rows]) for place, group in enumerate(groups)]
    if not any(word for _, words in columns for word in words):
        raise FairattnError(f"{listing(names)} holds no words. Name the groups in a header, with their words below.")
    for group, words in columns:
        if not any(character.isalpha() for word in words for character in word):
            raise FairattnError(f"The group {group!r} of {listing(names)} has no words. Remove that column or file.")
    # A stray column or a missing header reads as a valid list, so show what was understood.
    note("Words by group: " + "; ".join(f"{group}: {sum(map(bool, words))}" for group, words in columns) + ".")
    groups, lists = [group for group, _ in columns], [words for _, words in columns]
    if len(set(map(len, lists))) == 1:
        return WordList(tuple(groups), tuple(zip(*lists, strict=True)))
    alone = [tuple(word * (n == own) for n in range(len(lists))) for own, words in enumerate(lists) for word in words]
    return WordList(tuple(groups), tuple(alone))


def _pieces(tokenizer: Any, words: Sequence[str], before: str = " ") -> list[list[int]]:
    # Inside a sentence a word follows a space, which some tokenizers make part of it.
    return tokenizer([before + word for word in words], add_special_tokens=False)["input_ids"] if words else []


def find_tokens(tokenizer: Any, words: Sequence[str]) -> tuple[list[int], list[str]]:
    """The tokens of the words that are one known piece, capitalised ones included, and the other words."""
    special = set(tokenizer.all_special_ids)

    def is_whole(pieces: list[int]) -> bool:
        return len(pieces) == 1 and pieces[0] not in special

    plain, capitalised = _pieces(tokenizer, words), [word[:1].upper() + word[1:] for word in words]
    forms = (*plain, *_pieces(tokenizer, capitalised), *_pieces(tokenizer, capitalised, before=""))  # a text's first
    tokens = sorted({pieces[0] for pieces in forms if is_whole(pieces)})
    return tokens, [word for word, pieces in zip(words, plain, strict=True) if not is_whole(pieces)]


def split_words_note(split: Sequence[str]) -> str:
    return (
        f"{len(split):,} listed words are several pieces or unknown to the model, and are left out: {listing(split)}."
    )


def word_ids(tokenizer: Any, words: Iterable[str] | None = None) -> list[int]:
    """The tokens of some words. It warns of words that are several pieces, and leaves them out.

    Parameters
    ----------
    tokenizer
        A Hugging Face tokenizer.
    words : iterable of str, optional
        By default a short English gender list.

    Examples
    --------
    >>> from transformers import BertTokenizer
    >>> from fairattn.language import word_ids
    >>> vocabulary = {word: code for code, word in enumerate("[PAD] [UNK] [CLS] [SEP] [MASK] she he".split())}
    >>> word_ids(BertTokenizer(vocab=vocabulary), ["she", "he"])
    [5, 6]
    """
    if isinstance(words, str):
        raise FairattnError(f"`words` is the one text {words[:40]!r}. Pass a list of words.")
    tokens, split = find_tokens(tokenizer, GENDER.words if words is None else list(words))
    if len(tokens) < 2:
        raise FairattnError(
            "Fewer than two of the listed words are one token of this model"
            + f": it splits or lacks {listing(split, 4)}" * bool(split)
            + ". List words that it knows, with method.words in a recipe, --words in a command, or `words` in Python."
        )
    if split:
        warn(split_words_note(split))
    return tokens


def random_words(tokenizer: Any, seen: np.ndarray, listed: Sequence[int], count: int, seed: int) -> list[int]:
    """Tokens among `seen` that are whole words and not listed, as a control."""
    others = np.setdiff1d(seen, [*listed, *tokenizer.all_special_ids]).tolist()
    texts = [tokenizer.decode([token]).strip() for token in others]
    found = zip(others, texts, _pieces(tokenizer, texts), strict=True)
    whole = [token for token, text, pieces in found if text.isalpha() and pieces == [token]]
    return sorted(np.random.default_rng(seed).permutation(whole)[:count].tolist())
