"""A run stores its splits, and whatever needs them later reads that file."""

import json
import shutil
from pathlib import Path
from unittest import mock

import datasets
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

import fairattn
from fairattn import FairattnError
from fairattn.data.config import DataConfig
from fairattn.experiments.recipes import load_recipe
from fairattn.runs import splits as stored_splits
from fairattn.runs.folder import RunFolder
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.splits import read_splits, store_splits
from fairattn.runs.upgrade.records import rules_of
from fairattn.workflows.trained_run import TrainedRun
from tests import tiny
from tests.data.made_up import begin_under_rules, posts, sizes, write_folders, write_tables

STORED = Path(__file__).with_name("stored")
TABLE = {"name": "table", "root": "rows.csv", "text": "text", "target": "label"}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def enter(sample):
    shutil.copytree(STORED / sample, ".", dirs_exist_ok=True)


def forbid(monkeypatch):
    today = ("data.splits.assemble.with_all_splits", "data.splits.assemble.linked")
    for step in (*today, "runs.upgrade.splits.drawn_splits", "runs.upgrade.splits.linked"):
        monkeypatch.setattr(f"fairattn.{step}", lambda *_: pytest.fail("it draws again"))


def contents(splits):
    rows = [
        (split.ids.tolist(), *(np.asarray(column).tolist() for column in (split.units, split.families, split.weights)))
        for _, split in splits.items()
    ]
    return splits.fingerprint(), splits.dropped, splits.unit_columns, rows


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"split": "random", "seed": 3},
        {"limit": 15},
        {"most_rows": {"train": 30, "test": 9}},
        {"classes": [1, 0], "imbalance": 4},
        {"root": "labels.csv", "target": None, "labels": ["liked", "plot"]},
        {"root": STORED / "format-1" / "reviews"},
    ],
)
def test_splits_come_back_as_they_were_drawn(keys, monkeypatch):
    enter("fits-1")
    config = DataConfig(**TABLE | {"root": "reviews.csv", "target": "liked", "sensitive": "region"} | keys)
    folder = RunFolder(Path("run"))
    store_splits(folder, drawn := read_splits(folder, config))
    forbid(monkeypatch)
    assert contents(read_splits(folder, config)) == contents(drawn)
    assert not any(word.encode() in folder.splits.read_bytes() for word in ("film", "north", "u001", ".csv"))


def test_other_settings_or_rows_are_not_given_the_stored_splits():
    tiny.write_csv(Path("rows.csv"), [["text", "label"], *posts(40)])
    folder, config = RunFolder(Path("run")), DataConfig(**TABLE)
    store_splits(folder, read_splits(folder, config))
    assert sizes(read_splits(folder, DataConfig(**TABLE, limit=5))) == [5, 5, 5]
    tiny.write_csv(Path("rows.csv"), [["text", "label"], *posts(60)])
    assert sum(sizes(read_splits(folder, config))) == 60


