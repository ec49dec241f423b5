"""The rows of `make repair`: some to fine-tune on, others to repair on, and the data set's own test rows."""

import zipfile
from pathlib import Path

import pandas as pd

from benchmarks.record import required_folder

TUNING_ROWS, REPAIR_ROWS, VALIDATION_ROWS = 4000, 3000, 1500


def _celeba(pictures: Path) -> pd.DataFrame:
    folder = required_folder("celeba")
    if not pictures.exists():
        with zipfile.ZipFile(folder / "img_align_celeba.zip") as archive:
            archive.extractall(pictures)
    paths = {path.name: str(path.absolute()) for path in pictures.rglob("*.jpg")}
    rows = (pd.read_csv(folder / "list_attr_celeba.txt", sep=r"\s+", skiprows=1) > 0).astype(int)
    parts = pd.read_csv(folder / "list_eval_partition.txt", sep=r"\s+", header=None, index_col=0)[1]
    return rows.assign(image=rows.index.map(paths), split=parts.map({0: "train", 1: "val", 2: "test"}))


def rows_of(data: str, scratch: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to fine-tune on, and the held-out ones with their `split`."""
    if data == "celeba":
        rows = _celeba(scratch / "pictures")
    else:
        files = {name: required_folder(data) / f"{name}.csv" for name in ("train", "val", "test")}
        rows = pd.concat(pd.read_csv(file, keep_default_na=False).assign(split=name) for name, file in files.items())
    train, validation = (rows[rows.split == name].sample(frac=1, random_state=0) for name in ("train", "val"))
    held_out = [train[TUNING_ROWS:][:REPAIR_ROWS], validation[:VALIDATION_ROWS], rows[rows.split == "test"]]
    return train[:TUNING_ROWS], pd.concat(held_out)
