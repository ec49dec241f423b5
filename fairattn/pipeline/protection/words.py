"""What is protected, as the engine gets it: guessed groups of pictures, or words and the texts to put them in."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fairattn.errors import FairattnError
from fairattn.groups.engine.blindness import Insertions
from fairattn.groups.engine.directions import Directions, no_factors
from fairattn.groups.named.attributes import Named
from fairattn.groups.named.mentions import Passages, Texts, flagged, harmless_class, holding
from fairattn.groups.targets import Target

PASSAGES, FEWEST_FOR_A_WORD, INSERTIONS, MOST_KEPT = 300, 16, 1200, 1000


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
        inserted = [texts for word, at in zip(words, places, strict=True) for texts in passages.with_word(word, at)]
        self.texts, self._origins = passages.with_word("", range(len(passages))) + inserted, places.ravel()
        classes, positive = flagged(labels, positive)
        is_kept = np.any(list(in_training.values()), 0) & (classes != harmless_class(classes, positive))
        self.kept = np.sort(random.permutation(np.flatnonzero(is_kept))[:MOST_KEPT])
        self._kept_labels = labels[self.kept]
        mentions = (holding(validation, named.words) for named in in_training)
        self._mentions = [is_held.astype(int) for is_held in mentions if is_held.any()]

    def added_to(
        self,
        directions: Directions,
        on_texts: np.ndarray,
        on_kept: np.ndarray,
        on_real_rows: np.ndarray,
        target: Target,
        validation_rows: slice | np.ndarray,
    ) -> Directions:
        if target.label is not None:
            on_kept = on_kept[self._kept_labels[:, target.label] == 1]
        changes = on_texts[-len(self._origins) :] - on_texts[self._origins]
        insertions = Insertions(changes, on_real_rows, on_kept)
        mentions = [groups[validation_rows] for groups in self._mentions]
        # The main factors stand in for attributes that nobody named, and cost accuracy.
        return Directions(no_factors(on_texts.shape[1]), directions.shortcuts, insertions, mentions)


def column_title(named: Named) -> str:
    return f"{named.name} (model-labelled)"


@dataclass(frozen=True, eq=False)
class Protection:
    attributes: Sequence[Named] = ()
    guessed: dict[str, np.ndarray] = field(default_factory=dict)  # of the training pictures, with None on most
    words: ProtectedWords | None = None
    exempt: Sequence[tuple[int, Named]] = ()  # labels that are an attribute themselves, and cannot be blind to it
    guessed_by: str | None = None

    def exempt_columns(self, target: Target) -> list[str]:
        return [column_title(named) for label, named in self.exempt if label == target.label]


NOTHING = Protection()
