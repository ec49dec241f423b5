"""`explain`: where one or two models look, as a page."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.attention.inspection import Look, looking
from fairattn.errors import FairattnError, warn
from fairattn.models.classifier import known_anatomy
from fairattn.models.predictor import Predictor
from fairattn.models.preprocessing import ImagePreprocessing
from fairattn.models.text.long_texts import windows_of
from fairattn.models.text.mean_pooling import ends_in_a_mean
from fairattn.reports.inspection import Panel, explanation_page
from fairattn.support.files import write_text
from fairattn.workflows.stored_model import StoredModel

SHOWN_SIZE = 224


def _deciding_window(predictor: Predictor, item: Any) -> tuple[Any, np.ndarray, str]:
    """What is shown of an input, the probabilities of all of it, and a caption for a part."""
    steps, (probabilities,) = predictor.preprocessing, predictor.probabilities([item])
    if isinstance(steps, ImagePreprocessing) or len(windows := next(windows_of(steps, [item]))) == 1:
        return item, probabilities, ""
    (scored,) = predictor.window_logits([item])
    chances = predictor.as_probabilities(scored.values)[:, probabilities.argmax()]
    place = int(scored.highest_scoring(scored.values)[0] if scored.pooling.rule == "telling" else chances.argmax())
    role = "agrees most with the mean of all" if scored.pooling.rule == "mean" else "decides"
    return windows[place], probabilities, f"This is window {place + 1} of {len(windows)}, which {role}."


def _panel(predictor: Predictor, whole: Any) -> tuple[Panel, Look]:
    item, probabilities, caption = _deciding_window(predictor, whole)
    inputs, steps = predictor.inputs([item]), predictor.preprocessing
    with looking(predictor.model, ends_in_a_mean=ends_in_a_mean(predictor.model)) as looks:
        predictor.run(inputs)
    likeliest = predictor.classes[probabilities.argmax()]
    answer = ", ".join(predictor.answers(probabilities)) or f"no label; the likeliest is {likeliest}"
    verdict = (answer, float(probabilities.max()))
    weights, top = looks[0].weights[0].tolist(), looks[0].top(0)
    if isinstance(steps, ImagePreprocessing):
        picture = steps.shown(item, max(SHOWN_SIZE, steps.size))
        return Panel(*verdict, weights, top, picture=picture, prefix=looks[0].layout.prefix), looks[0]
    tokens = steps.tokenizer.convert_ids_to_tokens(inputs["input_ids"][0].tolist())
    words = [token if token.startswith("##") else steps.tokenizer.convert_tokens_to_string([token]) for token in tokens]
    return Panel(*verdict, weights, top, tokens=words, caption=caption), looks[0]


def explain(paths: Sequence[Path], given: Sequence[str], columns: Sequence[str], most: int, out: Path) -> None:
    for run in (runs := list(map(StoredModel, paths))):
        run.check_output(out, "explanation page")
        if known_anatomy(run.predictor.model) is None:
            raise FairattnError(
                f"The attention of a {type(run.predictor.model).__name__} cannot be read. `explain` takes the "
                "architectures that fairattn.debias does."
            )
    if len({len(run.text_columns) for run in runs}) > 1:
        raise FairattnError("The two models read different kinds of input. Give --against a run on the same task.")
    examples = list(islice(runs[0].inputs(given, columns), most + 1))
    if not examples:
        raise FairattnError("The input has no rows, so there is nothing to explain. Check it.")
    if len(examples) > most:
        warn(f"Only the first {most} inputs are shown. Raise --limit for more.")
    panels, spreads = dict[str, list[Panel]](), {}
    for run in runs:
        title = f"{run.predictor.title} (again)" if run.predictor.title in panels else run.predictor.title
        shown = [_panel(run.predictor, item) for _, item in examples[:most]]
        panels[title] = [panel for panel, _ in shown]
        # Relative to even attention, so that inputs of any length compare.
        spreads[title] = {
            stage: [value for _, look in shown for value in (look.by_stage[stage] * look.real.sum()).flatten().tolist()]
            for stage in shown[0][1].by_stage
        }
    write_text(out, explanation_page([name for name, _ in examples[:most]], panels, spreads))
