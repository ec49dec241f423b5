"""Waterbirds (Sagawa et al. 2020) in the publisher's layout: metadata.csv beside a folder for each species."""

import numpy as np

from fairattn.data.config import DataConfig
from fairattn.data.sources.layout import find, root_of
from fairattn.data.sources.table_files import pictures_of
from fairattn.data.splits.parts import SPLITS, Part
from fairattn.data.tables.reader import Table
from fairattn.data.values import canonical, column_key
from fairattn.errors import FairattnError

_MEANINGS = {"y": ("landbird", "waterbird"), "place": ("land", "water"), "split": SPLITS}


def read(config: DataConfig) -> dict[str, Part]:
    if config.target is not None or set(map(column_key, config.sensitive)) - {"place"}:
        raise FairattnError("Waterbirds has one label and one attribute. Use data.target=null data.sensitive=place.")
    root = root_of(config)
    path = root if root.is_file() else find(root, "metadata.csv")
    if path is None:
        raise FairattnError(f"{root} has no metadata.csv. Point data.root at waterbird_complete95_forest2water2.")
    names = ["img_filename", *_MEANINGS]
    files, columns = [], {name: list[str]() for name in _MEANINGS}
    for file, *cells in Table(path, names).rows(names):
        files.append(str(file))
        for (name, meanings), cell in zip(_MEANINGS.items(), cells, strict=True):
            if (code := canonical(cell) or "") not in map(str, range(len(meanings))):
                raise FairattnError(
                    f"{path} has {name}={cell!r} for {file}, where the publisher has 0 to {len(meanings) - 1}. "
                    "Download it again."
                )
            columns[name].append(meanings[int(code)])
    pictures = pictures_of(list(map(str, files)), path)
    whole = Part.of(pictures, files, columns["y"], dict.fromkeys(config.sensitive, columns["place"]))
    return {split: whole.select(np.flatnonzero(np.array(columns["split"]) == split)) for split in SPLITS}
