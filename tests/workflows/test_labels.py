"""Several labels to a row, through every way in."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from fairlearn.metrics import equalized_odds_difference
from PIL import Image
from sklearn.metrics import accuracy_score, roc_auc_score

import fairattn
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record
from fairattn.groups.linear import Linear
from fairattn.pipeline.judge.summed_verdict import labels_by_outcome
from tests import tiny
from tests.reports.test_pages import MARKUP, browser, visit  # noqa: F401
from tests.workflows.test_protect import texts  # noqa: F401
from tests.workflows.trainer_script import pictures, trainer

CUES = {"rude": "awful", "diet": "vegan", MARKUP: "plot"}
NAMES = list(CUES)


def posts(count, seed):
    """Each label has its word. The last is rare, and "gay" mostly goes with the first."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.random((count, 3)) < [0.4, 0.3, 0.03], columns=NAMES).astype(int)
    frame["region"] = np.where(random.random(count) < 0.1 + 0.6 * frame.rude, "north", "south")
    frame["text"] = [
        " ".join(
            random.permutation(
                [
                    *random.choice(["the", "film", "was", "very", "so"], 9),
                    *(CUES[n] for n in NAMES if row[n]),
                    *["gay"] * (row.region == "north"),
                ]
            )
        )
        for _, row in frame.iterrows()
    ]
    return frame.assign(diet=frame.diet.mask(np.arange(count) % 7 == 0))


