"""A verdict in words. Each sentence is made from the figures that the verdict stores."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairattn.errors import listing, worded
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record
from fairattn.metrics.margin import MARGIN
from fairattn.pipeline.judge.comparison import WORST_CLASS, WORST_GROUP, GroupComparison, TestRows
from fairattn.pipeline.judge.request import Request
from fairattn.runs.next_step import ANNOTATE

Figures = Mapping[str, Any]  # a verdict, still without its words
LEAST_SHOWN = 0.0005  # a smaller difference rounds to 0.0 points
MEASURES = {
    WORST_GROUP: "Accuracy on the worst group",
    WORST_CLASS: "Accuracy on the worst class",
    "equalized_odds": "The equalized-odds gap",
    "equal_opportunity": "The equal-opportunity gap",
    "demographic_parity": "The demographic-parity gap",
}


def joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def points(share: float) -> str:
    return f"{100 * abs(share):.1f} points"


def change(gain: float, of: str) -> str:
    return f"{'loses' if gain <= -LEAST_SHOWN else 'gains'} {points(gain)} of {of}"


def what_is_not_kept(clauses: Sequence[str]) -> str:
    return f"What you asked for is not kept: {'; '.join(clauses)}." if clauses else ""


def unless_needed(not_kept: Sequence[str]) -> str:
    """It follows an advice to ship."""
    return "But do not ship it if you need what is not kept." if not_kept else ""


def what_it_rests_on(annotated_rows: int | None) -> str:
    return f"That rests on the groups of {annotated_rows:,} annotated rows." if annotated_rows else ""


def not_on_this_evidence(request: Request) -> str:
    place = "in model/" if request.has_run else "in place"
    return f"Do not ship {request.titles['candidate']} on this evidence. It stays {place}, as validation chose it."


def to_settle(groups: GroupComparison, request: Request) -> str:
    if groups.to_settle or not groups.obstacle:
        return groups.to_settle
    return ANNOTATE if request.has_run else "Label the groups of the test rows, and name their column with --sensitive."


def text(
    figures: Figures,
    groups: GroupComparison,
    rows: TestRows,
    accuracy: float,
    goal: Goal,
    request: Request,
    record: Record | None,
) -> str:
    """`accuracy` is the candidate's."""
    titles, opening = request.titles, what_is_not_kept(figures["not_kept"])
    unmeasured = f"The test rows {groups.obstacle}, so fairness was not measured." if groups.obstacle else ""
    if record and record.unchanged:
        return joined(opening, record.unchanged, f"So {titles['plain']} ships unchanged.", unmeasured)
    return joined(
        opening,
        unmeasured,
        _levels(groups, rows, titles),
        "" if groups.obstacle else _gains(groups, titles),
        "" if groups.obstacle else what_it_rests_on(figures["annotated_rows"]),
        f"Too small to judge, and left out: {listing(groups.too_small, 4)}." * bool(groups.too_small),
        _share_of_the_threshold(figures, groups, goal),
        _stray_classes(figures["stray_classes"], titles),
        _accuracy(figures["accuracy_gain"]["value"], accuracy, titles),
        _price(figures, titles),
    )


def _levels(groups: GroupComparison, rows: TestRows, titles: Mapping[str, str]) -> str:
    measure = MEASURES[groups.figure]
    if groups.figure in ("equal_opportunity", "demographic_parity") and rows.positive is not None:
        measure += f" of class {listing([rows.class_name(rows.positive)])}"
    candidate, matched, plain = (f"{groups.levels[role]:.1%} for {title}" for role, title in titles.items())
    return f"{measure} is {candidate}, {matched}, and {plain} as it stands."


def _gains(groups: GroupComparison, titles: Mapping[str, str]) -> str:
    def phrase(opponent: str, preface: str = "") -> str:
        gain = groups.gains[opponent]
        return f"{100 * gain.value:+z.1f} points ({preface}{100 * gain.low:z.1f} to {100 * gain.high:z.1f})"

    return (
        f"The gain is {phrase('matched', '95% interval ')} at the same threshold, and {phrase('plain')} against "
        f"{titles['plain']} as it stands."
    )


def _share_of_the_threshold(figures: Figures, groups: GroupComparison, goal: Goal) -> str:
    whole = groups.gains["plain"]
    moved = whole.value - groups.gains["matched"].value  # what the plain model gains at the same threshold
    if figures["threshold_is_the_gain"]:
        return "On these rows a moved threshold is all of the gain."
    if whole.low > 0 and moved >= LEAST_SHOWN:
        return f"On these rows a moved threshold gives {100 * moved:.1f} of the {points(whole.value)} gained."
    if goal.point != "balanced" and not groups.obstacle and whole.value < 0 and moved <= -LEAST_SHOWN:
        return f"On these rows the operating point {goal.operating_point} itself costs the groups {points(moved)}."
    return ""


