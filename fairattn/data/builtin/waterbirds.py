"""Waterbirds (Sagawa et al. 2020) in the publisher's layout: metadata.csv beside a folder for each species."""

from fairattn.data.builtin import check_columns
from fairattn.data.config import DataConfig
from fairattn.data.inputs import Pictures
from fairattn.data.picture_files import PictureFiles
from fairattn.data.sources.layout import find, root_of
from fairattn.data.splits.parts import SPLITS, Part
from fairattn.data.tables.reader import Table
from fairattn.data.values import canonical
from fairattn.errors import FairattnError

_MEANINGS = {"y": ("landbird", "waterbird"), "place": ("land", "water"), "split": SPLITS}


def read(config: DataConfig) -> dict[str, Part]:
    check_columns(config, ["place"])
    root = root_of(config)
    path = root if root.is_file() else find(root, "metadata.csv")
    if path is None:
        raise FairattnError(f"{root} has no metadata.csv. Point data.root at waterbird_complete95_forest2water2.")
    names = ["img_filename", *_MEANINGS]
    files, *columns = Table(path, names).read_columns(names)
    for (name, meanings), cells in zip(_MEANINGS.items(), columns, strict=True):
        for row, cell in enumerate(cells):
            if (code := canonical(cell) or "") not in map(str, range(len(meanings))):
                raise FairattnError(f"{path} has the unknown {name}={cell!r} for {files[row]}. Download it again.")
            cells[row] = meanings[int(code)]
    labels, places, splits = columns
    whole = Part.of(Pictures(PictureFiles(path).paths(files)), files, labels, dict.fromkeys(config.sensitive, places))
    return {split: whole.where([name == split for name in splits]) for split in SPLITS}
