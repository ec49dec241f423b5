"""The bias amplifier: a classifier that is trained on generated rows, and what it makes of the real ones."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fairattn.errors import FairattnError, listing
from fairattn.experiments.baselines.ddb import on_features, on_pixels
from fairattn.experiments.baselines.ddb.config import AmplifierConfig
from fairattn.experiments.baselines.ddb.samples import SPLITS
from fairattn.support import extras
from fairattn.training.stages import Stages

FEWEST_PICTURES = 5  # of a class; from fewer, a diffusion model can only copy
STANDARD_ERRORS = 1.645  # by which the amplifier must beat chance: one-sided, at 5%


def amplifier_losses(stages: Stages, config: AmplifierConfig) -> dict[str, Tensor]:
    """For the real training and validation rows: "SPLIT losses" and "SPLIT missed"."""
    logits_of = (on_features if config.space == "features" else on_pixels).trained_amplifier(stages, config)

    def judge() -> dict[str, Tensor]:
        found = {}
        for split in SPLITS:
            logits, truth = logits_of(split), stages.labels(split)
            found[f"{split} losses"] = F.cross_entropy(logits, truth, reduction="none")
            found[f"{split} missed"] = logits.argmax(1) != truth
        return found

    found = stages.compute("flags", judge)
    accuracy, least = against_chance(found["validation missed"], stages.labels("validation"), stages.class_count)
    stages.details["amplifier_accuracy"] = accuracy
    if config.check_amplifier and config.amplifier_data == "generated" and accuracy <= least:
        keys = "method.diffusion.steps, or else " * config.trains_diffusion + "method.amplifier_epochs"
        raise FairattnError(
            f"The amplifier has learned nothing of the real pictures: its mean accuracy by class is {accuracy:.1%} on "
            f"validation, and chance reaches {least:.1%}. Raise {keys}. method.check_amplifier=false trains anyway."
        )
    return found


def against_chance(missed: Tensor, labels: Tensor, class_count: int) -> tuple[float, float]:
    """The mean accuracy over the classes that have rows, and what guessing reaches in one draw of twenty."""
    sizes = torch.bincount(labels)
    accuracy = (torch.bincount(labels, (~missed).double()) / sizes)[sizes > 0].mean()
    sizes, chance = sizes[sizes > 0], 1 / class_count
    error = (chance * (1 - chance) / sizes).sum().sqrt() / len(sizes)
    return float(accuracy), chance + STANDARD_ERRORS * float(error)


def check_data(stages: Stages, config: AmplifierConfig) -> None:
    if (kind := stages.inputs("train").kind) != "image":
        fix = "Try poe, jtt or xrm" if kind == "text" else "Pass a data set of PIL pictures"
        raise FairattnError(f"The method ddb generates pictures, and these data are {kind}s. {fix}.")
    if not config.trains_diffusion:
        return
    extras.require("diffusion", "The method ddb, without a folder in method.generated,")
    sizes = torch.bincount(stages.labels(), minlength=stages.class_count).tolist()
    if few := [name for name, size in zip(stages.classes, sizes, strict=True) if size < FEWEST_PICTURES]:
        raise FairattnError(
            f"The class {listing(few)} has fewer than {FEWEST_PICTURES} training pictures, too few to generate from. "
            "Add some, raise data.limit if it is set, or set method.amplifier_data=real."
        )
