"""Whether the rows suit the model that is to be repaired: its classes, their order, and that it has not seen them."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.special import log_softmax

from fairattn.data.splits.labels import class_named
from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError, listing
from fairattn.groups.linear import Linear
from fairattn.groups.weights import equal_weights
from fairattn.models.opened import numbered_classes
from fairattn.pipeline.repair.original import Original
from fairattn.runs.held_out import in_the_models_order
from fairattn.training.bound_model import BoundModel
from fairattn.training.rows import TrainingRows

MEMORISED_LOSS = 0.05
CLEARLY_BETTER = 0.1  # the mean class's accuracy, with the classes in another order


def in_the_originals_order(splits: Splits, original: Original, given: tuple[str, ...]) -> Splits:
    """The splits with their classes in the order of the model's outputs."""
    original.check_kind_of(splits)
    count, named = original.classifier.head.out_features, original.classes
    if given:
        options = [[class_named(name, splits.classes) or name for name in given]]
    else:
        options = [named] if named else [[str(code) for code in range(count)], numbered_classes(count)]
    for classes in options:
        if len(classes) == count and list((ordered := in_the_models_order(splits, classes)).classes) == classes:
            return ordered
    fix = "Give the data's name for each of the model's, in the model's order, as in model.classes=[A,B]"
    if len(splits.classes) != count:
        fix = "Repair needs rows of all the model's classes and no others. data.classes leaves some out"
    raise FairattnError(
        f"The classes do not match. The model has {listing(named or numbered_classes(count))}, and the data have "
        f"{listing(splits.classes)}{f', and model.classes is {listing(given)}' if given else ''}. {fix}."
    )


def check_class_order(original: BoundModel, data: TrainingRows) -> None:
    """Before anything is stored, so that the corrected command may use the same folder."""
    if data.is_multi_label:
        return
    with original.backbone.session.charging("class-order"):
        logits = original.logits("validation")
    labels, count = data.validation.labels, len(data.classes)
    answers = (logits - np.average(logits, 0, equal_weights(labels))).argmax(1)  # whatever its threshold
    shares = coo_array((equal_weights(labels) / len(labels), (answers, labels)), (count, count)).toarray()
    order = linear_sum_assignment(shares, maximize=True)[1]
    as_named, best = np.trace(shares), shares[np.arange(count), order].sum()
    noise = np.sqrt(np.square(equal_weights(labels)).sum()) / len(labels)
    if best - as_named > max(CLEARLY_BETTER, 3 * noise):
        raise FairattnError(
            f"The model gets {as_named:.0%} of the mean class right, and {best:.0%} if its outputs mean other classes "
            "than their names or numbers say, so its classes seem to be in another order. If so, set "
            f"model.classes=[{','.join(data.classes[code] for code in order)}]. If not, list them there as they are."
        )


def memorised_warning(layer: Linear, samples: dict[str, tuple[np.ndarray, np.ndarray]]) -> str | None:
    """`samples` are the layer's inputs and the classes, by split."""
    losses = {
        name: -log_softmax(layer(inputs), 1)[np.arange(len(labels)), labels].mean()
        for name, (inputs, labels) in samples.items()
    }
    if not (low := [f"{loss:.3f} on the {name} rows" for name, loss in losses.items() if loss < MEMORISED_LOSS]):
        return None
    return (
        f"The rows look memorised: the original's loss is {' and '.join(low)}. If it was trained on them, they "
        "hide its errors and a repair does not work. Give rows that it has not seen."
    )
