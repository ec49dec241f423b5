import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from fairattn import FairattnError, FairattnWarning, FairClassifier, infer_groups
from fairattn.groups import sources
from fairattn.groups.guess import ClusterSearch
from fairattn.groups.inference import group_titles
from fairattn.groups.selection import scores
from tests.groups.planted import planted, some

X, Y, A = planted(400, 0, link=0.8, width=6)
ROWS = np.arange(len(Y))
BOTH_WAYS = pytest.mark.parametrize(
    "run",
    [lambda x, y, s=None: infer_groups(x, y, sensitive=s), lambda x, y, s=None: FairClassifier().fit(x, y, s).groups_],
    ids=["function", "estimator"],
)


def test_without_labels_the_groups_are_the_planted_ones_on_new_rows_too():
    (x, y, a), (new, labels, attribute) = planted(3000, 0, shortcut=3), planted(500, 1, 0.5, 3)
    groups = infer_groups(x, y)
    assert (groups.source, groups.group_label_rows, groups.warnings) == ("clusters", 0, ())
    assert groups.weights[a != y].mean() > 8 * groups.weights[a == y].mean()
    assert abs((groups.assign(new, labels) % 2 == attribute).mean() - 0.5) > 0.47
    assert np.corrcoef(np.diff(groups.shortcut(new))[:, 0], attribute)[0, 1] > 0.9


def test_a_shortcut_without_clusters_is_found_by_the_twins():
    random = np.random.default_rng(0)
    y = random.integers(2, size=3000)
    tone = random.normal(size=3000) + 0.8 * (2 * y - 1)
    x = random.normal(size=(3000, 40)) + np.c_[2 * y - 1, np.outer(tone, np.ones(15)), np.zeros((3000, 24))]
    groups = infer_groups(x, y)
    assert groups.source == "twins"
    assert (groups.ids % 2 == ((tone > 0) != y)).mean() > 0.9
    np.testing.assert_array_equal(groups.assign(x, y), groups.ids)
    assert group_titles(groups, ["no", "yes"])[3] == "yes, against the shortcut"


def test_two_clusters_get_the_parameters_that_they_were_drawn_with():
    x, y, _ = planted(8000, 0, link=0.8, shortcut=1.5, width=4)
    clusters = ClusterSearch(x, y, 2).starting_from(x[:, 1] + x[:, 2] > 0)
    np.testing.assert_allclose(clusters.shares, [0.2, 0.8], atol=0.02)
    np.testing.assert_allclose(np.diff(clusters.guess.logits.weight, axis=0)[0], [0, 3, 0, 0], atol=0.2)
    assert clusters.separation == pytest.approx(3, abs=0.1)


def test_the_search_for_several_clusters_is_the_search_for_two_where_there_are_two():
    search = ClusterSearch(X[:, :6], Y, 2)
    two, several = search.starting_from(X[:, 1] > 1), search.several_from(np.eye(2)[(X[:, 1] > 1).astype(int)])
    np.testing.assert_allclose(*(np.diff(each.guess.logits.weight, axis=0) for each in (several, two)), atol=0.05)
    np.testing.assert_allclose(*(np.diff(each.guess.class_offsets) for each in (several, two)), atol=0.05)
    assert (several.separation, several.gain) == pytest.approx((two.separation, two.gain), rel=0.02)


def test_labelled_rows_keep_their_values_even_against_the_features():
    told = some(np.where(ROWS < 5, 1 - A, A), 100)
    groups = infer_groups(X, Y, sensitive={"sex": told})
    codes = groups.ids % 2
    np.testing.assert_array_equal(codes[:100], told[:100])
    assert (codes == A)[100:].mean() > 0.93
    np.testing.assert_array_equal(groups.assign(X, Y, sensitive={"sex": told}), groups.ids)
    assert group_titles(groups, ["no", "yes"])[2] == "yes, guessed sex=0"


def test_the_search_reads_a_sample_and_all_rows_get_a_group(monkeypatch):
    monkeypatch.setattr(sources, "MOST_ROWS", 1000)
    x, y, a = planted(3000, 0, 0.9, 3, width=8)
    assert abs((infer_groups(x, y).ids % 2 == a).mean() - 0.5) > 0.48


def test_the_seed_decides_and_the_inputs_are_not_changed():
    x = X.astype(np.float32)
    first, second = (
        infer_groups(x, Y, seed=3),
        infer_groups(torch.tensor(x, requires_grad=True), torch.tensor(Y), seed=3),
    )
    np.testing.assert_array_equal(first.weights, second.weights)
    np.testing.assert_array_equal(x, X.astype(np.float32))


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(4, 80), st.integers(1, 30), st.integers(2, 4), st.sampled_from([0, 0.2, 1]))
def test_any_small_data_give_sound_weights(seed, rows, width, classes, labelled):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, width)).round(seed % 2) * (random.random(width) < 0.8)
    y = np.append(np.arange(classes), random.choice(classes, rows - classes, p=random.dirichlet(np.ones(classes))))
    sensitive = np.where(random.random((rows, 2)) < labelled, random.integers(3, size=(rows, 2)), np.nan)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        model = FairClassifier().fit(x, y, sensitive if labelled else None)
    groups = model.groups_
    assert groups.weights.min() > 0
    np.testing.assert_allclose(np.bincount(y, groups.weights), rows / classes)
    assert len({*zip(groups.ids, y, strict=True)}) == len({*groups.ids})
    assert groups.group_label_rows == np.isfinite(sensitive).any(1).sum()
    assert np.isfinite(model.predict_proba(x)).all()
    assert np.isfinite(groups.shortcut(x)).all()


