"""How releases up to 98c4dcb drew splits: a share of each class, by the rows' places in the data."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairattn.data.config import DataConfig
from fairattn.data.splits.assemble import cut_splits
from fairattn.data.splits.drawing import missing_shares
from fairattn.data.splits.fewer_rows import drawn_rows, left_out
from fairattn.data.splits.parts import Part, Rows, Splits
from fairattn.data.units.copies import exact_keys, joined
from fairattn.runs.upgrade.units import named_codes


def drawn_splits(rows: Rows, config: DataConfig) -> Splits:
    splits, most = cut_splits(replace(rows, parts=_with_all_splits(rows.parts, config)), config), config.most_rows
    kept: dict[str, Any] = {}
    dropped = dict(splits.dropped)
    for name, split in splits.items():
        if (count := getattr(most, name)) is not None and count < len(split):
            kept[name] = split.select(drawn_rows(split, name, count, config.seed, most.keep_groups and name != "test"))
            dropped[left_out(name)] = len(split) - len(kept[name])
    return replace(splits, **kept, dropped=dropped)


def _plain_units(part: Part, config: DataConfig) -> np.ndarray:
    """Linked only by equal inputs and by data.split_by."""
    links = [pd.factorize(exact_keys(part.inputs))[0]]
    if config.split_by and config.split_by in part.marks:
        links.append(named_codes(part, config.split_by))
    return joined(*links)


def _with_all_splits(parts: dict[str, Part], config: DataConfig) -> dict[str, Part]:
    if not (shares := missing_shares(parts, config)):
        return dict(parts)
    whole = parts["train"]
    units = _plain_units(whole, config) if whole.units is None else pd.factorize(whole.units)[0]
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
