"""Data as labelling tools and public data sets write them."""

import json

import datasets
import numpy as np
import openpyxl
import pytest
from PIL import Image

from fairattn import FairattnError
from fairattn.data.config import DataConfig
from fairattn.data.guess import guess_data
from fairattn.data.images import to_rgb
from fairattn.data.loading import load_splits
from fairattn.data.tables.reader import Table
from tests import tiny
from tests.data.test_units import sentences

TEXTS, NAMES = sentences(40), ["spam", "ham"] * 20


def read(path, **options):
    """Each input with its class."""
    splits = load_splits(DataConfig(**guess_data(str(path), **options)[0]))
    return [
        (split.inputs.get(row), splits.classes[y]) for _, split in splits.items() for row, y in enumerate(split.labels)
    ]


def studio(text, name):
    chosen = {"result": [{"value": {"choices": [name]}, "from_name": "topic"}], "completed_by": 1}
    return {"data": {"body": text}, "annotations": [chosen, chosen | {"completed_by": 2}]}


@pytest.mark.parametrize(
    ("row", "unlabelled"),
    [
        (lambda text, name: {"text": text, "label": [name]}, {"text": "no label here", "label": []}),
        (
            lambda text, name: {"text": text, "label": name, "answer": "accept"},
            {"text": "not this", "label": "ham", "answer": "ignore"},
        ),
        (studio, {"data": {"body": "skipped by all"}, "annotations": [{"result": [], "completed_by": 1}]}),
    ],
    ids=["doccano", "Prodigy", "Label Studio"],
)
def test_a_labelling_tools_export_gives_its_accepted_rows(row, unlabelled, tmp_path):
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, [*map(row, TEXTS, NAMES), unlabelled])))
    assert sorted(read(tmp_path / "rows.jsonl")) == sorted(
        ((text,), name) for text, name in zip(TEXTS, NAMES, strict=True)
    )


@pytest.mark.parametrize("form", ["parquet", "shards", "splits"])
def test_what_datasets_saves_keeps_its_class_names(form, tmp_path):
    rows = datasets.Dataset.from_dict({"text": TEXTS, "label": [0, 1] * 20})
    rows, path = rows.cast_column("label", datasets.ClassLabel(names=NAMES[:2])), tmp_path / "saved"
    if form == "parquet":
        rows.to_parquet(path)
    elif form == "shards":
        rows.save_to_disk(path, num_shards=2)
    else:
        rows.train_test_split(10, seed=0).save_to_disk(path)
    assert sorted(read(path)) == sorted(((text,), name) for text, name in zip(TEXTS, NAMES, strict=True))


def brightness(rows):
    return sorted((np.mean(picture) > 127, name) for picture, name in rows)


def test_pictures_inside_a_parquet_file(tmp_path):
    files = sorted(tiny.write_pictures(tmp_path).glob("*/*.png"))
    rows = {
        "image": [{"bytes": file.read_bytes(), "path": None} for file in files],
        "label": [f.parent.name for f in files],
    }
    datasets.Dataset.from_dict(rows).cast_column("image", datasets.Image()).to_parquet(tmp_path / "rows.parquet")
    assert brightness(read(tmp_path / "rows.parquet")) == [(False, "dark")] * 12 + [(True, "light")] * 12


@pytest.mark.parametrize(
    "form", ["{n}", "{n}.png", "set/scans/{c}/{n}.png", "/mnt/old/scans/{c}/{n}.png", r"D:\x\{c}\{n}.png"]
)
def test_a_table_finds_its_pictures_however_it_names_them(form, tmp_path):
    (tiny.write_pictures(tmp_path / "set" / "scans") / "metadata.csv").unlink()
    rows = [[form.format(n=n, c=name), name] for n, name in enumerate(["dark", "light"] * 12)]
    table = tiny.write_csv(tmp_path / "set" / "labels.csv", [["scan", "label"], *rows])
    assert brightness(read(table)) == [(False, "dark")] * 12 + [(True, "light")] * 12


def test_names_of_files_are_never_a_text_and_never_another_picture(tmp_path):
    tiny.write_pictures(tmp_path / "far" / "away")
    table = tiny.write_csv(tmp_path / "a" / "rows.csv", [["scan", "label"], *([n, NAMES[n]] for n in range(24))])
    with pytest.raises(FairattnError, match=r"names of files or IDs.*data\.image_root"):
        read(table, inputs=["scan"])
    assert len(read(table, inputs=["scan"], given={"image_root": str(tmp_path / "far")})) == 24
    (tmp_path / "far" / "3.png").write_bytes((tmp_path / "far/away/dark/0.png").read_bytes())
    with pytest.raises(FairattnError, match="ambiguous: '3' could be"):
        read(table, inputs=["scan"], given={"image_root": str(tmp_path / "far")})


def test_a_workbooks_escapes_are_undone(tmp_path):
    book = openpyxl.Workbook()
    for row in (["text", "label"], ["two_x000D_\nlines", 1], ["max_x_size", 0]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    assert Table(tmp_path / "book.xlsx").read_columns(["text"]) == [["two\nlines", "max_x_size"]]


@pytest.mark.parametrize(("bits", "kind"), [(8, np.int32), (10, np.uint16), (12, np.uint16), (16, np.uint16)])
def test_a_deep_picture_keeps_its_grey_levels(bits, kind):
    levels = np.linspace(0, 2**bits - 1, 256).round().astype(kind).reshape(16, 16)
    assert np.asarray(to_rgb(Image.fromarray(levels)))[..., 0].ravel().tolist() == list(range(256))
