import io
import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from PIL import Image

import fairattn
from fairattn.runs.result import read_result
from tests import tiny


def table(text):
    return pd.read_csv(io.StringIO(text))


def stored_predictions(run):
    return pd.read_csv(run / "predictions.csv")


def assert_has_all_of(audit, wanted):
    """`evaluate` adds the figures of scores, which a run's audit leaves empty."""
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert_has_all_of(audit[key], value)
    elif wanted and isinstance(wanted, list):
        for pair in zip(audit, wanted, strict=True):
            assert_has_all_of(*pair)
    else:
        assert audit == wanted or wanted in (None, [])


def test_a_table_typed_text_and_a_text_file_give_the_runs_own_predictions(runs, cli, tmp_path):
    wanted, texts = stored_predictions(runs / "text"), pd.read_csv(runs / "reviews" / "test.csv").text
    (tmp_path / "lines.txt").write_text("\n\n".join(texts))
    for inputs in ([runs / "reviews" / "test.csv"], texts, [tmp_path / "lines.txt"]):
        found = table(cli("predict", runs / "text", *inputs)[1])
        assert list(found) == ["id", "prediction", "probability_0", "probability_1"]
        np.testing.assert_allclose(found.probability_1, wanted.probability_1, atol=1e-5)


@pytest.mark.parametrize(("name", "tolerance"), [("timm", 1e-5), ("dino", 2e-3)])  # the cache is float16
def test_pictures_get_label_names_and_the_runs_own_predictions(name, tolerance, runs, cli, tmp_path):
    assert cli("predict", runs / name, runs / "pictures", "--out", tmp_path / "out.csv")[:2] == (0, "")
    found, wanted = pd.read_csv(tmp_path / "out.csv", index_col="id"), stored_predictions(runs / name)
    found = found.loc[[str(runs / "pictures" / name) for name in wanted.id]]
    assert set(found.prediction) <= {"dark", "light"}
    np.testing.assert_allclose(found.probability_light, wanted.probability_light, atol=tolerance)


def test_a_broken_picture_is_named_and_skipped_only_on_request(runs, cli, tmp_path):
    shutil.copy(runs / "pictures" / "dark" / "0.png", tmp_path / "good.PNG")
    (tmp_path / "bad.jpg").write_text("<html>")
    status, _, errors = cli("predict", runs / "timm", tmp_path, "--out", tmp_path / "out.csv")
    assert (status, "bad.jpg" in errors, (tmp_path / "out.csv").exists()) == (2, True, False)
    status, output, errors = cli("predict", runs / "timm", tmp_path, "--skip-broken")
    assert (status, len(table(output)), "bad.jpg" in errors) == (0, 1, True)


def test_an_endless_input_is_streamed(runs):
    rows = tiny.predictor(runs / "text").probabilities(itertools.repeat(("good film",)))
    assert next(rows).sum() == pytest.approx(1)


def test_an_id_cannot_become_a_formula(runs, cli, tmp_path):
    path = tiny.write_csv(tmp_path / "rows.csv", [["key", "body"], ["=1+1", "good"], ["-3", "bad"]])
    options = ["--column", "body", "--id", "key"]
    cli("predict", runs / "text", path, *options, "--out", tmp_path / "out.csv")
    for text in (cli("predict", runs / "text", path, *options)[1], (tmp_path / "out.csv").read_text()):
        assert table(text).id.tolist() == ["'=1+1", "-3"]


def test_evaluate_repeats_the_runs_audit_and_takes_other_columns(runs, cli, tmp_path):
    wanted = read_result(runs / "text").test
    assert_has_all_of(json.loads(cli("evaluate", runs / "text", runs / "reviews", "--json")[1]), wanted)
    pd.read_csv(runs / "reviews" / "test.csv").set_axis(["body", "y", "area"], axis=1).to_excel(tmp_path / "new.xlsx")
    columns = ["data.text=body", "data.target=y", "data.sensitive=area"]
    found = json.loads(cli("evaluate", runs / "text", tmp_path / "new.xlsx", *columns, "--json")[1])
    assert_has_all_of(found["intervals"], wanted["intervals"])


def test_evaluate_obeys_its_keys_and_a_copied_model_keeps_its_positive_class(runs, cli, tmp_path):
    def audit(model, *changes):
        return json.loads(cli("evaluate", model, runs / "reviews", "data.target=liked", *changes, "--json")[1])

    rows = stored_predictions(runs / "text")
    rates = rows[rows.label == 0].groupby("region").prediction.mean()
    found = audit(runs / "text", "data.positive=0")
    assert (found["positive"], found["equal_opportunity"]) == (0, pytest.approx(rates.max() - rates.min()))
    assert audit(runs / "text", "data.limit=20")["n"] == 20
    assert audit(runs / "text", "data.classes=[1]")["n"] == rows.label.sum()

    recipe = tiny.changed(read_result(runs / "plain-text").local_recipe, "data.positive=0", "train.max_steps=1")
    model = shutil.copytree(fairattn.train(recipe, out=tmp_path / "run").path / "model", tmp_path / "copy")
    assert audit(model)["positive"] == 0


