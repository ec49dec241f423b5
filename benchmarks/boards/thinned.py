"""CelebA with a strong shortcut: the rows of the suite's thinned tasks, as a folder in the publisher's layout."""

from pathlib import Path

import numpy as np

from benchmarks.suite.tasks import thinned
from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits
from fairattn.support.files import write_text

ATTRIBUTE = "Male"


def write_thinned(whole: Path, target: str, folder: Path) -> None:
    """Of the training and validation rows whose class is rare in their sex, one in twenty stays. Test rows all do."""
    splits = load_splits(DataConfig(name="celeba", root=str(whole), target=target, sensitive=(ATTRIBUTE,)))
    attributes, parts = [f"image_id {target} {ATTRIBUTE}"], []
    for number, (name, split) in enumerate(splits.items()):
        values = split.sensitive[ATTRIBUTE]
        stays = thinned(split.labels, values, splits.train.labels, splits.train.sensitive[ATTRIBUTE])
        for row in np.flatnonzero(stays | (name == "test")):
            attributes.append(f"{split.ids[row]} {split.labels[row]} {values[row]}")
            parts.append(f"{split.ids[row]} {number}")
    write_text(folder / "list_attr_celeba.txt", "\n".join(attributes))
    write_text(folder / "list_eval_partition.txt", "\n".join(parts))
    for pictures in whole.glob("img_align_celeba*"):
        (folder / pictures.name).unlink(missing_ok=True)
        (folder / pictures.name).symlink_to(pictures)
