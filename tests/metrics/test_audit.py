import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn import metrics as fairlearn
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest
from sklearn.metrics import accuracy_score, recall_score

from fairattn import FairattnError, FairattnWarning, audit


def sample(seed, classes, groups, rows=400):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    return (
        y,
        np.where(random.random(rows) < 0.6, y, random.integers(classes, size=rows)),
        random.integers(groups, size=rows),
    )


@pytest.mark.parametrize(("seed", "classes", "groups"), [(0, 2, 2), (1, 2, 5), (2, 3, 2), (3, 4, 3), (4, 2, 3)])
def test_it_equals_fairlearn(seed, classes, groups):
    y, p, s = sample(seed, classes, groups)
    if seed == 4:
        s = pd.DataFrame({"first": s, "second": np.arange(len(s)) % 2})
    result = audit(y, p, sensitive=s)

    def largest(function, **options):
        positives = [1] if classes == 2 else range(classes)
        return max(function(1 * (y == c), 1 * (p == c), sensitive_features=s, **options) for c in positives)

    cells = fairlearn.MetricFrame(
        metrics=accuracy_score, y_true=y, y_pred=p, sensitive_features=pd.DataFrame(s).rename(columns=str).assign(y=y)
    )
    assert result.accuracy == accuracy_score(y, p)
    assert result.worst_group_accuracy == pytest.approx(cells.group_min())
    assert result.worst_class_accuracy == pytest.approx(min((p[y == c] == c).mean() for c in range(classes)))
    assert result.demographic_parity == pytest.approx(largest(fairlearn.demographic_parity_difference))
    assert result.equal_opportunity == pytest.approx(largest(fairlearn.equal_opportunity_difference))
    assert result.equalized_odds == pytest.approx(largest(fairlearn.equalized_odds_difference, agg="mean"))
    assert result.equalized_odds_max == pytest.approx(largest(fairlearn.equalized_odds_difference))
    assert sum(group.n for group in result.groups) == result.n == 400
    exact = binomtest(int((y == p).sum()), 400).proportion_ci(method="exact")
    assert result.intervals["accuracy"] == pytest.approx((exact.low, exact.high))


@pytest.mark.parametrize(
    ("shares", "true_rates", "false_rates"),
    [
        ([0.5, 0.5], [0.8, 0.8], [0.2, 0.2]),  # every gap is 0
        ([0.3, 0.3, 0.3, 0.1], [0.7] * 4, [0.3] * 4),
        ([0.9, 0.1], [0.9, 0.5], [0.05, 0.2]),
    ],
)
def test_intervals_cover_the_truth_and_are_of_use(shares, true_rates, false_rates):
    random, true_rates, false_rates = np.random.default_rng(0), np.array(true_rates), np.array(false_rates)
    truth = {
        "worst_class_accuracy": min(shares @ true_rates, 1 - shares @ false_rates),
        "worst_group_accuracy": min(true_rates.min(), 1 - false_rates.max()),
        "demographic_parity": np.ptp(true_rates + false_rates) / 2,
        "equal_opportunity": np.ptp(true_rates),
        "equalized_odds": (np.ptp(true_rates) + np.ptp(false_rates)) / 2,
        "equalized_odds_max": max(np.ptp(true_rates), np.ptp(false_rates)),
    }
    found = []
    for _ in range(500):
        s, y = random.choice(len(shares), 300, p=shares), random.integers(2, size=300)
        found.append(audit(y, random.random(300) < np.where(y, true_rates[s], false_rates[s]), sensitive=s).intervals)
    for name, value in truth.items():
        low, high = np.array([intervals[name] for intervals in found]).T
        assert np.mean((low <= value) & (value <= high)) >= 0.95, name
        assert np.mean(high - low) < 0.85, name


def test_the_accuracys_interval_covers_every_true_rate():
    """Summed over all outcomes, because its coverage is so near 95% that a simulation could not tell."""
    outcomes = np.arange(61)
    low, high = np.array(
        [audit(np.ones(60), np.arange(60) < hits, sensitive=None).intervals["accuracy"] for hits in outcomes]
    ).T
    for rate in np.linspace(0.005, 0.995, 199):
        assert binom.pmf(outcomes, 60, rate)[(low <= rate) & (rate <= high)].sum() >= 0.95


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.sampled_from("abc")), min_size=1, max_size=40),
    st.randoms(),
)
def test_figures_lie_in_their_intervals_and_ignore_the_order_of_rows(rows, random):
    rows = [*rows, (0, 0, "a"), (1, 1, "a")]
    y, p, s = zip(*rows, strict=True)
    result = audit(y, p, sensitive=s)
    for name, interval in result.intervals.items():
        value = getattr(result, name)
        assert value is None if interval is None else 0 <= interval[0] <= value <= interval[1] <= 1
    random.shuffle(rows)
    y, p, s = zip(*rows, strict=True)
    assert audit(y, p, sensitive=s) == result


