import re
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairattn
from fairattn import FairattnError, FairattnWarning
from fairattn.data.config import MostRows
from fairattn.data.inputs import Items
from fairattn.data.splits.drawing import with_most_rows
from fairattn.data.splits.parts import SPLITS, Split, Splits
from fairattn.pipeline import limits
from fairattn.pipeline.limits import Work
from fairattn.runs.result import read_result
from fairattn.support.clock import seconds_in, written
from fairattn.training.encoding import precision
from fairattn.training.encoding.pace import Pace, Probe
from tests import tiny

PACE = Pace(0.004, 0.008, True, 30)


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("10m", 600), ("1h30m", 5400), (" 1.5 Hours", 5400)])
def test_times_are_read_and_written(text, seconds):
    assert seconds_in(text) == seconds_in(written(seconds)) == seconds


@pytest.mark.parametrize("limit", ["10", "soon", "-5m", "0s", "10ms", -1])
def test_a_time_that_could_mean_anything_is_refused_before_the_data_are_read(limit, tmp_path):
    with pytest.raises(FairattnError, match="time_limit"):
        fairattn.fit(tiny.write_reviews(tmp_path / "reviews"), target="liked", time_limit=limit)


def splits_of(labels, groups=None):
    rows = len(labels)
    split = Split(Items([(str(n),) for n in range(rows)], "text"), np.arange(rows), labels, groups or {})
    return Splits(split, split, split, ("a", "b", "c"), None, {})


def test_rare_classes_keep_their_rows_and_test_rows_keep_their_shares():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [7000, 2960, 40]))
    found = with_most_rows(splits_of(labels), MostRows(train=1000, validation=1000, test=1000), 0)
    counts = {name: np.bincount(split.labels) for name, split in found.items()}
    assert [own.sum() for own in counts.values()] == [1000] * 3
    assert [own[2] for own in counts.values()] == [40, 30, 4]
    assert np.abs(counts["test"] - [700, 296, 4]).max() <= 1
    assert counts["train"][0] / counts["train"][1] == pytest.approx(7000 / 2960, rel=0.01)
    assert list(found.dropped.values()) == [9000] * 3
    assert [found.test.inputs.get(n)[0] for n in range(3)] == list(map(str, found.test.ids[:3]))


def test_no_label_vanishes_and_groups_decide_nothing_unless_asked():
    labels = np.zeros((500, 3), int)
    labels[:3, :2], labels[100:300, 2] = 1, 1  # the second is only ever beside the first
    groups = {"sex": np.array([None] * 490 + ["f"] * 10)}
    most = MostRows(train=40, test=8)
    plain, found = (with_most_rows(splits_of(labels, own), most, 0) for own in (None, groups))
    assert plain.test.labels.any(0).all()
    assert np.array_equal(plain.train.ids, found.train.ids)
    asked = with_most_rows(splits_of(labels, groups), most.model_copy(update={"keep_groups": True}), 0)
    assert set(range(490, 500)) <= set(asked.train.ids)
    assert np.array_equal(asked.test.ids, plain.test.ids)


@given(st.integers(60, 4000), st.lists(st.integers(2, 10**6), min_size=3, max_size=3), st.sampled_from([1, 28]))
def test_a_plan_fills_its_limit_and_a_longer_one_has_no_fewer_training_rows(limit, sizes, labels):
    work, rows = Work(PACE, labels, False, False), dict(zip(SPLITS, sizes, strict=True))
    short, long = (work.rows_within(own, 10, rows, set()) for own in (limit, 2 * limit))
    planned = 10 + work.seconds(short) / (1 - work.training_share)
    assert planned <= limit
    assert short == rows or planned > 0.99 * limit
    assert short["train"] <= long["train"] <= rows["train"]


