"""The docs' tables on the audit and on `swap`."""

from benchmarks.audit.false_alarms import DOUBTFUL, DRAWS, MODELS, MORE_DRAWS, UNIT_SIZES
from benchmarks.record import stored
from fairattn.reports.tables import FIGURES, Table, percent, significant, span, with_interval

_SHOWN = {
    "accuracy": "Accuracy",
    "worst_class_accuracy": "Worst class",
    "worst_group_accuracy": "Worst group",
    "demographic_parity": "DP",
    "equal_opportunity": "EOp",
    "equalized_odds": "EOd",
    "equalized_odds_max": "EOd, larger gap",
    "accuracy_gap": "Accuracy gap",
}


def false_alarms() -> list[Table | str]:
    settings = [part for name, part in stored("false-alarms").items() if name.startswith("setting")]
    rows = [
        [models, *(percent(max(own["misses"][name] for own in settings if own["models"] == models)) for name in _SHOWN)]
        for models in MODELS
    ]
    longer = sum(own["draws"] == MORE_DRAWS for own in settings)
    return [
        Table(["The two models", *_SHOWN.values()], rows),
        f"Each of the {len(settings)} settings has {DRAWS} draws. The {longer} in which some figure was then above "
        f"{DOUBTFUL:.0%} were continued to {MORE_DRAWS:,}.",
    ]


def dependent_rows() -> list[Table]:
    settings = [part for name, part in stored("false-alarms").items() if name.startswith("units")]
    rows = [
        [
            sizes,
            *(
                percent(max(own[key] for own in settings if own["sizes"] == sizes))
                for key in ("by_rows", "paired", "fairer")
            ),
        ]
        for sizes in UNIT_SIZES
    ]
    return [Table(["Rows of a unit", "Counting rows", "Counting units", 'Verdict "fairer"'], rows)]


def power() -> list[Table]:
    rows = [
        [f"{100 * own['gain']:.0f}", *map(percent, own["found"].values())] for own in stored("false-alarms")["power"]
    ]
    return [Table(["True gain on blond men, in points", "Found in the worst group, %", "Found in EOd, %"], rows)]


def blond_hair() -> list[Table]:
    rows = [
        [FIGURES[name], f"{100 * own['value']:+.1f}", span((own["low"], own["high"])), percent(own["found"])]
        for name, own in stored("false-alarms")["blond-hair"].items()
    ]
    return [Table(["Balanced minus plain", "Points", "95% interval", "Found in resamples, %"], rows)]


def speed() -> list[Table | str]:
    found = stored("audit-speed")
    rows = [[name, significant(seconds)] for name, seconds in found["seconds"].items()]
    return [Table(["Audit", "Processor seconds"], rows), f"Measured on one thread of an {found['hardware']['cpu']}."]


def swaps() -> list[Table]:
    rows = [
        [
            *name.replace("chosen", "corrected").split("-")[:0:-1],
            f"{own['n_swapped']:,}",
            with_interval(own["flipped_share"], own["flipped_interval"]),
            with_interval(own["mean_change"], own["change_interval"]),
        ]
        for name, own in stored("hatecheck").items()
        if name.startswith("swap")
    ]
    return [Table(["Words", "Model", "Texts", "Flipped %", "Mean change, points"], sorted(rows), text_columns=2)]


def targets() -> list[Table | str]:
    found = stored("hatecheck")["audit"]
    titles = {"false_positive_rate": "False positives %", "false_negative_rate": "False negatives %", "auc": "AUC %"}
    rows = [
        [own["name"].removeprefix("target="), *(with_interval(own[name], own["intervals"][name]) for name in titles)]
        for own in found["groups"]
    ]
    overall = f"Over all sentences, accuracy is {percent(found['accuracy'])}% and AUC {percent(found['auc'])}%."
    return [Table(["Target", *titles.values()], rows), overall]


TABLES = {
    "false-alarms": false_alarms,
    "dependent-rows": dependent_rows,
    "power": power,
    "power-blond-hair": blond_hair,
    "audit-speed": speed,
    "hatecheck-swaps": swaps,
    "hatecheck-audit": targets,
}
