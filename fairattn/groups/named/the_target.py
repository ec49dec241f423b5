"""An attribute that is the target itself cannot be protected: a model blind to it would be blind to its task."""

import re
from collections.abc import Sequence

import numpy as np

from fairattn.groups.named.attributes import Named
from fairattn.groups.named.built_in import ALSO_CALLED
from fairattn.groups.weights import equal_weights

# The mean class's accuracy from the attribute alone. A shortcut may come as close as a guess of the target does, so
# short of the first, the names must agree too.
ALONE, WITH_ITS_NAME = 0.985, 0.7


def _words(*texts: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{3,}", " ".join(texts).casefold()))


def is_the_target(named: Named, values: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> bool:
    """`values` are the attribute's codes on rows with these `labels`. `names` are the target's and its classes'."""
    shares = np.zeros((values.max() + 1, labels.max() + 1))
    np.add.at(shares, (values, labels), equal_weights(labels) / len(labels))
    words = _words(named.name, *named.parts, ALSO_CALLED.get(named.name.casefold(), ""))
    return len(np.unique(labels)) > 1 and shares.max(1).sum() >= (WITH_ITS_NAME if words & _words(*names) else ALONE)
