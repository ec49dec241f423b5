import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from scipy.stats import binomtest, norm
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_score, roc_auc_score

from fairattn import FairattnError, FairattnWarning, audit
from fairattn.metrics.scores import area, area_difference
from fairattn.metrics.uncertainty.paired import ALL_FIGURES


def sample(seed, rows=600, digits=8):
    random = np.random.default_rng(seed)
    y, s = random.integers(2, size=rows), random.integers(3, size=rows)
    return y, norm.cdf(random.normal(y + 0.4 * s - 1)).round(digits), s


@pytest.mark.parametrize(("seed", "digits"), [(0, 8), (1, 1), (2, 0)])
def test_the_aucs_equal_scikit_learns_with_and_without_ties(seed, digits):
    y, scores, s = sample(seed, digits=digits)
    found = audit(y, scores=scores, sensitive=s)
    assert found.auc == pytest.approx(roc_auc_score(y, scores))
    for number, group in enumerate(found.groups):
        own = s == number
        for name, rows in {"auc": own, "bpsn_auc": own == (y == 0), "bnsp_auc": own == (y == 1)}.items():
            assert getattr(group, name) == pytest.approx(roc_auc_score(y[rows], scores[rows]))
            assert group.intervals[name][0] < getattr(group, name) < group.intervals[name][1]
    assert found.worst_group_auc == min(group.auc for group in found.groups)
    assert found.worst_bpsn_auc == found.groups[2].bpsn_auc  # the group that scores highest
    assert found.worst_bnsp_auc == found.groups[0].bnsp_auc


def test_delongs_variance_equals_the_one_from_all_pairs():
    y, scores, _ = sample(0, 90, digits=1)
    other = sample(1, 90, digits=1)[1]
    wins, other_wins = ((np.sign(part[y == 1][:, None] - part[y == 0]) + 1) / 2 for part in (scores, other))

    def variance(pairs):
        return sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))

    assert area(np.sort(scores[y == 1]), np.sort(scores[y == 0])).variance == pytest.approx(variance(wins))
    found = area_difference(y == 1, scores, other)
    assert found.value == pytest.approx(roc_auc_score(y, scores) - roc_auc_score(y, other))
    assert 1 < (found.high - found.value) / (norm.ppf(0.975) * variance(wins - other_wins) ** 0.5) < 1.1


@pytest.mark.parametrize(("positives", "negatives", "shift"), [(10, 200, 1), (15, 15, 3), (150, 150, 0.5)])
def test_the_interval_of_an_auc_covers_the_truth(positives, negatives, shift):
    random, truth = np.random.default_rng(0), norm.cdf(shift / 2**0.5)
    found = [
        area(np.sort(random.normal(shift, size=positives)), np.sort(random.normal(size=negatives))).estimate()
        for _ in range(500)
    ]
    assert np.mean([part.low <= truth <= part.high for part in found]) >= 0.935  # 500 draws of a 95% chance
    assert np.mean([part.high - part.low for part in found]) < 0.35


def test_two_models_aucs_do_not_differ_for_sure_on_a_few_rows():
    y = np.array([0, 0, 1, 1])
    found = audit(y, scores=[0.1, 0.2, 0.8, 0.9], against=[0.5] * 4, sensitive=None).differences["auc"]
    assert found[0] == 0.5
    assert found[1] < 0


def test_calibration_equals_scikit_learns_curve():
    y, scores, s = sample(0)
    for number, group in enumerate(audit(y, scores=scores, sensitive=s).groups):
        shares, means = calibration_curve(y[s == number], scores[s == number], n_bins=10)
        sizes = np.histogram(scores[s == number], np.linspace(0, 1, 11))[0]
        assert [band.positive_share for band in group.calibration] == pytest.approx(shares)
        assert [band.mean_score for band in group.calibration] == pytest.approx(means)
        assert group.calibration_error == pytest.approx(np.average(abs(shares - means), weights=sizes[sizes > 0]))


def test_a_scale_of_points_has_a_band_for_each_and_needs_a_threshold():
    y, scores, s = sample(0)
    points = np.ceil(10 * scores)
    with pytest.warns(FairattnWarning, match="not probabilities"):
        found = audit(y, scores=points, sensitive=s)
    assert (found.accuracy, found.equalized_odds, found.calibration_error) == (None, None, None)
    wanted = pd.Series(y[s == 1]).groupby(points[s == 1]).mean().to_dict()
    assert {band.low: band.positive_share for band in found.groups[1].calibration} == pytest.approx(wanted)
    assert audit(y, scores=points, threshold=5, sensitive=s).accuracy == np.mean((points >= 5) == y)


