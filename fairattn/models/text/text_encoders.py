"""Which encoder suits some texts, by how well its tokenizer covers them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairattn.data.inputs import Inputs
from fairattn.errors import FairattnError
from fairattn.groups.named.mentions import ENGLISH_WORDS, LEAST_ENGLISH
from fairattn.models.pretrained import tokenizer_of

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLED_ROWS, SAMPLED_CHARACTERS = 1000, 600
MOST_FOREIGN = 0.1  # of the texts; English tweets reach a third of that
LEAST_WHOLE = 0.6  # of a text's letters, in words that the English vocabulary holds whole
MOST_UNKNOWN = 0.3  # of a text's letters
_NO_PROSE = re.compile(r"[!-~]*[@#/][!-~]*|&\w+;")  # handles, tags, links and entities
_WORD = re.compile(r"[^\W\d_]+")


def _sample(inputs: Inputs) -> list[str]:
    rows = np.unique(np.linspace(0, len(inputs) - 1, SAMPLED_ROWS).astype(int))
    return [_NO_PROSE.sub(" ", " ".join(inputs.get(int(row)))[:SAMPLED_CHARACTERS]).casefold() for row in rows]


def encoder_for(inputs: Inputs) -> tuple[str, str]:
    """The default for these texts, and the reason."""
    texts = [words for words in map(_WORD.findall, _sample(inputs)) if words]
    foreign = [words for words in texts if sum(map(ENGLISH_WORDS.__contains__, words)) <= LEAST_ENGLISH * len(words)]
    if len(foreign) > MOST_FOREIGN * len(texts):
        vocabulary = (english := tokenizer_of(ENGLISH)).get_vocab()
        foreign = [words for words in foreign if _whole_share(words, vocabulary) < LEAST_WHOLE]
    if len(foreign) > MOST_FOREIGN * len(texts):
        # Brands are in neither vocabulary, and the English one needs no more pieces for them.
        in_english, in_other = (_counts(tokenizer, foreign) for tokenizer in (english, tokenizer_of(MULTILINGUAL)))
        foreign = [words for words, is_kept in zip(foreign, in_other < in_english, strict=True) if is_kept]
    if len(foreign) > MOST_FOREIGN * len(texts):
        share = len(foreign) / len(texts)
        return MULTILINGUAL, f"an English vocabulary covers {share:.0%} of {len(texts):,} sampled texts poorly"
    return ENGLISH, f"at least {1 - MOST_FOREIGN:.0%} of {len(texts):,} sampled texts read as English"


def _whole_share(words: Sequence[str], vocabulary: dict[str, int]) -> float:
    return sum(len(word) for word in words if word.isascii() and word in vocabulary) / sum(map(len, words))


def _counts(tokenizer: Any, texts: Sequence[Sequence[str]]) -> np.ndarray:
    """An unknown token counts as a text's whole length."""
    rows = tokenizer(list(map(" ".join, texts)), add_special_tokens=False, verbose=False)["input_ids"]
    return np.array([len(ids) + SAMPLED_CHARACTERS * (ids.count(tokenizer.unk_token_id) > 0) for ids in rows])


def check_can_read(tokenizer: Any, name: str, inputs: Inputs) -> None:
    """A tokenizer that lacks a script turns all its letters into the one unknown token."""
    texts = _sample(inputs)
    if not (others := [text for text in texts if not text.isascii()]):
        return
    encoded, unread = tokenizer(others, return_offsets_mapping=True, verbose=False), 0
    for text, ids, spans in zip(others, encoded["input_ids"], encoded.get("offset_mapping", ()), strict=False):
        lost = "".join(
            text[slice(*span)] for code, span in zip(ids, spans, strict=True) if code == tokenizer.unk_token_id
        )
        unread += sum(c.isalpha() and not c.isascii() for c in lost) > MOST_UNKNOWN * sum(map(str.isalpha, text))
    if unread > MOST_FOREIGN * len(texts):
        raise FairattnError(
            f"{name} cannot read these texts: in {unread / len(texts):.0%} of them, its tokenizer does not know "
            f"{MOST_UNKNOWN:.0%} or more of the letters. Use model.name={MULTILINGUAL}, which reads some 50 languages."
        )
