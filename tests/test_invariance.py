"""What a class is called, and where a row or a column stands, changes no prediction and no figure."""

import numpy as np
import pandas as pd
import pytest

import fairattn
from tests import tiny
from tests.groups.planted import planted, some

pytestmark = pytest.mark.filterwarnings("ignore::fairattn.FairattnWarning")
NAMES = np.array(["abusive", "normal", "other", "spam"], dtype=object)


def numbers_in(value):
    """Sorted, since classes and groups are listed by name."""
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return sorted(number for part in parts for number in numbers_in(part))
    return [value] if isinstance(value, float) else []


@pytest.mark.parametrize("seed", range(18))
def test_fair_classifier(seed):
    random, classes = np.random.default_rng(seed), 2 + seed % 3
    group_rows, is_discrete, is_even = random.choice([0, 100]), *(random.random(2) < 0.5)
    x, y, attribute = planted(400, seed, link=0.9, classes=classes, width=8)
    x = np.sign(x) if is_discrete else x  # so that rows tie, and some are equal
    rows = np.concatenate([np.flatnonzero(y == code)[: 70 if is_even else None] for code in range(classes)])
    groups = pd.DataFrame({"a": attribute, "b": x[:, 7] > 0}).apply(some, count=group_rows).iloc[rows]
    x, y = x[rows], y[rows]

    def chances(names, rows, columns, group_columns):
        goal = {"operating_point": "recall=0.8", "positive": names[1]} if classes == 2 and seed % 2 else {}
        sensitive = groups.iloc[rows][group_columns] if group_rows else None
        model = fairattn.FairClassifier(**goal).fit(x[rows][:, columns], names[y[rows]], sensitive)
        return pd.DataFrame(model.predict_proba(x[:, columns]), columns=model.classes_)[names].to_numpy()

    first = chances(NAMES[:classes], np.arange(len(y)), np.arange(8), ["a", "b"])
    second = chances(np.roll(NAMES[:classes], 1), random.permutation(len(y)), random.permutation(8), ["b", "a"])
    np.testing.assert_allclose(first, second, atol=2e-3)


@pytest.mark.parametrize("task", ["more rows than the search reads", "several labels"])
def test_fair_classifier_on(task, monkeypatch):
    for module in ("sources", "engine.directions"):
        monkeypatch.setattr(f"fairattn.groups.{module}.MOST_ROWS", 500)
    x, y, _ = planted(1200, 0, link=0.9, width=8)
    x[:, 2:6] += x[:, [6]]  # a main factor
    rows = np.random.default_rng(0).permutation(len(y))
    if task == "several labels":
        y = np.c_[y, np.where(np.arange(len(y)) % 7, x[:, 3] + x[:, 7] > 0, np.nan)]
    other_names = y[:, ::-1] if y.ndim == 2 else 1 - y
    first, second = fairattn.FairClassifier().fit(x, y), fairattn.FairClassifier().fit(x[rows], other_names[rows])
    np.testing.assert_allclose(first.predict_proba(x), second.predict_proba(x)[:, ::-1], atol=2e-3)


@pytest.mark.parametrize("seed", range(6))
def test_audit(seed):
    classes, has_units = 2 + seed % 3, seed % 2
    random, count = np.random.default_rng(seed), 300
    y = random.integers(classes, size=count)
    mine, theirs = (np.where(random.random(count) < 0.7, y, random.integers(classes, size=count)) for _ in range(2))
    groups = pd.DataFrame({"sex": random.choice(["f", "m"], count), "age": random.choice(["old", "young"], count)})
    scores, units = (mine == 1) / 2 + random.random(count) / 2, random.integers(100, size=count)

    def figures(names, rows, columns):
        options = {"positive": names[1], "scores": scores[rows]} if classes == 2 else {}
        options |= {"units": units[rows]} if has_units else {}
        true, predicted, against = (names[codes[rows]] for codes in (y, mine, theirs))
        audit = fairattn.audit(true, predicted, against=against, sensitive=groups.iloc[rows][columns], **options)
        return numbers_in(audit.to_dict())

    first = figures(NAMES[:classes], np.arange(count), ["sex", "age"])
    second = figures(np.roll(NAMES[:classes], 1), random.permutation(count), ["age", "sex"])
    assert len(first) > 50
    np.testing.assert_allclose(first, second, atol=1e-6)


