"""Linear heads: logistic regressions on standardised features, plain, weighted or with the gap penalty."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from fairattn.groups.engine.thresholds import calibrated
from fairattn.groups.linear import Linear, Standardizer
from fairattn.groups.operations import charge_product
from fairattn.groups.weights import classes_balanced, equal_weights, trust

MOST_ITERATIONS, FOLDS = 200, 3
PLAIN_STRENGTHS = (0.1, 0.3, 1, 3, 10, 30, 100)  # multiples of the usual C


def usual_c(width: int) -> float:
    """The inverse strength of the L2 penalty. Standardised rows have a squared length of `width`."""
    return 2 / width


def logistic(
    inputs: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    class_count: int,
    c: float,
    *,
    tolerance: float = 3e-4,
) -> Linear:
    """scikit-learn's regression on the inputs as they are, with a row for every class. One without rows never wins."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted = LogisticRegression(C=c, tol=tolerance, max_iter=MOST_ITERATIONS).fit(inputs, labels, weights)
    charge_product(*inputs.shape, 2 * len(fitted.coef_), fitted.n_iter_[0] + 1)
    signs = np.array([-0.5, 0.5]) if len(fitted.classes_) == 2 else np.ones(len(fitted.classes_))
    weight, offsets = np.zeros((class_count, inputs.shape[1])), np.full(class_count, -1e4)
    weight[fitted.classes_], offsets[fitted.classes_] = signs[:, None] * fitted.coef_, signs * fitted.intercept_
    return Linear(weight, offsets)


def weighted_head(
    features: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    class_count: int,
    c: float | None = None,
    *,
    tolerance: float = 3e-4,
) -> Linear:
    """Minimises c x weighted summed cross-entropy + |weight|^2 / 2 on standardised features, and reads raw ones.

    With two classes, that weight is the difference between theirs.
    """
    standardize = Standardizer.of(features)
    c = c or usual_c(features.shape[1])
    return standardize.folded(logistic(standardize(features), labels, weights, class_count, c, tolerance=tolerance))


def plain_head(
    features: np.ndarray, labels: np.ndarray, class_count: int, held_out: tuple[np.ndarray, np.ndarray]
) -> Linear:
    """Without weights, and with the penalty that gives the best accuracy on the `held_out` features and labels."""
    standardize, tried = Standardizer.of(features), list[tuple[float, Linear]]()
    inputs = standardize(features)
    for multiple in PLAIN_STRENGTHS:
        head = standardize.folded(logistic(inputs, labels, None, class_count, multiple * usual_c(features.shape[1])))
        tried.append((float((head(held_out[0]).argmax(1) == held_out[1]).mean()), head))
        if len(tried) > 3 and max(score for score, _ in tried[-2:]) < max(score for score, _ in tried):
            break  # past the peak, and weaker penalties take longest
    return max(tried, key=lambda pair: pair[0])[1]


def cross_validated_head(
    features: np.ndarray, labels: np.ndarray, c: float | None, random: np.random.Generator, weights: np.ndarray
) -> tuple[Linear, np.ndarray]:
    """A head at its most accurate threshold, and each row's logits from a head that did not train on it.

    It is the mean of the folds' heads. They count classes equally, so that a rare one is learned as well as the rest.
    """
    standardize, count = Standardizer.of(features), int(labels.max()) + 1
    order, folds = random.permutation(len(labels)), np.empty(len(labels), int)
    folds[order[np.argsort(labels[order], kind="stable")]] = np.arange(len(labels)) % FOLDS
    is_lonely = np.bincount(labels)[labels] < FOLDS  # a head must see every class
    c = (c or usual_c(features.shape[1])) * FOLDS / (FOLDS - 1)  # as strong a penalty for each row as with all rows
    logits, heads = np.empty((len(labels), count)), []
    for fold in range(FOLDS):
        known = (folds != fold) | is_lonely
        head = logistic(
            standardize(features[known]), labels[known], classes_balanced(weights[known], labels[known]), count, c
        )
        heads.append(standardize.folded(head))
        logits[folds == fold] = heads[-1](features)[folds == fold]
    offsets = calibrated(logits, labels)[1]
    mean = Linear(np.mean([head.weight for head in heads], axis=0), np.mean([head.bias for head in heads], axis=0))
    return Linear(mean.weight, mean.bias + offsets), logits + offsets


def _gaps(inputs: np.ndarray, labels: np.ndarray, attributes: Sequence[np.ndarray]) -> np.ndarray:
    """Rows g whose sum of (w . g)^2 is the mean, over attributes and classes, of the squared gap between two groups."""
    found = [np.zeros(inputs.shape[1])]
    for values in attributes:
        for label in np.unique(labels):
            known = (labels == label) & (values >= 0)
            members = [known & (values == value) for value in np.unique(values[known])]
            if len(members) > 1:
                means = np.stack([inputs[rows].mean(0) for rows in members])
                trusted = trust(np.array([rows.sum() for rows in members]))
                centred = means - trusted @ means / trusted.sum()
                found += list(centred * np.sqrt(2 * trusted / (len(members) - 1))[:, None])
    return np.array(found) / np.sqrt(max(len(attributes), 1) * len(np.unique(labels)))


def gap_head(
    features: np.ndarray, labels: np.ndarray, attributes: Sequence[np.ndarray], class_count: int, strength: float = 1.0
) -> Linear:
    """Minimises the class-balanced mean loss + strength x the mean squared gap between groups' scores in a class.

    An attribute has a code for each row, or -1 where it is not known.
    """
    standardize, c = Standardizer.of(features), usual_c(features.shape[1])
    inputs = standardize(features)
    # The gaps add a quadratic form to the L2 penalty, which is the same as shrinking the inputs along them.
    _, sizes, directions = np.linalg.svd(_gaps(inputs, labels, attributes), full_matrices=False)
    shrink = 1 - (1 + 2 * strength * c * len(labels) * sizes**2) ** -0.5
    along, back = directions.T.astype(np.float32), (shrink[:, None] * directions).astype(np.float32)
    inputs -= inputs @ along @ back
    charge_product(*inputs.shape, 2 * len(sizes))
    head = logistic(inputs, labels, equal_weights(labels), class_count, c)
    return standardize.folded(Linear(head.weight - head.weight @ along @ back, head.bias))
