"""The suite's tasks, and their rows as arrays. Each data set is encoded once, into the feature cache."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.record import required_folder, runs_folder
from benchmarks.sessions import scratch_session
from fairattn.data.loading import load_splits
from fairattn.data.splits.parts import SPLITS, Splits
from fairattn.experiments.recipes import load_recipe
from fairattn.models.build import build
from fairattn.runs.recipe import Recipe
from fairattn.support.files import replacing
from fairattn.training.encoding.backbone import Backbone

CELEBA_TARGETS = (
    *("Blond_Hair", "Wavy_Hair", "Bags_Under_Eyes", "Big_Nose", "Mouth_Slightly_Open", "Smiling"),
    *("Arched_Eyebrows", "High_Cheekbones", "Bushy_Eyebrows", "Black_Hair"),
)
PRECISION = os.environ.get("PRECISION") or None  # of the encoder
NAME = f"suite-{PRECISION}" if PRECISION else "suite"
_FROZEN = {"debias": False, "freeze": "all", "pool": "native"}
_PICTURES = {"name": "facebook/dinov2-small", **_FROZEN}
_TEXTS = {"name": "sentence-transformers/all-MiniLM-L6-v2", **_FROZEN}
_SOURCES = {
    "celeba": ({"name": "celeba", "image_size": 98}, _PICTURES),
    **dict.fromkeys(("utkface", "ham10000"), ({"name": "table", "image": "image", "image_size": 98}, _PICTURES)),
    **dict.fromkeys(("edos", "davidson", "hatexplain"), ({"name": "table", "text": "text"}, _TEXTS)),
}


@dataclass(frozen=True)
class Task:
    data: str
    target: str
    attribute: str

    def __str__(self) -> str:
        return f"{self.data}: {self.target} by {self.attribute}"

    def recipe(self, *overrides: str) -> Recipe:
        section, model = _SOURCES[self.data]
        columns = {"root": str(required_folder(self.data)), "target": self.target, "sensitive": self.attribute}
        return load_recipe(
            {"data": section | columns, "model": model, "train": {"encoder_precision": PRECISION}}, overrides
        )


TASKS = (
    *(Task("celeba", target, attribute) for attribute in ("Male", "Young") for target in CELEBA_TARGETS),
    Task("utkface", "age50", "gender"),
    Task("utkface", "age50", "white"),
    Task("utkface", "gender", "white"),
    Task("ham10000", "malignant", "age50"),
    Task("edos", "sexist", "women_word"),
    Task("davidson", "toxic", "aae"),
    Task("hatexplain", "toxic", "targets_women"),
)


@cache
def splits_of(task: Task) -> Splits:
    return load_splits(task.recipe().data)


@contextmanager
def backbone_of(task: Task, names: tuple[str, ...] = SPLITS) -> Iterator[Backbone]:
    """The frozen encoder, with a feed of cached tokens for each named split."""
    recipe, splits = task.recipe(), splits_of(task)
    with scratch_session(recipe.train) as session:
        backbone = Backbone(str(recipe.model.name), *build(recipe.model, recipe.data, splits), session)
        for name in names:
            backbone.connect(name, getattr(splits, name))
        yield backbone


@cache
def features_of(data: str) -> dict[str, np.ndarray]:
    """What `embed` gives for each split's rows. All tasks of a data set have the same rows."""
    file = runs_folder(NAME) / f"{data}.npz"
    if not file.exists():
        with backbone_of(next(task for task in TASKS if task.data == data)) as backbone, replacing(file) as temporary:
            np.savez(temporary, **{name: backbone.embeddings(name).numpy() for name in SPLITS})
    return dict(np.load(file))


def columns_of(task: Task, split: str) -> tuple[np.ndarray, np.ndarray]:
    """The rows' classes, and their attribute, which is None where it is not known."""
    rows = getattr(splits_of(task), split)
    return rows.labels, rows.sensitive.get(task.attribute, np.full(len(rows), None))
