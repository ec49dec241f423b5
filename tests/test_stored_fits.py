"""Stored runs of `fit` and `repair`, and an adapter, must open in every later version. Never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import fairattn
from fairattn.runs.result import read_result


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("stored") / "fit-repair-adapter-1", tmp_path / "copy"))


def assert_predicts(cli, model, table):
    assert cli("predict", model, "reviews/test.csv", "--out", "again.csv")[0] == 0
    np.testing.assert_allclose(*(pd.read_csv(path).probability_1 for path in ("again.csv", table)), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "table"),
    [("fit", "fit/predictions.csv"), ("fit/plain", "fit/predictions-plain.csv"), ("repair", "repair/predictions.csv")],
)
def test_a_model_predicts_what_it_did(cli, model, table):
    assert_predicts(cli, model, table)


@pytest.mark.parametrize("run", ["fit", "repair"])
def test_a_report_gives_the_stored_verdict(cli, run):
    assert cli("report", run)[0] == 0
    assert read_result(Path(run)).record["verdict"]["text"] in Path(run, "report.html").read_text()


@pytest.mark.parametrize("model", ["model", "plain"])
def test_a_deleted_model_is_written_again_from_the_checkpoint(cli, model):
    shutil.rmtree(f"fit/{model}")
    fairattn.train("fit/recipe.yaml", out="fit")
    stored = Path(__file__).with_name("stored") / "fit-repair-adapter-1"
    assert_predicts(cli, f"fit/{model}", stored / f"fit/predictions{'-plain' * (model == 'plain')}.csv")
    assert Path("fit/result.json").read_bytes() == (stored / "fit/result.json").read_bytes()


def test_a_deleted_model_that_its_predictions_do_not_settle_is_not_made_up():
    shutil.rmtree("fit/model")
    table = pd.read_csv("fit/predictions.csv")
    table.assign(probability_0=table.probability_0[::-1].to_numpy()).to_csv("fit/predictions.csv", index=False)
    with pytest.raises(fairattn.FairattnError, match="has lost 'model'"):
        fairattn.train("fit/recipe.yaml", out="fit")
    assert not Path("fit/model").exists()


def test_an_adapter_gives_the_logits_it_gave():
    inputs = load_file("adapter.safetensors")
    wanted = inputs.pop("logits")
    torch.testing.assert_close(fairattn.load("adapter")(**inputs).logits, wanted, atol=1e-5, rtol=0)


@pytest.mark.parametrize("run", ["fit", "repair"])
def test_a_run_with_two_opponents_predicts_and_is_written_again_as_it_was(cli, run, tmp_path, monkeypatch):
    stored = Path(__file__).with_name("stored") / "verdict-1"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "verdict"))
    assert_predicts(cli, run, f"{run}/predictions.csv")
    assert cli("report", run)[0] == 0
    assert "same threshold" in Path(run, "report.html").read_text()
    shutil.rmtree(f"{run}/model")
    fairattn.train(f"{run}/recipe.yaml", out=run)
    assert_predicts(cli, run, stored / run / "predictions.csv")
    assert Path(run, "result.json").read_bytes() == (stored / run / "result.json").read_bytes()


def test_a_model_halfway_through_its_warm_up_gives_the_logits_it_gave():
    stored = Path(__file__).with_name("stored") / "warmup-1"
    inputs = load_file(stored / "rows.safetensors")
    wanted = inputs.pop("logits")
    torch.testing.assert_close(fairattn.load(stored / "model")(**inputs).logits, wanted, atol=1e-5, rtol=0)


def test_a_model_of_several_labels_that_reads_windows_and_its_int8_export_predict_what_they_did(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("stored") / "labels-1", tmp_path / "labels"))
    for model, table, tolerance in (("fit", "fit/predictions.csv", 5e-3), ("int8", "int8.csv", 5e-2)):
        found, wanted = (
            rows.filter(like="probability_") for rows in (fairattn.predict(model, "posts/test.csv"), pd.read_csv(table))
        )
        pd.testing.assert_frame_equal(found, wanted, check_dtype=False, atol=tolerance)
    assert cli("report", "fit")[0] == 0
    assert read_result(Path("fit")).record["verdict"]["text"] in Path("fit/report.html").read_text()
