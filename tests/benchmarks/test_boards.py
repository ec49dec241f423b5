import json
import random
import shutil
import zipfile

import numpy as np
import pytest

from benchmarks.boards import faces
from benchmarks.boards import run as boards
from benchmarks.boards.field import UNTUNED
from benchmarks.subsets import cut
from fairattn import FairattnError
from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits
from fairattn.experiments.recipe_files import packaged_recipes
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
    chosen = [entry for entry, _ in next(iter(boards.TARGETS[f"leaderboard-{data}"]().values()))]
    recipes, expected = {entry.name: entry.resolved((), 0) for entry in chosen}, load_recipe(f"{data}/paper/{paper}")
    assert {recipe.model.name for recipe in recipes.values()} == {expected.model.name}
    assert recipes["debiased"].data == expected.data
    assert recipes["debiased"].train.model_copy(update={"also_select_on_groups": False}) == expected.train


@pytest.mark.parametrize("data", ["celeba", "multinli"])
def test_every_baseline_gets_two_trials_of_which_one_is_its_packaged_recipe(data, monkeypatch):
    monkeypatch.delenv("DATA", raising=False)
    plan = next(iter(boards.TARGETS[f"leaderboard-{data}"]().values()))
    tuned = [entry for entry, _ in plan if entry.name not in UNTUNED]
    packaged = {name.partition("/")[2] for name in packaged_recipes() if name.startswith(data) and "paper" not in name}
    assert packaged - {entry.name for entry, _ in plan} <= {"fair", "groups", "ddb", "ddb-weights", "balanced"}
    for entry in tuned:
        assert [entry.resolved(trial, 0) == entry.resolved((), 0) for trial in entry.trials].count(False) == 1
        assert len(entry.trials) == 2


@pytest.mark.parametrize("flipped", [0, 1])
def test_rows_against_the_shortcut_are_those_whose_class_is_rarer_in_their_group(flipped):
    labels, groups = np.array([1, 1, 1, 0, 1, 0, 0, 0]), np.array([0, 0, 0, 0, 1, 1, 1, 1]) ^ flipped
    assert np.flatnonzero(faces.against_the_shortcut(labels, groups)).tolist() == [3, 4]
