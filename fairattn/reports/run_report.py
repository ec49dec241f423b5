"""report.html, which is one run in words that a non-specialist can read, and the files that go with it."""

from pathlib import Path
from typing import Any

import yaml

from fairattn.reports import plots, tables, verdict
from fairattn.reports.amplifier import amplifier_parts
from fairattn.reports.card import write_card
from fairattn.reports.identity import identity_parts
from fairattn.reports.labels import labels_table
from fairattn.reports.pages import render
from fairattn.reports.rates import audit_of, rates_parts
from fairattn.reports.signing import Signing, today
from fairattn.reports.slices import slice_parts
from fairattn.reports.summary import OwnParts, in_plain_words, named_cells
from fairattn.reports.tables import FIGURES, Record
from fairattn.runs.folder import MODELS, RunFolder
from fairattn.runs.overlap import what_the_test_rows_are
from fairattn.runs.result import Result
from fairattn.runs.sharing import for_sharing
from fairattn.support.files import read_json, write_json, write_text
from fairattn.support.pending import CARDS

MOST_BARS = 60
Examples = dict[str, list[tuple[str, Any]]]


def write_report(result: Result, path: Path, parts: OwnParts | None = None) -> None:
    """For a run that has just finished. A classifier's models get their cards first."""
    if parts is None:
        _write_cards(result, result.path, result.path)
    write_text(path, report_page(result, parts))


def stage_documents(result: Result, staged: RunFolder) -> None:
    """The result, report and cards of a run that has a new verdict. `staged` holds its new model/, if it has one."""
    record = dict(result.record)
    if "annotation" in record:
        record["verified_on"] = today()
    if staged.model.is_dir():
        kept = {name: each for name, each in record.get("sha256", {}).items() if not name.startswith("model/")}
        record["sha256"] = staged.weights_sha256() | kept
    write_json(staged.result, record)
    _write_cards(result := Result(result.path, record), staged.path, staged.path / CARDS)
    write_text(staged.report, report_page(result))


def _write_cards(result: Result, newest: Path, out: Path) -> None:
    """A model is in `newest`, or else in the run."""
    for name in MODELS:
        folder = newest / name if (newest / name).is_dir() else result.path / name
        if (description := folder / "fairattn.json").is_file():
            write_card(result.of_model(name), read_json(description), folder, result.path / name, out / name)


def report_page(result: Result, parts: OwnParts | None = None, examples: Examples | None = None) -> str:
    record = for_sharing(result.record, result.path)
    values = {
        "record": record,
        "warnings": record["warnings"],
        "summary": [],
        "bars": {},
        "examples": examples,
        "curves": plots.training_curves(record["history"]),
        "cost": record["cost"] and tables.cost_table(record["cost"]),
        "recipe": yaml.safe_dump(record["recipe"], sort_keys=False, allow_unicode=True),
    }
    if parts is not None:
        title = f"{Path(record['model']['name']).name}: {record['recipe']['method']['name']}"
        return render("run.html", **values | {"title": title, "summary": parts(record)})
    left_out = [f"Left out: {count:,} {reason}." for reason, count in record["data"]["dropped"].items()]
    values |= {"signing": Signing.of(Result(result.path, record)), "warnings": record["warnings"] + left_out}
    if "verdict" in record and "labels" not in record:
        values["curves"] = {}  # they are of the plain model alone
    elif record["history"]:
        values["curves"] |= plots.validation_curves(record["history"], record["selection"]["step"])
    return render("run.html", **values | (_with_a_verdict(record) if "verdict" in record else _alone(record)))


def _alone(record: Record) -> dict[str, Any]:
    cells = named_cells(record["test"])
    shown = cells if len(cells) <= MOST_BARS else sorted(cells, key=lambda name: cells[name]["accuracy"])[:MOST_BARS]
    return {
        "summary": in_plain_words(record),
        "bars": {name: cells[name] for name in shown},
        "hidden_bars": len(cells) - len(shown),
        "figures": [*rates_parts(record["test"]), tables.figures_table(record["test"])],
        "amplifier": amplifier_parts(record["method"]),
    }


def _with_a_verdict(record: Record) -> dict[str, Any]:
    names, trade = verdict.model_names(record), {}
    if thresholds := record.get("thresholds"):
        figure = thresholds.get("figure", record["verdict"]["figure"])
        for key, title in {
            "figure": verdict.figure_title(figure, record["test"]),
            "accuracy": FIGURES["accuracy"],
        }.items():
            trade[f"{title} against the share of rows flagged"] = plots.across_thresholds(thresholds, key, title, names)
    return {
        "told": verdict,
        "labels_table": labels_table,
        "test_rows": what_the_test_rows_are(record),
        "rates": rates_parts(audit_of(record)),
        "slices": slice_parts(record, names),
        "identity": identity_parts(record, verdict.model_titles(record)),
        "trade": trade,
    }
