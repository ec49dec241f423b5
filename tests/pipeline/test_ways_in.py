"""`fit`, `repair`, FairTrainer and FairClassifier are one pipeline."""

import inspect
import shutil
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import transformers
from sklearn.metrics import roc_auc_score

import fairattn
from fairattn.groups.engine.head import fairer_head
from fairattn.groups.heads import weighted_head
from fairattn.groups.targets import joined, targets_in
from fairattn.groups.windows import Windows
from fairattn.pipeline.correct import correct
from fairattn.pipeline.find_directions import Sample, find_directions
from fairattn.support.files import content_digest
from tests import tiny
from tests.groups.planted import planted

DRIVERS = ("pipeline.correct_models", "workflows.trainer.correction", "workflows.estimator")


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairattn.pipeline.train_plain.FEWEST_STEPS", 1)


def arrays(count, seed, labels):
    """The cluster may be the task. A second label is a common one that goes with the factors, and a third is rare."""
    x, y, _ = planted(count, seed, link=0.93, core=1.2, width=16)
    others = x[:, 5] + x[:, 6] + np.random.default_rng(seed).normal(size=count) > 0, np.arange(count) % 60 == 0
    return Sample(x, np.column_stack([y, *others]).astype(int) if labels else y)


def reviews(count, seed):
    frame = pd.DataFrame(tiny.review_rows(count, 0.8, seed), columns=["text", "liked", "region"])
    return frame.assign(plot=frame.text.str.contains("plot").astype(int), north=(frame.region == "north").astype(int))


@pytest.mark.parametrize("labels", [False, True], ids=["classes", "labels"])
def test_the_same_arrays_give_the_same_last_layer_and_one_warning(labels, bert_folder, monkeypatch, recwarn):
    warnings.simplefilter("always")
    train, validation = arrays(1500, 0, labels), arrays(900, 1, labels)
    targets = targets_in(train.labels)
    plain = joined(targets, [weighted_head(train.features, each.classes(train.labels), None, 2) for each in targets])
    directions = find_directions(train, validation, "abc" if labels else "ab", 0)

    def handed(layer, _, __, goal, *___):
        """Each way in keeps its own goal, its way of storing a layer, and all that follows."""
        held_out = Windows.single(validation.features)
        layer = replace(layer, weights=plain, held_out=held_out, reading=None, cross_validated=())
        return correct(layer, directions, validation.labels, goal)

    for module in DRIVERS:
        monkeypatch.setattr(f"fairattn.{module}.correct", handed)
    monkeypatch.setattr("fairattn.pipeline.train_plain.can_take_attention_head", lambda model: False)
    columns = ["liked", "plot", "north"] if labels else "liked"
    rows = {name: reviews(120, seed) for seed, name in enumerate(("train", "validation", "test"))}
    options = {"input": "text", "target": columns}
    fitted = fairattn.fit(rows, settings=[f"model.name={bert_folder}"], out="run", **options)
    shutil.copytree("run/plain", "original")
    settings = {"model": {"encoder": str(bert_folder)}, "method": {"max_accuracy_loss": None}}
    repaired = fairattn.repair("original", rows, settings=settings, **options)

    tokenizer = transformers.AutoTokenizer.from_pretrained(bert_folder)
    datasets = {
        f"{name}_dataset": [
            {**tokenizer(row.text), "labels": row[columns].to_numpy(np.float32) if labels else row.liked}
            for _, row in rows[split].iterrows()
        ]
        for name, split in (("train", "train"), ("eval", "validation"))
    }
    arguments = transformers.TrainingArguments("trained", use_cpu=True, max_steps=1, save_strategy="no")
    trainer = fairattn.FairTrainer(
        tiny.model("bert", len(plain.bias)), arguments, processing_class=tokenizer, **datasets
    )
    trainer.train()
    estimator = fairattn.FairClassifier().fit(validation.features, validation.labels)

    wanted = np.c_[estimator.coef_, estimator.intercept_]
    for model in (fitted.model, repaired.model, trainer.model):
        layer = np.c_[model.classifier.weight.detach(), model.classifier.bias.detach()]
        np.testing.assert_allclose(layer if labels else np.diff(layer, axis=0), wanted, atol=1e-5)
    before = plain.weight[0] if labels else np.diff(plain.weight, axis=0)[0]
    assert np.corrcoef(before, wanted[0, :-1])[0, 1] < 0.95
    said = [str(each.message) for each in recwarn if "the task itself" in str(each.message)]
    assert (len(said), all("30 rows" in message for message in said)) == (4, True)
    for message, result in zip(said, (fitted, repaired, trainer), strict=False):
        assert message in result.record["warnings"]