@pytest.mark.parametrize("pace", [PACE, replace(PACE, exact=0.5)])
def test_a_limit_that_is_too_short_names_one_that_does(pace):
    work, rows = Work(pace, 1, False, False), dict.fromkeys(SPLITS, 10_000)
    with pytest.raises(FairattnError, match="too short") as refusal:
        work.rows_within(20, 15, rows, set())
    assert work.rows_within(seconds_in(str(refusal.value).split()[-3]), 15, rows, set())["test"] >= 1000


@pytest.fixture
def slow_fit(tmp_path, bert_folder, monkeypatch):
    """As if a row took ten seconds, so that the real clock hardly counts."""
    real = Probe.pace
    monkeypatch.setattr(Probe, "pace", lambda *own: replace(real(own[0], 0), quick=10, exact=10, tokens=0))
    monkeypatch.setattr(limits, "FEWEST_ROWS", dict.fromkeys(SPLITS, 30))
    data = tiny.write_reviews(tmp_path / "reviews", (400, 100, 100))
    return ["fit", data, f"model.name={bert_folder}", "--target", "liked", "--out", tmp_path / "run"]


def test_a_limited_run_names_what_it_left_out_and_resumes_with_the_same_rows(
    slow_fit, cli, tmp_path, monkeypatch, capsys
):
    with tiny.stopping_at("attention-head", 3):
        fairattn.fit(slow_fit[1], target="liked", settings=slow_fit[2:3], time_limit="1h", out=slow_fit[-1])
    kept, whole = map(int, re.findall(r"(\d+) of (\d+) train rows", capsys.readouterr().err)[0])
    planned = (tmp_path / "run/recipe.yaml").read_text()
    monkeypatch.setattr(limits, "BESIDE_ENCODING", 0.3)  # the machine is slower now
    status, _, said = cli(*slow_fit, "--time-limit", "1h")
    assert status == 0, said
    record = read_result(tmp_path / "run").record
    rows = {name: own["rows"] for name, own in record["data"]["splits"].items()}
    assert (tmp_path / "run/recipe.yaml").read_text() == planned
    assert kept == rows["train"]
    assert 250 < sum(rows.values()) < 290
    assert record["resumed_from_step"] == 3
    assert any(f"{whole - kept} train rows" in own and "test rows" in own for own in record["warnings"])
    assert len(pd.read_csv(tmp_path / "run/predictions.csv")) == rows["test"] < 100
    assert "already finished" in cli(*slow_fit, "--time-limit", "60m")[2]
    assert "time_limit" in cli(*slow_fit, "--time-limit", "2h")[2]
    assert cli("evaluate", tmp_path / "run", slow_fit[1], "--out", tmp_path / "all.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "all.csv")) == 100


def test_too_short_a_limit_leaves_nothing_behind(slow_fit, cli, tmp_path):
    status, _, said = cli(*slow_fit, "--time-limit", "1m")
    assert (status, "or more" in said) == (2, True)
    assert not list(tmp_path.glob("cache/features/*/"))
    assert not (tmp_path / "run/recipe.yaml").exists()


def test_training_ends_when_the_time_is_up(slow_fit, tmp_path, bert_folder, monkeypatch):
    monkeypatch.setattr(limits, "began", lambda: time.monotonic() - 10**6)
    monkeypatch.setattr("fairattn.training.session.FEWEST_SECONDS_TO_TRAIN", 1e-9)
    settings = {"model": {"name": str(bert_folder)}, "data": {"most_rows": dict.fromkeys(SPLITS, 400)}}
    with pytest.warns(FairattnWarning, match="training ended early"):
        result = fairattn.fit(slow_fit[1], target="liked", settings=settings, time_limit=600)
    assert [entry["step"] for entry in result.record["history"]] == [1]


def test_the_expected_time_comes_before_the_encoding_and_only_if_there_is_any(slow_fit, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "FEWEST_OPERATIONS", 0)
    said = cli(*slow_fit)[2]
    assert re.search(r"will take about 2h\d?m?\.", said).end() < said.index("train: encoding")
    assert "will take" not in cli(*slow_fit[:-1], tmp_path / "warm")[2]
