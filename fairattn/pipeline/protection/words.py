"""What is protected, as the engine gets it: guessed groups of pictures, or words and the texts to put them in."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np

from fairattn.errors import FairattnError
from fairattn.groups.engine.blindness import Insertions
from fairattn.groups.engine.directions import Directions, no_factors
from fairattn.groups.named.attributes import Named
from fairattn.groups.named.labelled import Labelled
from fairattn.groups.named.mentions import Texts, holding
from fairattn.groups.named.passages import Places, with_gaps
from fairattn.groups.targets import Target

PASSAGES, MOST_KEPT = 300, 1000
FEWEST_FOR_A_WORD, MOST_FOR_ALL = 12, 900  # passages, in each of the two ways
# Of a word's mean effect in another's place, against its effect on single passages. Where texts differ in little else,
# a threshold makes use of whatever is left of it.
MEAN_WEIGHT = 16


class ProtectedWords:
    """The engine needs a last layer's inputs on its `texts`, and on the training rows that are `kept`."""

    def __init__(
        self, in_training: dict[Named, np.ndarray], train: Labelled, validation: Sequence[Texts], seed: int
    ) -> None:
        words = list(dict.fromkeys(word for named in in_training for word in named.words))
        rows = train.drawn(PASSAGES, seed, words).texts
        if not (gaps := with_gaps(rows, words, seed)):
            raise FairattnError("The training rows hold nothing but words of --protect. Name fewer words.")
        places, pairs = Places(train, words, seed), []
        for passages in (gaps, places.passages(rows, only_clear=True)):
            each, in_turn = min(len(passages), max(FEWEST_FOR_A_WORD, MOST_FOR_ALL // len(words))), cycle(passages)
            pairs += [(passage, places.spelt(word)) for word in words for passage in islice(in_turn, each)]
        bare = {passage: place for place, passage in enumerate(dict.fromkeys(passage for passage, _ in pairs))}
        self.texts = [passage.with_word("") for passage in bare] + [passage.with_word(word) for passage, word in pairs]
        self._origins = np.array([bare[passage] for passage, _ in pairs])
        self._replacing = defaultdict[str, list[int]](list)  # by word, its pairs in which another gives way
        for number, (passage, word) in enumerate(pairs):
            if passage.there:
                self._replacing[word].append(number)
        is_kept = np.any(list(in_training.values()), 0) & (train.classes != train.usual_class(words))
        self.kept = np.sort(np.random.default_rng(seed).permutation(np.flatnonzero(is_kept))[:MOST_KEPT])
        self._kept_labels = train.labels[self.kept]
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
        if self._replacing:
            means = np.array([changes[pairs].mean(0) for pairs in self._replacing.values()])
            changes = np.vstack([changes, means * np.sqrt(MEAN_WEIGHT * len(changes) / len(means))])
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
