"""Whether PLE had anything to act on in a finished fit."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairattn.generative.generator import Generator, seeded
from fairattn.generative.ple.penalty import PLE
from fairattn.generative.points import Points
from fairattn.generative.scoring.features import some_rows

NEGLIGIBLE = 1e-4  # as a share of the loss, or of 1 if that is smaller
LEAST_SHARE_PENALTY = 0.01


@torch.no_grad()
def ple_facts(ple: PLE, batch: Tensor) -> dict[str, Any]:
    """What the penalty adds to a batch's loss, what the hypernetwork gains by reading, and warnings about both."""
    config, warnings = ple.eval().config, []
    with seeded(0):
        loss, drift = map(float, ple.terms(batch))
        gain = ple.gain_from_reading(batch)
    term, least = config.penalty * drift, NEGLIGIBLE * max(abs(loss), 1)
    if abs(term) > max(abs(loss), 1):
        warnings.append(
            f"PLE's penalty outweighs the loss: {term:.3g} beside {loss:.3g}. The fit may have diverged. "
            "Lower method.penalty."
        )
    elif gain < 10 * least:
        fix = "Set method.sets=16" if config.sets == 1 else "Lower method.penalty or train.lr, or raise method.wait"
        warnings.append(
            f"PLE's hypernetwork is nearly constant: a set's own weights lower its loss of {loss:.3g} by {gain:.1g}, "
            f"against another set's. The penalty then constrains nothing. {fix}."
        )
    # A share falls to 0 as the bias goes, so only its weight says whether it could act.
    if config.penalty and (config.penalty < LEAST_SHARE_PENALTY if config.reduction == "share" else abs(term) < least):
        fix = "Raise method.penalty" if config.reduction == "share" else "Use method.reduction=share"
        warnings.append(f"PLE's penalty is negligible: {term:.1g} beside a loss of {loss:.3g}. {fix}.")
    return {"penalty_term": term, "gain_from_reading": gain, "warnings": warnings}


@torch.no_grad()
def facts_of_fit(ple: PLE | None, generator: Generator, points: Points, batch_size: int) -> dict[str, Any]:
    """`sensitivity` is how far the weights for the rarest class alone lie from the commonest's, relative to them."""
    if ple is None:
        return {"sensitivity": None, "penalty_term": None, "warnings": []}
    values, sensitivity = points.values["train"], None
    if points.classes:
        labels, weights = points.labels["train"], []
        for code in np.argsort(np.bincount(labels))[[-1, 0]]:
            members = np.flatnonzero(labels == code)
            fitted = ple.hypernetwork(generator.blocks(values[members[some_rows(len(members))]]))
            weights.append(torch.cat([weight.flatten() for weight in fitted.values()]))
        sensitivity = float((weights[1] - weights[0]).norm() / weights[0].norm())
    batch = generator.to_points(values[np.random.default_rng(0).permutation(len(values))[:batch_size]])
    return {"sensitivity": sensitivity, **ple_facts(ple, batch)}
