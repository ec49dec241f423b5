"""The scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fairattn.errors import FairattnError
from fairattn.groups.heads import weighted_head
from fairattn.groups.inference import infer_groups
from fairattn.groups.inputs import as_features, as_labels

_FLOATS = (np.float64, np.float32)


class FairClassifier(ClassifierMixin, BaseEstimator):
    """A logistic regression in which classes count equally, and so do the groups that `infer_groups` finds in them.

    Parameters
    ----------
    C : float, optional
        The inverse strength of the L2 penalty on standardised features. By default 2 / the number of features.
    random_state : int, RandomState or None
        For the search for groups.

    Attributes
    ----------
    groups_ : InferredGroups
        The training rows' groups and weights, with the number of rows whose group labels were read.
    classes_, coef_, intercept_ : ndarray
        As in scikit-learn's LogisticRegression, for the features as they were given.

    Examples
    --------
    >>> import numpy as np, fairattn
    >>> random = np.random.default_rng(0)
    >>> y = random.integers(2, size=2000)
    >>> colour = np.where(random.random(2000) < 0.9, y, 1 - y)
    >>> X = random.normal(size=(2000, 2)) + np.c_[2 * y, 6 * colour]
    >>> labelled = np.where(np.arange(2000) < 100, colour, np.nan)
    >>> model = fairattn.FairClassifier().fit(X, y, sensitive=labelled)
    >>> model.groups_.group_label_rows, model.score(X[colour != y], y[colour != y]) > 0.75
    (100, True)
    """

    def __init__(self, *, C: float | None = None, random_state: Any = 0) -> None:
        self.C = C
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sensitive: Any = None) -> Self:
        """`sensitive` is a column of group labels, or several, and may be None, NaN or "" on most rows."""
        if self.C is not None and not (isinstance(self.C, int | float | np.number) and self.C > 0):
            raise FairattnError(f"C cannot be {self.C!r}. Give a number above 0, or None.")
        index = next((part.index for part in (y, X) if isinstance(part, pd.Series | pd.DataFrame)), None)
        features, y = self._checked(X, y)
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31)
        self.groups_ = infer_groups(features, pd.Series(y, index), sensitive=sensitive, seed=seed)
        self.classes_, labels = np.unique(y, return_inverse=True)
        head = weighted_head(features, labels, self.groups_.weights, len(self.classes_), self.C)
        self.coef_, self.intercept_ = head.weight, head.bias
        if len(self.classes_) == 2:
            self.coef_, self.intercept_ = np.diff(head.weight, axis=0), np.diff(head.bias)
        return self

    def _checked(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        try:
            features, y = validate_data(self, X, y, dtype=_FLOATS, ensure_all_finite=False)
            check_classification_targets(y)
        except (ValueError, TypeError) as error:
            # scikit-learn's checks ask for its own words, which do not say what to do about gaps or texts.
            if np.ndim(y) == 1 and pd.isna(y).any():
                as_labels(y, len(y))
            if "could not convert string" in str(error):
                as_features(X)
            if isinstance(error, TypeError):
                raise
            raise FairattnError(str(error)) from error
        return features, y

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class; with two classes, the second one's log-odds alone."""
        check_is_fitted(self)
        features = as_features(validate_data(self, X, dtype=_FLOATS, ensure_all_finite=False, reset=False))
        scores = features @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability in a population where classes and groups are equally common."""
        scores = self.decision_function(X)
        return softmax(np.c_[np.zeros(len(scores)), scores] if scores.ndim == 1 else scores, axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        places = self.predict_proba(X).argmax(1)
        return self.classes_[places]