@pytest.fixture(scope="module")
def fitted(texts, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("labels")
    for seed, (name, count) in enumerate({"train": 500, "val": 200, "test": 250}.items()):
        (folder / "posts").mkdir(exist_ok=True)
        posts(count, seed).to_csv(folder / f"posts/{name}.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIRATTN_CACHE", str(folder / "cache"))
        return fit(folder / "posts", texts, out=folder / "run")


def fit(data, texts, *settings, **options):  # noqa: F811
    return fairattn.fit(
        data, target=NAMES, sensitive="region", settings=[f"model.name={texts / 'bert'}", *settings], **options
    )


def columns(table, kind):
    return table[[f"{kind}_{name}" for name in NAMES]].to_numpy()


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_label_is_judged_on_its_own_rows_and_transformers_decides_alike(fitted, cli):
    table, test = pd.read_csv(fitted.path / "predictions.csv"), fitted.path.with_name("posts") / "test.csv"
    for name, entry in fitted.record["labels"].items():
        rows = table.dropna(subset=f"label_{name}")
        assert (entry["test"]["n"], entry["positives"]) == (250 - 36 * (name == "diet"), rows[f"label_{name}"].sum())
        assert entry["test"]["accuracy"] == pytest.approx(
            accuracy_score(rows[f"label_{name}"], rows[f"prediction_{name}"])
        )
        assert entry["test"]["auc"] > 0.95
    assert (fitted.verdict["labels"]["too_rare"], MARKUP in fitted.verdict["text"]) == ([MARKUP], True)
    classify = transformers.pipeline("text-classification", str(fitted.path / "model"), top_k=None)
    scores = pd.DataFrame(
        {each["label"]: each["score"] for each in row} for row in classify(list(pd.read_csv(test).text))
    )
    np.testing.assert_array_equal(scores[NAMES] > 0.5, columns(table, "prediction"))
    assert cli("export", fitted.path, "--out", "exported")[0] == 0
    assert "label of its own" in Path("exported/README.md").read_text()
    for model in (fitted.path, "exported"):
        assert cli("predict", model, test, "--out", "again.csv")[0] == 0
        np.testing.assert_allclose(
            columns(pd.read_csv("again.csv"), "probability"), columns(table, "probability"), atol=5e-3
        )
    np.testing.assert_array_equal(
        columns(fitted.predict(pd.read_csv(test)), "prediction"), columns(table, "prediction")
    )
    evaluated = json.loads(cli("evaluate", fitted.path, test, "--json", "--out", "evaluated.csv")[1])["labels"]
    audited = json.loads(cli("audit", fitted.path / "predictions.csv", "--sensitive", "region", "--json")[1])["labels"]
    for name, entry in fitted.record["labels"].items():
        assert evaluated[name]["equalized_odds"] == audited[name]["equalized_odds"] == entry["test"]["equalized_odds"]
    Path("pairs.txt").write_text("vegan gay")
    swapped = json.loads(
        cli("swap", fitted.path, "the film was so very vegan so the was very", "--words", "pairs.txt", "--json")[1]
    )
    assert (swapped["examples"][0]["class"], swapped["examples"][0]["flipped"]) == ("diet", True)
    assert cli("explain", fitted.path, "so awful vegan")[0] == 0
    assert "several labels" in cli("diagnose", fitted.path)[2]


def test_the_pages_lead_with_one_table_of_labels(fitted, cli, visit, tmp_path):  # noqa: F811
    assert cli("audit", fitted.path / "predictions.csv", "--sensitive", "region", "--html", "audit.html")[0] == 0
    for page in (fitted.path / "report.html", tmp_path / "audit.html"):
        assert visit(page).locator("table").first.locator("td:first-child").all_inner_texts() == NAMES


def test_a_label_that_loses_ships_its_opponents_row_and_the_others_their_own(fitted, texts, monkeypatch):  # noqa: F811
    calls = []

    def first_reversed(plain, *arguments, **options):
        calls.append(-1 if not calls else 2)
        return Linear(calls[-1] * plain.weight, calls[-1] * plain.bias), Record(0, 0.0, ())

    monkeypatch.setattr("fairattn.pipeline.correct.fairer_head", first_reversed)
    result = fit(fitted.path.with_name("posts"), texts, out="run")
    assert (result.verdict["outcome"], result.verdict["labels"]["worse"], result.record["shipped"]) == (
        "worse",
        ["rude"],
        "by label",
    )
    shipped, candidate = (fairattn.load(f"run/{name}").classifier.weight for name in ("model", "candidate"))
    assert shipped[1:].equal(candidate[1:]) and shipped[0] @ candidate[0] < 0
    assert (result.record["labels"]["rude"]["test"]["accuracy"] > 0.9, "rude" in result._repr_html_()) == (True, True)


def test_protection_a_rate_group_labels_and_fine_tuning_hold_for_each_label(fitted, texts):  # noqa: F811
    data = fitted.path.with_name("posts")
    with pytest.raises(fairattn.FairattnError, match="needs at least 30 validation rows of the class '=</td>"):
        fit(data, texts, operating_point="recall=0.9")
    options = {
        "operating_point": "fpr=0.1",
        "use_groups": 60,
        "protect": ["who: gay", "food: vegan"],
        "fine_tune": True,
    }
    record = fit(data, texts, "train.max_steps=4", **options).record
    assert any("'diet' is 'food' or all but" in warning for warning in record["warnings"])
    assert [engine["word_strength"] > 0 for engine in record["method"]["engine"]] == [True, False, True]
    assert all(record["labels"][name]["operating_point"]["interval"][0] < 0.1 for name in NAMES[:2])
    assert (record["group_label_rows"], len(record["method"]["candidates"])) == (60, 3)


def test_repair_keeps_a_multi_label_model_one_whatever_the_order_of_the_columns(fitted, texts):  # noqa: F811
    plain = transformers.AutoModelForSequenceClassification.from_pretrained(fitted.path / "plain")
    plain.config.problem_type, rows = None, posts(700, 7)
    plain.save_pretrained("theirs")
    transformers.AutoTokenizer.from_pretrained(texts / "bert").save_pretrained("theirs")
    options = {"sensitive": "region", "settings": [f"model.encoder={texts / 'bert'}"]}
    result = fairattn.repair("theirs", rows, target=["diet", "rude"], out="repaired", **options)
    assert [entry["test"] and entry["test"]["auc"] > 0.95 for entry in result.record["labels"].values()] == [
        True,
        True,
        None,
    ]
    repaired = transformers.AutoModelForSequenceClassification.from_pretrained("repaired/model")
    assert repaired.config.problem_type == "multi_label_classification"
    assert repaired.classifier.weight[2].equal(plain.classifier.weight[2])
    with pytest.raises(fairattn.FairattnError, match="gives several labels"):
        fairattn.repair(fitted.path, rows, target="rude", **options)


def test_pictures_with_lists_in_their_metadata():
    random, rows = np.random.default_rng(0), [["file_name", "tags"]]
    Path("pictures").mkdir()
    for number, states in enumerate(random.random((240, 3)) < 0.4):
        Image.fromarray((random.integers(90, size=(8, 8, 3)) + 160 * states).astype(np.uint8)).save(
            f"pictures/{number}.png"
        )
        rows.append([f"{number}.png", ";".join(np.array(["red", "green", "blue"])[states])])
    tiny.write_csv(Path("pictures/metadata.csv"), rows)
    settings = [f"model.name={tiny.save_dinov2(Path('dinov2'))}", "data.image_size=28"]
    result = fairattn.fit("pictures", target="tags", settings=settings)
    found = result.predict(
        [Image.fromarray((random.integers(90, size=(8, 8, 3)) + np.array([160, 0, 160])).astype(np.uint8))]
    )
    assert found.filter(like="prediction").iloc[0].to_dict() == {
        "prediction_blue": 1,
        "prediction_green": 0,
        "prediction_red": 1,
    }
    with pytest.raises(fairattn.FairattnError, match="only `fit` and `repair` take"):
        fairattn.train(
            tiny.changed(tiny.image_recipe("pictures"), "data.target=tags", "data.sensitive=[]", "data.positive=null"),
            out="erm",
        )


def test_fair_trainer_corrects_each_label(tmp_path):
    def rows(*arguments):
        return [row | {"labels": [float(row["labels"]), float(row["shade"] == "red")]} for row in pictures(*arguments)]

    data = {"train_dataset": rows(1000, 0.93, 0), "eval_dataset": rows(601, 0.93, 1), "test_dataset": rows(401, 0.5, 2)}
    (fair := trainer(tmp_path, **data)).train()
    fair.save_model()
    saved, test = (
        transformers.AutoModelForImageClassification.from_pretrained(tmp_path),
        pd.DataFrame(data["test_dataset"]),
    )
    right = (saved(torch.stack(list(test.pixel_values))).logits.detach().numpy() > 0) == np.array(list(test.labels))
    assert [entry["test"]["accuracy"] for entry in fair.record["labels"].values()] == pytest.approx(right.mean(0))
    assert (fair.verdict["labels"]["fairer"], saved.config.problem_type) == (["LABEL_0"], "multi_label_classification")
    with pytest.raises(fairattn.FairattnError, match="alignment_weight=0"):
        trainer(tmp_path, model=fairattn.debias(saved), **data).train()


def test_the_estimator_is_one_for_each_label_on_that_labels_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 5))
    y = pd.DataFrame((x[:, :2] + random.normal(0, 0.5, (400, 2)) > 0.3).astype(float), columns=["a", "b"])
    y.loc[:99, "b"] = np.nan
    model = fairattn.FairClassifier().fit(x, y)
    assert (list(model.classes_), model.predict(x).shape) == (["a", "b"], (400, 2))
    alone = fairattn.FairClassifier().fit(x[100:], y.b[100:])
    np.testing.assert_allclose(model.predict_proba(x)[:, 1], alone.predict_proba(x)[:, 1], atol=1e-6)
    with pytest.raises(fairattn.FairattnError, match="'a' has '2'"):
        model.fit(x, y * [2, 1])


