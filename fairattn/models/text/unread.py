"""What a tokenizer loses of a text: the letters and symbols that it does not know, or can only spell."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from fairattn.models.text.token_spans import Located, located

SAMPLED_CHARACTERS = 600
MOST_UNKNOWN = 0.3  # of a text's letters
MOST_SPELLED, FEWEST_SPELLED = 0.7, 12  # letters; a vocabulary for their script has tokens of several
NOT_LATIN = re.compile(r"[^\W\d_\x00-\u036f\u1e00-\u1eff]")
_NO_PROSE = re.compile(r"[!-~]*[@#/][!-~]*|&\w+;")  # handles, tags, links and entities


class Loss(NamedTuple):
    unknown: tuple[str, ...] = ()  # for each unknown token, its letters and symbols beyond ASCII
    is_unknown: bool = False  # too much of the text is
    is_spelled: bool = False  # its script is cut into single letters or bytes

    @property
    def is_unread(self) -> bool:
        return self.is_unknown or self.is_spelled


def prose(texts: Sequence[str]) -> str:
    """The opening of a row, by which it is judged."""
    return _NO_PROSE.sub(" ", " ".join(texts)[:SAMPLED_CHARACTERS]).casefold()


def losses(tokenizer: Any, texts: Sequence[str]) -> list[Loss]:
    others = [text for text in dict.fromkeys(texts) if not text.isascii()]
    tokens = zip(others, located(tokenizer, others), strict=True)
    by_text = {text: _loss(text, of_text, tokenizer.unk_token_id) for text, of_text in tokens}
    return [by_text.get(text, Loss()) for text in texts]


def _loss(text: str, tokens: Located, unknown_id: int | None) -> Loss:
    pieces = (text[start:end] for code, (start, end) in zip(*tokens, strict=True) if code == unknown_id)
    unknown = tuple(filter(None, map(_letters_and_symbols, pieces)))
    letters, lost_letters = (sum(map(str.isalpha, part)) for part in (text, "".join(unknown)))
    is_unknown = lost_letters > MOST_UNKNOWN * letters if letters else bool(unknown)
    # A wide character, as in Chinese or Korean, is a word or a syllable, and rightly a token.
    alone = {end for start, end in tokens.spans if _is_one_letter(text[start:end].strip())}
    return Loss(unknown, is_unknown, len(alone) >= max(FEWEST_SPELLED, MOST_SPELLED * letters))


def _letters_and_symbols(piece: str) -> str:
    return "".join(sign for sign in piece if not sign.isascii() and unicodedata.category(sign)[0] in "LS")


def _is_one_letter(piece: str) -> bool:
    return bool(NOT_LATIN.fullmatch(piece)) and unicodedata.east_asian_width(piece) != "W"
