import io
import zipfile

import datasets
import numpy as np
import pytest
from PIL import Image

from fairattn import FairattnError
from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits

ATTRIBUTES = ["Blond_Hair", "Male", "Young"]
NAMES = [f"{number:06d}.jpg" for number in range(1, 25)]
VALUES = np.array([[n % 2, n // 2 % 2, n // 4 % 2] for n in range(24)])
PARTS = [0] * 12 + [1] * 4 + [2] * 8


def picture(number):
    content = io.BytesIO()
    Image.new("RGB", (18, 22), (10 * number, 0, 0)).save(content, "JPEG")
    return content.getvalue()


def publisher(root, packed=True):
    root.mkdir(exist_ok=True)
    rows = [
        f"{name} " + " ".join(f"{2 * v - 1:2d}" for v in values) for name, values in zip(NAMES, VALUES, strict=True)
    ]
    (root / "list_attr_celeba.txt").write_text("\r\n".join(["24", " ".join(ATTRIBUTES) + " ", *rows]))
    (root / "list_eval_partition.txt").write_text("".join(f"{n} {p}\n" for n, p in zip(NAMES, PARTS, strict=True)))
    with zipfile.ZipFile(root / "img_align_celeba.zip", "w") as archive:
        for number, name in enumerate(NAMES):
            archive.writestr(f"img_align_celeba/{name}", picture(number))
        if not packed:
            archive.extractall(root)
    if not packed:
        (root / "img_align_celeba.zip").unlink()
    return root


def kaggle(root):
    folder = root / "img_align_celeba" / "img_align_celeba"
    folder.mkdir(parents=True)
    for number, name in enumerate(NAMES):
        (folder / name).write_bytes(picture(number))
    rows = [",".join([name, *map(str, 2 * values - 1)]) for name, values in zip(NAMES, VALUES, strict=True)]
    (root / "list_attr_celeba.csv").write_text("\n".join([",".join(["image_id", *ATTRIBUTES]), *rows]))
    (root / "list_eval_partition.csv").write_text(
        "image_id,partition\n" + "".join(f"{n},{p}\n" for n, p in zip(NAMES, PARTS, strict=True))
    )
    return root


def hub_files(root):
    for part, split in enumerate(["train", "valid", "test"]):
        rows = [n for n in range(24) if PARTS[n] == part]
        columns = {"image": [{"bytes": picture(n), "path": NAMES[n]} for n in rows], "celeb_id": rows}
        columns |= {name: VALUES[rows, place].astype(bool) for place, name in enumerate(ATTRIBUTES)}
        dataset = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
        dataset.to_parquet(root / "img_align+identity+attr" / f"{split}-00000-of-00001.parquet")
    return root


def read(root, **options):
    return load_splits(
        DataConfig(**{"name": "celeba", "root": root, "target": "Young", "sensitive": ["male"]} | options)
    )


def test_every_layout_gives_the_same_splits(tmp_path, monkeypatch):
    wanted = read(publisher(tmp_path / "zip"))
    assert wanted.test.labels.tolist() == VALUES[16:, 2].tolist()
    assert wanted.test.sensitive["male"].tolist() == [str(value) for value in VALUES[16:, 1]]
    assert wanted.test.inputs.get(1).getpixel((5, 5))[0] == pytest.approx(170, abs=3)
    for root in (
        publisher(tmp_path / "folder", packed=False),
        kaggle(tmp_path / "kaggle"),
        hub_files(tmp_path / "hub"),
    ):
        assert read(root).fingerprint() == wanted.fingerprint()

    def from_hub(name, subset):
        assert (name, subset) == ("flwrlabs/celeba", "img_align+identity+attr")
        return {
            p.name.split("-")[0]: datasets.Dataset.from_parquet(str(p)) for p in (tmp_path / "hub" / subset).iterdir()
        }

    monkeypatch.setattr(datasets, "load_dataset", from_hub)
    assert read(None).fingerprint() == wanted.fingerprint()


def test_a_limit_takes_the_same_rows_for_every_target(tmp_path):
    young, blond = read(publisher(tmp_path), limit=8), read(tmp_path, limit=8, target="Blond_Hair")
    assert len(young.train) == 8
    assert young.train.inputs_fingerprint == blond.train.inputs_fingerprint
    assert young.fingerprint() != blond.fingerprint()


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda root: None, {"root": "nowhere"}, "nowhere, which does not exist"),
        (lambda root: None, {"target": "Blonde"}, "Did you mean 'Blond_Hair'"),
        (lambda root: None, {"target": "Male"}, "also the target"),
        (
            lambda root: (root / "img_align_celeba.zip").write_text("<!DOCTYPE html>Quota exceeded"),
            {},
            "zip is a web page",
        ),
        (lambda root: (root / "img_align_celeba.zip").write_bytes(b"PK\3\4cut"), {}, "not a whole zip"),
        (lambda root: (root / "img_align_celeba.zip").unlink(), {}, "neither img_align_celeba.zip"),
        (lambda root: (root / "list_eval_partition.txt").unlink(), {}, "no list_eval_partition"),
        (lambda root: (root / "list_eval_partition.txt").write_text("000001.jpg 0"), {}, "000002.jpg"),
        (lambda root: (root / "list_attr_celeba.txt").write_text("1\nMale Young\n000001.jpg 1"), {}, "line 3"),
    ],
)
def test_bad_input_is_named(spoil, options, message, tmp_path):
    spoil(publisher(tmp_path))
    with pytest.raises(FairattnError, match=message):
        read(**{"root": tmp_path} | options)


def test_the_real_subset_has_its_documented_cells(real_data):
    test = read(real_data / "celeba", target="Blond_Hair").test
    assert np.bincount(2 * test.labels + test.sensitive["male"].astype(int)).tolist() == [2342, 2118, 689, 50]
