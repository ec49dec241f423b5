import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.audit.false_alarms import intervals, miss_rates, power
from fairattn.metrics.audit import audit_quietly
from fairattn.metrics.uncertainty.paired import ALL_FIGURES, paired_differences


@settings(max_examples=40, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 6), st.sampled_from([3, 12, 300]))
def test_values_are_differences_of_audits_and_swapping_the_models_mirrors_them(seed, classes, groups, rows):
    random, positive = np.random.default_rng(seed), 1 if classes == 2 else None
    (y, first, second), s = random.integers(classes, size=(3, rows)), random.integers(-1, groups, size=rows)
    named = np.where(s < 0, None, s)
    audits = [audit_quietly(y, p, sensitive=named, known_classes=range(classes)) for p in (first, second)]
    found, mirrored = (
        paired_differences(y, s, {0: mine}, {0: theirs}, classes, positive, figures=ALL_FIGURES)
        for mine, theirs in ((first, second), (second, first))
    )
    for name, difference in found.items():
        mine, theirs = (getattr(audit, name) for audit in audits)
        if mine is None:
            assert difference is None
            continue
        assert difference.value == pytest.approx(mine - theirs)
        assert -1 <= difference.low <= difference.value <= difference.high <= 1
        assert (difference.low, difference.high) == pytest.approx((-mirrored[name].high, -mirrored[name].low))


@pytest.mark.parametrize(("models", "groups", "cells"), [("25% against 8%", 16, "20"), ("40% against 1%", 8, "mixed")])
def test_a_weaker_model_raises_no_false_alarm_in_many_groups(models, groups, cells):
    misses = miss_rates(models, groups, cells, 80)
    assert misses.pop("accuracy") <= 0.125  # 80 draws of a 5% chance
    assert max(misses.values()) <= 0.075


def test_a_gain_in_a_cell_of_50_rows_is_found():
    assert min(power(0.4, 40).values()) >= 0.95


def test_pairing_narrows_the_interval():
    cells, errors = np.full((2, 2), 500), np.array([[0.1, 0.4], [0.1, 0.1]])
    apart, alike = (np.ptp(intervals(cells, errors, errors, shared, 5)[1:], axis=0).mean(0) for shared in (0, 0.98))
    assert (alike < apart / 2).all()


def simulate(random, gain):
    y, s, difficulty = random.integers(2, size=500), random.integers(2, size=500), random.random(500)

    def runs(skill):
        # Seeds differ in skill, and both methods find the same rows hard.
        chances = (skill + random.normal(0, 0.02) - 0.2 * (s & y) + random.normal(0, 0.05, 500) for _ in range(3))
        return {seed: np.where(difficulty < chance, y, 1 - y) for seed, chance in enumerate(chances)}

    return paired_differences(y, s, runs(0.7 + gain), runs(0.7), 2, 1)


def test_the_interval_covers_the_true_difference_and_sees_a_real_one():
    random = np.random.default_rng(0)
    equal, better = ([simulate(random, gain) for _ in range(count)] for gain, count in ((0, 100), (0.15, 20)))
    for name in ("accuracy", "worst_group_accuracy", "equalized_odds"):
        assert np.mean([found[name].within_noise for found in equal]) >= 0.92, name  # 100 trials of a 95% chance
    assert np.mean([found["accuracy"].low > 0 for found in better]) > 0.9
