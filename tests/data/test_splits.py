"""Which rows are trained on, and that the rest is accounted for."""

from itertools import combinations

import datasets
import numpy as np
import pytest

from fairattn import FairattnError, FairattnWarning
from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits
from tests import tiny
from tests.data.made_up import opened, posts, sizes, texts, write_folders, write_tables

NAMES = [
    ("train", "validate", "holdout"),
    ("Training", "DEV", "Testing"),
    ("trainset", "valset", "testset"),
    ("trainData", "validData", "testData"),
    ("seg_train", "seg_val", "seg_test"),
    ("TRAIN SET", "validation-set", "held out"),
    ("train2017", "val2017", "test2017"),
    ("train", "eval", "test"),
    ("train", "valid", "evaluation"),
]


@pytest.mark.parametrize("names", NAMES, ids="/".join)
def test_files_folders_cells_and_data_sets_name_splits_alike(names, tmp_path):
    counts = dict(zip(names, (12, 8, 4), strict=True))
    marks = [name for name, count in counts.items() for _ in range(count)]
    rows = [[*row, mark] for row, mark in zip(posts(24), marks, strict=True)]
    for path in (
        write_tables(tmp_path / "files", {f"{name}.csv": count for name, count in counts.items()}),
        write_tables(tmp_path / "deep", {f"v2/data/{name}/rows.csv": count for name, count in counts.items()}),
        write_folders(
            tmp_path / "folders", {f"{n}/{kind}": count // 2 for n, count in counts.items() for kind in "ab"}
        ),
        write_folders(tmp_path / "zip", {f"x/x/{n}/{n}/{k}": count // 2 for n, count in counts.items() for k in "ab"}),
        tiny.write_csv(tmp_path / "column.csv", [["text", "label", "Usage"], *rows]),
    ):
        splits, said = opened(path)
        assert (sizes(splits), len(splits.classes), said) == ([12, 8, 4], 2, ""), path.name
    by_name = {name: [(text, label) for text, label, mark in rows if mark == name] for name in names}
    assert sizes(load_splits(DataConfig(name="python"), by_name)) == [12, 8, 4]


@pytest.mark.parametrize(
    ("column", "train", "test"), [("split", "train", "test"), ("is_test", "False", "True"), ("is_train", 1, 0)]
)
def test_rows_marked_as_test_are_the_test_rows(column, train, test, tmp_path):
    rows = [[*row, test if n % 5 == 0 else train] for n, row in enumerate(posts(100))]
    path = tiny.write_csv(tmp_path / "rows.csv", [["text", "label", column], *rows])
    wanted = [row[0] for row in rows[::5]]
    assert texts(opened(path)[0].test) == wanted
    # A recipe that was written by hand, and data from Python, without a word about the column.
    config = DataConfig(name="table", root=path, text="text", target="label")
    assert texts(load_splits(config).test) == wanted
    dataset = datasets.Dataset.from_list([dict(zip(("text", "label", column), row, strict=True)) for row in rows])
    assert texts(load_splits(config, dataset).test) == wanted
    assert len(opened(path, split_column=False, target="label")[0].test) == 16


def test_rows_marked_for_no_split_are_counted(tmp_path):
    marks = ["train"] * 20 + ["test"] * 6 + ["extra"] * 3 + [""]
    rows = [[*row, mark] for row, mark in zip(posts(30), marks, strict=True)]
    splits, said = opened(tiny.write_csv(tmp_path / "rows.csv", [["text", "label", "split"], *rows]))
    assert (sum(sizes(splits)), splits.dropped) == (26, {"rows that are marked for no split": 4})
    assert "'extra'" in said


def test_a_column_of_splits_that_cannot_be_understood_is_named(tmp_path):
    rows = [[*row, n % 3] for n, row in enumerate(posts(30))]
    path = tiny.write_csv(tmp_path / "rows.csv", [["text", "label", "partition"], *rows])
    assert "'partition' is not used" in opened(path)[1]
    with pytest.raises(FairattnError, match="Write train, validation or test in it"):
        opened(path, split_column="partition")
    with pytest.raises(FairattnError, match="Did you mean 'partition'"):
        opened(path, split_column="partiton")


def test_a_metadata_table_may_mark_the_splits(tmp_path):
    write_folders(tmp_path, {"cat": 8, "dog": 8})
    rows = [[f"{kind}/{n}.png", "test" if n < 3 else "train"] for kind in ("cat", "dog") for n in range(8)]
    tiny.write_csv(tmp_path / "metadata.csv", [["file_name", "split"], *rows])
    assert opened(tmp_path)[0].test.ids.tolist() == [name for name, mark in rows if mark == "test"]


@pytest.mark.parametrize(
    ("folders", "classes", "count"),
    [
        ({"photos/owl": 5, "photos/wren": 5}, ("owl", "wren"), 10),
        ({"plane": 5, "train": 5, "tram": 5}, ("plane", "train", "tram"), 15),
        ({"covid test": 5, "train": 5, "van": 5}, ("covid test", "train", "van"), 15),
        ({f"{s}/{c}": 3 for s in ("train", "test") for c in ("bus", "train")}, ("bus", "train"), 12),
        ({f"{c}/{s}": 4 for s in ("train", "test") for c in ("owl", "wren")}, ("owl", "wren"), 16),
        ({"Q": 4, "q": 4, "1.5": 4, "1.50": 4}, ("1.5", "1.50", "Q", "q"), 16),
    ],
)
def test_the_classes_of_a_folder(folders, classes, count, tmp_path):
    write_folders(tmp_path, folders)
    if len(list(tmp_path.iterdir())) < len({name.split("/")[0] for name in folders}):
        pytest.skip("this file system ignores case")
    (tmp_path / "labels.txt").write_text("owl\nwren\n")
    splits, said = opened(tmp_path)
    assert (splits.classes, sum(sizes(splits))) == (classes, count)
    assert "'labels.txt'" in said
    if any("test" in name.split("/") for name in folders):
        assert all("test" in name.split("/") for name in splits.test.ids)


def test_what_is_not_read_is_named(tmp_path):
    tables = write_tables(tmp_path / "t", {"train.csv": 20, "test.csv": 8, "extra.csv": 8, "old/more.csv": 8})
    splits, said = opened(tables)
    assert (sum(sizes(splits)), "'extra.csv'" in said, "'old/'" in said) == (28, True, True)

    sets = {f"{split}/{kind}": 4 for split in ("train", "test") for kind in ("owl", "wren")}
    root = write_folders(tmp_path / "p", sets | {"predict": 2, "train": 1, "train/empty": 0})
    (root / "train/owl/clip.mp4").write_bytes(b"film")
    splits, said = opened(root)
    assert [name for name in ("'predict/'", "clip.mp4", "train/empty/") if name not in said] == []
    assert (sum(sizes(splits)), splits.dropped) == (16, {"train rows without a label": 1})


def test_two_files_for_one_split_are_refused_and_shards_are_joined(tmp_path):
    shards = {"train-00000-of-00002.csv": 10, "train-00001-of-00002.csv": 10, "val.csv": 4, "test.csv": 6}
    assert sizes(opened(write_tables(tmp_path / "shards", shards))[0]) == [20, 4, 6]
    with pytest.raises(FairattnError, match="could each be the test split"):
        opened(write_tables(tmp_path / "two", {"train.csv": 20, "test_a.csv": 6, "test_b.csv": 6}))


@pytest.mark.parametrize("mark", ["-1", "", "?", "unknown", None])
def test_withheld_test_labels_give_way_to_a_drawn_test_split(mark, tmp_path):
    write_tables(tmp_path, {"train.csv": 40, "dev.csv": 10})
    rows = [["text", "label"], *([text, mark] for text, _ in posts(7, 5000))]
    tiny.write_csv(tmp_path / "test.csv", [row[: 1 if mark is None else 2] for row in rows])
    splits, said = opened(tmp_path)
    assert (sizes(splits), splits.classes, "7 test rows are withheld" in said) == ([34, 10, 6], ("0", "1"), True)


def test_so_do_test_pictures_outside_any_class(tmp_path):
    splits, said = opened(write_folders(tmp_path, {"train/owl": 7, "train/wren": 7, "test": 5}))
    assert (sum(sizes(splits)), "5 test rows are withheld" in said) == (14, True)


@pytest.mark.parametrize("seed", range(12))
def test_drawn_splits_keep_equal_inputs_and_one_patients_rows_together(seed, tmp_path):
    random = np.random.default_rng(seed)
    rows = [[f"note on {random.integers(900)}", random.integers(3), f"p{random.integers(90)}"] for _ in range(200)]
    path = tiny.write_csv(tmp_path / "rows.csv", [["text", "label", "patient"], *rows])
    splits, _ = opened(path, split_by="patient", seed=seed, split=["official", "random"][seed % 2])
    drawn = [[rows[int(name.split(":")[1]) - 1] for name in split.ids] for _, split in splits.items()]
    assert sorted(row for part in drawn for row in part) == sorted(rows)
    for first, second in combinations(drawn, 2):
        assert not {row[0] for row in first} & {row[0] for row in second}
        assert not {row[2] for row in first} & {row[2] for row in second}


def test_copies_of_a_picture_stay_together(tmp_path):
    for path in list(write_folders(tmp_path, {"owl": 10, "wren": 10}).rglob("*.png")):
        path.with_stem(f"{path.stem} copy").write_bytes(path.read_bytes())
    splits, _ = opened(tmp_path)
    assert [len(set(split.digests)) * 2 for _, split in splits.items()] == sizes(splits)


def test_a_person_is_in_one_split(tmp_path):
    rows = [["text", "label", "author_id"], *([*row, n // 3] for n, row in enumerate(posts(90)))]
    assert opened(tiny.write_csv(tmp_path / "train.csv", rows))[0].unit_columns == ("author_id",)
    tiny.write_csv(tmp_path / "test.csv", [rows[0], ["a new post", 0, 7], ["one more post", 1, 99]])
    assert "3 of the 90 train rows share a value of 'author_id'" in opened(tmp_path, split_by="author_id")[1]


def test_a_sensitive_column_never_decides_the_splits(tmp_path):
    rows = [[*row, "fm"[n % 3 == 0]] for n, row in enumerate(posts(30))]
    with pytest.raises(FairattnError, match="must not decide"):
        opened(
            tiny.write_csv(tmp_path / "rows.csv", [["text", "label", "sex"], *rows]), split_by="sex", sensitive="sex"
        )


@pytest.mark.parametrize(
    ("key", "value"), [("subset", "en"), ("image_size", 64), ("test_share", 0.3), ("validation_share", 0.3)]
)
def test_a_key_without_effect_is_named(key, value, tmp_path):
    root = write_tables(tmp_path, {"train.csv": 8, "val.csv": 4, "test.csv": 4})
    with pytest.warns(FairattnWarning, match=f"data.{key} has no effect"):
        load_splits(DataConfig(name="table", root=root, text="text", target="label", **{key: value}))
