"""The words or pictures that set each inferred group apart from the rest of its class, for the report."""

from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps

from fairattn.files import replacing
from fairattn.fitting.methods.shortcut import Shortcut
from fairattn.groups.description import telling_rows, telling_words
from fairattn.runs.inferred_groups import PICTURE_SIZE, PICTURES_OF_A_GROUP
from fairattn.training.stages import Stages
from fairattn.training.true_groups import has_value

MOST_GROUPS, MOST_TEXTS = 12, 3000


def describe_groups(stages: Stages, shortcut: Shortcut) -> None:
    """Where an attribute is guessed, no row is shown under a guess."""
    rows, inputs = shortcut.rows, stages.inputs("train")
    groups, labels = shortcut.groups[rows], stages.labels().numpy()[rows]
    may_show = has_value(stages.allowed_values("train"), len(inputs))[rows] | (shortcut.source != "labels")
    order = torch.randperm(len(rows), generator=stages.generator("described rows")).numpy()
    described, pictures = list[dict[str, Any]](), list[np.ndarray]()
    for group in _largest_of_split_classes(groups, labels):
        inside = groups == group
        outside = (labels == labels[inside][0]) & ~inside
        share = inside.sum() / (inside | outside).sum()
        entry = {"title": shortcut.titles[group], "rows": int((shortcut.groups == group).sum()), "share": float(share)}
        if stages.is_text:
            texts = (
                [inputs.get(int(row)) for row in rows[order[part[order]][:MOST_TEXTS]]] for part in (inside, outside)
            )
            entry["words"] = telling_words(*texts)
        elif inputs.kind == "image":
            ranked = telling_rows(shortcut.features, inside, outside)
            pictures.append(rows[ranked[may_show[ranked]][:PICTURES_OF_A_GROUP]])
            entry["pictures"] = len(pictures[-1])
        described.append(entry)
    stages.details["groups"] = described

    def write_pictures(path: Any) -> None:
        sheet = Image.new("RGB", (PICTURES_OF_A_GROUP * PICTURE_SIZE, len(pictures) * PICTURE_SIZE), "white")
        for line, chosen in enumerate(pictures):
            for place, row in enumerate(chosen):
                picture = ImageOps.fit(inputs.get(int(row), PICTURE_SIZE), (PICTURE_SIZE, PICTURE_SIZE))
                sheet.paste(picture, (place * PICTURE_SIZE, line * PICTURE_SIZE))
        with replacing(path) as temporary:
            sheet.save(temporary, "PNG")

    if pictures:
        stages.files["group_pictures"] = write_pictures


def _largest_of_split_classes(groups: np.ndarray, labels: np.ndarray) -> list[int]:
    """The groups of the largest classes that have more than one."""
    present, first = np.unique(groups, return_index=True)
    owners = labels[first]
    ranked = np.argsort(-np.bincount(labels)[owners], kind="stable")
    return sorted(present[ranked[np.bincount(owners)[owners[ranked]] > 1][:MOST_GROUPS]].tolist())
