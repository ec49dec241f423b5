"""Finding a list's words in a model's vocabulary."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fairattn.errors import FairattnError, listing, warn
from fairattn.language.words import GENDER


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
        reason = f": it splits or lacks {listing(split, 4)}" if split else ""
        raise FairattnError(
            f"Fewer than two of the listed words are one token of this model{reason}. "
            "List words that it knows, with method.words in a recipe, --words in a command, or `words` in Python."
        )
    if split:
        warn(split_words_note(split))
    return tokens


def random_words(tokenizer: Any, seen: Sequence[int], listed: Sequence[int], count: int, seed: int) -> list[int]:
    """Tokens among `seen` that are whole words and not listed, as a control."""
    others = np.setdiff1d(seen, [*listed, *tokenizer.all_special_ids]).tolist()
    texts = [tokenizer.decode([token]).strip() for token in others]
    decoded = zip(others, texts, _pieces(tokenizer, texts), strict=True)
    whole = [token for token, text, pieces in decoded if text.isalpha() and pieces == [token]]
    return sorted(np.random.default_rng(seed).permutation(whole)[:count].tolist())
