"""Protected words in a run's texts: which rows mention them, and what they change where they are put in."""

from collections.abc import Callable, Sequence

import numpy as np

from fairattn.errors import FairattnError, listing
from fairattn.groups.engine.blindness import Insertions
from fairattn.groups.engine.directions import Directions, no_factors
from fairattn.groups.named.attributes import Named
from fairattn.groups.named.mentions import Passages, Texts, are_english, harmless_class, holding, mentioned

PASSAGES, FEWEST_FOR_A_WORD, INSERTIONS, MOST_KEPT = 300, 16, 1200, 1000


def mentions_in_training(
    texts: Sequence[Texts], attributes: Sequence[Named], warn: Callable[[str], None]
) -> dict[Named, np.ndarray]:
    """For each training row, 1 where it holds a word of the attribute."""
    found = {}
    if (english := [named.name for named in attributes if named.is_built_in]) and not are_english(texts):
        raise FairattnError(
            f"The built-in words for {listing(english)} are English, and these texts are not. Give --protect your own, "
            f'as in "{english[0]}: WORD, WORD | WORD".'
        )
    for named in attributes:
        held = mentioned(texts, named.words)
        found[named], absent = np.array(list(map(bool, held)), int), set(named.words).difference(*held)
        problem = f"No training row holds {listing(word for word in named.words if word in absent)}"
        if not named.is_built_in and not found[named].any():
            raise FairattnError(f"{problem}. Give --protect the words of {named.name!r} as the texts spell them.")
        if absent and not (named.is_built_in and found[named].any()):
            warn(f"{problem}. The model is made blind to them all the same.")
    return found


class ProtectedWords:
    """The engine needs a last layer's inputs on its `texts`, and on the training rows that are `kept`."""

    def __init__(
        self,
        in_training: dict[Named, np.ndarray],
        train: Sequence[Texts],
        labels: np.ndarray,
        positive: int | None,
        validation: Sequence[Texts],
        seed: int,
    ) -> None:
        words = list(dict.fromkeys(word for named in in_training for word in named.words))
        passages = Passages(train, words, PASSAGES, random := np.random.default_rng(seed))
        if not len(passages):
            raise FairattnError("The training rows hold nothing but words of --protect. Name fewer words.")
        each = min(len(passages), max(FEWEST_FOR_A_WORD, INSERTIONS // len(words)))
        places = np.resize(np.arange(len(passages)), (len(words), each))
        inserted = [texts for word, own in zip(words, places, strict=True) for texts in passages.with_word(word, own)]
        self.texts, self._origins = passages.with_word("", range(len(passages))) + inserted, places.ravel()
        is_kept = np.any(list(in_training.values()), 0) & (labels != harmless_class(labels, positive))
        self.kept = np.sort(random.permutation(np.flatnonzero(is_kept))[:MOST_KEPT])
        self._mentions = [own.astype(int) for named in in_training if (own := holding(validation, named.words)).any()]

    def added_to(self, directions: Directions, on_texts: np.ndarray, kept: np.ndarray, rows: np.ndarray) -> Directions:
        """`rows` are the layer's inputs on any real rows."""
        changes = on_texts[-len(self._origins) :] - on_texts[self._origins]
        # The main factors stand in for attributes that nobody named, and cost accuracy.
        return Directions(no_factors(rows.shape[1]), directions.cues, Insertions(changes, rows, kept), self._mentions)
