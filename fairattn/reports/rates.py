"""AUC, precision and recall for each group and class."""

from fairattn.reports.tables import Parts, Record, Table, bounded, with_interval

MOST_ROWS = 200
_TITLES = {"auc": "AUC %", "precision": "Precision %"}
_MEANING = (
    "Recall is the share of a class's rows that the model finds. Precision is the share that it is right about, of the "
    "rows that it gives that class. AUC is how often a row of the class scores above a row of another, within the "
    "group. Each 95% interval holds for its own figure alone."
)


def audit_of(record: Record) -> Record:
    """That of a result's model. Of several labels it has one for each under `labels`, as `audit` gives them."""
    if "labels" not in record:
        return record["test"]
    return {"labels": {name: entry["test"] for name, entry in record["labels"].items() if entry["test"]}}


def by_label(audit: Record) -> dict[str | None, Record]:
    """A model of one class to a row has the one label None, or none at all if it was not tested."""
    return audit.get("labels", {None: audit} if audit else {})


def rated_cells(audit: Record) -> list[Record]:
    """Each cell with its `group` and its `class` by name. All rows come first, as one group that is always counted."""
    cells = []
    for label, each in by_label(audit).items():
        for group in ({"name": "all", "classes": each["classes"]}, *each["groups"]):
            is_estimated = bool(each.get("is_estimated")) and "n" in group
            for cell in group["classes"]:
                name = str(cell["label"]) if label is None else ("" if cell["label"] else "not ") + label
                cells.append(cell | {"group": group["name"], "class": name, "is_estimated": is_estimated})
    return cells


def rates_parts(audit: Record) -> Parts:
    cells = rated_cells(audit)
    keys = [key for key in _TITLES if any(cell.get(key) for cell in cells)]

    def row(cell: Record) -> list[str]:
        figures = ["not checked" if cell["is_estimated"] and not cell.get(key) else bounded(cell[key]) for key in keys]
        rows = f"{'about ' * cell['is_estimated']}{cell['n']:,}"
        return [cell["group"], cell["class"], rows, *figures, with_interval(cell["accuracy"], cell["interval"])]

    more = []
    if len(cells) > MOST_ROWS:
        more = [f"These have the lowest recall. The run's result.json has {len(cells) - MOST_ROWS:,} more."]
        cells = sorted(cells, key=lambda cell: cell["accuracy"])[:MOST_ROWS]
    header = ["Group", "Class", "Rows", *(_TITLES[key] for key in keys), "Recall %"]
    return [Table(header, list(map(row, cells)), text_columns=2), *more, _MEANING] if cells else []