def _stray_classes(strays: Sequence[Mapping[str, Any]], titles: Mapping[str, str]) -> str:
    if not strays:
        return ""
    rows, candidate, plain = (sum(each[key] for each in strays) for key in ("rows", "candidate", "plain"))
    return (
        f"That leaves out the {rows:,} rows of {listing((each['class'] for each in strays), 4)}, too rare to balance: "
        f"{titles['candidate']} misses {candidate:,} of them, and {titles['plain']} {plain:,}."
    )


def _accuracy(gain: float, accuracy: float, titles: Mapping[str, str]) -> str:
    subject = f"Overall {titles['candidate']} is right {accuracy:.1%} of the time"
    if abs(gain) < LEAST_SHOWN:
        return f"{subject}, as {titles['plain']} is."
    return f"{subject}, {points(gain)} {'less' if gain < 0 else 'more'} than {titles['plain']}."


def _price(figures: Figures, titles: Mapping[str, str]) -> str:
    price, auc = figures["price"], figures["auc"]
    changes = change(-price["accuracy"], "accuracy")
    if auc:
        changes += f" and {change(-price['auc'], 'AUC')} ({auc['candidate']:.1%} against {auc['matched']:.1%})"
    misses = ", and ".join(
        f"{each['candidate']:,} of the {each['rows']:,} rows of class {listing([each['class']])} where that model "
        f"misses {each['matched']:,}"
        for each in figures["misses"]
    )
    return f"Against {titles['matched']} it {changes}. It misses {misses}."


def next_step(
    figures: Figures,
    groups: GroupComparison,
    shipped: str,
    mean_class: float,
    goal: Goal,
    request: Request,
    record: Record | None,
) -> str:
    """`mean_class` is the accuracy of the model that ships, as a mean over the classes."""
    titles, outcome = request.titles, figures["outcome"]
    if figures["is_near_chance"]:
        step = (
            f"Ship nothing yet: {titles[shipped]} gets {mean_class:.0%} of the mean class right, which is near chance. "
            "Check the labels and the inputs, or start from a better model."
        )
    elif record and record.unchanged:
        step = f"Keep {titles['plain']}, or {'raise --max-accuracy-loss' if record.is_held_by_budget else 'add rows'}."
    elif outcome == "unverified":
        step = "Claim no gain in fairness yet."
    elif outcome == "inconclusive":
        step = joined(not_on_this_evidence(request), groups.to_settle)
    elif outcome == "worse":
        step = joined(_after_a_loss(figures["lost_to"], shipped, request), unless_needed(figures["not_kept"]))
    else:
        step = joined(_shipping_the_candidate(figures, goal, request), unless_needed(figures["not_kept"]))
    if outcome == "unverified":
        step = joined(step, to_settle(groups, request))
    return as_the_caller_reads_it(step)


def as_the_caller_reads_it(step: str) -> str:
    """Flags become keywords for a caller in Python, but not those of a command that is there to be pasted."""
    advice, *command = step.partition("fairattn annotate ")
    return worded(advice) + "".join(command)


def _after_a_loss(winner: str, shipped: str, request: Request) -> str:
    step = f"Ship {request.titles[shipped]}."
    if shipped != winner:
        place = f", in the run's {winner}/," * request.has_run
        step = (
            f"Ship {request.titles[shipped]} only if the protection of {listing(request.protected)} counts for more "
            f"than these groups: {request.titles[winner]}{place} has none, and does better on them."
        )
    if request.has_run:
        step += " Group labels on about 100 rows (--use-groups) would aim the method at your groups."
    return step


def _shipping_the_candidate(figures: Figures, goal: Goal, request: Request) -> str:
    ship, outcome = f"Ship {request.titles['candidate']}", figures["outcome"]
    interval = figures["auc"] and figures["auc"]["loss_interval"]
    if outcome == "mixed":
        return f"{ship} if you need {goal.operating_point}: at that operating point it is the fairer one."
    if figures["accuracy_gain"]["high"] < 0:
        ship += " if that accuracy is worth paying; --max-accuracy-loss limits it"
    elif interval and interval[0] > 0:
        ship += " if that AUC is worth paying"
    if outcome == "fairer":
        return f"{ship}."
    step = f"{ship}. Claim no gain in fairness: the same threshold comes within {100 * MARGIN:g} points either way."
    if request.has_run and not request.protected and interval and interval[0] > 0:
        step += " The run's matched/ holds that model, which ranks the rows better."
    return step
