"""Copies of a run's models, made from their files alone. Equal weights are on disk once, by hard links."""

import filecmp
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from fairattn.errors import FairattnError
from fairattn.support.files import replacing

EXPORT = "onnx"  # where `export` writes by default, inside the run or model that it is given
_WEIGHTS = ".safetensors"  # settings are copied, as people edit those in place


def _link_or_copy(source: str, out: str) -> None:
    if source.endswith(_WEIGHTS):
        with suppress(OSError):  # not every file system has links
            return os.link(source, out)
    shutil.copyfile(source, out)


def copy_model(source: Path, out: Path) -> None:
    left_out = shutil.ignore_patterns(".*", EXPORT)
    shutil.copytree(source, out, copy_function=_link_or_copy, ignore=left_out, dirs_exist_ok=True)


def share_weights(models: Sequence[Path]) -> None:
    for first, second in combinations(models, 2):
        for file in first.glob(f"*{_WEIGHTS}"):
            twin = second / file.name
            if twin.is_file() and not twin.samefile(file) and filecmp.cmp(file, twin, shallow=False):
                with suppress(OSError), replacing(twin) as temporary:
                    os.link(file, temporary)


def copy_by_label(sources: Sequence[Path], out: Path) -> None:
    """Each label's row of the last layer comes from its source. The sources differ in nothing else."""
    from safetensors import safe_open
    from safetensors.torch import load_file, save_file

    first, *others = dict.fromkeys(sources)
    unlike = FairattnError(
        f"The verdict takes labels from several models of {first.parent}, which differ in more than their last layers. "
        "Make the run again, with the groups as a column that --sensitive names."
    )
    copy_model(first, out)
    for file in first.glob(f"*{_WEIGHTS}"):
        if not all((other / file.name).is_file() for other in others):
            raise unlike
        weights = {source: load_file(source / file.name) for source in (first, *others)}
        joined = dict(weights[first])
        for key, values in weights[first].items():
            if all(key in weights[other] and weights[other][key].equal(values) for other in others):
                continue
            if values.shape[:1] != (len(sources),) or any(key not in weights[other] for other in others):
                raise unlike
            joined[key] = values.clone()
            for label, source in enumerate(sources):
                joined[key][label] = weights[source][key][label]
        if any(joined[key] is not values for key, values in weights[first].items()):
            with safe_open(file, "pt") as content, replacing(out / file.name) as temporary:
                save_file(joined, temporary, content.metadata())
