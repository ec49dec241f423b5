import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from scipy.stats import binomtest

import fairattn
from fairattn.groups.engine.head import Record
from fairattn.groups.linear import Linear
from fairattn.runs.result import read_result
from fairattn.support.files import content_digest
from tests import tiny
from tests.experiments.test_blindness import rewrite_groups

COLUMNS = ["--target", "liked", "--sensitive", "region"]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairattn.pipeline.train_plain.FEWEST_STEPS", 1)


@pytest.fixture
def fit(cli, bert_folder):
    tiny.write_reviews(Path("reviews"), (200, 80, 90))

    def run(*arguments, out="run", data="reviews"):
        status, output, errors = cli("fit", data, f"model.name={bert_folder}", *COLUMNS, "--out", out, *arguments)
        assert status == 0, errors
        return read_result(Path(out)), output, errors

    return run


def probabilities(path):
    return pd.read_csv(path).probability_1.to_numpy()


def test_it_gives_two_ordinary_models_and_a_verdict_that_their_predictions_bear_out(fit, cli):
    result, output, errors = fit()
    record, verdict = result.record, result.record["verdict"]
    assert output.startswith(f"Verdict: {verdict['outcome'].replace('_', ' ')}. {verdict['text']}\n")
    assert errors.index("Input: 'text' (a guess") < errors.index("encoding")
    assert (record["group_label_rows"], "--use-groups 100 aims" in output) == (0, True)
    worst = {}
    for model, name, audit in (("model", "predictions", "test"), ("plain", "predictions-plain", "plain")):
        table = pd.read_csv(f"run/{name}.csv")
        worst[model] = (table.label == table.prediction).groupby([table.label, table.region]).mean().min()
        assert record[audit]["worst_group_accuracy"] == pytest.approx(worst[model])
        assert cli("predict", f"run/{model}", "reviews/test.csv", "--out", f"{model}.csv")[0] == 0
        np.testing.assert_allclose(probabilities(f"{model}.csv"), probabilities(f"run/{name}.csv"), atol=1e-3)
    matched = pd.read_csv("run/predictions-matched.csv")
    worst["matched"] = (matched.label == matched.prediction).groupby([matched.label, matched.region]).mean().min()
    assert record["shipped"] == "candidate"
    for name in ("plain", "matched"):
        assert verdict[f"gain_over_{name}"]["value"] == pytest.approx(worst["model"] - worst[name])
    paid = {stage["name"] for stage in result.cost["stages"] if stage["flops"]}
    assert paid >= {"groups", "linear-head", "attention-head", "last-layer"}
    for command in (["evaluate", "run", "reviews/test.csv"], ["explain", "run", "good plot"], ["export", "run"]):
        assert cli(*command)[0] == 0, command
    assert "already finished" in fit()[2]


def test_a_candidate_that_loses_does_not_ship(fit, cli, linear_only, monkeypatch):
    def reversed_head(plain, *arguments, **options):
        return Linear(-plain.weight, -plain.bias), Record(0, 0.0, ())

    monkeypatch.setattr("fairattn.pipeline.correct.fairer_head", reversed_head)
    record = fit()[0].record
    assert (record["verdict"]["outcome"], record["test"]) == ("worse", record[record["shipped"]])
    for model, name in (("run", record["shipped"]), ("run/candidate", "candidate")):
        assert cli("predict", model, "reviews/test.csv", "--out", f"{name}.csv")[0] == 0
        expected = probabilities(f"run/predictions-{name}.csv")
        np.testing.assert_allclose(probabilities(f"{name}.csv"), expected, atol=1e-3)
    assert abs(probabilities("run/predictions.csv") - expected).mean() > 0.1
    monkeypatch.setattr("fairattn.pipeline.correct.fairer_head", None)  # so the layers must come from a checkpoint
    before = content_digest([Path("run/model"), Path("run/candidate")])
    for name in ("model", "candidate"):
        shutil.rmtree(f"run/{name}")
    fit()
    assert content_digest([Path("run/model"), Path("run/candidate")]) == before


