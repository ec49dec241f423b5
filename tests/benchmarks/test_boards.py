import json
import random
import shutil
import zipfile

import numpy as np
import pytest

from benchmarks.boards import field, run
from benchmarks.boards.thinned import write_thinned
from benchmarks.subsets import cut
from fairattn import FairattnError
from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits
from fairattn.experiments.recipes import load_recipe


def contents(name, root, **keys):
    splits = load_splits(DataConfig(name=name, root=str(root), **keys))
    return [(split.inputs_fingerprint, split.labels.tolist(), str(split.sensitive)) for _, split in splits.items()]


def test_multinli_is_found_among_other_rows_in_any_order(real_data, tmp_path):
    ours, whole = real_data / "multinli", tmp_path / "whole"
    whole.mkdir()
    for file in ours.glob("*.jsonl"):
        rows = [json.loads(line) for line in file.read_text().splitlines()]
        rows += [row | {"sentence2": f"Other {row['sentence2']}"} for row in rows[::3]]
        rows += [row | {"gold_label": "-"} for row in rows[::50]]
        random.Random(0).shuffle(rows)
        (whole / file.name).write_text("".join(json.dumps(row | {"promptID": "1"}) + "\n" for row in rows))
    cut("multinli", whole, tmp_path / "subset")
    assert contents("multinli", tmp_path / "subset") == contents("multinli", ours)

    train = whole / "multinli_1.0_train.jsonl"
    train.write_text(train.read_text().replace("?", " ?"))
    with pytest.raises(FairattnError, match="differs in its pictures, attributes or punctuation"):
        cut("multinli", whole, tmp_path / "subset")
    train.write_text(train.read_text().partition("\n")[0])
    with pytest.raises(FairattnError, match=r"lacks 27,88\d of the subset's rows"):
        cut("multinli", whole, tmp_path / "subset")


def test_celeba_is_cut_from_a_longer_list(real_data, tmp_path):
    ours, whole = real_data / "celeba", tmp_path / "whole"
    whole.mkdir()
    _, *lines = (ours / "list_attr_celeba.txt").read_text().splitlines()
    (whole / "list_attr_celeba.txt").write_text("\r\n".join(["20001", *lines, "020001.jpg" + "  1" * 40]))
    with zipfile.ZipFile(shutil.copyfile(ours / "img_align_celeba.zip", whole / "img_align_celeba.zip"), "a") as more:
        more.writestr("img_align_celeba/020001.jpg", b"another")
    cut("celeba", whole, tmp_path / "subset")
    task = {"target": "Blond_Hair", "sensitive": ["Male"]}
    assert contents("celeba", tmp_path / "subset", **task) == contents("celeba", ours, **task)
    with pytest.raises(FairattnError, match="would replace the publisher's files"):
        cut("celeba", whole, whole)


@pytest.mark.parametrize(("data", "paper"), [("celeba", "dino"), ("multinli", "bert-base")])
def test_full_boards_have_the_papers_model_and_schedule(data, paper, monkeypatch):
    monkeypatch.setenv("FULL", "1")
    monkeypatch.delenv("DATA", raising=False)
    chosen = [entry for entry, _ in next(iter(field.TARGETS[f"leaderboard-{data}"]().values()))]
    recipes, expected = {entry.name: entry.resolved((), 0) for entry in chosen}, load_recipe(f"{data}/paper/{paper}")
    assert {recipe.model.name for recipe in recipes.values()} == {expected.model.name}
    assert recipes["debiased"].data == expected.data
    assert (recipes["debiased"].model.placement, recipes["erm"].model.freeze) == ("append", expected.model.freeze)
    assert recipes["debiased"].train.model_copy(update={"also_select_on_groups": False}) == expected.train


@pytest.mark.parametrize("full", ["", "1"])
@pytest.mark.parametrize("target", ["celeba", "multinli", "shortcut", "new-targets"])
def test_every_baseline_gets_two_trials_of_which_one_is_its_recipes_own(target, full, tmp_path, monkeypatch):
    for name in ("celeba", "multinli", "pacs"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("DATA", str(tmp_path))
    monkeypatch.setenv("FULL", full)
    for entry, _ in next(iter(field.TARGETS[f"leaderboard-{target}"]().values())):
        is_own = [entry.resolved(trial, 0) == entry.resolved((), 0) for trial in entry.trials]
        assert sorted(is_own) == ([True] if entry.name == "auto" else [False, True])


def test_a_thinned_task_has_its_shortcut_in_training_and_all_the_test_rows(real_data, tmp_path):
    write_thinned(real_data / "celeba", "Smiling", tmp_path)
    whole, thinned = (
        load_splits(DataConfig(name="celeba", root=str(root), target="Smiling", sensitive=["Male"]))
        for root in (real_data / "celeba", tmp_path)
    )
    for split in (thinned.train, thinned.validation):
        assert 0.95 < np.mean((split.sensitive["Male"] == "0") == split.labels) < 0.97
    assert (thinned.test.ids.tolist(), thinned.test.labels.tolist()) == (
        whole.test.ids.tolist(),
        whole.test.labels.tolist(),
    )


def test_a_board_says_how_long_it_will_take_and_counts_only_what_is_left(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RUNS", str(tmp_path))
    monkeypatch.delenv("DATA", raising=False)
    monkeypatch.setattr(run, "compare", lambda *_: {})
    finished = tmp_path / "leaderboard-multinli/MultiNLI/erm/a trial/seed-0/result.json"
    finished.parent.mkdir(parents=True)
    finished.touch()
    run.main("leaderboard-multinli", "*/erm", "*/jtt")
    said = " ".join(capsys.readouterr().err.split())
    assert "5 runs are left. That is about" in said
    assert "2 runs are left. At this pace" in said


def test_a_stored_row_of_an_earlier_version_is_refused():
    with pytest.raises(FairattnError, match="of version 1, and the method is now at"):
        field.check_current({"title": "a board", "rows": [{"name": "auto", "version": 1}]})
