"""Drawing the splits that the data lack: by class, and with rows that belong together kept together."""

import numpy as np
import pandas as pd

from fairattn.data.config import DataConfig
from fairattn.data.splits.linking import plain_units
from fairattn.data.splits.parts import Part


def with_all_splits(parts: dict[str, Part], config: DataConfig) -> dict[str, Part]:
    shares = {"validation": config.validation_share, "test": config.test_share}
    if config.split == "random":
        shares = {"validation": 0.2, "test": 0.3}
    if not (shares := {name: share for name, share in shares.items() if name not in parts}):
        return dict(parts)
    # By class only: the sensitive column must not decide which rows are trained on.
    whole = parts["train"]
    units = plain_units(whole, config) if whole.units is None else pd.factorize(whole.units)[0]
    codes, counts = np.unique(whole.labels.astype(str), return_inverse=True, return_counts=True)[1:]
    # A unit is drawn where its row of the rarest class is, so that such a class reaches every split.
    by_rarity = np.lexsort((codes, counts[codes]))
    leaders = by_rarity[np.unique(units[by_rarity], return_index=True)[1]]
    order = np.random.default_rng(config.seed).permutation(len(whole))
    order = order[np.isin(order, leaders)]
    order = order[np.argsort(codes[order], kind="stable")]
    sizes, destination = np.bincount(units), np.full(units.max() + 1, "train", dtype=object)
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        free = units[rows]
        total = sizes[free].sum()
        for name, share in shares.items():
            taken = _take(sizes[free], max(1, round(share * total)))
            destination[free[taken]], free = name, np.delete(free, taken)
    return parts | {name: whole.select(np.flatnonzero(destination[units] == name)) for name in ("train", *shares)}


def _take(sizes: np.ndarray, wanted: int) -> list[int]:
    """The first units that bring the count nearer to the one wanted: at least one, and never the last there is."""
    taken: list[int] = []
    for place, size in enumerate(sizes.tolist()):
        if wanted <= 0 or len(taken) == len(sizes) - 1:
            break
        if size < 2 * wanted:
            taken.append(place)
            wanted -= size
    return taken or ([int(sizes.argmin())] if len(sizes) > 1 else [])