def test_evaluate_audits_the_rows_marked_as_test_in_the_named_encoding(runs, cli, tmp_path):
    rows = pd.read_csv(runs / "reviews" / "test.csv").replace({"north": "север", "south": "юг"})
    rows.assign(split=["train"] * 23 + ["test"] * 30).to_csv(tmp_path / "rows.csv", encoding="cp1251", index=False)
    found = json.loads(cli("evaluate", runs / "text", tmp_path / "rows.csv", "--encoding", "cp1251", "--json")[1])
    assert (found["n"], [group["name"] for group in found["groups"]]) == (30, ["region=север", "region=юг"])


def test_evaluate_reads_pictures_as_a_folder_or_a_table(runs, cli, tmp_path):
    by_folder = json.loads(cli("evaluate", runs / "timm", runs / "pictures", "--json")[1])
    rows = [[path, path.parent.name.upper()] for path in (runs / "pictures").rglob("*.png")]
    path = tiny.write_csv(tmp_path / "rows.csv", [["photo", "label"], *rows])
    _, output, errors = cli("evaluate", runs / "timm", path, "--json")
    assert (by_folder["n"], len(by_folder["groups"])) == (read_result(runs / "timm").test["n"], 2)  # no others are new
    assert json.loads(output)["accuracy"] == by_folder["accuracy"]
    assert "no column 'site'" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "text", "missing.csv"], "missing.csv does not exist"),
        (["predict", "text", "pictures/dark/0.png"], "this model reads text"),
        (["predict", "timm", "a good film"], "This model reads pictures"),
        (["predict", "text", "pictures/metadata.csv"], "no column 'text'"),
        (["predict", "text", "good", "--out", "text/predictions.csv"], "part of the run"),
        (["predict", "text", "reviews/val.csv", "--out", "reviews/val.csv"], "did not write"),
        (["predict", "reviews", "good"], "holds no saved model"),
        (["evaluate", "text", "reviews", "data.target=region", "data.sensitive=[]"], "the model knows only"),
        (["evaluate", "text", "reviews", "train.lr=1"], "changes to `data` only"),
        (["evaluate", "text", "reviews", "data.test_share=0.3"], "data.test_share would have no effect"),
        (["evaluate", "text", "reviews", "data.max_length=8"], "data.max_length would have no effect"),
        (["explain", "text", "good", "--against", "timm"], "different kinds of input"),
        (["recalibrate", "plain-text", "reviews", "--out", "new"], "no debiasing statistics"),
        (["recalibrate", "text", "good", "--out", "new"], "Give at least 50"),
        (["export", "text", "--out", "reviews"], "a folder with files in it"),
        (["report", "text", "--out", "text/result.json"], "ends in .html"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(arguments, message, runs, cli, monkeypatch):
    monkeypatch.chdir(runs)
    before = {path: path.stat().st_mtime_ns for path in runs.rglob("*") if path.is_file()}
    status, output, errors = cli(*arguments)
    assert (status, output) == (2, "")
    assert message in errors.splitlines()[-1]
    assert {path: path.stat().st_mtime_ns for path in runs.rglob("*") if path.is_file()} == before


def test_a_model_folder_alone_works_in_a_text_pipeline(runs, tmp_path):
    folder = shutil.copytree(runs / "text" / "model", tmp_path / "model")
    classify = transformers.pipeline("text-classification", model=fairattn.load(folder), tokenizer=str(folder))
    found = classify(pd.read_csv(runs / "reviews" / "test.csv").text.tolist(), batch_size=8, top_k=None)
    chances = [next(item["score"] for item in row if item["label"] == "1") for row in found]
    np.testing.assert_allclose(chances, stored_predictions(runs / "text").probability_1, atol=1e-5)


def test_an_image_pipeline_and_timms_transforms_agree_with_the_run(runs):
    wanted = stored_predictions(runs / "dino")
    pictures = [Image.open(runs / "pictures" / name) for name in wanted.id]
    folder = runs / "dino" / "model"
    classify = transformers.pipeline("image-classification", model=fairattn.load(folder), image_processor=str(folder))
    chances = [next(item["score"] for item in row if item["label"] == "light") for row in classify(pictures)]
    np.testing.assert_allclose(chances, wanted.probability_light, atol=5e-3)

    model = fairattn.load(runs / "timm")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    chances = model(torch.stack([transform(picture) for picture in pictures])).softmax(1)[:, 1].detach()
    np.testing.assert_allclose(chances, stored_predictions(runs / "timm").probability_light, atol=1e-4)
