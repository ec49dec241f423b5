"""scikit-learn's handwritten digits with a planted shortcut: low digits are mostly red and high ones mostly blue."""

import numpy as np

from fairattn.data.builtin import check_columns
from fairattn.data.config import DataConfig
from fairattn.data.inputs import Pixels
from fairattn.data.splits.parts import Part

_INK = np.array([[255, 60, 60], [60, 60, 255]])
_COLOURS = ("red", "blue")
# Split: its share of the digits, how many times each is drawn, and how often the colour follows the class.
_PLAN = {"train": (0.55, 6, 0.97), "validation": (0.15, 6, 0.97), "test": (0.3, 1, 0.5)}


def read(config: DataConfig) -> dict[str, Part]:
    from sklearn.datasets import load_digits

    check_columns(config, ["colour"])
    digits, random = load_digits(), np.random.default_rng(config.seed)
    order = random.permutation(len(digits.target))
    ends = np.cumsum([share for share, _, _ in _PLAN.values()])[:-1] * len(order)
    parts = {}
    for (split, (_, copies, agreement)), rows in zip(_PLAN.items(), np.split(order, ends.astype(int)), strict=True):
        rows = np.tile(rows, copies)
        is_high = (digits.target[rows] >= 5).astype(int)
        colour = np.where(random.random(len(rows)) < agreement, is_high, 1 - is_high)
        strokes = np.clip(digits.images[rows] / 16 + random.normal(0, 0.1, (len(rows), 8, 8)), 0, 1)
        pixels = (strokes[..., None] * _INK[colour][:, None, None]).astype(np.uint8)
        sensitive = {name: [_COLOURS[number] for number in colour] for name in config.sensitive}
        parts[split] = Part.of(Pixels(pixels), f"{split}-", is_high.tolist(), sensitive)
    return parts
