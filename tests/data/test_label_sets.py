"""Several labels to a row, in each form that people save them in."""

import json

import datasets
import numpy as np
import pandas as pd
import pytest

from fairattn import FairattnError
from fairattn.data.config import DataConfig
from fairattn.data.guess import guess_data
from fairattn.data.loading import load_splits
from tests import tiny
from tests.data.made_up import opened, texts

NAMES = ("anger", "fear", "joy")
STATES = (np.random.default_rng(0).random((90, 3)) < [0.5, 0.3, 0.15]).astype(int)
LISTS = [[name for name, state in zip(NAMES, row, strict=True) if state] for row in STATES]
TEXTS = [f"post number {n}" for n in range(90)]


def with_cells(tmp_path, cells, **keys):
    rows = zip(TEXTS, cells * (90 // len(cells)), strict=True)
    return opened(tiny.write_csv(tmp_path / "rows.csv", [["text", "labels"], *rows]), **keys)


def with_columns(tmp_path, states, **keys):
    pd.DataFrame(states, columns=NAMES).assign(text=TEXTS).to_csv(tmp_path / "rows.csv", index=False, na_rep="NA")
    return opened(tmp_path / "rows.csv", **{"labels": NAMES} | keys)


def by_row(splits):
    found = {
        text: row.tolist() for _, split in splits.items() for text, row in zip(texts(split), split.labels, strict=True)
    }
    return [found.get(text) for text in TEXTS]


@pytest.mark.parametrize(
    "written",
    [
        ";".join,
        " | ".join,
        ", ".join,
        json.dumps,
        repr,
        lambda own: str(np.array(own)),
        lambda own: f"{{{','.join(own)}}}",
    ],
)
def test_lists_give_what_columns_give(written, tmp_path):
    splits, columns = with_cells(tmp_path, list(map(written, LISTS)))[0], with_columns(tmp_path, STATES)[0]
    assert (splits.classes, by_row(splits)) == (NAMES, STATES.tolist())
    assert splits.fingerprint() == columns.fingerprint()
    assert all((split.labels == 1).any(0).all() for _, split in splits.items())


def test_so_do_real_lists_and_a_data_sets_class_names(tmp_path):
    frame = pd.DataFrame({"text": TEXTS, "labels": LISTS})
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    features = {"text": datasets.Value("string"), "labels": datasets.List(datasets.ClassLabel(names=list(NAMES)))}
    numbered = datasets.Dataset.from_dict(frame.to_dict("list"), datasets.Features(features))
    found = [opened(tmp_path / name)[0] for name in ("rows.parquet", "rows.jsonl")]
    for rows in ({"train": frame}, {"train": numbered}):
        found.append(load_splits(DataConfig(**guess_data(rows)[0]), rows))
    assert [(splits.classes, by_row(splits)) for splits in found] == [(NAMES, STATES.tolist())] * 4


@pytest.mark.parametrize("written", [lambda row: str(row.tolist()), str, lambda row: str(np.flatnonzero(row).tolist())])
def test_numbers_are_places_or_labels(written, tmp_path):
    splits = with_cells(tmp_path, list(map(written, STATES)))[0]
    assert (splits.classes, by_row(splits)) == (("0", "1", "2"), STATES.tolist())


def test_an_empty_cell_is_unknown_for_its_label_alone_and_shares_take_a_threshold(tmp_path):
    states = STATES * [1, 1, 0.6] + [0, 0, 0.1] * (np.arange(90) % 2)[:, None]
    states[:9, 0], states[9] = np.nan, np.nan
    with pytest.raises(FairattnError, match=r"'joy' has '0.1'.*data\.bins\.joy=0\.5"):
        with_columns(tmp_path, states)
    splits, said = with_columns(tmp_path, states, bins={"joy": 0.5})
    wanted = np.where(np.isnan(states), -1, STATES).tolist()
    assert (by_row(splits), "1 of the 90 train rows have no label" in said) == ([*wanted[:9], None, *wanted[10:]], True)


def test_a_name_with_a_comma_is_never_split_without_a_word(tmp_path):
    assert with_cells(tmp_path, ["Food, Drink", "Arts, Crafts", "Toys"])[0].classes == (
        "Arts, Crafts",
        "Food, Drink",
        "Toys",
    )
    assert with_cells(tmp_path, ["Food, Drink;Toys", "Food, Drink", "Toys"])[0].classes == ("Food, Drink", "Toys")
    unclear = ["Toys", "Games", "Toys, Games", "Food, Drink", "Toys, Food, Drink"]
    with pytest.raises(FairattnError, match=r"ambiguous.*'Food, Drink'.*data\.separator=false"):
        with_cells(tmp_path, unclear)
    assert len(with_cells(tmp_path, unclear, separator=False)[0].classes) == 5
    assert with_cells(tmp_path, unclear, separator=",")[0].classes == ("Drink", "Food", "Games", "Toys")


@pytest.mark.parametrize(("joint", "name"), [("+", "+"), (" / ", "/"), (" ", "space")])
def test_an_unknown_separator_is_named_with_a_fix_that_works(joint, name, tmp_path):
    cells = list(map(joint.join, LISTS))
    with pytest.raises(FairattnError) as refusal:
        with_cells(tmp_path, cells)
    assert f"data.separator={name!r}" in str(refusal.value)
    assert by_row(with_cells(tmp_path, cells, separator=name)[0]) == STATES.tolist()


def test_columns_that_are_not_0_and_1_and_labels_without_positives_are_named(tmp_path):
    with pytest.raises(FairattnError, match=r"'fear' has '2'. Write 1 where"):
        with_columns(tmp_path, STATES * [1, 2, 1])
    with pytest.raises(FairattnError, match=r"training split has no positive row of the label 'joy'. Add"):
        with_columns(tmp_path, STATES * [1, 1, 0])
    for name, cells in {"train": ["a", "a;b", "b", "c"], "val": ["a", "b"], "test": ["a;d", "b;c"]}.items():
        rows = [[f"{name} post {n}", cells[n % len(cells)]] for n in range(20)]
        tiny.write_csv(tmp_path / "split" / f"{name}.csv", [["text", "labels"], *rows])
    splits, said = opened(tmp_path / "split")
    assert (splits.classes, opened(tmp_path / "split", labels=["c", "a"], target="labels")[0].classes) == (
        ("a", "b", "c"),
        ("c", "a"),
    )
    assert "label 'd', which is left out" in said and "validation split has no positive row of the label 'c'" in said
