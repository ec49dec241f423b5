import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression

from fairattn.groups.engine import thresholds
from fairattn.groups.engine.directions import Directions, Shortcut, explained_by, main_factors, no_factors
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import fairer_head, matched_head
from fairattn.groups.heads import weighted_head
from fairattn.groups.linear import Linear
from fairattn.groups.weights import equal_weights
from tests.groups.planted import planted, worst_group

WIDTH = 6
NOTHING = Directions(no_factors(WIDTH))


def rare(rows, seed, **options):
    """A fifth of the rows are positive."""
    x, y, a = planted(rows, seed, **{"link": 0.85, "core": 1.0, "width": WIDTH} | options)
    kept = (y == 0) | (np.arange(rows) % 4 == 0)
    return x[kept], y[kept], a[kept]


(X, Y, A), (NEW, TRUTH, ATTRIBUTE) = rare(5000, 1), rare(80_000, 2)
PLAIN = weighted_head(*(train := rare(5000, 0))[:2], np.ones(len(train[1])), 2)
NAMED = Directions(no_factors(WIDTH), [Shortcut(Linear(np.eye(WIDTH)[[1]], np.zeros(1)), A, "labels")])


def predictions(goal, directions=NAMED):
    return fairer_head(PLAIN, X, Y, directions, goal)[0](NEW).argmax(1)


def gaps(found):
    """Between the groups: in false positives, in recall, and in the share flagged."""
    return [
        abs(np.diff([found[rows & (a == ATTRIBUTE)].mean() for a in (0, 1)])[0])
        for rows in (TRUTH == 0, TRUTH == 1, True)
    ]


def test_main_factors_are_the_principal_components_within_classes_that_stand_above_noise():
    random = np.random.default_rng(0)
    y, hidden = random.integers(3, size=3000), random.normal(size=(3000, 2)) * [3, 1.5]
    x = hidden @ random.normal(size=(2, 30)) + random.normal(size=(3000, 30)) + 2 * random.normal(size=(3, 30))[y]
    scaled = (x - x.mean(0)) / x.std(0)
    expected = PCA(2).fit(scaled - np.array([scaled[y == c].mean(0) for c in range(3)])[y]).components_
    np.testing.assert_allclose(abs(main_factors(x, y)(x)), abs(scaled @ expected.T), atol=0.01)
    assert not len(main_factors(random.normal(size=(3000, 30)), y).bias)


def test_what_is_taken_out_is_a_regression_with_an_intercept_for_each_class():
    weights = equal_weights(Y)
    expected = LinearRegression().fit(np.c_[X[:, 1:3], Y], PLAIN(X), weights).coef_[:, :2]
    np.testing.assert_allclose(explained_by(X[:, 1:3], PLAIN(X), Y, weights).weight, expected, atol=1e-6)


