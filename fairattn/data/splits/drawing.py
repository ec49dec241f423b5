"""Drawing the splits that the data lack: by class, and with rows that belong together kept together."""

from collections.abc import Mapping

import numpy as np

from fairattn.data.config import DataConfig
from fairattn.data.images import BrokenImageError
from fairattn.data.inputs import Inputs
from fairattn.data.splits.parts import Part
from fairattn.data.values import unify
from fairattn.errors import listing, warn


def with_all_splits(parts: dict[str, Part], config: DataConfig) -> dict[str, Part]:
    shares = {"validation": config.validation_share, "test": config.test_share}
    if config.split == "random":
        parts, shares = {"train": Part.join(list(parts.values()))}, {"validation": 0.2, "test": 0.3}
    _check_given_splits(parts, config)
    if not (shares := {name: share for name, share in shares.items() if name not in parts}):
        return parts
    # By class only: the sensitive column must not decide which rows are trained on.
    whole, units = parts["train"], _units(parts["train"], config)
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


def _units(part: Part, config: DataConfig) -> np.ndarray:
    """A number for each row, shared by rows that are linked through equal inputs or through data.split_by."""
    links: list[list[object]] = []
    if config.rules > 1:
        links.append(_digests(part.inputs))
    if config.split_by in part.marks:
        links.append(unify(part.marks[config.split_by])[0].tolist())
        if unknown := links[-1].count(None):
            warn(f"{unknown:,} rows have no {config.split_by!r}, and are split as if each had one of its own.")
    rows, firsts = np.arange(len(part)), []
    for keys in links:
        first: dict[object, int] = {}
        firsts.append([row if key is None else first.setdefault(key, row) for row, key in enumerate(keys)])
    if all(np.array_equal(linked, rows) for linked in firsts):
        return rows
    from scipy.sparse import coo_array, csgraph

    edges = (np.tile(rows, len(firsts)), np.concatenate(firsts))
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(len(rows), len(rows)))
    return csgraph.connected_components(graph, directed=False)[1]


def _digests(inputs: Inputs) -> list[object]:
    def digest(row: int) -> int | None:
        try:
            return inputs.digest(row)
        except BrokenImageError:  # named or left out later, if the row is used at all
            return None

    return list(map(digest, range(len(inputs)))) if inputs.kind == "image" else inputs.digests().tolist()


def _check_given_splits(parts: Mapping[str, Part], config: DataConfig) -> None:
    having = [part.marks[config.split_by] for part in parts.values() if config.split_by in part.marks]
    seen: set[str] = set()
    shared: set[str] = set()
    for column in unify(*having):
        values = set(column) - {None}
        shared, seen = shared | (seen & values), seen | values
    if shared:
        warn(
            f"{len(shared):,} values of {config.split_by!r} are in more than one of the splits that the data come "
            f"with, which can flatter the result: {listing(sorted(shared), 3)}. data.split=random draws all anew."
        )