def test_a_rate_is_reported_on_the_test_rows_with_its_interval(fit, linear_only):
    result, output, _ = fit("--operating-point", "fpr=0,2")
    point, table = result.record["operating_point"], pd.read_csv("run/predictions.csv")
    flagged = table.prediction[table.label == 0]
    assert (point["name"], point["value"]) == ("fpr=0.2", pytest.approx(flagged.mean()))
    assert point["interval"] == pytest.approx(binomtest(flagged.sum(), len(flagged)).proportion_ci(), abs=0.03)
    assert f"false-positive rate of {flagged.mean():.1%}" in output


@pytest.mark.parametrize("settings", [[], ["--fine-tune", "model.freeze=true"]])
def test_a_rate_that_the_rows_cannot_support_is_refused_before_any_encoding(cli, bert_folder, settings):
    tiny.write_reviews(Path("reviews"), (200, 80, 90))
    arguments = [f"model.name={bert_folder}", *COLUMNS, *settings, "--operating-point", "fpr=0.001", "--out", "run"]
    status, _, errors = cli("fit", "reviews", *arguments)
    assert "needs at least 3,000 validation rows" in errors.splitlines()[-1]
    assert (status, "encoding" in errors, Path("run").exists()) == (2, False, False)


def test_a_fault_of_a_file_is_said_once(fit, linear_only):
    with Path("reviews/train.csv").open("a") as table:
        table.write('"open,1,north\nclose",0,south\n')
    assert fit()[2].count("lone quote") == 1


@pytest.fixture
def linear_only(monkeypatch):
    monkeypatch.setattr("fairattn.pipeline.train_plain.can_take_attention_head", lambda model: False)


def test_a_linear_winner_on_texts_opens_with_transformers_alone(fit, cli, linear_only):
    fit()
    classify = transformers.pipeline("text-classification", "run/model", top_k=None)
    found = classify(pd.read_csv("reviews/test.csv").text.tolist())
    chances = [next(entry["score"] for entry in row if entry["label"] == "1") for row in found]
    np.testing.assert_allclose(chances, probabilities("run/predictions.csv"), atol=1e-3)
    assert cli("explain", "run", "good plot")[0] == 0


def test_a_linear_winner_on_pictures_opens_with_timm_alone(cli, linear_only):
    tiny.write_pictures(Path("pictures"), 60)
    options = "model.options={patch_size: 4, embed_dim: 16, depth: 2, num_heads: 2}"
    model = ["model.name=vit_tiny_patch16_224", "model.pretrained=false", options, "data.image_size=16"]
    assert cli("fit", "pictures", *model, "--sensitive", "site", "--out", "run")[0] == 0
    pixels = torch.randn(3, 3, 16, 16)
    alone = timm.create_model("local-dir:run/model", pretrained=True).eval()
    torch.testing.assert_close(alone(pixels), fairattn.load("run")(pixels))


def test_without_the_flag_no_sensitive_value_of_a_training_row_counts(fit):
    fit("--fine-tune", "train.epochs=1")
    rewrite_groups(Path("reviews"), "deleted")
    fit("--fine-tune", "train.epochs=1", out="blind")
    tiny.assert_same_weights(Path("run"), Path("blind"))


def test_with_it_only_so_many_rows_count_and_no_guess_is_stored(fit):
    from fairattn.data.loading import load_splits
    from fairattn.experiments.recipes import load_recipe
    from fairattn.training.rows import allowed_values

    result, output, _ = fit("--use-groups", "30")
    assert (result.record["group_label_rows"], "Group labels read: 30 rows" in output) == (30, True)
    assert result.record["method"]["group_source"] == "labels"
    assert not Path("run/inferred-groups.csv").exists()
    train = load_splits(load_recipe("run/recipe.yaml").data).train
    is_read = pd.notna(allowed_values({"train": train}, 30, 0)["train"]["region"])
    for name in ("train", "val"):
        table = pd.read_csv(f"reviews/{name}.csv")
        keep = np.isin([f"{name}.csv:{row + 1}" for row in range(len(table))], train.ids[is_read])
        table.region = np.where(keep, table.region, table.region.map({"north": "south", "south": "north"}))
        table.to_csv(f"reviews/{name}.csv", index=False)
    fit("--use-groups", "30", out="others-changed")
    assert is_read.sum() == 30
    tiny.assert_same_weights(Path("run"), Path("others-changed"))


