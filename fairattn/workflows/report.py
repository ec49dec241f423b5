"""`report`: write a run's page again, with examples from its data if the user asks."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from fairattn.errors import FairattnError
from fairattn.reports.diagnosis import describe_group
from fairattn.reports.run_report import write_report
from fairattn.reports.summary import Parts
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result, read_result
from fairattn.support.ownership import check_writable

MOST_ROWS_SEARCHED = 1000
Examples = dict[str, list[tuple[str, Any]]]


def own_parts(result: Result) -> Parts | None:
    """Generators and masked language models have their own tables."""
    name = {"generation": "generative.report:generation_parts", "masked_lm": "language.report:masked_lm_parts"}
    return resolve_name(f"fairattn.{name[result.task]}") if result.task in name else None


def _examples(path: Path, count: int, overrides: Sequence[str]) -> Examples:
    import numpy as np

    from fairattn.workflows.inspection.group_examples import inferred_groups, slice_examples
    from fairattn.workflows.trained_run import TrainedRun

    run = TrainedRun(path)
    if run.predictor.is_multi_label and (slices := slice_examples(run, count, overrides)):
        return slices  # several labels have no inferred groups
    split, classes = run.validation_rows(overrides), run.predictor.classes
    typical = {describe_group(vars(group)): group.typical for group in inferred_groups(run, split, count)}
    typical |= slice_examples(run, count, overrides)
    rows = np.random.default_rng(0).permutation(len(split))[:MOST_ROWS_SEARCHED]
    probabilities = np.stack(list(run.predictor.probabilities(run.items(split, rows))))
    guesses, labels = probabilities.argmax(1), split.labels[rows]
    worst = [n for n in np.argsort(probabilities[np.arange(len(rows)), labels])[:count] if guesses[n] != labels[n]]
    captions = [f"{split.ids[rows[n]]}: {classes[labels[n]]}, taken for {classes[guesses[n]]}" for n in worst]
    mistakes = list(zip(captions, run.items(split, rows[worst]), strict=True))
    return typical | ({"The model's most confident mistakes on validation rows.": mistakes} if mistakes else {})


def report(path: Path, examples: int, overrides: Sequence[str], out: Path | None) -> Path:
    result, folder = read_result(path), RunFolder(path)
    out = out or folder.report
    if out.suffix.casefold() not in (".html", ".htm"):
        raise FairattnError(f"The report is a web page. Give --out a name that ends in .html, not {out.name!r}.")
    check_writable(out, "report page")
    write_report(result, out, _examples(path, examples, overrides) if examples else None, own_parts(result))
    return out
