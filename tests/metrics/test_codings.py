import numpy as np
import pandas as pd
import pytest

from fairattn import FairattnError, FairattnWarning, audit


def columns(labels, predictions, shares=None):
    """A model that is right on nine rows of ten, with its own names for the classes."""
    random = np.random.default_rng(0)
    y = random.choice(len(labels), 600, p=shares)
    p = np.where(random.random(600) < 0.9, y, random.integers(len(labels), size=600))
    return np.array(labels, dtype=object)[y], np.array(predictions, dtype=object)[p]


@pytest.mark.parametrize(
    ("labels", "predictions", "shares"),
    [
        ([-1, 1], [0, 1], None),
        ([0, 1], [-1, 1], [0.02, 0.98]),
        ([1, 2], [0, 1], None),
        ([0, 1], ["0", "1"], None),
        (["not_toxic", "toxic"], ["non-toxic", "toxic"], None),
        (["no", "yes"], ["No", "Yes"], None),
        ([1, 2, 3, 4, 5], [0, 1, 2, 3, 4], None),
        ([-1, 0, 1], [0, 1, 2], None),
        (["neg", "neutral", "pos"], ["neg", "neu", "pos"], None),
        (["cat", "dog", "bird"], ["cat", "dog", "fowl"], [0.48, 0.48, 0.04]),
    ],
)
def test_two_codings_are_refused_with_both_shown(labels, predictions, shares):
    y, p = columns(labels, predictions, shares)
    for options in ({"y_pred": p}, {"y_pred": y, "against": p}):
        with pytest.raises(FairattnError, match="same way") as caught:
            audit(y, sensitive=None, **options)
        assert all(repr(value) in str(caught.value) for value in labels + predictions)


@pytest.mark.parametrize(
    ("labels", "predictions"), [([0, 1], [0, 0]), ([-1, 1], [1, 1]), ([0, 1, 2], [0, 1, 1]), (list("abc"), list("aba"))]
)
def test_a_model_that_never_predicts_a_class_is_audited(labels, predictions):
    y, p = columns(labels, predictions)
    with pytest.warns(FairattnWarning, match="never hold"):
        found = audit(y, p, sensitive=np.arange(600) % 2)
    assert (found.accuracy, found.worst_class_accuracy) == (np.mean(y == p), 0)


def test_a_class_that_the_rows_lack_may_be_predicted():
    y, p = columns([0, 1, 2], [0, 1, 2])
    with pytest.warns(FairattnWarning, match="2, which no label has"):
        assert audit(y[y < 2], p[y < 2], sensitive=None).accuracy == np.mean((y == p)[y < 2])


def test_listing_the_classes_vouches_for_them():
    y, p = columns([0, 1], [0, 2])
    assert audit(y, p, sensitive=None, classes=[0, 1, 2]).accuracy == np.mean(y == p)
    with pytest.raises(FairattnError, match="'2', which the list of classes lacks"):
        audit(y, p, sensitive=None, classes=[0, 1])


@pytest.mark.parametrize(
    ("y", "p", "flag"),
    [
        ([0, 1] * 5, range(1, 11), "--score"),
        ([0, 1] * 5, [0, 1, 0, 1, 0, 1, 0, 1, 0.5, 1], "--score"),
        ([0, 1, 0, 1], [0, 100, 20, 80], "--score"),
        ([0, 0.2, 0.8, 1], [0, 0, 1, 1], "--label-threshold"),
        ([0, 0.2, 0.8, 1], [0, 0.2, 0.8, 1], "--label-threshold"),
    ],
)
def test_scores_and_shares_are_not_classes(y, p, flag):
    with pytest.raises(FairattnError, match=flag):
        audit(y, list(p), sensitive=None)


def test_series_in_different_orders_are_refused():
    y = pd.Series([0, 0, 1, 1])
    assert not audit(y, y, sensitive=None).warnings
    with pytest.raises(FairattnError, match="different indexes"):
        audit(y, y[::-1], sensitive=None)
