"""Runs whose tokens are more than the cache may hold."""

import re
import shutil
from collections import Counter

import pandas as pd
import pytest

import fairattn
from fairattn import FairattnError
from fairattn.pipeline import limits
from fairattn.training.encoding import cache
from fairattn.training.encoding.feed import Feed
from tests import tiny

BOUND = 50_000  # bytes; the training and validation rows take about 100,000


@pytest.fixture
def fit(tmp_path, bert_folder, monkeypatch):
    monkeypatch.setattr(limits, "FEWEST_ROWS", {"train": 40, "validation": 20})
    monkeypatch.setattr("fairattn.pipeline.judge_models.checked_for", lambda *_: [])  # half of such a run's time
    monkeypatch.setenv("FAIRATTN_CACHE_GB", str(BOUND / 1e9))
    data = tiny.write_reviews(tmp_path / "reviews", (220, 60, 53))

    def run(out, *settings, **options):
        settings = [f"model.name={bert_folder}", "train.max_steps=4", *settings]
        return fairattn.fit(data, target="liked", sensitive="region", settings=settings, out=tmp_path / out, **options)

    return run


@pytest.fixture
def reads(monkeypatch):
    """How often each text was handed to a model, apart from the single rows that are measured."""
    counts, prepare = Counter(), Feed.prepare

    def counting(self, rows, seed=None):
        counts.update(self.inputs.get(int(row))[0] for row in rows if len(rows) > 1)
        return prepare(self, rows, seed)

    monkeypatch.setattr(Feed, "prepare", counting)
    return counts


def stored_bytes():
    return sum(path.stat().st_size for path in cache.features_folder().glob("*/tokens.safetensors"))


def predictions(result):
    return pd.concat(map(pd.read_csv, sorted(result.path.glob("predictions*.csv"))))


def left_out(result):
    (message,) = (message for message in result.record["warnings"] if "FAIRATTN_CACHE_GB" in message)
    return message


def test_past_the_bound_a_run_is_one_on_fewer_rows_and_encodes_each_once(fit, reads, tmp_path, monkeypatch):
    result = fit("run")
    train, validation = map(int, re.search(r"(\d+) of the 220 training .* (\d+) of the 59", left_out(result)).groups())
    assert 0.85 * BOUND < stored_bytes() <= BOUND
    assert not any(stage["name"].startswith("encode test") for stage in result.cost["stages"])
    rows = Counter(text for path in tmp_path.glob("reviews/*.csv") for text in pd.read_csv(path).text)
    assert reads & rows == Counter({text: reads[text] for text in rows})
    assert (reads & rows).total() == train + validation + 53

    monkeypatch.delenv("FAIRATTN_CACHE_GB")
    drawn = fit("drawn", f"data.most_rows={{train: {train}, validation: {validation}}}")
    pd.testing.assert_frame_equal(predictions(result), predictions(drawn), atol=2e-6)


@pytest.mark.parametrize("bound", [BOUND, 10**9])
def test_a_resumed_run_has_the_same_rows_whatever_the_bound_is_by_then(bound, fit, monkeypatch):
    monkeypatch.setenv("FAIRATTN_CACHE_GB", str(bound / 1e9))
    straight = fit("straight")
    with tiny.stopping_at("attention-head", 2):
        fit("run")
    shutil.rmtree(cache.features_folder())
    monkeypatch.setenv("FAIRATTN_CACHE_GB", str(0.6 * BOUND / 1e9))
    with pytest.raises(FairattnError, match=r"not encoded, .* Raise it") as refusal:
        fit("run")
    needed = re.search(r"need (\S+) GB", str(refusal.value))[1]
    monkeypatch.setenv("FAIRATTN_CACHE_GB", "1" if bound == BOUND else needed)
    resumed = fit("run")
    assert (resumed.record["resumed_from_step"], resumed.record["warnings"]) == (2, straight.record["warnings"])
    pd.testing.assert_frame_equal(predictions(resumed), predictions(straight), atol=2e-6)


def test_too_small_a_bound_names_the_least_that_does_and_the_one_for_all_rows(fit, reads, tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRATTN_CACHE_GB", "0")
    with pytest.raises(FairattnError, match="too small") as refusal:
        fit("run")
    assert not reads and not (tmp_path / "run").exists()
    _, whole, least = re.findall(r"([\d.]+) GB", str(refusal.value))
    monkeypatch.setenv("FAIRATTN_CACHE_GB", least)
    assert f"FAIRATTN_CACHE_GB={whole}," in left_out(fit("run"))
    monkeypatch.setenv("FAIRATTN_CACHE_GB", whole)
    assert not any("CACHE" in message for message in fit("all").record["warnings"])
    assert stored_bytes() == pytest.approx(float(whole) * 1e9, rel=0.01)


def test_a_full_disk_is_named_before_any_encoding_and_leaves_nothing_behind(fit, reads, tmp_path, monkeypatch):
    full = shutil.disk_usage(tmp_path)._replace(free=BOUND)  # which the training rows alone would fit
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    with pytest.raises(FairattnError, match=r"need [\d.]+ GB, and .* has 0\.00005 GB free"):
        fit("run")
    assert not reads and not cache.entries() and not (tmp_path / "run").exists()


def test_fine_tuning_shares_the_bound_with_the_heads_and_rows_with_groups_are_kept(fit):
    result = fit("run", "model.freeze=1", fine_tune=True, use_groups=12)
    assert sum(entry["title"].endswith(("train", "validation")) for entry in cache.entries()) == 4
    assert (result.record["group_label_rows"], result.test["n"]) == (12, 53)
    assert left_out(result) and stored_bytes() <= BOUND


def test_a_repair_keeps_all_rows_and_its_encoder_reads_each_once(fit, bert_folder, tmp_path, monkeypatch, reads):
    original, settings = tiny.model("bert", 2), [f"model.encoder={bert_folder}", "model.classes=[0,1]"]

    def repair(out):
        reads.clear()
        options = {"target": "liked", "sensitive": "region", "tokenizer": str(bert_folder), "settings": settings}
        return fairattn.repair(original, tmp_path / "reviews", out=tmp_path / out, **options), reads.total()

    bounded, count = repair("bounded")
    assert 0 < stored_bytes() <= BOUND
    monkeypatch.setenv("FAIRATTN_CACHE", str(tmp_path / "empty"))
    monkeypatch.delenv("FAIRATTN_CACHE_GB")
    free, wanted = repair("free")
    assert count == wanted
    pd.testing.assert_frame_equal(predictions(bounded), predictions(free), atol=5e-3)