def test_a_rate_without_cases_is_undefined_not_zero():
    with pytest.warns(FairattnWarning, match="no rows in 'b'"):
        result = audit([1, 1, 0, 0, 0], [1, 0, 0, 1, 0], sensitive=list("aaabb"))
    assert (result.equal_opportunity, result.equalized_odds, result.intervals["equalized_odds"]) == (None, None, None)
    assert result.groups[1].true_positive_rate is None
    assert result.demographic_parity == pytest.approx(1 / 2 - 1 / 3)
    assert result.worst_group_accuracy == 0.5


def test_every_form_of_input_gives_the_same_result():
    y, p, s = sample(0, 2, 2)
    wanted = audit(y, p, sensitive=s)
    assert audit(torch.tensor(y), p.astype(bool), sensitive=pd.Series(s, index=s)) == wanted
    assert audit(y.astype(float).tolist(), p[:, None], sensitive=torch.tensor(s)) == wanted
    words = np.array(["no", "yes"])
    assert audit(words[y], words[p], sensitive=s, positive="yes").equal_opportunity == wanted.equal_opportunity
    assert audit(y, p, sensitive=s, positive=0).equal_opportunity != wanted.equal_opportunity
    assert audit(y, p, sensitive={"a": s, "b": s[::-1]}).groups[1].name == "a=0, b=1"
    assert audit(y, p, sensitive=None).worst_group_accuracy is None
    with pytest.raises(dataclasses.FrozenInstanceError):
        wanted.accuracy = 1


def test_missing_values_are_counted_and_never_a_group():
    with pytest.warns(FairattnWarning) as caught:
        result = audit([1, 0, 1, None, 0, 1], [1, 0, 0, 1, 0, 1], sensitive=["NA", "b", float("nan"), "b", "", "b"])
    assert (result.n, result.n_without_label, result.n_without_group) == (5, 1, 2)
    assert [group.name for group in result.groups] == ["NA", "b"]
    assert any("Tiny groups" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("y", "p", "s", "message"),
    [
        ([0, 1], [0], [0, 1], "2 labels and 1 predictions"),
        ([0, 1], [0, 1], [0], "1 sensitive"),
        ([], [], [], "nothing to audit"),
        ([0, 1], [0.2, 0.9], [0, 1], "threshold"),
        ([0, 1], [[0.2, 0.8], [0.9, 0.1]], [0, 1], "argmax"),
        (["no", "yes"], [0, 1], [0, 1], "share no class"),
        (["no", "yes"], ["no", "no"], [0, 1], "positive="),
        ([1, 2], [1, 2], [0, 1], "positive="),
        ([0, 1] * 50, [0, 1] * 50, list(range(100)), "looks like an ID"),
    ],
)
def test_bad_input_is_named(y, p, s, message):
    with pytest.raises(FairattnError, match=message):
        audit(y, p, sensitive=s)


def test_bias_in_bios_figures_against_scikit_learn():
    random = np.random.default_rng(0)
    truth, sex = random.integers(5, size=3000), random.choice(["f", "m"], 3000)
    guess = np.where(
        random.random(3000) < 0.5 + 0.1 * np.where(sex == "m", truth, 1.5), truth, random.integers(5, size=3000)
    )
    found = audit(truth, guess, sensitive=sex)
    gaps = np.subtract(*(recall_score(truth[sex == s], guess[sex == s], average=None) for s in "mf"))
    assert [gap.gap * (1 if gap.highest == "m" else -1) for gap in found.tpr_gaps] == pytest.approx(gaps)
    assert found.tpr_gap_rms == pytest.approx(np.sqrt(np.mean(gaps**2)))
    assert found.accuracy_gap == pytest.approx(
        np.mean((truth == guess)[sex == "m"]) - np.mean((truth == guess)[sex == "f"])
    )
    low, high = found.intervals["tpr_gap_rms"]
    assert 0 < low < np.sqrt(np.mean((0.08 * (np.arange(5) - 1.5)) ** 2)) < high


def test_a_class_that_one_group_lacks_has_no_gap():
    found = audit(list("aabbc"), list("abbbc"), sensitive=list("fmfmf"))
    assert [(gap.label, gap.gap, gap.highest) for gap in found.tpr_gaps[:1]] == [("a", 1, "f")]
    assert (len(found.tpr_gaps), found.tpr_gap_rms) == (2, pytest.approx(0.5**0.5))
