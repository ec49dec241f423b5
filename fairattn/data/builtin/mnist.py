"""MNIST (LeCun, Cortes and Burges) from its IDX files or the hub, plain or with colours that give the digit away."""

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fairattn.data.builtin import check_columns
from fairattn.data.config import DataConfig
from fairattn.data.inputs import Pixels
from fairattn.data.sources import frames, hub
from fairattn.data.sources.layout import find, root_of
from fairattn.data.splits.parts import Part
from fairattn.data.values import canonical, column_key
from fairattn.errors import FairattnError, explained
from fairattn.support import text_files

HUB_NAME = "ylecun/mnist"
DEFAULT_CORRELATION = 0.95
MOST_BYTES = 2**30
INKS = {
    "red": (255, 0, 0),
    "blue": (0, 64, 255),
    "green": (0, 255, 0),
    "yellow": (255, 255, 0),
    "magenta": (255, 0, 255),
    "cyan": (0, 255, 255),
    "orange": (255, 128, 0),
    "white": (255, 255, 255),
    "violet": (128, 0, 255),
    "pink": (255, 128, 192),
}
BACKGROUND_BRIGHTNESS = 0.3
_ATTRIBUTES = "colored_mnist has 'colour', and with data.second_correlation also 'background'."


def read(config: DataConfig) -> dict[str, Part]:
    check_columns(config, [], hint=_ATTRIBUTES)
    return {
        split: Part.of(Pixels(pictures[..., None]), f"{split}-", labels.tolist())
        for split, pictures, labels in _digits(config)
    }


def read_colored(config: DataConfig) -> dict[str, Part]:
    """The n-th smallest digit mostly has the n-th ink. In the test split every digit has every ink equally often."""
    shortcuts = {"colour": DEFAULT_CORRELATION if config.correlation is None else config.correlation}
    if config.second_correlation is not None:
        shortcuts["background"] = config.second_correlation
    check_columns(config, list(shortcuts), hint=_ATTRIBUTES)
    wanted = {canonical(name) for name in config.classes} or set(map(str, range(10)))
    digits = [digit for digit in range(10) if str(digit) in wanted]
    if len(digits) < max(2, len(wanted)):
        raise FairattnError("data.classes must name two or more of the digits 0 to 9, such as data.classes=[4,9].")
    names, parts = np.array(list(INKS)), {}
    for split, pictures, labels in _digits(config):
        rows, random = np.flatnonzero(np.isin(labels, digits)), np.random.default_rng([config.seed, split == "test"])
        places = np.searchsorted(digits, labels[rows])
        if split == "test":
            inks = _balanced(places, len(digits), len(shortcuts), random)
        else:
            inks = [_following(places, len(digits), share, random) for share in shortcuts.values()]
        columns = {name: names[ink].tolist() for name, ink in zip(shortcuts, inks, strict=True)}
        sensitive = {name: columns[column_key(name)] for name in config.sensitive}
        painted = Pixels(_painted(pictures[rows], *inks))
        parts[split] = Part.of(painted, [f"{split}-{row + 1}" for row in rows], labels[rows].tolist(), sensitive)
    return parts


def _following(places: np.ndarray, count: int, share: float, random: np.random.Generator) -> np.ndarray:
    others = (places + random.integers(1, count, len(places))) % count
    return np.where(random.random(len(places)) < share, places, others)


def _balanced(places: np.ndarray, count: int, shortcuts: int, random: np.random.Generator) -> list[np.ndarray]:
    turns = np.zeros_like(places)
    for place in range(count):
        turns[places == place] = random.permutation(int((places == place).sum()))
    return [turns // count**number % count for number in range(shortcuts)]


def _painted(pictures: np.ndarray, ink: np.ndarray, background: np.ndarray | None = None) -> np.ndarray:
    colours, levels = np.array(list(INKS.values())), np.linspace(0, 1, 256)[:, None]
    grounds = np.zeros((1, 3)) if background is None else BACKGROUND_BRIGHTNESS * colours
    shades = levels * colours[:, None, None] + (1 - levels) * grounds[None, :, None]  # ink, ground, level, channel
    ground = np.zeros_like(ink) if background is None else background
    return shades.round().astype(np.uint8)[ink[:, None, None], ground[:, None, None], pictures]


def _digits(config: DataConfig) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each split with its grey levels as (rows, height, width), and its labels."""
    if copy := hub.published(config, ["train-images*"], HUB_NAME):
        for split, dataset in hub.by_split(copy).items():
            images = frames.image_column(dataset, "image")
            pictures = np.stack([np.asarray(images.get(row).convert("L")) for row in range(len(images))])
            yield split, pictures, np.array(frames.named_values(dataset, "label"), dtype=int)
        return
    root = root_of(config)
    for split, prefix in (("train", "train"), ("test", "t10k")):
        pictures, labels = _read_idx(root, f"{prefix}-images", 3), _read_idx(root, f"{prefix}-labels", 1)
        if len(pictures) != len(labels):
            raise FairattnError(
                f"{root} has {len(pictures):,} {prefix} pictures and {len(labels):,} labels. Download both again."
            )
        yield split, pictures, labels


def _read_idx(root: Path, start: str, dimensions: int) -> np.ndarray:
    name = f"{start}[-.]idx{dimensions}-ubyte"
    path = find(root, f"{name}.gz", f"{name}/{name}", name)  # Kaggle's copy has each in a folder of its own name
    if path is None:
        raise FairattnError(f"{root} has no {start}-idx{dimensions}-ubyte. Point data.root at MNIST's four files.")
    damage = (OSError, EOFError, ValueError, struct.error, zlib.error)
    with explained(f"Cannot read {path}", "Download it again", *damage), text_files.open_bytes(path) as file:
        magic, *shape = struct.unpack(f">{1 + dimensions}I", file.read(4 + 4 * dimensions))
        if magic != 0x800 + dimensions or not 0 < math.prod(shape) <= MOST_BYTES:
            raise ValueError("it is no IDX file of that kind")
        # One byte more reaches the end, where gzip checks its sum. Another length fits no such shape.
        return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
