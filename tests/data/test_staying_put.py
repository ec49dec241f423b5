"""A row's split follows from its unit and the seed, and what training sees follows from the rows alone."""

import numpy as np
import pandas as pd
import pytest

from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits
from tests.data.made_up import sentences, texts


def splits_of(data, **settings):
    return load_splits(DataConfig(**{"name": "python", "text": "text", "target": "label"} | settings), data)


def homes(data, **settings):
    return {text: name for name, split in splits_of(data, **settings).items() for text in texts(split)}


def table(count, seed=0, classes=2):
    random = np.random.default_rng(seed)
    return pd.DataFrame({"text": sentences(count, seed), "label": random.integers(classes, size=count)})


@pytest.mark.parametrize("settings", [{}, {"seed": 5}, {"split": "random"}])
def test_no_row_moves_when_rows_are_added_removed_or_relabelled(settings):
    rows = table(1300, classes=4)
    before, after = homes(rows[:1000], **settings), homes(rows[100:].assign(label=rows.label // 2), **settings)
    assert [text for text in rows.text[100:1000] if before[text] != after[text]] == []


def test_the_shares_hold_and_the_seed_draws_anew():
    rows = table(3000)
    first, second = (pd.Series(homes(rows, seed=seed, test_share=0.25)) for seed in (0, 1))
    assert first.value_counts(normalize=True).to_dict() == pytest.approx(
        {"train": 0.6, "validation": 0.15, "test": 0.25}, abs=0.025
    )
    assert ((first == "test") & (second == "test")).mean() == pytest.approx(0.25**2, abs=0.015)
    smaller = pd.Series(homes(rows))[first.index]
    assert (set(first[smaller == "test"]), set(first[smaller == "validation"])) == ({"test"}, {"validation"})


@pytest.mark.parametrize("column", ["patient", "video_id", "wound_id"])
def test_a_unit_stays_where_it_was_when_it_gains_rows(column):
    rows = table(900).assign(**{column: np.random.default_rng(1).integers(300, size=900)})
    before, after = homes(rows[:600]), homes(rows)
    assert all(after[text] == home for text, home in before.items())
    assert rows.text.map(after).groupby(rows[column]).nunique().max() == 1


def test_so_does_a_patient_who_had_one_row():
    rows = table(500).assign(patient_id=np.arange(500) % 400)
    assert homes(rows[:400]).items() <= homes(rows).items()


def test_a_larger_sample_of_test_rows_holds_a_smaller_one():
    rows = table(2000)
    small = splits_of(rows, most_rows={"test": 60}).test
    large = splits_of(rows[::-1], most_rows={"test": 120}).test
    assert len(small) == 60
    assert set(texts(small)) < set(texts(large))


@pytest.mark.parametrize("seed", range(15))
def test_small_data_and_rare_classes_reach_every_split_that_they_can(seed):
    labels = np.repeat(list("abcde"), [1, 2, 3, 4, 12])
    splits = splits_of(pd.DataFrame({"text": sentences(len(labels), seed), "label": labels}))
    train, validation, test = ({splits.classes[code] for code in split.labels} for _, split in splits.items())
    assert (train, validation >= set("cde"), test >= set("cde")) == (set("abcde"), True, True)


@pytest.mark.parametrize("seed", range(5))
def test_so_does_a_rare_label_among_several(seed):
    rows = table(60, seed).assign(rare=np.arange(60) < 3, other=np.arange(60) % 30 < 2)
    splits = splits_of(rows, target=None, labels=["label", "rare", "other"])
    assert all((split.labels == 1).any(0).all() for _, split in splits.items())


@pytest.mark.parametrize("seed", range(10))
def test_a_unit_that_would_fill_a_split_stays_in_training(seed):
    rows = table(200).assign(site=np.maximum(np.arange(200) // 4, 25))
    assert len(splits_of(rows, split_by="site", seed=seed).train) > 104


def seen_by_training(rows, names, **settings):
    splits = splits_of(rows, **settings)
    labels = [[names.get(splits.classes[code]) for code in split.labels] for _, split in splits.items()]
    units = [np.asarray(split.units).tolist() for split in (splits.train, splits.validation)]
    test = sorted(zip(texts(splits.test), labels[2], strict=True))
    return texts(splits.train), texts(splits.validation), labels[:2], units, test


@pytest.mark.parametrize(
    "settings", [{}, {"limit": 40, "classes": [0, 1, 2]}, {"most_rows": {"train": 50, "validation": 20, "test": 21}}]
)
@pytest.mark.parametrize("has_people", [False, True])
def test_order_names_and_unused_columns_change_nothing(has_people, settings):
    random, rows = np.random.default_rng(0), table(300, classes=3)
    rows.loc[:2, "label"], rows.loc[3:5, "label"] = 3, 4
    copies = rows[10:30].assign(label=(rows.label + (rows.index < 14)) % 3)
    rows = pd.concat([rows, copies, rows[30:60].assign(text=rows.text + " too")], ignore_index=True)
    if has_people:
        rows = rows.assign(user=random.integers(900, size=len(rows)), video_id=random.integers(2000, size=len(rows)))
    wanted = seen_by_training(rows, {str(n): n for n in range(5)}, **settings)
    other = rows.assign(label=rows.label.map(dict(enumerate("zyxwv"))), order_id=range(len(rows)))
    other = other.assign(intent=other.label + random.integers(20, size=len(rows)).astype(str))
    other = other.sample(frac=1, random_state=0)[other.columns[::-1]]
    settings = settings | ({"classes": list("zyx")} if "classes" in settings else {})
    assert seen_by_training(other, {name: n for n, name in enumerate("zyxwv")}, **settings) == wanted


def test_test_rows_keep_the_tables_order_and_their_keys_outlast_it():
    rows = table(200)
    test, turned = splits_of(rows).test, splits_of(rows[::-1]).test
    assert texts(test) == [text for text in rows.text if text in set(texts(test))]
    assert (test.row_keys, len(set(test.row_keys))) == (turned.row_keys[::-1], len(test))
