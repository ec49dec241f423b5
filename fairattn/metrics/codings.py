"""Whether labels, predictions and scores mean what the audit takes them to, and which class is positive."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fairattn.errors import FairattnError, listing
from fairattn.metrics.scores import are_probabilities
from fairattn.support.columns import MAX_CLASSES

_READ_SCORES = "Name them with --score and a --threshold (in Python, scores= and threshold=)."
_VOUCH = "If they really are all classes, list them with --classes (in Python, classes=)."
_FEWEST_ROWS = 20  # fewer may lie in any range by chance
_LEAST_OVERLAP = 0.25  # of the two ranges' union


def _shown(classes: Sequence[Any], codes: np.ndarray) -> str:
    """As Python writes them, so that 1 and '1' differ."""
    values = ", ".join(repr(classes[code])[:60] for code in codes[:12])
    return values + (f" and {len(codes) - 12:,} more" if len(codes) > 12 else "")


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float)  # whole numbers have become ints


def check_labels(labels: np.ndarray, predictions: np.ndarray | None, classes: Sequence[Any]) -> None:
    """Fractions are shares of annotators, unless they are grades such as 2.5 that the model predicts too."""
    present = np.unique(labels[labels >= 0])
    fractions = [code for code in present if _is_fraction(classes[code])]
    is_predicted = predictions is not None and np.isin(fractions, predictions).any()
    if fractions and not (is_predicted and any(not 0 <= classes[code] <= 1 for code in fractions)):
        raise FairattnError(
            f"The labels hold fractions ({_shown(classes, present)}), which are not classes. Say from which value a "
            "row is positive with --label-threshold, such as 0.5 (in Python, label_threshold=)."
        )
    if len(present) > MAX_CLASSES:
        raise FairattnError(
            f"The labels hold {len(present):,} different values, and the limit is {MAX_CLASSES:,} classes. "
            "Pass classes, not IDs or scores."
        )


def check_coding(
    labels: np.ndarray, predictions: np.ndarray, classes: Sequence[Any], known: np.ndarray, title: str = "predictions"
) -> list[str]:
    """Refuse scores, and classes written another way than the labels. Give warnings for what only may be that.

    A value on one side alone proves nothing: a model may never predict a class, and a test set may lack one. `known`
    are the codes of classes that the user vouches for.
    """
    in_labels, in_predictions = (np.unique(part[part >= 0]) for part in (labels, predictions))
    foreign = np.setdiff1d(in_predictions, np.union1d(in_labels, known))
    unpredicted = np.setdiff1d(in_labels, in_predictions)
    both = f"The labels ({_shown(classes, in_labels)}) and the {title} ({_shown(classes, in_predictions)})"
    if len(foreign) and len(in_labels):
        share = np.isin(predictions, foreign).sum() / (predictions >= 0).sum()
        numbers = [classes[code] for code in foreign if isinstance(classes[code], int | float)]
        is_a_scale = len(numbers) >= max(2, len(in_labels)) and (share >= 0.1 or len(numbers) >= 4)
        if any(map(_is_fraction, numbers)) or (is_a_scale and len(in_predictions) > max(2, len(in_labels))):
            raise FairattnError(f"{both} differ: the {title} look like scores. {_READ_SCORES} {_VOUCH}")
        if len(classes) > MAX_CLASSES:
            raise FairattnError(f"{both} hold more than {MAX_CLASSES:,} different values. Pass classes, not IDs.")
        if _is_recoded(labels, predictions, classes, in_labels, foreign, unpredicted):
            problem = "share no class" if len(foreign) == len(in_predictions) else "name the classes differently"
            raise FairattnError(f"{both} {problem}. Write both the same way. {_VOUCH}")
    messages = []
    if len(foreign) and len(in_labels) > 1:
        messages.append(
            f"The {title} hold {_shown(classes, foreign)}, which no label has. It counts as a class of its own, and "
            "as an error. If it is a score or another name for a class, the figures are wrong."
        )
    if len(unpredicted) and len(in_predictions):
        messages.append(f"The {title} never hold {_shown(classes, unpredicted)}, so all such rows count as errors.")
    return messages


def _spelling(value: Any) -> str:
    text = str(value).strip().casefold()
    return {"true": "1", "false": "0"}.get(text) or re.sub(r"(?<=[^\W\d])[\s_-]+|\.0+$", "", text)


def _is_recoded(
    labels: np.ndarray,
    predictions: np.ndarray,
    classes: Sequence[Any],
    in_labels: np.ndarray,
    foreign: np.ndarray,
    unpredicted: np.ndarray,
) -> bool:
    if {_spelling(classes[code]) for code in foreign} & {_spelling(classes[code]) for code in in_labels}:
        return True
    if not len(unpredicted):
        return False
    if len(in_labels) == len(foreign) == 1:  # one class, and a model that always gives the other
        return type(classes[in_labels[0]]) is not type(classes[foreign[0]])
    if len(in_labels) - len(unpredicted) <= 1:
        return True
    complete = (labels >= 0) & (predictions >= 0)
    labels, predictions = labels[complete], predictions[complete]
    if all(isinstance(value, int) for value in classes):  # counted from 1 on one side, and from 0 on the other
        steps = np.array(classes)[predictions] - np.array(classes)[labels]
        if max((steps == 1).sum(), (steps == -1).sum()) > 2 * (steps == 0).sum():
            return True
    rows, label_rows = (np.bincount(part, minlength=len(classes)) for part in (predictions, labels))
    usual = len(labels) / len(in_labels)
    if min(rows[foreign].max(), label_rows[unpredicted].max()) >= max(10, usual / 2):
        return True
    # A renamed class, however rare, is mostly predicted for the rows of its other name.
    stray = np.isin(predictions, foreign) & np.isin(labels, unpredicted)
    pairs, together = np.unique(np.stack([predictions[stray], labels[stray]]), axis=1, return_counts=True)
    return bool(((together > rows[pairs[0]] / 2) & (together >= min(3, len(labels) / 10))).any())


def positive_class(classes: list[Any], positive: Any, needed: bool) -> int | None:
    """Its place in `classes`. One past the end stands for a class 1 that never occurs."""
    if positive is not None and positive in classes:
        return classes.index(positive)
    if classes in ([0], [-1]) and positive in (None, 1):
        return 1
    if positive is not None:
        raise FairattnError(
            f"The positive class {positive!r} is not among the classes. Choose from {listing(classes)}."
        )
    if len(classes) > 2:
        return None
    spelled = list(map(_spelling, classes))
    if "1" in spelled and set(spelled) <= {"1", "0", "-1"}:
        return spelled.index("1")
    if not needed:
        return None
    raise FairattnError(
        f"The figures depend on which class is positive, and the classes are {listing(classes)}. "
        "Name one with positive= (on the command line, --positive)."
    )


def positive_among(names: Sequence[str], positive: str | int | None) -> int | None:
    """The same for a model's outputs, where a class may be given by its name or its number."""
    if positive is not None and str(positive) in names:
        return list(names).index(str(positive))
    if isinstance(positive, int | np.integer) and 0 <= positive < len(names):
        return int(positive)
    if positive is None and list(names) == ["LABEL_0", "LABEL_1"]:  # what transformers calls classes without names
        return 1
    return positive_class(list(names), positive, needed=False)


