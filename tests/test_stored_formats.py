"""What format 1 wrote must open in every later version. Never write these samples again: add new ones beside them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import fairattn
from fairattn.experiments.boards.board import collect
from fairattn.generative import distributed_scores, load_generator
from fairattn.models.classifier import call
from fairattn.runs.result import read_result
from tests import tiny

FINISHED = Path("comparison/jtt/default/seed-0")


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("stored") / "format-1", tmp_path / "copy"))


@pytest.mark.parametrize("name", ["timm-model", "save-pretrained"])
def test_a_model_gives_the_logits_it_gave(name):
    stored = load_file(f"{name}.safetensors")
    wanted = stored.pop("logits")
    torch.testing.assert_close(call(fairattn.load(name), stored), wanted, atol=1e-5, rtol=0)


def test_a_run_predicts_reports_and_compares(cli):
    assert cli("predict", FINISHED, "reviews/test.csv", "--out", "again.csv")[0] == 0
    found, wanted = (pd.read_csv(path).probability_1 for path in ("again.csv", FINISHED / "predictions.csv"))
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert cli("report", FINISHED, "--examples", 1)[0] == 0
    ((row,),) = (board["rows"] for board in collect(Path("comparison")))
    assert (row["name"], row["figures"]["accuracy"]["mean"]) == ("jtt", read_result(FINISHED).test["accuracy"])
    assert "already finished" in cli("train", "jtt.yaml", "--out", FINISHED)[2]


def test_a_leaderboard_names_a_run_of_several_labels_as_left_out():
    shutil.copytree(Path(__file__).with_name("stored") / "labels-1" / "fit", "comparison/labels")
    with pytest.warns(fairattn.FairattnWarning, match="Left out: comparison/labels has several labels"):
        assert [row["name"] for board in collect(Path("comparison")) for row in board["rows"]] == ["jtt"]


def test_its_export_predicts_the_same(cli):
    export = Path(__file__).with_name("stored") / "export-1"
    assert cli("predict", export, "reviews/test.csv", "--out", "again.csv")[0] == 0
    found, wanted = (pd.read_csv(path).probability_1 for path in ("again.csv", FINISHED / "predictions.csv"))
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_an_unfinished_run_resumes_to_the_finished_ones_weights():
    result = fairattn.train("unfinished/recipe.yaml", out="unfinished")
    assert result.record["resumed_from_step"] == 5
    tiny.assert_same_weights(result.path, FINISHED, 1e-5)


@pytest.mark.parametrize("task", ["generation", "masked-lm"])
def test_another_tasks_run_reports_and_resumes(task, cli, monkeypatch):
    monkeypatch.chdir(task)
    assert cli("report", "finished")[0] == 0
    assert "already finished" in cli("train", "recipe.yaml", "--out", "finished")[2]
    result = fairattn.train("unfinished/recipe.yaml", out="unfinished")
    assert result.record["resumed_from_step"] == 2
    tiny.assert_same_weights(result.path, Path("finished"), 1e-5)


def test_runs_with_train_features_open_and_say_so(cli, monkeypatch):
    monkeypatch.chdir("masked-lm")  # it has their texts and model
    shutil.copytree(Path(__file__).with_name("stored") / "train-features-1", "old")
    assert cli("report", "old/finished")[0] == cli("collapse", "old/finished", "texts.txt")[0] == 0
    assert "already finished" in cli("train", "old/finished/recipe.yaml", "--out", "old/finished")[2]
    assert read_result(Path("old/finished")).record["recipe"]["method"]["train_features"] is True
    with tiny.stopping_at("train", 4), pytest.warns(UserWarning, match="Left out: method.train_features"):
        fairattn.train("old/unfinished/recipe.yaml", out="old/unfinished")
    record = fairattn.train("recipe.yaml", out="old/unfinished").record
    assert record["resumed_from_step"] == 4
    assert "Left out: method.train_features" in record["warnings"][0]


def test_a_stored_recipe_that_did_not_set_train_features_trains_as_it_did(monkeypatch):
    monkeypatch.chdir("masked-lm")
    file = Path("unfinished/recipe.yaml")
    file.write_text(file.read_text().replace("random_words: 0", "random_words: 0\n  train_features: false"))
    result = fairattn.train(file, out="unfinished")
    assert "train_features" not in " ".join(result.record["warnings"])
    tiny.assert_same_weights(result.path, Path("finished"), 1e-5)


def test_a_generator_draws_what_it_drew():
    drawn = load_generator("generation/vae").sample(2)
    np.testing.assert_allclose(drawn.astype(int), np.load("generation/vae-samples.npy"), atol=1)


def test_score_summaries_combine_to_their_features_scores(cli):
    output = cli("score", "scores/left.safetensors", "scores/right.safetensors", "--json")[1]
    (found,) = json.loads(output)["generators"].values()
    left, right, generated = (np.load(f"scores/{name}.npy") for name in ("left", "right", "generated"))
    wanted = distributed_scores([left, right], generated)
    assert (found["fid_all"], found["kid_avg"]) == pytest.approx((wanted.fid_all, wanted.kid_avg))


@pytest.mark.parametrize(
    ("file", "arguments"),
    [
        (FINISHED / "result.json", ["report", FINISHED]),
        (FINISHED / "model" / "fairattn.json", ["predict", FINISHED, "good"]),
        ("generation/vae/generator.json", ["sample", "generation/vae", "--out", "drawn"]),
        ("comparison/comparison.json", ["leaderboard", "comparison"]),
        ("unfinished/checkpoints/identity.json", ["train", "jtt.yaml", "--out", "unfinished"]),
    ],
)
def test_a_newer_format_is_refused_by_name(file, arguments, cli):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | {"format": 99}))
    status, _, errors = cli(*arguments)
    assert status == 2
    assert f"{Path(file).name} has format 99" in errors