def reviews(count, seed, classes):
    """A tenth of the labels are wrong, so that the engine has something to do."""
    frame = pd.DataFrame(tiny.review_rows(count, 0.8, seed), columns=["text", "code", "region"])
    codes = frame.code ^ (np.random.default_rng(seed).random(count) < 0.1)
    frame["code"] = np.where((classes == 3) & frame.text.str.startswith(("the", "so")), 2, codes)
    return frame.drop_duplicates("text")


def two_tables(frame, classes):
    """Each with its names for the codes. The second has its rows and columns in another order, and one column more."""
    first, second = NAMES[:classes], np.roll(NAMES[:classes], 1)
    shuffled = frame.assign(label=second[frame.code], remark=np.resize(["a", "b", "c"], len(frame)))
    yield frame.assign(label=first[frame.code]).drop(columns="code"), first
    yield shuffled.sample(frac=1, random_state=0)[["remark", "label", "region", "text"]], second


def assert_alike(results, new):
    (first, _), (second, _) = results
    chances = [result.predict(new)[[f"probability_{name}" for name in named]].to_numpy() for result, named in results]
    assert np.ptp(chances[0][:, 0]) > 0.2
    np.testing.assert_allclose(*chances, atol=2e-3)
    assert (first.verdict["outcome"], first.record["shipped"]) == (second.verdict["outcome"], second.record["shipped"])
    for part in ("verdict", "test", "plain", "matched", "operating_point"):
        np.testing.assert_allclose(numbers_in(first.record[part]), numbers_in(second.record[part]), atol=2e-3)
    scores = (numbers_in(result.record["method"]["candidates"]) for result in (first, second))
    np.testing.assert_allclose(*scores, atol=2e-3)


@pytest.fixture(autouse=True)
def _short_training(monkeypatch):
    monkeypatch.setattr("fairattn.pipeline.train_plain.FEWEST_STEPS", 1)


@pytest.mark.parametrize(
    ("classes", "options"),
    [(2, {"operating_point": "recall=0.8"}), (2, {"fine_tune": True}), (3, {"use_groups": 41})],
    ids=["rate", "fine-tuned", "three classes"],
)
def test_fit(classes, options, bert_folder):
    columns = {"input": "text", "target": "label", "sensitive": "region"}
    results = []
    for table, names in two_tables(reviews(500, 0, classes), classes):
        positive = names[1] if "operating_point" in options else None
        changes = [f"model.name={bert_folder}", "train.epochs=1"]
        results.append((fairattn.fit(table, **columns, positive=positive, settings=changes, **options), names))
    assert_alike(results, reviews(50, 1, classes).text.tolist())


def test_repair(bert_folder):
    columns = {"input": "text", "target": "label", "sensitive": "region"}
    rows = reviews(400, 2, 2).rename(columns={"code": "label"})
    original = fairattn.fit(rows, **columns, settings=[f"model.name={bert_folder}"])
    results = []
    for table, names in two_tables(reviews(500, 0, 2), 2):
        changes = {"model": {"encoder": str(bert_folder), "classes": list(names)}}
        goal = {"operating_point": "fpr=0.2", "positive": names[1]}
        results.append((fairattn.repair(original.path, table, **columns, **goal, settings=changes), names))
    assert_alike(results, reviews(50, 1, 2).text.tolist())


def test_two_percent_of_stray_rows_cost_the_others_at_most_two_points_in_fit_and_repair(bert_folder):
    new, options = reviews(1000, 1, 2), {"input": "text", "target": "code"}
    changes = {"model": {"encoder": str(bert_folder)}, "method": {"max_accuracy_loss": None}}

    def accuracies(strays):
        first, later = (
            pd.concat([reviews(1500, seed, 2), reviews(30, seed + 5, 2).assign(code=2)[:strays]], ignore_index=True)
            for seed in (0, 3)
        )
        fitted = fairattn.fit(first, **options, settings=[f"model.name={bert_folder}"])
        repaired = fairattn.repair(fitted.path, later, **options, settings=changes)
        answers = (result.predict(new.text.tolist()).prediction.astype(int) for result in (fitted, repaired))
        return [(predictions.to_numpy() == new.code).mean() for predictions in answers]

    assert accuracies(30) == pytest.approx(accuracies(0), abs=0.02)