def test_the_estimator_gives_a_rare_label_only_its_threshold_and_guards_the_others_auc():
    def drawn(count, seed):
        """The first label follows the largest factor a little, which is no shortcut."""
        random = np.random.default_rng(seed)
        factor, signal = random.normal(size=(2, count, 1))
        x = np.c_[factor + 0.3 * random.normal(size=(count, 8)), signal, random.normal(size=(count, 7))]
        common = (0.5 * factor + 1.5 * signal)[:, 0] + random.logistic(size=count) > 0
        return x, np.c_[common, np.arange(count) < 15].astype(int)

    (x, y), (new, truth) = drawn(3000, 0), drawn(20_000, 1)
    model, alone = fairattn.FairClassifier().fit(x, y), fairattn.FairClassifier().fit(x, y[:, 0])
    plain = weighted_head(x, y[:, 0], None, 2)(new)[:, 1]
    scores = plain, model.decision_function(new)[:, 0], alone.decision_function(new)
    regression, guarded, unguarded = (roc_auc_score(truth[:, 0], each) for each in scores)
    assert (regression - unguarded > 0.005, regression - guarded < 0.003) == (True, True)
    rare = model.estimators_[1]
    assert (rare.record_.factors, rare.record_.shortcut_strengths, len(rare.groups_.ids)) == (0, (), 3000)
    np.testing.assert_allclose(rare.decision_function(new), model.decision_function(new)[:, 1])


def test_the_engine_is_six_calls_from_fit(bert_folder, monkeypatch):
    depths = []

    def counted(*arguments, **options):
        depths.append([frame.function for frame in inspect.stack(0)].index("fit"))
        return fairer_head(*arguments, **options)

    monkeypatch.setattr("fairattn.pipeline.correct.fairer_head", counted)
    fairattn.fit(reviews(150, 0)[["text", "liked"]], target="liked", settings=[f"model.name={bert_folder}"])
    assert 0 < max(depths) <= 6


class Killed(BaseException):
    pass


def test_a_fit_that_is_killed_in_each_step_in_turn_ends_with_the_same_models(bert_folder, monkeypatch):
    """Each is killed inside its work, at the function that is named for it."""
    steps = {
        "begin": "runs.lifecycle.store_splits",
        "encode": "training.encoding.feed.Feed._prepare_for",
        "find_directions": "pipeline.find_directions.main_factors",
        "linear head": "pipeline.train_plain.set_last_layer",
        "attention head": "training.loop.Loop._validate",
        "fine-tuning": "pipeline.train_plain._fine_tuned",
        "correct": "pipeline.correct.matched_head",
        "judge": "pipeline.judge.judge.verdict",
        "save, models": "pipeline.save.write_model",
        "save, the rest": "pipeline.save.record_seen_rows",
        "finish": "runs.lifecycle.write_json",
        "report": "workflows.fit.write_report",
    }
    data = tiny.write_csv(Path("rows.csv"), [["text", "liked", "region"], *tiny.review_rows(300, 0.8, 0)])
    settings = [f"model.name={bert_folder}", "train.epochs=1"]

    def fit(out):
        return fairattn.fit(data, target="liked", sensitive="region", fine_tune=True, settings=settings, out=out)

    for function in steps.values():
        with mock.patch(f"fairattn.{function}", side_effect=Killed), pytest.raises(Killed):
            fit("run")
    resumed = fit("run")
    monkeypatch.setenv("FAIRATTN_CACHE", "another-cache")
    whole = fit("whole")
    assert resumed.verdict == whole.verdict
    for name in ("model", "plain"):
        assert content_digest([resumed.path / name]) == content_digest([whole.path / name])
    assert Path("run/predictions.csv").read_bytes() == Path("whole/predictions.csv").read_bytes()
    assert Path("run/report.html").is_file()
