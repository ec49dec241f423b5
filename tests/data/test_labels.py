"""What becomes a class or a group."""

import numpy as np
import pandas as pd
import pytest

from fairattn import FairattnError
from tests import tiny
from tests.data.made_up import opened, posts, sizes, write_tables


def labelled(tmp_path, labels, **keys):
    return opened(tiny.write_csv(tmp_path / "rows.csv", [["text", "label"], *posts(60, labels=labels)]), **keys)


@pytest.mark.parametrize("mark", ["-1", "NA", "n/a", "?", "unlabeled", "-100", "None", "#REF!"])
def test_a_mark_for_no_label_is_named_with_a_fix_that_works(mark, tmp_path):
    labels = ["ham", "spam", "ham", "spam", mark]
    assert f"is {mark!r} in 12 rows" in (said := labelled(tmp_path, labels)[1])
    assert "data.classes=[ham,spam]" in said
    splits, said = labelled(tmp_path, labels, classes=["ham", "spam"])
    assert (sum(sizes(splits)), splits.dropped, said) == (48, {"rows that are not of data.classes": 12}, "")


def test_a_class_of_one_row_is_named_as_a_likely_total(tmp_path):
    _, said = labelled(tmp_path, [0, 1] * 14 + [0, 20] + [0, 1] * 15)
    assert "'20' in one row only" in said and "a total" in said


def test_minus_one_and_one_are_two_classes(tmp_path):
    splits, said = labelled(tmp_path, ["-1", "1"])
    assert (splits.classes, said) == (("-1", "1"), "")


def test_a_repeated_header_is_no_row(tmp_path):
    rows = [["text", "label"], *posts(20), ["Text", "LABEL"], *posts(20, 20)]
    splits, said = opened(tiny.write_csv(tmp_path / "rows.csv", rows))
    assert (splits.classes, sum(sizes(splits)), "repeats its header" in said) == (("0", "1"), 40, True)


@pytest.mark.parametrize(("first", "second"), [("2", "2.0"), ("Spam", "spam"), ("1", "TRUE")])
def test_a_merge_is_said(first, second, tmp_path):
    splits, said = labelled(tmp_path, [first, second, "7"])
    assert (len(splits.classes), f"merged: {first!r}, {second!r}" in said) == (2, True)


def test_shares_need_a_threshold(tmp_path):
    shares = ["0", "0.25", "0.5", "0.75", "1.0"]
    with pytest.raises(FairattnError, match=r"threshold.*data\.bins\.label=0\.5"):
        labelled(tmp_path, shares)
    splits, _ = labelled(tmp_path, shares, bins={"label": 0.5})
    assert (splits.classes, splits.positive) == (("under 0.5", "0.5 and over"), "0.5 and over")
    assert sum(split.labels.sum() for _, split in splits.items()) == 36


def test_a_sensitive_column_is_cut_as_pandas_cuts_it(tmp_path):
    ages = np.random.default_rng(0).integers(18, 70, 200)
    rows = [[*row, age] for row, age in zip(posts(200), ages, strict=True)]
    path = tiny.write_csv(tmp_path / "rows.csv", [["text", "label", "Age"], *rows])
    test = opened(path, bins={"age": [30, 50]})[0].test
    wanted = pd.cut(ages, [0, 30, 50, 99], right=False, labels=["under 30", "30 to under 50", "50 and over"])
    assert test.sensitive["Age"].tolist() == [wanted[int(name.split(":")[1]) - 1] for name in test.ids]
    assert "data.bins.Age=" in opened(path, sensitive="age")[1]
    with pytest.raises(FairattnError, match=r"not the target or in data\.sensitive"):
        opened(path, bins={"height": [170]})


def test_too_few_rows_and_missing_classes_name_their_fix(tmp_path):
    with pytest.raises(FairattnError, match=r"too few different rows to draw a test split.*Add rows"):
        opened(write_tables(tmp_path / "few", {"rows.csv": 4}))
    with pytest.raises(FairattnError, match="a header and no rows"):
        opened(write_tables(tmp_path / "none", {"rows.csv": 0}))
    root = write_tables(tmp_path / "split", {"train.csv": 20})
    tiny.write_csv(root / "test.csv", [["text", "label"], *posts(6, 100, labels="012")])
    with pytest.raises(FairattnError, match=r"training split has no rows of the class '2'.*data\.classes"):
        opened(root)
    tiny.write_csv(root / "test.csv", [["text", "label"], *posts(6, 100, labels="0")])
    assert "test split has no rows of the class '1'" in opened(root)[1]