def test_each_groups_rates_equal_fairlearns():
    y, scores, s = sample(3)
    p, found = 1 * (scores >= 0.5), audit(y, scores=scores, sensitive=s)
    rates = {
        name: getattr(fairlearn, name) for name in ("selection_rate", "false_positive_rate", "false_negative_rate")
    }
    rates["precision"] = precision_score
    wanted = fairlearn.MetricFrame(metrics=rates, y_true=y, y_pred=p, sensitive_features=s).by_group
    for name in rates:
        assert [getattr(group, name) for group in found.groups] == pytest.approx(wanted[name].tolist())
    assert found.selection_rate_ratio == pytest.approx(fairlearn.demographic_parity_ratio(y, p, sensitive_features=s))
    ratios = wanted.selection_rate / wanted.selection_rate.max()
    assert [group.selection_rate_ratio for group in found.groups] == pytest.approx(ratios.tolist())
    exact = binomtest(int(y[(s == 0) & (p == 1)].sum()), int(p[s == 0].sum())).proportion_ci()
    assert found.groups[0].intervals["precision"] == pytest.approx(tuple(exact))


def test_the_interval_of_the_selection_ratio_covers_the_truth():
    random, s = np.random.default_rng(0), np.arange(600) % 3
    draws = (random.random(600) < np.array([0.4, 0.5, 0.5])[s] for _ in range(100))
    low, high = np.array([audit(p, p, sensitive=s).intervals["selection_rate_ratio"] for p in draws]).T
    assert np.mean((low <= 0.8) & (high >= 0.8)) >= 0.95
    assert low.mean() > 0.45


def test_each_takes_the_worst_of_separate_audits_with_wider_intervals():
    y, scores, s = sample(0)
    columns = {"a": s, "b": sample(1)[2] > 0, "c": np.where(scores > 0.9, None, np.arange(600) % 2)}
    with pytest.warns(FairattnWarning, match=f"c: {(scores > 0.9).sum()}"):
        found = audit(y, scores=scores, sensitive=columns, each=True)
    apart = {name: audit(y, scores=scores, sensitive={name: column}) for name, column in columns.items()}
    assert found.groups == sum((part.groups for part in apart.values()), ())
    for figure, worst in {"worst_group_accuracy": min, "equalized_odds": max, "selection_rate_ratio": min}.items():
        assert getattr(found, figure) == worst(getattr(part, figure) for part in apart.values())
        value, low, high = found.by_column["a"][figure]
        assert low < apart["a"].intervals[figure][0] < value < apart["a"].intervals[figure][1] < high


@pytest.mark.parametrize("each", [False, True])
def test_differences_are_those_of_two_audits_on_the_rows_that_both_have(each):
    y, scores, s = sample(0)
    other = (scores + sample(1)[1]) / 2
    other[:50] = np.nan
    groups = pd.DataFrame({"a": s, "b": np.arange(600) % 2})
    found = audit(y, scores=scores, against=other, sensitive=groups, each=each)
    mine, theirs = (audit(y[50:], scores=part[50:], sensitive=groups[50:], each=each) for part in (scores, other))
    assert (found.n, found.n_without_against) == (600, 50)
    for name in (*ALL_FIGURES, "auc"):
        value, low, high = found.differences[name]
        assert low < value == pytest.approx(getattr(mine, name) - getattr(theirs, name))
        assert value < high


def test_shares_of_annotators_are_cut_in_labels_and_groups():
    y, scores, s = sample(0)
    found = audit(0.1 + 0.4 * y, scores=scores, sensitive={"g": s / 2}, label_threshold=0.5)
    wanted = audit(y, scores=scores, sensitive={"g": s > 0})
    assert (found.groups, found.intervals) == (wanted.groups, wanted.intervals)


def test_scores_speak_for_the_positive_class():
    y, scores, s = sample(0)
    words = np.array(["ok", "abuse"])[y]
    assert audit(words, scores=scores, sensitive=s, positive="abuse").auc == audit(y, scores=scores, sensitive=s).auc
    with pytest.warns(FairattnWarning, match="lower scores"):
        audit(words, scores=scores, sensitive=s, positive="ok")
    assert audit([1, 0], scores=np.float32([0.7, 0.1]), threshold=0.7, sensitive=None).accuracy == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass predictions, or scores"),
        ({"y_pred": [0, 1], "threshold": 0.5}, "needs scores"),
        ({"y_pred": [0, 1], "scores": [0, 1], "threshold": 0.5}, "Leave one out"),
        ({"scores": [0.1, np.inf]}, "infinite"),
        ({"scores": ["low", "high"]}, "must be numbers"),
        ({"scores": np.eye(2)}, "positive class's column"),
        ({"scores": [0.1, 0.9], "threshold": np.nan}, "must be a number"),
        ({"y_pred": [0, 1], "against": [0]}, "1 predictions in `against`"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(FairattnError, match=message):
        audit([0, 1], sensitive=None, **options)


def test_a_model_that_flags_every_row_has_probabilities_and_not_confidences():
    labels, scores = np.arange(100) % 10 > 0, np.random.default_rng(0).uniform(0.6, 1, 100)
    result = audit(labels, np.ones(100, bool), sensitive=np.arange(100) % 3, scores=scores)
    assert (result.accuracy, result.auc) == pytest.approx((0.9, roc_auc_score(labels, scores)))