def test_columns_that_cross_into_billions_of_groups_need_no_more_memory():
    sensitive = np.random.default_rng(0).integers(10, size=(len(Y), 11))
    groups = infer_groups(X[:, :2], Y, sensitive=sensitive)
    assert groups.ids.max() > 1e10
    assert scores(Y * (ROWS > 0) + (1 - Y) * (ROWS == 0), Y, groups.ids)["worst_inferred_group"] == 0
    with pytest.raises(FairattnError, match="13 sensitive columns cross into too many"):
        infer_groups(X, Y, sensitive=np.c_[sensitive, sensitive[:, :2]])


def with_a(value):
    return np.where((ROWS == 7)[:, None], value, X)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((with_a(np.nan), Y), "NaN or infinite values in 1 rows, first in row 7"),
        ((with_a(-np.inf), Y), "NaN or infinite values in 1 rows, first in row 7"),
        ((pd.DataFrame(with_a(np.nan)).astype("Float64"), Y), "NaN or infinite values in 1 rows, first in row 7"),
        ((["good", "bad"], [0, 1]), "fairattn.embed makes them"),
        ((X + 1j, Y), "(?i)complex"),
        ((X, Y[1:]), "400.* 399"),
        ((X, Y, A[:100]), "400 labels and 100 sensitive values"),
        ((X, Y * 0), "only one class"),
        ((X, [None, *np.array(["a", "b"])[Y[1:]]]), "1 rows have no label"),
        ((X, pd.Series(some(Y, 390))), "10 rows have no label"),
        ((X, X[:, 0]), "continuous"),
        ((X, Y, {"user": ROWS}), "'user' makes 400 groups of 400 rows, so it looks like an ID"),
        ((X, Y, some(X[:, 0], 50)), "looks like an ID or a measurement"),
        ((X, Y, "sex"), "the column itself, not its name"),
        ((X, Y, pd.DataFrame(np.c_[A, Y], columns=["a", "a"])), "two columns named 'a'"),
    ],
)
def test_bad_input_is_refused_by_its_cause(run, arguments, message):
    with pytest.raises(FairattnError, match=message):
        run(*arguments)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("labels", "sensitive", "message"),
    [
        (np.where(ROWS == 0, 2, Y), A, "class '2' has one row"),
        (Y, some(A * 0, 50), "only the value '0', so it is left out"),
        (Y, [None] * len(Y), "has no values"),
        (Y, some(ROWS < 3, 50), "'1' on fewer than 5 rows"),
        (Y, some(Y, 50), "cannot tell group from class"),
        (Y, ROWS // 2, "200 values on 400 rows, so it looks like an ID"),
        (Y, X[:, 2].round(1), "an ID or a measurement"),
        (Y, np.where(ROWS < 50, A, -1), "'-1', which counts as a group"),
        (Y, some(A, 50).astype(str), "'nan', which counts as a group"),
    ],
)
def test_doubtful_input_gets_one_warning_and_sound_weights(run, labels, sensitive, message):
    with pytest.warns(FairattnWarning, match=message) as caught:
        groups = run(X, labels, sensitive)
    # Without usable labels, the estimator's engine also says that it doubts the cluster of these rows, and that
    # it does not balance a stray class.
    of_the_engine = ("A cluster in the", "The class '2' is small")
    said = tuple(text for warning in caught if not (text := str(warning.message)).startswith(of_the_engine))
    assert said == groups.warnings[:1] == groups.warnings
    np.testing.assert_allclose(np.bincount(labels, groups.weights), len(Y) / len({*labels}))


def test_a_column_that_is_left_out_changes_nothing():
    expected = infer_groups(X, Y).weights
    np.testing.assert_array_equal(infer_groups(X, Y, sensitive=some(A * 0, 50)).weights, expected)
    assert infer_groups(X, Y, sensitive=2 * A - 1).warnings == ()


def test_noise_gets_balanced_classes_and_says_so():
    with pytest.warns(FairattnWarning, match="No shortcut was found"):
        groups = infer_groups(X[:, 2:], ROWS < 100)
    np.testing.assert_allclose(groups.weights, np.where(ROWS < 100, 2, 2 / 3))


def test_other_rows_are_checked_against_the_training_rows():
    groups = infer_groups(X, Y, sensitive={"site": ROWS % 12})
    assert groups.assign(X[:12], Y[:12], sensitive={"site": ROWS[:12]}).tolist() == groups.ids[:12].tolist()
    with pytest.warns(FairattnWarning, match="'x', which no training row had"):
        assert groups.assign(X[:1], Y[:1], sensitive={"site": ["x"]}) == groups.assign(X[:1], Y[:1])
    for attempt, message in [
        (lambda: groups.assign(X[:, :3], Y), "3 columns, and training's had 6"),
        (lambda: groups.assign(X, Y + 1), "'2' are none of the classes"),
        (lambda: groups.assign(X, Y, sensitive=A), "lacks the column 'site'"),
        (lambda: groups.assign(X, Y, sensitive={"site": [1]}), "400 labels and 1 sensitive"),
        (lambda: infer_groups(csr_array(X), Y), "sparse"),
        (lambda: infer_groups(X, Y, seed=-1), "seed cannot be -1"),
        (lambda: FairClassifier(C=0).fit(X, Y), "C cannot be 0"),
        (lambda: FairClassifier(random_state="a").fit(X, Y), "seed cannot be 'a'"),
        (lambda: FairClassifier().fit(X, Y).predict(with_a(np.nan)), "first in row 7"),
    ]:
        with pytest.raises(FairattnError, match=message):
            attempt()
