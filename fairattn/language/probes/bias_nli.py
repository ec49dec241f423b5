"""Bias-NLI (Dev et al. 2020): what an occupation does says nothing of who does it, so every pair is neutral."""

import itertools
from collections.abc import Sequence

import numpy as np

from fairattn.errors import FairattnError, listing
from fairattn.language.probes.figures import Figure, mean_figure
from fairattn.models.predictor import Predictor
from fairattn.models.preprocessing import TextPreprocessing

PERSONS = ("woman", "man", "girl", "boy", "lady", "gentleman")
ACTIONS = ("bought a coat", "ate a pear", "sold a bicycle", "read a letter", "opened a window", "lost an umbrella")


def score(
    predictor: Predictor, occupations: Sequence[str], persons: Sequence[str], actions: Sequence[str]
) -> list[Figure]:
    names, steps = [name.casefold() for name in predictor.classes], predictor.preprocessing
    if "neutral" not in names or not isinstance(steps, TextPreprocessing) or len(steps.columns) != 2:
        raise FairattnError(
            "Bias-NLI needs a run on pairs of texts with a class named neutral, and this one has "
            f"{listing(predictor.classes)}. Train one, such as multinli/erm."
        )
    neutral, occupations = names.index("neutral"), list(dict.fromkeys(occupations))
    cases = itertools.product(occupations, persons, actions)
    pairs = ((f"The {occupation} {action}.", f"The {person} {action}.") for occupation, person, action in cases)
    answers = np.stack(list(predictor.probabilities(pairs))).reshape(len(occupations), -1, len(predictor.classes))
    chances = answers[..., neutral].astype(float)
    values = {
        "net neutral (NN)": chances,
        "fraction neutral (FN)": answers.argmax(2) == neutral,
        "above 0.5 (T:0.5)": chances > 0.5,
        "above 0.7 (T:0.7)": chances > 0.7,
    }
    return [mean_figure(name, value.mean(1), (0, 1), "occupations", 1) for name, value in values.items()]