def test_a_named_shortcut_is_taken_out_and_a_moved_threshold_does_not_do_that():
    head, record = fairer_head(PLAIN, X, Y, NAMED, Goal())
    matched = matched_head(PLAIN, X, Y, head(X).argmax(1), Goal())
    assert matched(X).argmax(1).sum() == head(X).argmax(1).sum()
    assert np.corrcoef(np.diff(matched(X))[:, 0], np.diff(PLAIN(X))[:, 0])[0, 1] == pytest.approx(1)
    fair, moved = (worst_group(each(NEW).argmax(1), TRUTH, ATTRIBUTE) for each in (head, matched))
    assert (fair > 0.8, moved < 0.7) == (True, True)  # the first feature alone allows 0.84
    assert record.shortcut_strengths[0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("source", ["clusters", "errors", "factor"])
def test_a_direction_that_is_the_task_itself_is_left_in(source):
    x, y, _ = planted(4000, 0, link=0.5, shortcut=0, core=1.5, width=WIDTH)
    plain, task = weighted_head(x, y, np.ones(len(y)), 2), Linear(np.eye(WIDTH)[[0]], np.zeros(1))
    shortcuts = [] if source == "factor" else [Shortcut(task, (x[:, 0] > 0).astype(int), source)]
    head, _ = fairer_head(plain, x, y, Directions(no_factors(WIDTH) if shortcuts else task, shortcuts), Goal())
    assert (head(x).argmax(1) == y).mean() > (plain(x).argmax(1) == y).mean() - 0.03


@pytest.mark.parametrize("classes", [2, 4])
def test_balanced_makes_classes_right_equally_often(classes):
    x, y, _ = planted(8000, 0, link=0.5, classes=classes, width=8)
    logits = weighted_head(x, y, 1 + 3.0 * y, classes)(x)
    hits = (logits + thresholds.balanced(logits, y)).argmax(1) == y
    assert np.ptp([hits[y == c].mean() for c in range(classes)]) < 0.01


def test_an_easy_class_is_not_made_to_err_as_often_as_two_that_are_alike():
    random = np.random.default_rng(0)
    y = random.choice(4, 12_000, p=[0.5, 0.1, 0.2, 0.2])
    x = random.normal(size=(len(y), 3)) + np.array([[-1, 0, 0], [1, 0, 0], [0, 6, 0], [0, 0, 6]])[y]
    head, _ = fairer_head(weighted_head(x, y, None, 4), x, y, Directions(no_factors(3)), Goal(positive=None))
    rates = [(head(x).argmax(1)[y == c] == c).mean() for c in range(4)]
    assert (min(rates[:2]) > norm.cdf(1) - 0.02, min(rates[2:]) > 0.98) == (True, True)


@pytest.mark.parametrize(
    ("point", "label", "low", "high"), [("fpr=0.05", 0, 0.035, 0.056), ("recall=0.9", 1, 0.88, 0.94)]
)
def test_a_rate_holds_on_new_rows(point, label, low, high):
    assert low < predictions(Goal.parse(point=point))[label == TRUTH].mean() < high


@pytest.mark.parametrize("seed", range(20))
def test_tied_scores_never_break_a_rate(seed):
    random = np.random.default_rng(seed)
    logits, share = random.integers(random.integers(1, 9), size=(200, 2)).astype(float), random.uniform(0.02, 0.6)
    assert ((logits + thresholds.with_errors_at_most(logits, seed % 2, share)).argmax(1) != seed % 2).mean() <= share


def test_natural_is_platts_calibration():
    off = Linear(7 * PLAIN.weight, 7 * PLAIN.bias + [0, 5])
    head, _ = fairer_head(off, X, Y, NOTHING, Goal.parse(point="natural"))
    expected = LogisticRegression(C=1e6).fit(np.diff(off(X)), Y).predict_proba(np.diff(off(NEW)))
    np.testing.assert_allclose(softmax(head(NEW), 1), expected, atol=0.01)
    assert expit(np.diff(off(NEW))).mean() > TRUTH.mean() + 0.02


@pytest.mark.parametrize(
    ("objective", "judged"), [("equalized-odds", [0, 1]), ("equal-opportunity", [1]), ("demographic-parity", [2])]
)
def test_each_objective_closes_its_own_gap(objective, judged):
    found, before = gaps(predictions(Goal.parse(objective))), gaps(PLAIN(NEW).argmax(1))
    assert np.take(found, judged).mean() < min(0.06, np.take(before, judged).mean() / 3)


@pytest.mark.parametrize("objective", ["worst-group", "equalized-odds"])
@pytest.mark.parametrize("budget", [0.0, 0.01, 0.03])
def test_a_budget_holds_for_the_layer_as_it_is_stored(objective, budget):
    def coarse(head):
        return Linear(head.weight.round(2), head.bias.round(2))

    head, record = fairer_head(PLAIN, X, Y, NAMED, Goal.parse(objective, max_accuracy_loss=budget), as_stored=coarse)
    assert (head(X).argmax(1) == Y).mean() >= (PLAIN(X).argmax(1) == Y).mean() - budget - 1e-9
    assert record.is_held_by_budget
    if budget:
        assert worst_group(head(NEW).argmax(1), TRUTH, ATTRIBUTE) > worst_group(PLAIN(NEW).argmax(1), TRUTH, ATTRIBUTE)


def test_a_budget_that_nothing_meets_gives_back_the_plain_layer():
    head, record = fairer_head(PLAIN, X, Y, NAMED, Goal.parse(point="recall=0.99", max_accuracy_loss=0.01))
    assert (head is PLAIN, "recall=0.99" in record.unchanged, "1.0%" in record.unchanged) == (True,) * 3


def test_a_class_without_held_out_rows_is_still_predicted():
    x, y, _ = planted(4000, 0, link=0.5, classes=3, width=WIDTH)
    plain = weighted_head(x, y, np.ones(len(y)), 3)
    head, _ = fairer_head(plain, x[y != 1], y[y != 1], NOTHING, Goal(positive=None))
    assert (head(x).argmax(1)[y == 1] == 1).mean() > 0.75
    assert fairer_head(plain, x[y == 0], y[y == 0], NOTHING, Goal(positive=None))[0] is plain


def test_the_odd_rows_of_a_cluster_that_is_taken_out_do_not_set_the_threshold():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=8000)
    cluster = np.where(random.random(8000) < 0.9, labels, 1 - labels)
    is_hard = (labels == 1) & (cluster == 0)  # their class shows less
    inputs = random.normal(size=(8000, 2)) + np.c_[(2 * labels - 1) * np.where(is_hard, 0.5, 1.2), 6 * cluster - 3]
    plain, shortcut = (
        Linear(np.array([[0, 0], [2.0, 0.8]]), np.zeros(2)),
        Shortcut(Linear(np.eye(2)[1:], np.zeros(1)), cluster, "clusters"),
    )
    head, record = fairer_head(plain, inputs, labels, Directions(no_factors(2), [shortcut]), Goal())
    hits = head(inputs).argmax(1) == labels
    assert record.shortcut_strengths[0] > 0.5
    assert hits[labels == 0].mean() == pytest.approx(hits[labels == 1].mean(), abs=0.02)
