"""Drawing the splits that the data lack. A unit's lot follows from its key and the seed, and not from other rows."""

import numpy as np
import pandas as pd

from fairattn.data.config import DataConfig
from fairattn.data.inputs import digest
from fairattn.data.splits.parts import Part
from fairattn.data.units.copies import exact_keys

_TRAIN = 0


def lots_of(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number from 0 to 1 for each."""
    return np.array([digest(b"%d %d" % (seed, key)) / 2**64 for key in keys.tolist()])


def missing_shares(parts: dict[str, Part], config: DataConfig) -> dict[str, float]:
    shares = (0.2, 0.3) if config.split == "random" else (config.validation_share, config.test_share)
    return {name: share for name, share in zip(("validation", "test"), shares, strict=True) if name not in parts}


def with_all_splits(parts: dict[str, Part], config: DataConfig) -> dict[str, Part]:
    if not (shares := missing_shares(parts, config)):
        return dict(parts)
    whole = parts["train"]
    keys = exact_keys(whole.inputs) if whole.units is None else whole.units
    keys, firsts, units, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    lots = lots_of(keys, config.seed)
    if whole.units is None:  # published data never grow, so each class can have its exact share
        by_class = pd.Series(lots).groupby(whole.labels[firsts])
        lots = ((by_class.rank() - 0.5) / by_class.transform("size")).to_numpy()
    homes, distances = np.full(len(keys), _TRAIN), [np.abs(lots - 0.5)]  # of each unit from each split
    for place, (name, share) in enumerate(shares.items(), start=1):
        is_too_large = sizes > share * len(whole)
        distances.append((lots if name == "test" else 1 - lots) + is_too_large * sizes)
        homes[distances[place] < share] = place
    rows, classes = np.arange(len(whole)), pd.factorize(whole.labels)[0]
    if whole.label_sets is not None:
        rows, classes = np.nonzero(whole.label_sets == 1)
    _spread_rare_classes(homes, distances, pd.DataFrame({"unit": units[rows], "label": classes}).drop_duplicates())
    destinations = enumerate(("train", *shares))
    return parts | {name: whole.select(np.flatnonzero(homes[units] == place)) for place, name in destinations}


def _spread_rare_classes(homes: np.ndarray, distances: list[np.ndarray], pairs: pd.DataFrame) -> None:
    """A split that lacks a class gets its nearest unit that another split can spare. Training gets one in any case."""
    counts = np.zeros((pairs.label.to_numpy().max(initial=0) + 1, len(distances)), int)
    np.add.at(counts, (pairs.label, homes[pairs.unit]), 1)
    lacking = pairs[(counts == 0).any(1)[pairs.label]].groupby("label").unit
    rarest_first = sorted((len(units), sorted(units), label) for label, units in lacking)
    classes_of = pairs.set_index("unit").label.sort_index()
    for place, distance in enumerate(distances):
        for _, units, label in rarest_first:
            for unit in sorted(units, key=distance.item) if not counts[label, place] else ():
                moved = classes_of.loc[unit:unit].to_numpy()
                if place == _TRAIN or (counts[moved, homes[unit]] > 1).all():
                    counts[moved, homes[unit]] -= 1
                    counts[moved, place] += 1
                    homes[unit] = place
                    break


def in_own_order(part: Part) -> Part:
    """By their inputs' digests. Equal inputs go by those of their classes' rows, so no place and no name has a say."""
    keys, of_classes = exact_keys(part.inputs), np.zeros(len(part), np.uint64)
    for column in [pd.factorize(part.labels)[0]] if part.label_sets is None else part.label_sets.T:
        of_classes += pd.Series(keys).groupby(column).transform("sum").to_numpy(np.uint64)
    return part.select(np.lexsort((of_classes, keys)))
