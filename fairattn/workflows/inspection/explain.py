"""`explain`: where one or two models look, as a page."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.attention.inspection import Look, looking
from fairattn.errors import FairattnError, warn
from fairattn.models.batching import as_probabilities, window_logits
from fairattn.models.classifier import known_anatomy
from fairattn.models.predictor import Predictor
from fairattn.models.preprocessing import ImagePreprocessing
from fairattn.models.text.long_texts import windows_of
from fairattn.models.text.mean_pooling import ends_in_a_mean
from fairattn.reports.explanation import Panel, explanation_page
from fairattn.support.files import write_text
from fairattn.workflows.trained_run import TrainedRun

SHOWN_SIZE = 224


def _deciding_window(predictor: Predictor, item: Any) -> tuple[Any, np.ndarray, str]:
    """What is shown of an input, the probabilities of all of it, and a caption for a part."""
    steps, (probabilities,) = predictor.preprocessing, predictor.probabilities([item])
    if isinstance(steps, ImagePreprocessing) or len(windows := next(windows_of(steps, [item]))) == 1:
        return item, probabilities, ""
    (found,) = window_logits(predictor.logits, [item], steps)
    chances = as_probabilities(found.values, predictor.is_multi_label)[:, probabilities.argmax()]
    place = int(found.most_telling(found.values)[0] if found.pooling.rule == "telling" else chances.argmax())
    role = "agrees most with the mean of all" if found.pooling.rule == "mean" else "decides"
    return windows[place], probabilities, f"This is window {place + 1} of {len(windows)}, which {role}."


def _panel(predictor: Predictor, whole: Any) -> tuple[Panel, Look]:
    item, probabilities, caption = _deciding_window(predictor, whole)
    inputs, steps = predictor.inputs([item]), predictor.preprocessing
    with looking(predictor.model, ends_in_a_mean=ends_in_a_mean(predictor.model)) as looks:
        predictor.run(inputs)
    answer, chance = predictor.classes[probabilities.argmax()], float(probabilities.max())
    if predictor.is_multi_label:  # the likeliest first, whose probability is shown
        given = [predictor.classes[n] for n in np.argsort(-probabilities) if probabilities[n] > 0.5]
        answer = ", ".join(given) or f"no label; the likeliest is {answer}"
    verdict = (answer, chance)
    weights, top = looks[0].weights[0].tolist(), looks[0].top(0)
    if isinstance(steps, ImagePreprocessing):
        picture = steps.shown(item, max(SHOWN_SIZE, steps.size))
        return Panel(*verdict, weights, top, picture=picture, prefix=looks[0].layout.prefix), looks[0]
    tokens = steps.tokenizer.convert_ids_to_tokens(inputs["input_ids"][0].tolist())
    words = [token if token.startswith("##") else steps.tokenizer.convert_tokens_to_string([token]) for token in tokens]
    return Panel(*verdict, weights, top, tokens=words, caption=caption), looks[0]


def explain(runs: Sequence[TrainedRun], given: Sequence[str], columns: Sequence[str], most: int, out: Path) -> None:
    for run in runs:
        run.check_output(out, "explanation page")
        if known_anatomy(run.predictor.model) is None:
            raise FairattnError(
                f"The attention of a {type(run.predictor.model).__name__} cannot be read. `explain` takes the "
                "architectures that fairattn.debias does."
            )
    if len({len(getattr(run.predictor.preprocessing, "columns", ())) for run in runs}) > 1:  # pictures have none
        raise FairattnError("The two models read different kinds of input. Give --against a run on the same task.")
    examples = list(islice(runs[0].inputs(given, columns), most + 1))
    if not examples:
        raise FairattnError("The input has no rows, so there is nothing to explain. Check it.")
    if len(examples) > most:
        warn(f"Only the first {most} inputs are shown. Raise --limit for more.")
    panels, spreads = {}, {}
    for number, run in enumerate(runs):
        title = str(run.predictor.title) + " (again)" * (number > 0 and run.predictor.title == runs[0].predictor.title)
        found = [_panel(run.predictor, item) for _, item in examples[:most]]
        panels[title] = [panel for panel, _ in found]
        # Relative to even attention, so that inputs of any length compare.
        spreads[title] = {
            stage: [value for _, look in found for value in (look.by_stage[stage] * look.real.sum()).flatten().tolist()]
            for stage in found[0][1].by_stage
        }
    write_text(out, explanation_page([name for name, _ in examples[:most]], panels, spreads))