def test_it_resumes_to_the_same_model(fit, bert_folder):
    whole = fit(out="whole")[0]
    with tiny.stopping_at("attention-head", 3):
        fairattn.train("whole/recipe.yaml", out="run")
    resumed = fit()[0]
    assert resumed.record["resumed_from_step"] == 3
    assert resumed.record["method"]["candidates"] == whole.record["method"]["candidates"]
    tiny.assert_same_weights(resumed.path, whole.path)


def test_without_groups_the_verdict_is_unverified_and_says_what_would_settle_it(cli, bert_folder):
    tiny.write_csv(Path("rows.csv"), [["text", "label"], *(row[:2] for row in tiny.review_rows(200, 0.8, 0))])
    _, output, _ = cli("fit", "rows.csv", f"model.name={bert_folder}", "--out", "run")
    verdict = read_result(Path("run")).record["verdict"]
    assert (verdict["outcome"], "--use-groups" in output) == ("unverified", False)
    assert "\nfairattn annotate run --attribute" in output


def test_a_model_near_chance_comes_with_a_word(cli, bert_folder, linear_only):
    rows = [[text, text[::-1], n % 2] for n, (text, _, _) in enumerate(tiny.review_rows(900, 0.5, 0))]
    tiny.write_csv(Path("pairs.csv"), [["premise", "hypothesis", "label"], *rows])
    _, output, _ = cli("fit", "pairs.csv", f"model.name={bert_folder}", "data.validation_share=0.45", "--out", "run")
    pairs, *_, chance = read_result(Path("run")).record["warnings"]
    assert ("pairs of texts" in pairs, "near chance" in chance, "--fine-tune" in chance) == (True,) * 3
    assert chance in output


def test_pairs_are_fine_tuned_against_their_words(cli, bert_folder):
    rows = [[text, region, liked] for text, liked, region in tiny.review_rows(200, 0.8, 0)]
    tiny.write_csv(Path("pairs.csv"), [["premise", "hypothesis", "label"], *rows])
    columns = ["--input", "premise", "--input", "hypothesis", f"model.name={bert_folder}", "train.epochs=1"]
    assert cli("fit", "pairs.csv", *columns, "--fine-tune", "--out", "run")[0] == 0
    method = read_result(Path("run")).record["method"]
    names = [candidate["name"] for candidate in method["candidates"]]
    assert names[:3] == ["fine-tuned", "fine-tuned against words", "fine-tuned against more words"]
    assert method["group_source"] == "words"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--use-groups", "some"], "a number of rows"),
        (["--use-groups", "9", "method.group_rows=8"], "different things"),
        (["--use-groups", "9", "data.sensitive=[]"], "no training or validation row has a sensitive value"),
        (["--objective", "fairness"], "Choose from 'worst-group'"),
        (["--operating-point", "fpr=5%"], "as in fpr=0.05"),
        (["--operating-point", "natural", "method.operating_point=balanced"], "different things"),
        (["--max-accuracy-loss", "3"], "less than or equal to 1"),
        (["method.name=jtt"], "`init`"),
        (["train.sed=1"], "Did you mean 'seed'"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(arguments, message, cli):
    tiny.write_reviews(Path("reviews"))
    status, _, errors = cli("fit", "reviews", "--target", "liked", "--out", "run", *arguments)
    assert (status, message in errors.splitlines()[-1], Path("run").exists()) == (2, True, False), errors
