import io

import datasets
import numpy as np
import pytest
import torch
from PIL import Image

from fairattn import FairattnError, FairattnWarning
from fairattn.data import images
from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits
from tests import tiny

HEADER = ["text", "liked", "region"]
ROWS = list(tiny.review_rows(100, 0.8, 0))


def table(root, data=None, **options):
    return load_splits(
        DataConfig(
            **{"name": "table", "root": root, "text": "text", "target": "liked", "sensitive": "region"} | options
        ),
        data,
    )


def folder(root, **options):
    return load_splits(DataConfig(name="folder", root=root, sensitive="site", **options))


def test_one_file_is_split_by_the_seed(tmp_path):
    path = tiny.write_csv(tmp_path / "all.csv", [HEADER, *([f"row {n}", int(n < 20), "ab"[n % 2]] for n in range(100))])
    splits = table(path)
    assert [set(split.labels) for _, split in splits.items()] == [{0, 1}] * 3
    assert len({name for _, split in splits.items() for name in split.ids}) == 100
    assert table(path).fingerprint() == splits.fingerprint() != table(path, seed=1).fingerprint()


def test_other_spellings_and_python_objects_give_the_same_splits(tmp_path, monkeypatch):
    wanted = table(tiny.write_csv(tmp_path / "clean.csv", [HEADER, *ROWS])).fingerprint()
    spellings = [["0", "0.0", "FALSE", " 0,0"], ["1", "1.0", "TRUE", "1 "]]
    messy = [
        [text, spellings[y][n % 4], region.upper() if n % 5 == 0 else region]
        for n, (text, y, region) in enumerate(ROWS)
    ]
    assert table(tiny.write_csv(tmp_path / "messy.csv", [HEADER, *messy], delimiter=";")).fingerprint() == wanted
    dataset = datasets.Dataset.from_list([dict(zip(HEADER, row, strict=True)) for row in ROWS])
    assert table(None, dataset).fingerprint() == wanted
    assert table(None, [tuple(row) for row in ROWS]).fingerprint() == wanted
    monkeypatch.setattr(
        datasets, "load_dataset", lambda name, subset: {"train": dataset} if name == "some/reviews" else {}
    )
    assert table(None, name="some/reviews").fingerprint() == wanted


def test_a_torch_data_set_keeps_its_tensors():
    data = torch.utils.data.TensorDataset(torch.randn(40, 3), torch.arange(40) % 3)
    splits = load_splits(DataConfig(name="python"), data)
    assert (splits.classes, splits.train.inputs.kind, splits.test.sensitive) == (("0", "1", "2"), "tensor", {})


def test_the_sensitive_column_is_optional_and_gaps_are_counted(tmp_path):
    tiny.write_csv(tmp_path / "reviews_train.csv", [HEADER[:2], *(row[:2] for row in ROWS), ["no label", ""]])
    tiny.write_csv(tmp_path / "Test.csv", [HEADER, *ROWS[:20], ["no group", 1, ""]])
    with pytest.warns(FairattnWarning, match="1 of the 101 train rows have no label"):
        splits = table(tmp_path)
    assert (splits.train.sensitive, splits.validation.sensitive) == ({}, {})
    assert splits.test.sensitive["region"][-1] is None
    assert splits.dropped == {"train rows without a label": 1, "train rows that recur in a later split": 20}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[text, 1, region] for text, _, region in ROWS], {}, "single class"),
        ([[text, n, region] for n, (text, _, region) in enumerate(ROWS)], {}, "looks like an ID"),
        (ROWS, {"sensitive": "regoin"}, "Did you mean 'region'"),
        (ROWS, {"text": ["text", "region"]}, "also the target or an input"),
        (ROWS, {"positive": "yes"}, "which is no class"),
        (ROWS, {"text": None}, "either data.text or data.image"),
        (ROWS, {"name": "tabel"}, "Did you mean 'table'"),
    ],
)
def test_bad_tables_are_named(rows, options, message, tmp_path):
    with pytest.raises(FairattnError, match=message):
        table(tiny.write_csv(tmp_path / "all.csv", [HEADER, *rows]), **options)


def test_a_folder_of_classes_equals_a_table_of_its_paths(tmp_path):
    root = tiny.write_pictures(tmp_path / "pictures")
    (root / "dark" / "0.png").rename(root / "dark" / "0.PNG")
    (root / "metadata.csv").write_text((root / "metadata.csv").read_text().replace("dark/0.png", "0.PNG"))
    for stray in (".DS_Store", "dark/._2.png", "dark/Thumbs.db", "light/notes.txt"):
        (root / stray).write_text("stray")
    splits = folder(root)
    assert splits.classes == ("dark", "light")
    paths = sorted(name for _, split in splits.items() for name in split.ids)
    rows = [[path, path.split("/")[0], "ab"[int(path.split("/")[1][:-4]) // 2 % 2]] for path in paths]
    listed = tiny.write_csv(root / "list.csv", [["file", "kind", "site"], *rows])
    assert table(listed, text=None, image="file", target="kind", sensitive="site").fingerprint() == splits.fingerprint()


def test_a_broken_image_is_named_and_skipped_only_on_request(tmp_path):
    root = tiny.write_pictures(tmp_path)
    (root / "dark" / "2.png").write_bytes((root / "dark" / "2.png").read_bytes()[:200])
    with pytest.raises(FairattnError, match=r"2\.png.*skip_broken_images"):
        [split.inputs.get(row) for _, split in folder(root).items() for row in range(len(split))]
    with pytest.warns(FairattnWarning, match="dark/2.png"):
        splits = folder(root, skip_broken_images=True)
    assert sum(len(split) for _, split in splits.items()) == 23


def encoded(image, kind, **options):
    content = io.BytesIO()
    image.save(content, kind, **options)
    return content.getvalue()


def test_unusual_pictures_open_as_they_look(monkeypatch):
    levels = np.repeat(np.array([[40] * 16 + [200] * 16], dtype=np.uint8), 16, axis=0)
    grey = Image.fromarray(levels)
    turned = Image.Exif()
    turned[0x0112] = 6
    files = {
        "grey": encoded(grey, "PNG"),
        "palette": encoded(grey.convert("P"), "GIF"),
        "CMYK": encoded(grey.convert("CMYK"), "JPEG", quality=100),
        "16-bit": encoded(Image.fromarray(levels.astype(np.uint16) * 257), "PNG"),
        "alpha": encoded(Image.merge("LA", [Image.new("L", grey.size), Image.fromarray(255 - levels)]), "PNG"),
        "rotated": encoded(grey.transpose(Image.Transpose.ROTATE_90), "JPEG", quality=100, exif=turned),
    }
    for name, content in files.items():
        assert np.abs(np.asarray(images.open_image(content, name)).astype(int) - levels[..., None]).max() <= 2, name
    with pytest.raises(FairattnError, match="not a JPEG"):
        images.open_image(encoded(grey, "EPS"), "script.png")
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(FairattnError, match="more than 100 pixels"):
        images.open_image(files["grey"], "huge.png")
