import numpy as np
import pytest

from fairattn.metrics.audit import audit_quietly
from fairattn.metrics.paired import FIGURES, paired_differences, weighted_figures


@pytest.mark.parametrize(("classes", "positive"), [(2, 1), (3, None)])
def test_weighted_figures_equal_the_audit_of_repeated_rows(classes, positive):
    random = np.random.default_rng(0)
    y, p, s, weights = (random.integers(limit, size=300) for limit in (classes, classes, 3, 4))
    s[:20] = -1
    groups = [None if group < 0 else group for group in np.repeat(s, weights)]
    wanted = audit_quietly(np.repeat(y, weights), np.repeat(p, weights), sensitive=groups)
    found = weighted_figures(weights[None].astype(float), y, p, s, classes, positive)[0]
    assert found == pytest.approx([getattr(wanted, name) for name in FIGURES])


def simulate(random, gain):
    y, s, difficulty = random.integers(2, size=500), random.integers(2, size=500), random.random(500)

    def runs(skill):
        # Seeds differ in skill, and both methods find the same rows hard.
        chances = (skill + random.normal(0, 0.02) - 0.2 * (s & y) + random.normal(0, 0.05, 500) for _ in range(3))
        return {seed: np.where(difficulty < chance, y, 1 - y) for seed, chance in enumerate(chances)}

    return paired_differences(y, s, runs(0.7 + gain), runs(0.7), 2, 1, resamples=100)


def test_the_interval_covers_the_true_difference_and_sees_a_real_one():
    random = np.random.default_rng(0)
    equal, better = ([simulate(random, gain) for _ in range(count)] for gain, count in ((0, 150), (0.15, 30)))
    for name in ("accuracy", "worst_group_accuracy", "equalized_odds"):
        assert np.mean([found[name].within_noise for found in equal]) >= 0.92, name  # 150 trials of a 95% chance
    assert np.mean([found["accuracy"].low > 0 for found in better]) > 0.9
