"""The order of rows in an epoch. It depends on nothing but the seed, so a resumed run repeats it."""

import zlib

import numpy as np

from fairattn.attention.normalization import FEWEST_SAMPLES

BATCHES_SORTED_TOGETHER = 50


def derived_seed(seed: int, *parts: int | str) -> int:
    numbers = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in parts]
    return int(np.random.SeedSequence([seed, *numbers]).generate_state(1)[0])


def batch_ends(rows: int, batch_size: int, processes: int = 1) -> np.ndarray:
    """A last batch too small to normalise, or to give each process a row, joins the one before it."""
    ends = np.arange(batch_size, rows, batch_size)
    if len(ends) and rows - ends[-1] < min(max(FEWEST_SAMPLES, processes), batch_size):
        ends = ends[:-1]
    return np.append(ends, rows)


def epoch_batches(
    rows: np.ndarray, ends: np.ndarray, seed: int, weights: np.ndarray | None = None, lengths: np.ndarray | None = None
) -> list[np.ndarray]:
    """Shuffle `rows`, or draw as many by `weights`. With `lengths`, a batch holds rows of similar length."""
    random = np.random.default_rng(seed)
    if weights is None:
        order = random.permutation(rows)
    else:
        order = random.choice(rows, size=len(rows), p=weights[rows] / weights[rows].sum())
    if lengths is None:
        return np.split(order, ends[:-1])
    windows = np.split(order, ends[BATCHES_SORTED_TOGETHER - 1 : -1 : BATCHES_SORTED_TOGETHER])
    order = np.concatenate([window[np.argsort(lengths[window], kind="stable")] for window in windows])
    batches = np.split(order, ends[:-1])
    return [batches[place] for place in random.permutation(len(batches))]


def inference_batches(rows: np.ndarray, batch_size: int, lengths: np.ndarray | None = None) -> list[np.ndarray]:
    """Places within `rows`, each once, longest first where there are lengths."""
    order = np.arange(len(rows)) if lengths is None else np.argsort(-lengths[rows], kind="stable")
    return np.split(order, np.arange(batch_size, len(order), batch_size))


def batches_of_tokens(lengths: np.ndarray, most_tokens: int) -> list[np.ndarray]:
    """Places within `lengths`, longest first, as many to a batch as fit once they are padded."""
    order, ends = np.argsort(-lengths, kind="stable"), [0]
    while ends[-1] < len(order):
        ends.append(ends[-1] + max(1, most_tokens // int(lengths[order[ends[-1]]])))
    return np.split(order, ends[1:-1])
