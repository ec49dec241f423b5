"""Rows and cells that are no cases or labels, data that are too few, and what a process keeps of pictures."""

import gc
import json
import weakref
from unittest import mock

import numpy as np
import pytest

from fairattn import FairattnError
from fairattn.data.config import DataConfig
from fairattn.data.guess import guess_data
from fairattn.data.inputs import Pictures
from fairattn.data.loading import load_splits
from fairattn.data.splits.assemble import check_readable
from tests import tiny
from tests.data.made_up import opened, posts, sizes, write_folders
from tests.data.test_celeba import kaggle, publisher
from tests.data.test_misreads import LISTS, NAMES, STATES, by_row, read

HEADER = ["text", "label"]


@pytest.mark.parametrize(
    ("above", "below", "message"),
    [
        ([], [["Total", 30]], "'30' in the row 'rows.csv:61'.*totals"),
        ([], [["Mean", 0.5], ["", ""]], "'0.5'.*totals"),
        ([], [["Sum", 30], ["Count", 60]], "'30'.*totals"),
        ([["(free text)", "(0 or 1)"]], [], "'rows.csv:1'.*units"),
        ([["-", "-"]], [], "'-' in the row 'rows.csv:1'.*units"),
    ],
)
def test_totals_and_units_are_no_class(above, below, message, tmp_path):
    path = tiny.write_csv(tmp_path / "rows.csv", [HEADER, *above, *posts(60), *below])
    with pytest.raises(FairattnError, match=message):
        opened(path)
    assert sum(sizes(opened(path, classes=[0, 1])[0])) == 60


def test_nor_a_label(tmp_path):
    rows = [HEADER, *posts(60, labels=["a", "b", "a;b"]), ["Total", 60]]
    with pytest.raises(FairattnError, match=r"'rows\.csv:61'.*totals.*data\.labels"):
        opened(tiny.write_csv(tmp_path / "rows.csv", rows))
    assert opened(tmp_path / "rows.csv", target="label", labels=["a", "b"])[0].classes == ("a", "b")


def test_nor_are_the_units_that_each_splits_file_has(tmp_path):
    for place, name in enumerate(["train", "val", "test"]):
        tiny.write_csv(tmp_path / f"{name}.csv", [HEADER, ["words", "class"], *posts(30, 100 * place)])
    with pytest.raises(FairattnError, match="row of units"):
        opened(tmp_path)


@pytest.mark.parametrize("rare", ["cc", "cdef"])
def test_rare_classes_at_the_end_of_a_sorted_table_are_classes(rare, tmp_path):
    path = tiny.write_csv(tmp_path / "rows.csv", [HEADER, *posts(60 + len(rare), labels="a" * 30 + "b" * 30 + rare)])
    assert set(opened(path)[0].classes) == {"a", "b", *rare}


@pytest.mark.parametrize(
    ("written", "mark"), [(";".join, "NA"), ("|".join, "n/a"), (json.dumps, None), (json.dumps, np.nan), (str, "NA")]
)
def test_a_mark_for_a_gap_is_no_label(written, mark, tmp_path):
    padded = [written([*names, *[mark] * (3 - len(names))]) for names in LISTS]
    splits = read(tmp_path, padded)
    assert (list(splits.classes), by_row(splits)) == (NAMES, [row.tolist() if row.any() else None for row in STATES])


def test_unless_it_is_named_or_is_an_answer_of_its_own(tmp_path):
    regions = ["EU;NA", "EU", "NA", "SA;NA", "SA"]
    assert read(tmp_path, regions, target="label", labels=["EU", "NA"]).classes == ("EU", "NA")
    assert read(tmp_path, ["a;b", "a", "b", "none"]).classes == ("a", "b", "none")


@pytest.mark.parametrize("codes", [["0.1", "0.10"], ["0.1", "0.10", "0.2"], ["0.1", "0.10", "1.1", "1.10"]])
def test_codes_below_one_stay_apart(codes, tmp_path):
    splits = read(tmp_path, codes)
    assert [splits.classes[code] for code in by_row(splits)][: len(codes)] == codes


def test_a_drawn_split_far_below_its_share_is_said(tmp_path):
    path, told = tiny.write_csv(tmp_path / "rows.csv", [HEADER, *posts(40)]), []
    for seed in range(12):
        splits, said = opened(path, seed=seed)
        for name, split in splits.items()[1:]:
            told.append(f"Only {len(split)} of 40 rows are {name} rows, where a share of 15% would be 6" in said)
            assert told[-1] == (len(split) < 4)
    assert set(told) == {False, True}


def test_a_picture_is_looked_at_once_and_its_thumbnail_goes_with_the_data(tmp_path):
    root = write_folders(tmp_path / "birds", {"owl": 10, "wren": 10})
    with mock.patch.object(Pictures, "get", autospec=True, side_effect=Pictures.get) as get:
        check_readable(splits := opened(root)[0])
        assert get.call_count == 20
        get.reset_mock()
    source, row = splits.test.inputs.origin(0)
    pixels = weakref.ref(source.thumbnails[row].base)
    del splits, source
    gc.collect()
    assert pixels() is None


@pytest.mark.parametrize("layout", [publisher, kaggle, lambda root: publisher(root, packed=False)])
def test_a_published_layout_names_the_way_to_read_it(layout, tmp_path):
    root, columns = str(layout(tmp_path)), {"target": "Young", "sensitive": ["Male"]}
    with pytest.raises(FairattnError, match=r"add data\.name=celeba"):
        guess_data(root, **columns)
    splits = load_splits(DataConfig(**guess_data(root, given={"name": "celeba"}, **columns)[0]))
    assert splits.fingerprint() == load_splits(DataConfig(name="celeba", root=root, **columns)).fingerprint()