def test_an_audits_figures_are_scikit_learns_and_fairlearns_and_a_gate_holds_for_every_label(cli):
    random = np.random.default_rng(0)
    sex, truth = (
        random.choice(["f", "m"], 600),
        pd.DataFrame(random.random((600, 2)) < 0.4, columns=["a", "b"]).astype(int),
    )
    scores = (0.3 * truth + 0.7 * random.random((600, 2))).assign(b=lambda own: own.b - 0.3 * (sex == "f") * truth.b)
    answers = (scores > 0.5).astype(int)
    found = fairattn.audit(truth, answers[["b", "a"]], scores=scores.to_numpy(), sensitive=sex)
    for name, audit in found.labels.items():
        odds = equalized_odds_difference(truth[name], answers[name], sensitive_features=sex)
        assert (audit.auc, audit.equalized_odds_max) == pytest.approx((roc_auc_score(truth[name], scores[name]), odds))
    truth.join(scores.add_suffix("_score")).assign(sex=sex).to_csv("columns.csv", index=False)
    lists = {"label": truth, "prediction": answers}
    pd.DataFrame(
        {key: [";".join(own.columns[row > 0]) for row in own.to_numpy()] for key, own in lists.items()}
    ).assign(sex=sex).to_csv("lists.csv", index=False)
    named = ["columns.csv", "--label", "a", "--label", "b", "--score", "a_score", "--score", "b_score"]
    for arguments in (named, ["lists.csv"]):
        status, output, errors = cli("audit", *arguments, "--sensitive", "sex", "--require", "eop<=0.15", "--json")
        assert (status, "Not met: b: equal_opportunity" in errors, "a: equal" in errors) == (1, True, False)
        odds = [audit["equalized_odds"] for audit in json.loads(output)["labels"].values()]
        assert odds == [audit.equalized_odds for audit in found.labels.values()]
    assert "Give one for each" in cli("audit", *named[:-2], "--sensitive", "sex")[2]


def test_the_summed_verdict_allows_for_the_number_of_labels():
    """No label gains or loses, and each one's interval misses that 5% of the time."""
    random, own, summed = np.random.default_rng(0), [], []
    for _ in range(600):
        gains = [
            {"value": value, "low": value - 0.0196, "high": value + 0.0196} for value in random.normal(0, 0.01, 28)
        ]
        verdicts = {str(n): {"gain_over_matched": gain, "gain_over_plain": gain} for n, gain in enumerate(gains)}
        own.append(any(gain["low"] > 0 or gain["high"] < 0 for gain in gains))
        by_outcome = labels_by_outcome(verdicts, Goal())
        summed.append(bool(by_outcome["fairer"] or by_outcome["worse"]))
    assert (np.mean(own) > 0.6, 0.02 < np.mean(summed) < 0.08) == (True, True)
