import csv
import json

import pandas as pd
import pytest
import torch
from filelock import FileLock

import fairattn
from fairattn import FairattnError, FairattnWarning, train
from fairattn.experiments.recipes import load_recipe
from fairattn.models.classifier import call
from fairattn.training.encoding.backbone import Backbone
from tests import tiny
from tests.tiny import changed


def test_a_run_learns_and_its_folder_agrees_with_itself(text_recipe, tmp_path):
    tiny.write_reviews(tmp_path / "reviews", (400, 47, 53))
    recipe = changed(text_recipe, "model.debias=true", "train.epochs=10", "train.max_grad_norm=1")
    result = train(recipe, out=tmp_path / "run")
    names = {path.name for path in result.path.iterdir()}
    assert names >= {"recipe.yaml", "model", "checkpoints", "predictions.csv", "result.json", "report.html"}
    stored = json.loads((result.path / "result.json").read_text())
    assert [stored[key] for key in ("format", "task", "group_labels", "resumed_from_step")] == [
        2,
        "classification",
        "none",
        None,
    ]
    assert result.test["accuracy"] > 0.9
    assert load_recipe(result.path / "recipe.yaml") == load_recipe(recipe)

    table = pd.read_csv(result.path / "predictions.csv")
    assert list(table) == ["id", "label", "prediction", "probability_0", "probability_1", "region", "row_key"]
    assert (
        json.loads(json.dumps(fairattn.audit(table.label, table.prediction, sensitive=table[["region"]]).to_dict()))
        == result.test
    )
    model, texts = fairattn.load(result.path), pd.read_csv(tmp_path / "reviews" / "test.csv").text
    logits = call(model, model.fairattn_usage.preprocessing([(text,) for text in texts]))
    assert logits.softmax(1)[:, 1].tolist() == pytest.approx(table.probability_1.tolist(), abs=1e-5)

    scores = [(entry["validation"]["worst_class"], entry["validation"]["accuracy"]) for entry in stored["history"]]
    assert stored["selection"]["step"] == stored["history"][scores.index(max(scores))]["step"]
    assert all("worst_group" not in entry["validation"] for entry in stored["history"])
    for unit in ("seconds", "flops", "energy_wh", "co2_g"):
        assert 0 < result.cost[unit] == pytest.approx(sum(stage[unit] for stage in result.cost["stages"]))


def test_the_test_split_is_read_once_and_last(text_recipe, tmp_path, monkeypatch):
    read, original = [], Backbone.map
    monkeypatch.setattr(Backbone, "map", lambda self, name, *args: read.append(name) or original(self, name, *args))
    train(changed(text_recipe, "method.name=jtt"), out=tmp_path / "run")
    assert read.index("test") == len(read) - 1


def test_selection_on_groups_is_declared_and_can_be_had_from_the_same_training(text_recipe, tmp_path):
    recipe = changed(text_recipe, "train.epochs=3", "train.selection=last")
    both = train(changed(recipe, "train.also_select_on_groups=true"), out=tmp_path / "both")
    on_groups = train(changed(recipe, "train.selection=worst_group"), out=tmp_path / "groups")
    assert (both.group_labels, on_groups.group_labels) == ("none", "validation")
    assert both.record["group_selected"].pop("weak", None) == on_groups.record["method"].get("weak")
    assert both.record["group_selected"] == {
        key: on_groups.record[key] for key in ("group_labels", "group_label_rows", "selection", "test")
    }
    assert both.record["selection"]["step"] == 18
    tiny.assert_same_weights(both.path, train(recipe, out=tmp_path / "free").path)


def test_accumulation_equals_one_large_batch(text_recipe, tmp_path):
    recipe = changed(
        text_recipe, "train.optimizer=sgd", "train.group_by_length=false", "model.options.hidden_dropout_prob=0"
    )
    large = train(changed(recipe, "train.batch_size=32", "train.selection=last"), out=tmp_path / "large")
    small = train(changed(recipe, "train.gradient_accumulation=2", "train.selection=last"), out=tmp_path / "small")
    tiny.assert_same_weights(large.path, small.path, 1e-6)


def test_mixed_precision_stays_near_full_precision(text_recipe, tmp_path):
    recipe = changed(text_recipe, "model.debias=true", "model.placement=append", "model.freeze=1")
    half, full = (train(changed(recipe, f"train.mixed_precision={p}"), out=tmp_path / p).record for p in ("bf16", "no"))
    assert (
        half["history"][0]["loss"] != full["history"][0]["loss"] == pytest.approx(half["history"][0]["loss"], rel=0.03)
    )


