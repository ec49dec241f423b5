"""`sample`: draw from a trained generator into files."""

from pathlib import Path

import numpy as np

from fairattn.errors import FairattnError
from fairattn.generative.generator import load_generator
from fairattn.generative.pictures import write_pictures
from fairattn.runs.predictions import csv_rows
from fairattn.support.files import replacing
from fairattn.support.ownership import check_writable


def sample(run: Path, count: int, seed: int, out: Path) -> None:
    generator, suffix = load_generator(run), out.suffix.casefold()
    is_folder = generator.are_pictures and suffix != ".npy"
    check_writable(out, "folder" if is_folder else "new file")  # samples look like the data, which a file may be
    if is_folder and suffix in (".csv", ".png", ".jpg"):
        raise FairattnError("This generator makes pictures. Give --out a new folder, or a name that ends in .npy.")
    if not is_folder and suffix not in (".npy", ".csv"):
        raise FairattnError("This generator makes numbers. Give --out a name that ends in .csv or .npy.")
    values = generator.sample(count, seed=seed)
    if suffix == ".csv":
        rows = values.reshape(count, -1)
        with csv_rows(out) as write:
            write([generator.columns or [f"x{number + 1}" for number in range(rows.shape[1])]])
            write(rows)
    elif out.is_dir():
        write_pictures(values, out)
    elif is_folder:
        with replacing(out) as temporary:
            write_pictures(values, temporary)
    else:
        with replacing(out) as temporary, temporary.open("wb") as file:
            np.save(file, values)
