import pickle
import subprocess
import sys
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from benchmarks.fit.planted import SETS
from benchmarks.fit.planted import worst_groups as planted_worst_groups
from fairattn import FairattnError, FairattnWarning, FairClassifier
from fairattn.data.inputs import Items
from fairattn.data.splits.parts import Split
from fairattn.training.rows import allowed_values, has_value
from tests.groups.planted import planted, some, worst_group

X, Y, A = planted(1000, 0, link=0.9, width=6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_the_checks_of_scikit_learn():
    folds = {"check_sample_weight_equivalence_on_dense_data": "a repeated row would lie in several folds"}
    checks = check_estimator(FairClassifier(), expected_failed_checks=folds)
    assert sum(check["status"] == "passed" for check in checks) > 45
    check_dataframe_column_names_consistency("FairClassifier", FairClassifier())


def test_it_imports_no_torch():
    code = "import sys, fairattn; fairattn.FairClassifier().fit([[0], [1]], [0, 1]); fairattn.infer_groups"
    subprocess.run([sys.executable, "-W", "ignore", "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


def test_with_nothing_to_take_out_the_natural_point_is_the_plain_regression():
    x, y, _ = planted(6000, 0, link=0.5, shortcut=0, width=6)
    kept = (y == 0) | (np.arange(len(y)) % 4 == 0)
    model = FairClassifier(operating_point="natural").fit(x[kept], y[kept])
    expected = LogisticRegression().fit(x[kept], y[kept]).predict_proba(x)
    assert abs(model.predict_proba(x) - expected).mean() < 0.01


def test_a_pickle_gives_the_same_scores():
    model = FairClassifier(C=0.1).fit(X, Y, some(A, 100))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).decision_function(X), model.decision_function(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("release", ["a2b48fc", "98c4dcb"])
def test_a_pickle_of_an_earlier_release_gives_what_it_gave_and_has_the_newer_parameters(release):
    stored = pickle.loads((Path(__file__).parents[1] / f"stored/estimator-1/{release}.pickle").read_bytes())
    assert [model.groups_.source for model, *_ in stored["models"]] == ["labels", "clusters", "classes"]
    for model, x, y, scores, groups in stored["models"]:
        assert (type(model), model.get_params()) == (FairClassifier, FairClassifier(C=0.1).get_params())
        np.testing.assert_allclose(model.decision_function(x), scores)
        if release == "98c4dcb":
            np.testing.assert_array_equal(model.groups_.assign(x, y), groups)


def test_a_rate_holds_on_new_rows_and_a_budget_that_it_breaks_gives_the_plain_regression():
    new, truth, _ = planted(20_000, 1, link=0.9, width=6)
    assert 0.02 < FairClassifier(operating_point="fpr=0.05").fit(X, Y).predict(new)[truth == 0].mean() < 0.06
    with pytest.warns(FairattnWarning, match="no model meets the operating point recall=0.99"):
        model = FairClassifier(operating_point="recall=0.99", max_accuracy_loss=0.01).fit(X, Y)
    assert model.score(new, truth) > LogisticRegression().fit(X, Y).score(new, truth) - 0.01


@pytest.mark.parametrize(
    ("options", "classes", "message"),
    [
        ({"operating_point": "fpr=0.001"}, 2, "needs at least 3,000 rows of the class '0', and there are 500"),
        ({"operating_point": "recall=0.9"}, 4, "needs two classes"),
        ({"operating_point": "fpr=5"}, 2, "a rate between 0 and 1"),
        ({"objective": "demographic-parity"}, 4, "positive class"),
        ({"objective": "fair"}, 2, "Choose from"),
        ({"max_accuracy_loss": 3}, 2, "a share from 0 to 1"),
        ({"max_accuracy_loss": "0.1"}, 2, "a share from 0 to 1"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(options, classes, message):
    with pytest.raises(FairattnError, match=message):
        FairClassifier(**options).fit(X, np.arange(len(X)) % classes)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("seed", [5, 6])
def test_no_attribute_pays_for_another(name, seed):
    found = planted_worst_groups(SETS[name], seed)
    gains = np.subtract(found["fair"], found["plain"])
    assert (gains.min() > -0.02, gains.mean() > 0.05) == (True, True), found


def test_group_labels_follow_their_rows_through_pipelines_folds_and_searches():
    known, folds = np.where(np.arange(len(Y)) % 8 == 0, A, np.nan), KFold(2)
    expected = np.concatenate([FairClassifier().fit(X[k], Y[k], known[k]).predict(X[h]) for k, h in folds.split(X)])
    pipeline = make_pipeline(StandardScaler(), FairClassifier())
    found = cross_val_predict(pipeline, X, Y, cv=folds, params={"fairclassifier__sensitive": known})
    assert (found == expected).mean() > 0.995
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(FairClassifier().set_fit_request(sensitive=True), {"C": [0.01, 1]}, cv=folds)
        search.fit(X, Y, sensitive=pd.DataFrame({"group": known}))
    assert search.best_estimator_.groups_.group_label_rows == 125


def test_data_frames_and_text_give_what_arrays_and_numbers_do():
    expected = FairClassifier().fit(X, Y, some(A, 100))
    table = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(len(Y))[::-1])
    labels = pd.Series(np.array(["no", "yes"])[Y], table.index, dtype="category")
    for blank in (None, "", pd.NA):
        sex = pd.Series([["f", "m"][a] if row < 100 else blank for row, a in enumerate(A)], table.index, dtype=object)
        model = FairClassifier().fit(table, labels, sex)
        assert (model.groups_.group_label_rows, model.groups_.warnings) == (100, ())
        np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    assert model.predict(table).tolist() == [["no", "yes"][code] for code in expected.predict(X)]


@pytest.mark.parametrize(("scale", "shift"), [(1e60, 0), (1e-60, 0), (np.logspace(-3, 3, 6), 1e4)])
def test_the_features_units_do_not_matter(scale, shift):
    moved = np.c_[X * scale + shift, np.full(len(X), 0.1 + shift)]
    expected = FairClassifier(C=0.3).fit(X, Y, A).predict_proba(X)
    np.testing.assert_allclose(FairClassifier(C=0.3).fit(moved, Y, A).predict_proba(moved), expected, atol=2e-3)


def worst_groups(seed, *sensitives, **options):
    """Of a plain regression, and of the estimator with each function's group labels."""
    (x, y, a), (new, *truth) = planted(4000, seed, **options), planted(20_000, 99, **options | {"link": 0.5})
    models = [LogisticRegression().fit(x, y), *(FairClassifier().fit(x, y, given(a)) for given in sensitives)]
    return [worst_group(model.predict(new), *truth) for model in models]


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (2, 2), (0, 5)])
def test_100_labels_or_none_close_two_thirds_of_the_way_to_true_groups(seed, classes):
    plain, true, few, none = worst_groups(seed, lambda a: a, lambda a: some(a, 100), lambda a: None, classes=classes)
    assert true > plain + 0.25
    assert min(few, none) >= plain + 2 / 3 * (true - plain)


@pytest.mark.parametrize("shortcut", [0.0, 2.0], ids=["unseen attribute", "unlinked attribute"])
@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (0, 5)])
def test_data_without_a_shortcut_lose_at_most_a_point(seed, classes, shortcut):
    options = {"link": 0.5, "shortcut": shortcut, "classes": classes}
    (x, y, a), (new, truth, _) = planted(4000, seed, **options), planted(20_000, 99, **options)
    plain = LogisticRegression().fit(x, y).score(new, truth)
    for sensitive in (None, some(a, 100)):
        assert FairClassifier().fit(x, y, sensitive).score(new, truth) >= plain - 0.01


@pytest.mark.parametrize("objective", ["worst-group", "equalized-odds"])
def test_a_cluster_that_may_be_the_task_costs_little_until_30_labels_name_it(objective):
    options = {"link": 0.95, "core": 1.2, "width": 6}
    (x, y, a), (new, *truth) = planted(4000, 0, **options), planted(20_000, 99, **options)
    plain, named = LogisticRegression().fit(x, y), FairClassifier(objective=objective).fit(x, y, some(a, 30))
    with pytest.warns(FairattnWarning, match="the task itself.*30 rows, passed as `sensitive`"):
        held = FairClassifier(objective=objective).fit(x, y)
    losses = [plain.score(new, truth[0]) - model.score(new, truth[0]) for model in (held, named)]
    assert (losses[0] < 0.05 < losses[1], named.record_.is_held_by_doubt) == (True, False)
    worst = [worst_group(model.predict(new), *truth) for model in (plain, held, named)]
    assert worst[0] + 0.15 < worst[1] < worst[2]


def test_no_doubt_is_voiced_where_a_cluster_decides_the_plain_answers_or_a_budget_is_the_limit():
    decisive, doubtful = (planted(4000, 0, core=core, width=6)[:2] for core in (0.7, 1.2))
    with warnings.catch_warnings(action="error", category=FairattnWarning):
        assert FairClassifier().fit(*decisive).record_.shortcut_strengths == (1,)
        assert FairClassifier(max_accuracy_loss=0.01).fit(*doubtful).record_.is_held_by_budget


def test_several_columns_with_many_values_are_all_mended():
    def draw(rows, seed, link):
        random = np.random.default_rng(seed)
        x, y, sex = planted(rows, seed + 1, link, width=12)
        site = np.where(random.random(rows) < link, y, 1 - y) + 2 * random.integers(3, size=rows)
        x[np.arange(rows), 4 + site] += 6
        return x, y, sex, site

    (x, y, sex, site), (new, truth, *attributes) = draw(6000, 0, 0.85), draw(20_000, 9, 0.5)
    columns = {"sex": some(sex, 200), "site": np.roll(some(np.roll(site, -100), 300), 100)}
    model, plain = FairClassifier().fit(x, y, columns), LogisticRegression().fit(x, y)
    assert (model.groups_.group_label_rows, len(np.unique(model.groups_.ids))) == (400, 2 * 2 * 6)
    for attribute in attributes:
        assert worst_group(plain.predict(new), truth, attribute) < 0.55
        assert worst_group(model.predict(new), truth, attribute) > 0.65


@pytest.mark.parametrize("allowed", [0, 100])
def test_shuffling_the_sensitive_values_that_are_not_read_changes_nothing(allowed):
    def fitted(column):
        read = allowed_values({"train": Split(Items(X, "tensor"), np.arange(len(Y)), Y, {"a": column})}, allowed, 0)
        return FairClassifier().fit(X, Y, read["train"]), ~has_value(read["train"], len(Y))

    (model, unread), shuffled = fitted(A.astype(object)), A.astype(object)
    shuffled[unread] = np.random.default_rng(0).permutation(A[unread])
    assert (model.groups_.group_label_rows, (shuffled != A).sum() > 400) == (allowed, True)
    np.testing.assert_array_equal(fitted(shuffled)[0].coef_, model.coef_)


def test_sample_weights_count_and_a_weight_of_nought_leaves_a_row_out():
    random = np.random.default_rng(0)
    y, is_first = random.integers(2, size=900), np.arange(900) < 450
    features = random.normal(size=(900, 2)) + 2 * y[:, None] * np.c_[is_first, ~is_first]
    without = FairClassifier().fit(features[is_first], y[is_first])
    assert np.array_equal(FairClassifier().fit(features, y, sample_weight=is_first).coef_, without.coef_)
    coin = random.integers(2, size=900)  # as the groups, so that the halves are not taken out as a shortcut
    features = np.c_[features, 6 * coin + random.normal(size=900)]
    first, second = (FairClassifier().fit(features, y, coin, 1 + 9 * part).coef_[0] for part in (is_first, ~is_first))
    assert (first[0] > 2 * first[1], second[1] > 2 * second[0]) == (True, True)


def test_many_groups_take_little_memory():
    random = np.random.default_rng(0)
    features, y = random.normal(size=(20_000, 64)), random.integers(2, size=20_000)
    tracemalloc.start()
    FairClassifier().fit(features, y, random.integers(1000, size=20_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * features.nbytes


def test_indexes_that_differ_are_refused():
    y = pd.Series(np.arange(40) % 2)
    with pytest.raises(FairattnError, match="different indexes"):
        FairClassifier().fit(y.to_frame(), y, sensitive=y[::-1])
