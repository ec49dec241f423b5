"""A run of `fit` or `repair` beside its plain opponents, as tables and sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairattn.errors import worded
from fairattn.reports.identity import identity_parts, what_was_protected
from fairattn.reports.labels import labels_table
from fairattn.reports.tables import FIGURES, Record, Table, cells_of, percent, significant, span, with_interval
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result

MOST_CELLS = 24
SHIPPED_BY_LABEL = "Best for each label"
_COMPARED = ("accuracy", "worst_class_accuracy", "worst_group_accuracy", "equalized_odds")


@dataclass(frozen=True)
class Errors:
    """One group's errors on one class."""

    title: str
    rows: int
    cells: dict[str, Record]  # of each model's audit

    def count(self, model: str) -> int:
        return round(self.rows * (1 - self.cells[model]["accuracy"]))

    def text(self, model: str) -> str:
        return f"{self.count(model):,} ({percent(1 - self.cells[model]['accuracy'])}%)"


def verdict_title(verdict: Record) -> str:
    return f"Verdict: {verdict['outcome'].replace('_', ' ')}."


def verdict_line(verdict: Record) -> str:
    return f"{verdict_title(verdict)} {verdict['text']}"


def column_titles(models: Sequence[str]) -> dict[str, str]:
    candidate, plain = map(str.capitalize, models)
    return {"plain": plain, "matched": f"{plain}, same threshold", "candidate": candidate}


def model_names(record: Record) -> dict[str, str]:
    """By the key of its audit, each model that was tested."""
    return {key: name for key, name in column_titles(record["verdict"]["models"]).items() if record[key]}


def with_shipped(record: Record) -> dict[str, str]:
    """The same, and for a model whose labels come from several of them, that one."""
    names = model_names(record)
    return names | {record["shipped"]: names.get(record["shipped"], SHIPPED_BY_LABEL)}


def figures_side_by_side(record: Record) -> Table:
    names = model_names(record)
    rows = [
        [FIGURES[name], *(with_interval(record[key][name], record[key]["intervals"][name]) for key in names)]
        for name in dict.fromkeys((*_COMPARED, record["verdict"]["figure"]))
        if all(record[key].get(name) is not None for key in names)
    ]
    return Table(["Test, % (95% interval)", *names.values()], rows)


def errors_by_group(record: Record) -> tuple[list[Errors], int]:
    """Each group's false positives and misses, and how many were left out as no model's most frequent."""
    test, keys, listed = record["test"], list(model_names(record)), []
    for (group, cell), *audits in zip(cells_of(test), *(cells_of(record[key]) for key in keys), strict=True):
        is_negative = len(record["data"]["classes"]) == 2 and cell["label"] != test["positive"]
        kind = f"false positives in class {cell['label']}" if is_negative else f"misses of class {cell['label']}"
        cells = {key: each for key, (_, each) in zip(keys, audits, strict=True)}
        listed.append(Errors(f"{group}: {kind}" if test["groups"] else kind[0].upper() + kind[1:], cell["n"], cells))
    if len(listed) > MOST_CELLS:
        listed.sort(key=lambda errors: min(cell["accuracy"] for cell in errors.cells.values()))
    return listed[:MOST_CELLS], max(0, len(listed) - MOST_CELLS)


def operating_point(record: Record) -> list[str]:
    if not (point := record["operating_point"]) or point["value"] is None:
        return []
    return [
        f"The operating point {point['name']} was set on validation. On the test rows, the model that ships has "
        f"{'an' if point['name'] == 'natural' else 'a'} {point['measure']} of {percent(point['value'])}% "
        f"(95% interval {span(point['interval'])})."
    ]


def how_it_was_made(record: Record) -> str:
    rows, method = record["group_label_rows"], record["method"]
    features = f"Groups came from {method['encoder']} ({method['encoder_origin']}). " if "encoder" in method else ""
    read = f"{rows:,} rows" if rows else "none"
    if reason := record["model"].get("reason"):
        features += f"The encoder is {record['model']['name']}, as {reason}. "
    return f"Chosen on validation: {method['chosen']}. {features}Group labels read: {read}."


def labels_hint(record: Record) -> list[str]:
    """Where the data have group labels and none were read."""
    unread = sum(split.get("rows_with_unread_group", 0) for split in record["data"]["splits"].values())
    if record["group_label_rows"] or not unread or len(record["data"]["splits"]["test"]["groups"]) < 2:
        return []
    hint = f"{unread:,} rows have group labels that were not read. --use-groups 100 aims the method at these groups."
    return [worded(hint)]


def where_the_models_are(result: Result) -> str:
    folder, names = RunFolder(result.path), model_names(result.record)
    others = {"candidate": folder.candidate, "plain": folder.plain}
    kept = "".join(f" The {names[key].lower()} one is {path}." for key, path in others.items() if path.is_dir())
    shipped = with_shipped(result.record)[result.record["shipped"]].lower()
    return f"The model that `predict` and `export` use ({shipped}) is {folder.model}.{kept}"


def _comparison(record: Record) -> list[Table | str]:
    if "labels" in record:
        return ["On the test rows, in percent. Rates are those of the model that ships.", labels_table(record)]
    names, (errors, hidden) = model_names(record), errors_by_group(record)
    rows = [[each.title, f"{each.rows:,}", *map(each.text, names)] for each in errors]
    more = [f"These are the most frequent. result.json has {hidden:,} more."] if hidden else []
    tables = [figures_side_by_side(record), Table(["Errors", "Rows", *names.values()], rows)]
    return [*operating_point(record), *tables, *more]


def verdict_parts(result: Result) -> list[Table | str]:
    record, cost, step = result.record, result.cost, result.record["verdict"]["next_step"]
    return [
        verdict_line(record["verdict"]),
        *([f"Next: {step}"] if step else []),
        *(f"Warning: {warning}" for warning in record["warnings"]),
        *_comparison(record),
        *what_was_protected(record),
        *identity_parts(record, with_shipped(record)),
        how_it_was_made(record),
        *labels_hint(record),
        f"The run took {significant(cost['seconds'])} seconds, {significant(cost['flops'] / 1e12)} TFLOPs and "
        f"{significant(cost['energy_wh'])} Wh ({cost['energy_source']}).",
    ]
