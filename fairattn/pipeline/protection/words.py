"""What is protected, as the engine gets it: guessed groups of pictures, or words and the texts to put them in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np

from fairattn.errors import FairattnError
from fairattn.groups.engine.directions import Directions, Insertions, no_factors
from fairattn.groups.named.attributes import Named
from fairattn.groups.named.mentions import WEIGHED_ROWS, Labelled, Texts, folded, holding, mentioned
from fairattn.groups.named.passages import Passage, Places, with_gaps
from fairattn.groups.targets import Target

PASSAGES, MOST_KEPT = 500, 1000
FEWEST_FOR_A_WORD, MOST_FOR_ALL = 10, 900  # passages, in each of the two ways
# The real rows pull against blindness as far as a word tells their class, so that far its pairs weigh more.
LINK_WEIGHT, PRIOR_ROWS = 8, 20


class ProtectedWords:
    """The engine needs a last layer's inputs on its `texts`, and on the training rows that are `kept`."""

    def __init__(
        self, in_training: dict[Named, np.ndarray], train: Labelled, validation: Sequence[Texts], seed: int
    ) -> None:
        words = list(dict.fromkeys(word for named in in_training for word in named.words))
        rows = train.drawn(PASSAGES, seed, words).texts
        if not (gaps := with_gaps(rows, words, seed)):
            raise FairattnError("The training rows hold nothing but words of --protect. Name fewer words.")
        places, links = Places(train, words, seed), _links(train, words)
        clear = places.passages(rows, only_clear=True)
        unlisted = [passage for passage in clear if folded(passage.there) not in links]
        pairs = _pairs(gaps[: PASSAGES // 2], dict.fromkeys(words, 1.0)) + _pairs(unlisted or clear, links)
        bare = {passage: place for place, passage in enumerate(dict.fromkeys(passage for passage, _ in pairs))}
        self.texts = [passage.with_word("") for passage in bare]
        self.texts += [passage.with_word(places.spelt(word)) for passage, word in pairs]
        self._origins = np.array([bare[passage] for passage, _ in pairs])
        # Each pair weighs 1. Those in which a word takes an unlisted one's place share out the weight of its link.
        replacing = [word if each.there and folded(each.there) not in links else None for each, word in pairs]
        shares = {word: LINK_WEIGHT * links[word] * len(pairs) / n for word, n in Counter(replacing).items() if word}
        self._scales = np.sqrt([1 + shares[word] if word else 1 for word in replacing])[:, None]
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
        insertions = Insertions(self._scales * changes, on_real_rows, on_kept)
        mentions = [groups[validation_rows] for groups in self._mentions]
        # The main factors stand in for attributes that nobody named, and cost accuracy.
        return Directions(no_factors(on_texts.shape[1]), directions.shortcuts, insertions, mentions)


def _links(train: Labelled, words: Sequence[str]) -> dict[str, float]:
    """For each word, the largest gap between two classes' shares of rows that hold it. A small class's is shrunk."""
    sample = train.drawn(WEIGHED_ROWS, 0)
    held, codes = mentioned(sample.texts, words), np.unique(sample.classes, return_inverse=True)[1]
    links = {}
    for word in words:
        holds = np.array([word in row for row in held])
        shares = (np.bincount(codes, holds) + PRIOR_ROWS * holds.mean()) / (np.bincount(codes) + PRIOR_ROWS)
        links[word] = float(np.ptp(shares))
    return links


def _pairs(passages: Sequence[Passage], claims: Mapping[str, float]) -> list[tuple[Passage, str]]:
    """Each word with some passages, and with more the larger its claim. On too few, blindness holds for those alone."""
    in_turn, total, pairs = cycle(passages), sum(claims.values()) or 1, []
    for word, claim in claims.items():
        count = min(len(passages), max(FEWEST_FOR_A_WORD, int(MOST_FOR_ALL * claim / total)))
        pairs += [(passage, word) for passage in islice(in_turn, count)]
    return pairs


@dataclass(frozen=True, eq=False)
class Protection:
    attributes: Sequence[Named] = ()
    guessed: dict[str, np.ndarray] = field(default_factory=dict)  # of the training pictures, with None on most
    words: ProtectedWords | None = None
    # A label that is an attribute itself cannot be blind to it. These are their titles, as in `guessed`.
    exempt: Mapping[Target, Sequence[str]] = field(default_factory=dict)
    guessed_by: str | None = None


NOTHING = Protection()