def follows_scores(is_flagged: np.ndarray, scores: np.ndarray) -> bool:
    """Whether some threshold on the scores flags just these rows, which are neither none nor all."""
    flagged, others = (scores[side & ~np.isnan(scores)] for side in (is_flagged, ~is_flagged))
    return bool(len(flagged) and len(others) and flagged.min() > others.max())


def are_confidences(scores: np.ndarray) -> bool:
    """The likelier of two classes never has less than a half."""
    known = scores[~np.isnan(scores)]
    return len(known) >= _FEWEST_ROWS and bool(((known >= 0.5) & (known <= 1)).all())


def check_not_confidences(scores: Any, predictions: np.ndarray | None, positive: int, threshold: float | None) -> None:
    if predictions is None:
        is_explained = threshold is not None
    else:
        is_flagged = predictions[predictions >= 0] == positive
        # Where every row is flagged, a confidence is the positive class's probability too.
        is_explained = bool(is_flagged.all()) or follows_scores(is_flagged, scores[predictions >= 0])
    if are_confidences(scores) and not is_explained:
        raise FairattnError(
            "No score is below 0.5, so they look like the model's confidence in whichever class it predicted, as "
            "`pipeline` gives it. Give the positive class's probability: 1 - score where the other class is predicted. "
            "If they are that already, give a --threshold and no predictions."
        )


def check_one_scale(models: Sequence[Any], groupings: Sequence[tuple[np.ndarray, list[str]]]) -> None:
    """For scores that one threshold is to cut: those of two models, and those of each group."""
    known = [scores[~np.isnan(scores)] for scores in models]
    if len(known) == 2 and min(map(len, known)) and not all(map(are_probabilities, known)):
        lows, highs = np.transpose([np.quantile(scores, [0.01, 0.99]) for scores in known])
        if any(map(are_probabilities, known)) or highs.min() - lows.max() < _LEAST_OVERLAP * (highs.max() - lows.min()):
            raise _two_scales("The scores", known[0], "the other model's", known[1])
    for scores, (codes, names) in product(models, groupings):
        rows = pd.DataFrame({"group": codes, "outside": (scores < 0) | (scores > 1), "is_fraction": scores % 1 > 0})
        by_group = rows[(codes >= 0) & ~np.isnan(scores)].groupby("group")
        shares = by_group.mean()[by_group.size() >= _FEWEST_ROWS]
        inside = shares.index[(shares.outside == 0) & (shares.is_fraction > 0.5)]
        outside = shares.index[shares.outside > 0.5]
        if len(inside) and len(outside):
            mine, theirs = scores[codes == inside[0]], scores[codes == outside[0]]
            raise _two_scales(f"The scores of {names[inside[0]]}", mine, f"those of {names[outside[0]]}", theirs)


def _two_scales(first: str, mine: np.ndarray, second: str, theirs: np.ndarray) -> FairattnError:
    spans = [f"{np.nanmin(scores):.3g} to {np.nanmax(scores):.3g}" for scores in (mine, theirs)]
    return FairattnError(
        f"{first} run from {spans[0]} and {second} from {spans[1]}: two scales, which one threshold cannot cut alike. "
        "Put both on one scale, or give predicted classes (--prediction, and a column of classes for --against)."
    )
