"""Runs of each release whose splits were drawn must go on in every later version. Never write them again."""

import html
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import fairattn
from fairattn.runs.result import read_result
from tests import tiny

STORED = Path(__file__).with_name("stored")
FITS = {"classes": "reviews.csv", "labels": "labels.csv", "long": "long.csv"}
FINISHED = [
    *(("fits-1", f"{name}/finished", table) for name, table in FITS.items()),
    ("fits-1", "repair", "later.csv"),
    ("drawn-625a358", "finished", "reviews.csv"),
    ("drawn-a2b48fc", "finished", "reviews.csv"),
    ("format-2", "finished", "reviews.csv"),
]


@pytest.fixture
def enter(tmp_path, monkeypatch):
    """Goes into a copy of a sample."""
    return lambda sample: monkeypatch.chdir(shutil.copytree(STORED / sample, tmp_path / "copy"))


def assert_predicts(model, table, predictions, tolerance=2e-3):
    """A run tests on cached features, which have half precision."""
    wanted = pd.read_csv(predictions, index_col="id").filter(like="probability_")
    given = fairattn.predict(model, table).set_index("id").loc[wanted.index, wanted.columns]
    pd.testing.assert_frame_equal(given, wanted, check_dtype=False, atol=tolerance)


def assert_same_tables(run, other):
    for table in Path(other).glob("*.csv"):
        written = pd.read_csv(Path(run, table.name)).drop(columns="row_key", errors="ignore")  # which the samples lack
        pd.testing.assert_frame_equal(written, pd.read_csv(table), atol=1e-4)


@pytest.mark.parametrize(("sample", "run", "table"), FINISHED)
def test_a_finished_run_predicts_reports_and_writes_a_deleted_model_again(sample, run, table, enter, cli):
    enter(sample)
    assert_predicts(run, table, f"{run}/predictions.csv")
    assert cli("report", run)[0] == 0
    if verdict := read_result(Path(run)).record.get("verdict"):
        assert verdict["text"] in html.unescape(Path(run, "report.html").read_text())
    shutil.rmtree(f"{run}/model")
    fairattn.train(f"{run}/recipe.yaml", out=run)
    tiny.assert_same_weights(Path(run), STORED / sample / run, 1e-5)
    assert Path(run, "result.json").read_bytes() == (STORED / sample / run / "result.json").read_bytes()


@pytest.mark.parametrize("name", FITS)
def test_the_same_call_of_fit_resumes_to_the_finished_run(name, enter):
    enter("fits-1")
    settings = ["model.name=bert", "train.max_steps=12", "train.encoder_precision=float32"]
    options = {
        "classes": {"target": "liked", "settings": settings},
        "labels": {"target": ["liked", "plot"], "settings": [*settings, "train.lr=0.01"], "fine_tune": True},
        "long": {"target": "liked", "settings": [*settings, "data.max_length=24"]},
    }[name]
    resumed = fairattn.fit(FITS[name], input="text", sensitive="region", out=f"{name}/unfinished", **options)
    finished = read_result(Path(name, "finished"))
    assert resumed.record["resumed_from_step"] == 5
    assert resumed.record["data"] == finished.record["data"] | {"test_rows_like_training": 0}
    assert resumed.record["shipped"] == finished.record["shipped"]  # the verdict is in today's words
    tiny.assert_same_weights(resumed.path, finished.path, 1e-4)
    assert_same_tables(resumed.path, finished.path)
    (trained,) = finished.path.glob("checkpoints/*-00000012.safetensors")  # though another model may have been chosen
    torch.testing.assert_close(
        load_file(resumed.path / "checkpoints" / trained.name), load_file(trained), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("sample", ["drawn-625a358", "drawn-a2b48fc", "format-2"])
def test_a_stored_run_resumes_on_the_splits_that_it_drew(sample, enter):
    enter(sample)
    with tiny.stopping_at("train", 4):
        fairattn.train("unfinished/recipe.yaml", out="unfinished")
    resumed = fairattn.train("unfinished/recipe.yaml", out="unfinished")
    assert resumed.record["resumed_from_step"] == 4
    assert resumed.record["data"]["fingerprint"] == read_result(Path("finished")).record["data"]["fingerprint"]
    tiny.assert_same_weights(resumed.path, Path("finished"), 1e-5)
    assert_same_tables(resumed.path, "finished")


def test_the_same_call_resumes_a_fit_of_a2b48fc(enter):
    enter("drawn-a2b48fc")
    settings = ["model.name=bert", "train.max_steps=12", "train.encoder_precision=float32"]
    columns = {"target": "liked", "input": "text", "sensitive": "region"}
    record = fairattn.fit("reviews.csv", out="unfinished-fit", settings=settings, **columns).record
    assert record["resumed_from_step"] == 5
    assert record["data"]["fingerprint"] == read_result(Path("finished")).record["data"]["fingerprint"]


def test_an_int8_export_predicts_what_it_did(enter):
    enter("fits-1")
    assert_predicts("int8", "reviews.csv", "int8.csv", 5e-2)


@pytest.mark.parametrize("name", ["model", "export"])
def test_a_model_and_an_export_of_format_2_predict_what_their_run_did(name, enter):
    enter("format-2")
    assert_predicts(STORED / "models-2" / name, "reviews.csv", "finished/predictions.csv")