@pytest.mark.parametrize("method", ["erm", "jtt", "kd", "afr"])
def test_a_flops_budget_spans_all_stages_and_still_ends_in_a_result(method, text_recipe, tmp_path):
    epoch = train(text_recipe, out=tmp_path / "epoch").cost["own"]["flops"]
    recipe = changed(text_recipe, f"method.name={method}", "train.epochs=100", f"train.flops_budget={5 * epoch}")
    result = train(recipe, out=tmp_path / "run")
    assert result.cost["reached_budget"]
    assert 4.4 * epoch < result.cost["own"]["flops"] < 5.6 * epoch
    assert result.test["n"] == 53
    tiny.assert_same_weights(result.path, train(recipe, out=tmp_path / "again").path)


def test_an_energy_budget_too_small_for_a_step_still_gives_a_model(text_recipe, tmp_path):
    result = train(changed(text_recipe, "method.name=jtt", "train.energy_budget_wh=1e-12"), out=tmp_path / "run")
    assert result.cost["reached_budget"]
    assert [entry["step"] for entry in result.record["history"]] == [1, 1]


def test_nothing_in_the_folder_is_overwritten(text_recipe, tmp_path):
    out = train(text_recipe, out=tmp_path / "run").path
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    with pytest.raises(FairattnError, match=r"train\.seed is 0 there and 1 here"):
        train(changed(text_recipe, "train.seed=1"), out=out)
    with FileLock(out / ".lock"), pytest.raises(FairattnError, match="Another run"):
        train(text_recipe, out=out)
    train(changed(text_recipe, f"data.root={(tmp_path / 'reviews').rename(tmp_path / 'moved')}"), out=out)
    tiny.write_reviews(tmp_path / "reviews", (90, 47, 53))
    with pytest.raises(FairattnError, match="different data"):
        train(text_recipe, out=out)
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before
    (tmp_path / "mine" / "model").mkdir(parents=True)
    with pytest.raises(FairattnError, match="already holds 'model'"):
        train(text_recipe, out=tmp_path / "mine")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["train.lr=1e30", "train.optimizer=sgd", "train.validations_per_epoch=1"], "loss turned NaN.*train.lr"),
        (["model.name=vit_tiny_patch16_224"], "is an image model"),
        (["model.name=./no/such/folder"], "Cannot load the model './no/such/folder'"),
        (["model.options.layers=3"], "no option 'layers'"),
        (["model.debias=true", "model.freeze=2"], "Freeze at most 1"),
        (["data.sensitive=[]", "method.name=group_dro"], "needs group labels in the train split"),
        (["train.selection=worst_inferred_group"], "infers no groups"),
        (["train.mixed_precision=fp16"], "needs a GPU"),
    ],
)
def test_a_failed_start_is_named_and_leaves_nothing_behind(overrides, message, text_recipe, tmp_path):
    if "fp16" in overrides[0] and torch.accelerator.is_available():
        pytest.skip("fp16 works here")
    with pytest.raises(FairattnError, match=message):
        train(changed(text_recipe, *overrides), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_without_any_sensitive_column_the_result_says_what_it_lacks(text_recipe, tmp_path):
    path = tmp_path / "reviews" / "test.csv"
    tiny.write_csv(path, list(csv.reader((tmp_path / "reviews" / "train.csv").read_text().splitlines()))[:21])
    with pytest.warns(FairattnWarning, match="train rows are copies of"):
        result = train(changed(text_recipe, "data.sensitive=[]", "method.name=xrm"), out=tmp_path / "run")
    assert result.test["worst_group_accuracy"] is None
    page = (result.path / "report.html").read_text()
    assert "cannot show how any group" in page
    assert "inferred groups" in page


def test_a_model_and_data_from_python_are_trained_as_a_copy(tmp_path):
    def make():
        return torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 2))

    x, model = torch.randn(200, 4), make()
    before, data = model[0].weight.clone(), torch.utils.data.TensorDataset(x, x[:, 0] > 0, x[:, 1] > 0)
    recipe = {"model": {"debias": False}, "method": {"name": "lff"}, "train": {"lr": 0.03, "epochs": 6}}
    result = train(recipe, out=tmp_path / "run", model=model, data=data)
    assert result.test["worst_group_accuracy"] > 0.6
    assert model[0].weight.equal(before)
    assert (fairattn.load(result.path, base=make())(x).argmax(1) == (x[:, 0] > 0)).float().mean() > 0.85
    with pytest.raises(FairattnError, match=r"model\.debias=false"):
        train({}, out=tmp_path / "other", model=model, data=data)


def test_metrics_reach_tensorboard(text_recipe, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    result = train(changed(text_recipe, "train.trackers=[tensorboard]"), out=tmp_path / "run")
    events = EventAccumulator(str(result.path / "trackers" / "run")).Reload().Scalars("train/loss")
    assert [event.value for event in events] == pytest.approx([entry["loss"] for entry in result.record["history"]])
