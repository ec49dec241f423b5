"""A text's tokens, and where in it each begins and ends, from any tokenizer."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

_WORD = re.compile(r"\S+")
_WHOLE = {"add_special_tokens": False, "truncation": False, "verbose": False}


class Located(NamedTuple):
    ids: Sequence[int]
    spans: Sequence[tuple[int, int]]


def located(tokenizer: Any, texts: Sequence[str]) -> list[Located]:
    """Of the whole texts, without the tokens that a model wants around them."""
    if not texts:
        return []
    if not tokenizer.is_fast:
        encode = cache(partial(tokenizer.encode, **_WHOLE))
        return [_word_by_word(encode, text) for text in texts]
    encoded = tokenizer(list(texts), return_offsets_mapping=True, **_WHOLE)
    return list(map(Located, encoded["input_ids"], encoded["offset_mapping"]))


def _word_by_word(encode: Callable[[str], list[int]], text: str) -> Located:
    """A tokenizer that is written in Python gives no places, so a word's tokens share its characters evenly."""
    ids, spans = [], []
    for word in _WORD.finditer(text):
        pieces = encode(f" {word[0]}")
        ids += pieces
        for piece in range(len(pieces)):
            start, end = (word.start() + len(word[0]) * place // len(pieces) for place in (piece, piece + 1))
            spans.append((start, end))
    return Located(ids, spans)
