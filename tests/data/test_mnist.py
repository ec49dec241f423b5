import gzip

import datasets
import numpy as np
import pytest
from PIL import Image

from fairattn import FairattnError
from fairattn.data.builtin.mnist import INKS
from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits
from tests import tiny


def load(root, name="colored_mnist", **keys):
    return load_splits(DataConfig(name=name, root=str(root), **keys))


def test_idx_files_plain_or_zipped_and_the_hubs_parquet_read_alike(tmp_path):
    folder = tiny.write_mnist(tmp_path / "zipped", 40, 20)
    wanted = load(folder, "mnist")
    np.testing.assert_array_equal(np.asarray(wanted.test.inputs.get(3))[..., 0], tiny.mnist_digits(20)[0][3])
    assert wanted.test.labels.tolist() == list(range(10)) * 2
    (tmp_path / "plain").mkdir()
    for path in folder.iterdir():
        (tmp_path / "plain" / path.stem.replace("-idx", ".idx")).write_bytes(gzip.decompress(path.read_bytes()))
    schema = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(num_classes=10))
    for split, count in (("train", 40), ("test", 20)):
        pictures, labels = tiny.mnist_digits(count)
        table = datasets.Dataset.from_dict({"image": list(map(Image.fromarray, pictures)), "label": labels}, schema)
        table.to_parquet(tmp_path / "hub" / "mnist" / f"{split}-00000-of-00001.parquet")
    assert {load(tmp_path / name, "mnist").fingerprint() for name in ("plain", "hub")} == {wanted.fingerprint()}


def test_colours_follow_the_digit_in_training_and_not_in_the_test(tmp_path):
    keys = {"classes": [7, 2, 5], "correlation": 0.9, "second_correlation": 0.7, "sensitive": ["colour", "background"]}
    splits, names = load(tiny.write_mnist(tmp_path, 10_000, 180), **keys), np.array(list(INKS))
    assert splits.classes == ("2", "5", "7")
    for column, wanted in (("colour", 0.9), ("background", 0.7)):
        assert np.mean(splits.train.sensitive[column] == names[splits.train.labels]) == pytest.approx(wanted, abs=0.03)
    cells = list(zip(splits.test.labels, *splits.test.sensitive.values(), strict=True))
    assert [cells.count(cell) for cell in set(cells)] == [2] * 27
    for row, (_, colour, background) in enumerate(cells):
        picture = np.asarray(splits.test.inputs.get(row))
        assert tuple(picture[-1, -1]) == INKS[colour]
        np.testing.assert_allclose(picture[0, 0], 0.3 * np.array(INKS[background]), atol=0.51)


def test_imbalance_thins_only_the_training_rows(tmp_path):
    splits = load(tiny.write_mnist(tmp_path, 2000, 100), "mnist", classes=[6, 3], imbalance=10)
    assert [np.bincount(split.labels).tolist() for _, split in splits.items()] == [[17, 170], [30, 30], [10, 10]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"classes": [4, 11]}, "digits 0 to 9"),
        ({"name": "mnist", "classes": [4, 11]}, "names '11', which is no class"),
        ({"name": "mnist", "imbalance": 3}, "majority first"),
        ({"name": "mnist", "correlation": 0.9}, "Only colored_mnist"),
        ({"sensitive": "background"}, "second_correlation"),
    ],
)
def test_wrong_keys_are_named(keys, message, tmp_path):
    with pytest.raises(FairattnError, match=message):
        load(tiny.write_mnist(tmp_path, 40, 20), **keys)


@pytest.mark.parametrize("damage", [lambda old: old[:-20], lambda old: b"<html>not found</html>", lambda old: b""])
def test_a_damaged_file_is_named(damage, tmp_path):
    path = tiny.write_mnist(tmp_path, 40, 20) / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FairattnError, match=r"t10k-images.*Download it again"):
        load(tmp_path)


def test_waterbirds_in_the_publishers_layout(tmp_path):
    root = tmp_path / "waterbird_complete95_forest2water2"
    (root / "001.Albatross").mkdir(parents=True)
    rows = [[n + 1, f"001.Albatross/{n}.jpg", n % 2, n // 4, n // 2 % 2, "/o/ocean/1.jpg"] for n in range(12)]
    for number, name, *_ in rows:
        Image.new("RGB", (8 + number, 8)).save(root / name)
    header = ["img_id", "img_filename", "y", "split", "place", "place_filename"]
    tiny.write_csv(root / "metadata.csv", [header, *rows])
    splits = load(tmp_path, "waterbirds", sensitive="place")
    assert (splits.classes, splits.validation.labels.tolist()) == (("landbird", "waterbird"), [0, 1, 0, 1])
    assert splits.test.sensitive["place"].tolist() == ["land", "land", "water", "water"]
    assert splits.test.inputs.get(0).width == 17
    tiny.write_csv(root / "metadata.csv", [header, [1, "a.jpg", 0, 3, 0, ""]])
    with pytest.raises(FairattnError, match=r"split='3' for a\.jpg"):
        load(tmp_path, "waterbirds")
