"""The positive class is named or is 1, and what a user asks for beats a default."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairattn
from fairattn import FairattnError, FairClassifier
from fairattn.metrics.codings import positive_among
from fairattn.pipeline.options import RepairOptions
from tests import tiny
from tests.groups.planted import planted

pytestmark = pytest.mark.filterwarnings("ignore::fairattn.FairattnWarning")
X, Y, _ = planted(1000, 0, link=0.5, width=6)


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairattn.pipeline.train_plain.can_take_attention_head", lambda model: False)


def rare_rows(count, seed, share, found=0.6):
    """The word "bad" stands in only some of the abusive texts, so a high recall costs much accuracy."""
    random = np.random.default_rng(seed)
    is_abusive = random.random(count) < share
    is_shown = random.random(count) < np.where(is_abusive, found, 0.03)
    texts = [" ".join([*random.choice(tiny.WORDS[6:], 7), "bad" if shown else "good"]) for shown in is_shown]
    labels = np.where(is_abusive, "abusive", "normal")
    return pd.DataFrame({"text": texts, "label": labels, "sex": random.choice(["f", "m"], count)})


@pytest.mark.parametrize("names", [(0, 1), (0.0, 1.0), (False, True), (-1, 1), ("0", "1"), ("FALSE", "True")])
def test_1_and_true_are_positive_without_being_named(names):
    model = FairClassifier(operating_point="recall=0.95").fit(X, np.array(names)[Y])
    assert (model.predict(X[Y == 1]) == names[1]).mean() >= 0.94


@pytest.mark.parametrize("names", [("normal", "abusive"), ("no", "yes"), (1, 2)])
def test_other_classes_need_a_name_for_whatever_depends_on_one(names):
    y = np.array(names)[Y]
    for goal in ({"operating_point": "fpr=0.1"}, {"objective": "equal-opportunity"}):
        with pytest.raises(FairattnError, match=r"Name the one .* with positive="):
            FairClassifier(**goal).fit(X, y)
    with pytest.raises(FairattnError, match="not among the classes"):
        FairClassifier(positive="toxic").fit(X, y)
    for name in names:
        model = FairClassifier(operating_point="recall=0.95", positive=name).fit(X, y)
        assert (model.predict(X[y == name]) == name).mean() >= 0.94


def test_a_models_class_is_named_or_numbered():
    asked = [(["LABEL_0", "LABEL_1"], None), (["a", "b"], None), (["a", "b"], "a"), (["a", "b"], 1), (["1", "0"], 1)]
    assert [positive_among(*each) for each in asked] == [1, None, 0, 1, 0]


def test_fit_refuses_a_rate_until_the_class_is_named(cli, bert_folder):
    rare_rows(3000, 0, 0.3).to_csv("rows.csv", index=False)
    command = ["fit", "rows.csv", f"model.name={bert_folder}", "--sensitive", "sex", "--out", "run"]
    for flags, message in (
        (["--operating-point", "recall=0.9"], "--positive"),
        (["--positive", "toxic"], "Choose from 'abusive', 'normal'"),
        (["--positive", "abusive", "data.positive=normal"], "say different things"),
    ):
        status, _, errors = cli(*command, *flags)
        assert (status, message in errors, Path("run/recipe.yaml").exists()) == (2, True, False)
    assert cli(*command, "--operating-point", "recall=0.9", "--positive", "Abusive")[0] == 0
    rows = pd.read_csv("run/predictions.csv").query("label == 'abusive'")
    assert (rows.prediction == "abusive").mean() > 0.8


def test_without_a_positive_class_a_gap_is_the_largest_over_the_classes(bert_folder):
    result = fairattn.fit(rare_rows(500, 0, 0.3), sensitive="sex", settings=[f"model.name={bert_folder}"])
    rows = pd.read_csv(result.path / "predictions.csv")
    recalls = (rows.label == rows.prediction).groupby([rows.label, rows.sex]).mean().unstack()
    assert (result.record["data"]["positive"], result.test["positive"]) == (None, None)
    assert result.test["equal_opportunity"] == pytest.approx(abs(recalls.f - recalls.m).max())


@pytest.mark.parametrize(
    ("keys", "budget"),
    [
        ({}, 0.03),
        ({"objective": "worst-group", "group_rows": 100}, 0.03),
        ({"operating_point": "balanced"}, None),
        ({"protect": "sex"}, None),
        ({"objective": "equalised_odds"}, None),
        ({"operating_point": "fpr=0.1", "max_accuracy_loss": 0.01}, 0.01),
    ],
)
def test_repairs_default_budget_yields_to_what_is_named(keys, budget):
    assert RepairOptions(**keys).max_accuracy_loss == budget


def test_repair_keeps_a_recall_that_costs_more_than_its_default_budget(bert_folder):
    settings = [f"model.name={bert_folder}"]
    original = fairattn.fit(rare_rows(500, 0, 0.2), operating_point="natural", settings=settings)
    goal = {"operating_point": "recall=0.9", "positive": "abusive"}
    result = fairattn.repair(original.path, rare_rows(1500, 1, 0.2), **goal, settings=[f"model.encoder={bert_folder}"])
    rows = pd.read_csv(result.path / "predictions.csv").query("label == 'abusive'")
    assert (rows.prediction == "abusive").mean() > 0.8
    assert result.test["accuracy"] < result.record["plain"]["accuracy"] - 0.1


def test_natural_has_the_datas_shares_after_rows_were_sampled(bert_folder):
    rows = rare_rows(8000, 0, 0.03)
    settings = [f"model.name={bert_folder}", "data.most_rows={train: 500, validation: 200, test: 600}"]
    for _ in range(2):  # the second start reads the stored splits, and corrects again
        result = fairattn.fit(rows, operating_point="natural", settings=settings, out="run")
        assert result.record["data"]["splits"]["validation"]["classes"]["abusive"] > 20
        assert pd.read_csv("run/predictions.csv").probability_abusive.mean() == pytest.approx(0.03, abs=0.012)
        assert "weak" not in result.record["method"]  # though it flags few rows
        Path("run/result.json").unlink()
        shutil.rmtree("run/checkpoints")


def test_a_label_that_nearly_all_rows_have_is_fitted(bert_folder):
    rows = rare_rows(400, 0, 0.5, found=1)
    random = np.random.default_rng(1)
    rows = rows.assign(insult=(rows.label == "abusive").astype(int), public=(random.random(400) < 0.9).astype(int))
    settings = [f"model.name={bert_folder}"]
    result = fairattn.fit(rows, input="text", target=["insult", "public"], operating_point="natural", settings=settings)
    assert result.predict(rows.text.tolist()).probability_public.mean() == pytest.approx(0.9, abs=0.08)
    assert result.record["labels"]["insult"]["test"]["accuracy"] > 0.85
