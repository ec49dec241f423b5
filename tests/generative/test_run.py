import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from fairattn import FairattnError, train
from fairattn.generative import load_generator
from tests import tiny
from tests.generative.test_ple import Shifted
from tests.tiny import changed

FEW_TEST_ROWS = "data.most_rows.test=2000"  # the drawn mixture has 100,000


@pytest.fixture
def table_recipe(tmp_path):
    random = np.random.default_rng(0)
    rare = random.random(600) < 0.2
    rows = zip(
        random.normal(5000 + 900 * rare, 50), random.normal(size=600), np.where(rare, "rare", "usual"), strict=True
    )
    path = tiny.write_csv(tmp_path / "points.csv", [["pay", "=z", "kind"], *rows])
    data = {"name": "table", "root": str(path), "columns": ["pay", "=z"], "target": "kind"}
    return {"extends": "generation/mixture-ple", "data": data | {"limit": None}, "train": {"epochs": 200, "lr": 0.03}}


@pytest.mark.parametrize("method", ["em", "plain", "ple"])
def test_each_method_finds_a_planted_mixture(method, table_recipe, tmp_path, cli):
    result = train(changed(table_recipe, f"method.name={method}"), out=tmp_path / "run")
    (found,) = result.test["generations"]
    entropy = np.log(2 * np.pi * np.e * 50) - 0.2 * np.log(0.2) - 0.8 * np.log(0.8)
    assert found["loss"] == pytest.approx(entropy, abs=0.3)
    assert found["classes"][0]["generated_share"] == pytest.approx(found["classes"][0]["training_share"], abs=0.02)
    assert cli("sample", result.path, "--count", 3000, "--out", tmp_path / "drawn.csv")[0] == 0
    drawn = pd.read_csv(tmp_path / "drawn.csv")
    assert list(drawn) == ["pay", "'=z"]
    assert drawn.pay[drawn.pay > 5450].mean() == pytest.approx(5900, abs=20)
    assert "exists already" in cli("sample", result.path, "--out", table_recipe["data"]["root"])[2]


def test_the_steps_after_the_wait_are_charged_for_their_refits(tmp_path):
    def flops(wait):
        recipe = changed({"extends": "generation/mixture-ple"}, FEW_TEST_ROWS, "train.epochs=9", f"method.wait={wait}")
        stages = train(recipe, out=tmp_path / str(wait)).cost["stages"]
        return next(stage["flops"] for stage in stages if stage["name"] == "generation-1")

    never, six_steps, always = flops(9), flops(2), flops(0)
    assert (six_steps - never) / (always - never) == pytest.approx(6 / 9, abs=0.01)


@pytest.mark.parametrize("form", [pd.DataFrame, np.ndarray.tolist])
def test_numbers_far_from_zero_keep_their_spread(form, tmp_path):
    times = np.random.default_rng(0).normal(1.7e9, 10, (400, 1))
    recipe = {"task": "generation", "model": {"name": "mixture", "components": 1}, "method": "em"}
    drawn = load_generator(train(recipe, out=tmp_path / "run", data=form(times)).path).sample(4000)
    assert (drawn.mean(), drawn.std()) == pytest.approx((1.7e9, 10), abs=1.5)


def test_pictures_over_generations_resume_and_sample(tmp_path, cli, monkeypatch):
    recipe = tiny.vae_recipe(tiny.write_pictures(tmp_path / "pictures", 60))
    whole = train(recipe, out=tmp_path / "whole")
    assert [stage["name"] for stage in whole.cost["stages"] if stage["flops"]] == [
        "generation-1",
        "sampling",
        "generation-2",
        "test",
    ]
    assert whole.record["method"]["sensitivity"] > 0
    assert Image.open(whole.path / "samples.png").size == (16 * 58, 2 * 58)
    with tiny.stopping_at("generation-2", 3):
        train(recipe, out=tmp_path / "broken")
    resumed = train(recipe, out=tmp_path / "broken")
    assert (resumed.record["resumed_from_step"], resumed.test) == (12 + 3, whole.test)

    assert cli("sample", whole.path, "--count", 3, "--out", tmp_path / "drawn")[0] == 0
    np.testing.assert_array_equal(Image.open(tmp_path / "drawn" / "2.png"), load_generator(whole.path).sample(3)[1])
    monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path))
    assert (cli("sample", whole.path, "--count", 1, "--out", ".")[0], Path("1.png").is_file()) == (0, True)
    for arguments, message in (
        (["sample", whole.path, "--out", tmp_path / "drawn"], "exists already"),
        (["predict", whole.path, tmp_path / "drawn"], "holds a generator"),
        (["leaderboard", whole.path], "no finished run of a classifier"),
        (["compare", "generation/vae", "--out", tmp_path / "board"], "ranks classifiers"),
        (["train", "digits/erm", "--out", whole.path], "task is 'generation' there"),
    ):
        status, _, errors = cli(*arguments)
        assert (status, message in errors) == (2, True), errors


def test_a_later_generation_sees_only_the_one_before(tmp_path):
    recipe = {"extends": "generation/mixture", "model": {"components": 1}, "method": {"generations": 40}}
    result = train(changed(recipe, FEW_TEST_ROWS, "data.limit=5", "score.samples=2"), out=tmp_path / "run")
    divergences = [generation["kl"] for generation in result.test["generations"]]
    assert 0 < divergences[0] < 2 < 100 < divergences[-1]  # the variance shrinks by a fifth each time


def test_a_prior_keeps_the_spread_and_the_tail_is_the_true_one(tmp_path):
    recipe = changed({"extends": "generation/mixture", "method": {"prior": 3}}, FEW_TEST_ROWS)
    (found,) = train(changed(recipe, "data.limit=20000"), out=tmp_path / "many").test["generations"]
    assert found["tail"] == pytest.approx(0.8 * 0.02275 + 0.2 * 0.5, abs=0.012)
    few = [train(changed(recipe, "data.limit=4", f"method.prior={k}"), out=tmp_path / str(k)) for k in (0, 3)]
    plain, smoothed = (float(load_generator(run.path).model.variances.min().detach()) for run in few)
    assert plain < 3 / 7 < smoothed


def test_pictures_need_no_classes(tmp_path):
    recipe = tiny.vae_recipe(tiny.write_pictures(tmp_path / "pictures", 60) / "dark")
    first = train(recipe, out=tmp_path / "run").test["generations"][0]
    assert (first["classes"], first["r_fair"], first["fid"] > 0) == ([], None, True)


def test_a_model_and_points_from_python(tmp_path):
    recipe = {"task": "generation", "method": {"name": "ple"}, "train": {"epochs": 15, "lr": 0.03}}
    train(recipe, out=tmp_path / "run", model=Shifted(), data=torch.randn(400, 2) + torch.tensor([3, -1]))
    with pytest.raises(FairattnError, match="base="):
        load_generator(tmp_path / "run")
    np.testing.assert_allclose(load_generator(tmp_path / "run", base=Shifted()).sample(4000).mean(0), (3, -1), atol=0.2)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.name=vae", "makes pictures"),
        ("method.name=erm", "no method 'erm'"),
        ("data.columns=kind", "row 1, has 'usual' in 'kind'"),
        ("data.sensitive=pay", "data.target"),
        ("score.sample=3", "Did you mean 'samples'"),
        ("train.selection=accuracy", "last step"),
    ],
)
def test_mistakes_are_named(override, message, table_recipe, tmp_path):
    with pytest.raises(FairattnError, match=message):
        train(changed(table_recipe, override), out=tmp_path / "run")
