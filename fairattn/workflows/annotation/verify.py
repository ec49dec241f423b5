"""`verify`: a run's verdict from the groups of some of its test rows."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairattn.errors import called_from, warn
from fairattn.metrics.cautions import marks_of_unknown
from fairattn.metrics.rows import Grouping
from fairattn.metrics.sampled.audit import estimated_fields
from fairattn.metrics.sampled.estimates import Estimates
from fairattn.metrics.sampled.outcomes import UNTOLD, Answers, Outcomes
from fairattn.pipeline.judge.comparison import GroupComparison
from fairattn.pipeline.judge.few_labels import MODELS, estimated_comparison, obstacle, rows_to_settle
from fairattn.pipeline.judge.verdict import decision, stray_classes
from fairattn.pipeline.rejudge import JudgedRun, follow, read_judged_run
from fairattn.runs.next_step import annotate_command, shareable
from fairattn.runs.result import Result
from fairattn.runs.split_audit import class_values
from fairattn.support.columns import encode_groups
from fairattn.workflows.annotation.given_groups import GivenGroups, given_groups
from fairattn.workflows.annotation.tested_rows import rows_of_judged

if TYPE_CHECKING:
    from fairattn.workflows.fit_result import FitResult


@called_from("python")
def verify(run: Any, groups: Any, *, sensitive: str | Sequence[str] = ()) -> "FitResult":
    """Give a run its verdict from the groups of some test rows. Its report and `model/` follow that verdict.

    Parameters
    ----------
    run : path or FitResult
        A run of `fit` or `repair`. Neither its data nor its encoder is needed.
    groups : path or data frame
        The folder of a sheet from `annotate`, filled in. Or any table with the column `id` and columns of groups.
    sensitive : str or sequence of str, optional
        Some of those columns. Without it, the groups are the combinations of all.

    Returns
    -------
    FitResult
        As from `fit`, with the new `verdict`, and each group's figures in `test`.

    Examples
    --------
    >>> import pandas as pd, fairattn
    >>> from PIL import Image
    >>> pictures = [Image.new("RGB", (8, 8), (n, 99 * (n % 2), 0)) for n in range(40)]
    >>> frame = pd.DataFrame({"picture": pictures, "label": [0, 1] * 20})
    >>> untrained = {"name": "test_resnet", "pretrained": False}  # so that nothing is downloaded
    >>> run = fairattn.fit(frame, settings={"model": untrained, "data": {"image_size": 16}})
    >>> folder = fairattn.annotate(run, {"site": ["a", "b"]}, rows=2, out="sheet", data=frame)
    >>> pd.read_csv(folder / "sheet.csv").assign(site=["a", "b"]).to_csv(folder / "sheet.csv", index=False)
    >>> fairattn.verify(run, folder).verdict["annotated_rows"]
    2
    """
    path = run.path if isinstance(run, Result) else Path(run).expanduser()
    result, warnings = verified(path, groups, [sensitive] if isinstance(sensitive, str) else sensitive)
    for message in warnings:
        warn(message)
    from fairattn.workflows.fit_result import FitResult

    # A run without a folder of its own lasts as long as some result refers to it.
    return replace(run, record=result.record) if isinstance(run, FitResult) else FitResult(result.path, result.record)


def verified(path: Path, groups: Any, sensitive: Sequence[str] = ()) -> tuple[Result, list[str]]:
    """With the warnings on the answers, which the result holds too."""
    run = read_judged_run(path)
    tested = rows_of_judged(run)
    given = given_groups(groups, tested.identities, sensitive)
    answered, warnings = int(given.is_answered.sum()), list(given.warnings)
    if is_estimated := answered < len(run.test):
        codes, names = encode_groups(given.columns, len(run.test))
        warnings += marks_of_unknown([Grouping(None, codes, names)])
        estimates = [
            _comparison(run, given, *given.sample.on(rows).answers(codes[rows], outcomes), names) if len(rows) else None
            for rows, outcomes in tested.targets
        ]
        judgement = run.judged(estimates=estimates, annotated_rows=answered)
    else:
        judgement = run.judged(sensitive=given.columns, annotated_rows=answered)
    record = {
        "attributes": list(given.columns),
        "is_estimated": is_estimated,
        "is_drawn": given.sheet is not None,
        "rounds": given.sample.looks,
        "asked_rows": int(given.sample.asked.sum()),
        "answered_rows": answered,
    }
    return follow(run, judgement, {"annotation": record}, warnings), warnings


def _comparison(
    run: JudgedRun, given: GivenGroups, outcomes: Outcomes, answers: Answers, names: Sequence[str]
) -> GroupComparison:
    """Of one target."""
    untold, left = int((answers.groups == UNTOLD).sum()), int((~answers.asked).sum())
    more = f"Give the groups of more rows{_command(run, given, min(left, 200))}" if left else "Add test rows."
    if reason := obstacle(answers):
        return GroupComparison.withheld(reason, "Answer those rows, from records if need be." if untold else more)
    is_label = run.goal.is_one_of_several
    classes, estimates = ("0", "1") if is_label else run.classes, Estimates(outcomes, answers)
    strays = [] if is_label else stray_classes(outcomes.labels, run.records[0])
    comparison = estimated_comparison(estimates, run.goal, names, classes, strays)
    audits = {
        role: _as_stored(estimated_fields(estimates, model, names, class_values(classes)))
        for model, role in enumerate(MODELS)
    }
    if comparison.obstacle:
        return replace(comparison, audits=audits, to_settle=more)
    if not is_label and decision(comparison.gains, run.goal)[0] != "inconclusive":
        return replace(comparison, audits=audits)
    needed = rows_to_settle(estimates, comparison.gains, run.goal, len(run.classes) if is_label else 1, strays)
    if needed is None:
        advice = (
            f"If these answers are typical, not even the groups of all {len(outcomes):,} test rows would settle it: "
            "the test set itself is too small for a difference of this size. Add test rows."
        )
    else:
        amount = f"the other {left:,}" if needed == left else f"about {needed:,} more"
        advice = (
            f"If these answers are typical, the groups of {amount} rows would settle it{_command(run, given, needed)}"
        )
    first = f"Answers for the {untold:,} rows that lack one would narrow the intervals. " * bool(untold)
    return replace(comparison, audits=audits, rows_to_settle=needed, to_settle=first + advice)


def _command(run: JudgedRun, given: GivenGroups, rows: int) -> str:
    """It ends a sentence."""
    if given.sheet is None:
        return "."
    if given.unreached:
        return f". First answer the sheet's last {given.unreached:,} rows."
    return ": " + annotate_command(shareable(run.result.path), shareable(given.sheet), "--rows", str(rows))


def _as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {name: tuple(map(asdict, fields[name])) for name in ("groups", "tpr_gaps")}
