"""Of several labels, one may be a protected attribute itself, and cannot be blind to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from fairattn.errors import listing
from fairattn.fitting.protection.pictures import column_title
from fairattn.groups.correction import Sample
from fairattn.groups.named.attributes import Named
from fairattn.groups.named.the_target import is_the_target


@dataclass(frozen=True)
class ProtectedLabels:
    exempt: Sequence[tuple[int, Named]] = ()  # labels, each with the attribute that it is

    @classmethod
    def of(
        cls, found: Mapping[Named, np.ndarray], labels: np.ndarray, names: Sequence[str], warn: Callable[[str], None]
    ) -> Self:
        """`found` has each attribute's code on the rows of `labels`, or -1."""
        exempt = []
        for (named, codes), (label, name) in product(found.items(), enumerate(names)):
            known = (codes >= 0) & (labels[:, label] >= 0)
            if known.any() and is_the_target(named, codes[known], labels[known, label].astype(int), [name]):
                exempt.append((label, named))
                warn(f"The label {listing([name])} is {named.name!r} or all but, so it is not made blind to that.")
        return cls(exempt)

    def is_blind(self, label: int | None) -> bool:
        return all(own != label for own, _ in self.exempt)

    def sample_of(self, sample: Sample, label: int) -> Sample:
        own, exempt = sample.of_label(label), {column_title(named) for place, named in self.exempt if place == label}
        return replace(own, guessed={title: column for title, column in own.guessed.items() if title not in exempt})
