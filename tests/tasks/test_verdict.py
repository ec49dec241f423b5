import numpy as np
import pytest

from benchmarks.fit import planted_verdict
from benchmarks.record import stored
from benchmarks.suite_tables import share_gained_by_labels
from fairattn.reports.verdict import SHARE_GAINED_BY_LABELS
from fairattn.tasks.verdict import verdict

LABELS, GROUPS = np.arange(4000) % 2, np.arange(4000) // 2 % 2
IS_WEAK = (LABELS == 1) & (GROUPS == 1)


def model(weak_rate, seed, rate=0.9):
    """Right at `rate`, and in one cell at `weak_rate`."""
    is_right = np.random.default_rng(seed).random(len(LABELS)) < np.where(IS_WEAK, weak_rate, rate)
    return np.where(is_right, LABELS, 1 - LABELS)


@pytest.mark.parametrize(
    ("ours", "theirs", "outcome", "advice"),
    [(0.7, 0.5, "fairer", "ship it"), (0.5, 0.7, "worse", "ship the plain"), (0.6, 0.6, "no_difference", "settle it")],
)
def test_the_outcome_follows_the_worst_group_and_the_text_has_its_figures(ours, theirs, outcome, advice):
    first, second = model(ours, 0), model(theirs, 1)
    found = verdict(LABELS, GROUPS, first, second, 2)
    gain = (first == LABELS)[IS_WEAK].mean() - (second == LABELS)[IS_WEAK].mean()
    assert (found["outcome"], advice in found["text"], found["text"].count(". ")) == (outcome, True, 1)
    assert found["worst_group_gain"]["value"] == pytest.approx(gain)
    assert f"{(first == LABELS)[IS_WEAK].mean():.1%}" in found["text"]
    assert f"{(second == LABELS).mean():.1%}" in found["text"]


@pytest.mark.parametrize("groups", [-np.ones_like(GROUPS), np.zeros_like(GROUPS)])
def test_without_two_groups_nothing_is_claimed(groups):
    found = verdict(LABELS, groups, model(0.9, 0), model(0.2, 1), 2)
    assert (found["outcome"], found["worst_group_gain"]) == ("unverified", None)


def test_the_rows_that_it_asks_for_would_settle_it():
    ours, theirs, few = model(0.66, 0), model(0.6, 1), np.arange(600)
    found = verdict(LABELS[few], GROUPS[few], ours[few], theirs[few], 2)
    assert (found["outcome"], found["worst_group_gain"]["value"] > 0.02) == ("no_difference", True)
    draws = (np.random.default_rng(seed).choice(few, found["rows_to_settle"]) for seed in range(20))
    outcomes = [verdict(LABELS[rows], GROUPS[rows], ours[rows], theirs[rows], 2)["outcome"] for rows in draws]
    assert outcomes.count("fairer") >= 13  # the aim is four in five


@pytest.mark.parametrize("seed", range(2))
def test_a_planted_shortcut_is_mended_and_none_is_made_up(seed):
    assert (planted_verdict(seed, 0.95), planted_verdict(seed, 0.5)) == ("fairer", "no_difference")


def test_the_gain_that_a_run_expects_from_labels_is_the_suites():
    assert round(share_gained_by_labels(stored("suite")), 1) == SHARE_GAINED_BY_LABELS
