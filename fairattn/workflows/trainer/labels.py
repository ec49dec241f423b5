"""What a Trainer's labels mean. Its loss decides that, and so the loss is asked."""

import numpy as np

from fairattn.errors import FairattnError
from fairattn.models.pretrained import MULTI_LABEL
from fairattn.workflows.trainer.head import USE_TRAINER, Head
from fairattn.workflows.trainer.steps import Batch

SURE = 4.0  # a logit that half precision holds exactly


def are_several(values: np.ndarray, head: Head, batch: Batch, problem_type: str | None) -> bool:
    """Whether a row has several labels, and not one class. `values` are the training rows' labels as they stand.

    Rows that each sum to 1 may be either. A softmax does not notice a number that is added to all logits, and
    sigmoids do.
    """
    if values.ndim == 1:
        return False
    if problem_type == "regression":
        raise FairattnError(f"FairTrainer needs classes or labels, and this model is for regression. {USE_TRAINER}.")
    sums = _known(values).sum(1)
    if not (np.isclose(sums, 1, atol=0.02) | (sums == 0)).all():
        return True
    losses = [loss for logit in (0.0, -SURE, SURE) if (loss := head.loss_with(logit, batch)) is not None]
    if len(losses) < 3:
        return problem_type == MULTI_LABEL
    return bool(np.ptp(losses) > 0.05 * min(1, abs(losses[0])))


def check_single_logit(values: np.ndarray, head: Head, batch: Batch) -> None:
    """`values` are the batch's labels. Under a sigmoid, and not in regression, a sure and right answer costs least."""
    sure, unsure = head.loss_with(SURE * np.where(values > 0, 1, -1), batch), head.loss_with(0.0, batch)
    if sure is None or unsure is None or sure >= unsure:
        raise FairattnError(
            "The model has a single logit, and its loss is not seen to take the sigmoid of that, as in regression. "
            f"Give it a logit for each class. Or: {USE_TRAINER}."
        )


def coded(values: np.ndarray, class_count: int, is_several: bool) -> np.ndarray:
    """Each row's class, or 0 and 1 for each of its labels. What a loss leaves out, a negative number or NaN, is -1."""
    if values.shape[1:] not in ((), (class_count,)):
        raise FairattnError(
            f"FairTrainer needs one integer class for each row, or a number for each of the {class_count} logits, and "
            f"a row's labels have the shape {values.shape[1:]}. {USE_TRAINER}."
        )
    if values.ndim == 2 and not is_several:
        return np.where(_known(values).any(1), _known(values).argmax(1), -1)
    states, count = np.nan_to_num(values, nan=-1).clip(-1), 2 if is_several else class_count
    if len(wrong := states[~np.isin(states, np.arange(-1, count))]):
        allowed = "each of several labels is 0 or 1" if is_several else f"the model has the classes 0 to {count - 1}"
        raise FairattnError(
            f"A row has the label {wrong[0]:g}, and {allowed}. Give the rows such labels, and change them only in "
            "your loss. For regression, use transformers.Trainer."
        )
    return states.astype(int)


def _known(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values).clip(0)