def test_a_corrected_column_of_people_is_not_given_the_stored_splits():
    folder, config = RunFolder(Path("run")), DataConfig(**TABLE, split_by="person")
    for people in (np.arange(120), np.arange(120) // 4):
        pd.DataFrame(posts(120), columns=["text", "label"]).assign(person=people).to_csv("rows.csv", index=False)
        store_splits(folder, splits := read_splits(folder, config))
    assert not set(people[splits.train.places]) & set(people[splits.test.places])


@pytest.mark.parametrize(("sample", "prefix"), [("fits-1", "classes/"), ("drawn-625a358", ""), ("drawn-a2b48fc", "")])
def test_an_earlier_run_is_drawn_once_more_and_never_again(sample, prefix, cli, monkeypatch):
    enter(sample)
    finished, unfinished = Path(f"{prefix}finished"), Path(f"{prefix}unfinished")
    rules = rules_of(RunFolder(unfinished))
    with tiny.stopping_at("attention-head", 6) if prefix else tiny.stopping_at("train", 3):
        fairattn.train(unfinished / "recipe.yaml", out=unfinished)
    assert rules_of(RunFolder(unfinished)) == rules == {"fits-1": 4, "drawn-625a358": 1, "drawn-a2b48fc": 2}[sample]
    tested = pd.read_csv(finished / "predictions.csv").id.tolist()
    assert TrainedRun(finished).test_rows().ids.tolist() == tested

    forbid(monkeypatch)
    Path("reviews.csv").rename("moved.csv")
    assert cli("train", unfinished / "recipe.yaml", "data.root=moved.csv", "--out", unfinished)[0] == 0
    assert (unfinished / "splits.safetensors").read_bytes() == (finished / "splits.safetensors").read_bytes()
    shutil.rmtree(unfinished / "checkpoints")
    assert len(rows_seen_by(unfinished / "model").keys) > 70
    assert cli("evaluate", unfinished, "moved.csv", "--out", "evaluated.csv")[0] == 0
    assert set(pd.read_csv("evaluated.csv").id.str.replace("moved", "reviews")) <= set(tested)
    assert cli("diagnose", unfinished)[0] == cli("report", unfinished, "--examples", 1)[0] == 0
    if prefix:
        assert cli("export", finished, "data.root=moved.csv", "--int8", "--out", "exported")[0] == 0
        assert json.loads(Path("exported/interface.json").read_text())["int8"]["rows"] == len(tested)


def test_the_stored_sample_is_read_without_drawing(monkeypatch):
    enter("format-2")
    forbid(monkeypatch)
    tested, test = pd.read_csv("finished/predictions.csv"), TrainedRun(Path("finished")).test_rows()
    assert (test.ids.tolist(), len(set(test.units))) == (tested.id.tolist(), tested.unit.nunique())
    assert fairattn.train("unfinished/recipe.yaml", out="unfinished").record["resumed_from_step"] == 2


def test_an_earlier_run_opens_where_nothing_can_be_written_and_not_on_other_rows():
    enter("fits-1")
    with mock.patch.object(stored_splits, "replacing", side_effect=PermissionError):
        assert TrainedRun(Path("repair")).test_rows().ids.tolist() == pd.read_csv("repair/predictions.csv").id.tolist()
    pd.read_csv("later.csv").iloc[1:].to_csv("later.csv", index=False)
    with pytest.raises(FairattnError, match="rows are no longer those of"):
        TrainedRun(Path("repair")).test_rows()
    assert not Path("repair/splits.safetensors").exists()


def test_a_finished_runs_split_outlasts_changes_to_other_rows_and_not_to_its_own():
    enter("fits-1")
    run, rows = TrainedRun(Path("classes/finished")), pd.read_csv("reviews.csv")
    test = run.test_rows()
    pd.concat([rows, pd.read_csv("later.csv")]).to_csv("reviews.csv", index=False)
    assert (run.test_rows().ids.tolist(), run.test_rows().units.tolist()) == (test.ids.tolist(), test.units.tolist())
    assert len(run.test_rows(["data.limit=5"])) == 5
    with pytest.raises(FairattnError, match=r"data\.test_share would have no effect"):
        run.test_rows(["data.test_share=0.3"])
    rows[::-1].to_csv("reviews.csv", index=False)
    assert run.test_rows().row_keys == test.row_keys
    rows.drop(test.places[0]).to_csv("reviews.csv", index=False)
    with pytest.raises(FairattnError, match="test rows are no longer those of"):
        run.test_rows()


def test_a_drawn_test_row_may_get_another_label_and_a_training_row_may_not(monkeypatch):
    enter("drawn-a2b48fc")
    with tiny.stopping_at("train", 3):
        fairattn.train("unfinished/recipe.yaml", out="unfinished")
    forbid(monkeypatch)
    rows, places = pd.read_csv("reviews.csv"), load_file("unfinished/splits.safetensors")
    rows.assign(liked=rows.liked ^ (rows.index == places["train.places"][0])).to_csv("reviews.csv", index=False)
    with pytest.raises(FairattnError, match="different data"):
        fairattn.train("unfinished/recipe.yaml", out="unfinished")
    rows.assign(liked=rows.liked ^ (rows.index == places["test.places"][0])).to_csv("reviews.csv", index=False)
    assert fairattn.train("unfinished/recipe.yaml", out="unfinished").record["resumed_from_step"] == 3


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b"damaged"), "Cannot read .* Delete it"),
        (lambda path: save_file(load_file(path), path), "Cannot read"),
        (lambda path: save_file({"train.places": np.ones(2)}, path, {"fairattn_splits": '{"format": 1}'}), "no list"),
        (lambda path: save_file({}, path, {"fairattn_splits": '{"format": 99}'}), "splits.safetensors has format 99"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(damage, message):
    tiny.write_csv(Path("rows.csv"), [["text", "label"], *posts(40)])
    folder, config = RunFolder(Path("run")), DataConfig(**TABLE)
    store_splits(folder, read_splits(folder, config))
    damage(folder.splits)
    with pytest.raises(FairattnError, match=message):
        read_splits(folder, config)


def under_rules(rules, **keys):
    folder = begin_under_rules(rules, {"data": TABLE | keys, "model": {"name": "bert"}}, Path(f"rules-{rules}"))
    return read_splits(RunFolder(folder), DataConfig(**TABLE | keys))


def test_the_first_rules_know_fewer_names_and_merge_class_folders():
    write_tables(Path("tables"), {"train.csv": 40, "holdout.csv": 10})
    assert (sizes(under_rules(1, root="tables")), sizes(under_rules(2, root="tables"))) == ([28, 6, 6], [34, 6, 10])
    shutil.rmtree("rules-1")
    write_folders(Path("pictures"), {"train/cat": 5, "train/Cat": 4, "train/dog": 5, "eval/cat": 3, "eval/dog": 3})
    splits = under_rules(1, name="folder", root="pictures", text=None, target=None)
    assert (splits.classes, sum(sizes(splits))) == (("cat", "dog"), 14)


def test_the_second_rules_read_labels_as_they_are_written():
    rows = [[text, f"['{label}']", "reject" if text.endswith("7") else "accept"] for text, label in posts(40)]
    tiny.write_csv(Path("rows.csv"), [["text", "label", "answer"], *rows])
    splits = under_rules(2)
    assert (splits.classes, sum(sizes(splits))) == (("['0']", "['1']"), 40)
    shutil.rmtree("rules-2")
    table = datasets.Dataset.from_list([{"text": text, "label": int(label)} for text, label in posts(40)])
    table.cast_column("label", datasets.ClassLabel(names=["bad", "good"])).to_parquet("rows.parquet")
    assert under_rules(2, root="rows.parquet").classes == ("0", "1")


def test_the_third_rules_split_no_lists():
    tiny.write_csv(
        Path("rows.csv"), [["text", "label"], *([row[0], ["a", "b", "a;b"][n % 3]] for n, row in enumerate(posts(90)))]
    )
    assert (under_rules(3).classes, under_rules(4).classes) == (("a", "a;b", "b"), ("a", "b"))


def test_rules_that_a_user_sets_are_refused_with_the_step_to_take(cli):
    enter("drawn-a2b48fc")
    for call in (
        lambda: load_recipe({"data": TABLE | {"rules": 2}, "model": {"name": "bert"}}),
        lambda: fairattn.fit("reviews.csv", settings=["data.rules=3"]),
        lambda: TrainedRun(Path("finished")).test_rows(["data.rules=2"]),
    ):
        with pytest.raises(FairattnError, match=r"data\.rules is gone.* Remove it"):
            call()
    assert "data.rules is gone" in cli("train", "finished/recipe.yaml", "data.rules=2", "--out", "new")[2]
    status, _, said = cli("train", "finished/recipe.yaml", "--out", "new")
    assert (status, "a new run may get others" in said, rules_of(RunFolder(Path("new")))) == (0, True, 5)
