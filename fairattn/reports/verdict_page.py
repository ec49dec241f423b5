"""report.html for a run with a verdict: what to ship, how each group fares, and what was found."""

from typing import Any

from PIL import Image

from fairattn.reports import plots
from fairattn.reports.pages import render
from fairattn.reports.tables import Table, percent
from fairattn.reports.verdict import both_figures, how_it_was_made, labels_hint, paired_cells, verdict_title
from fairattn.runs.folder import RunFolder
from fairattn.runs.inferred_groups import PICTURE_SIZE
from fairattn.runs.result import Result

_SOURCES = {
    "labels": "The group labels that were read gave a guess for the other rows, which only weighs them.",
    "clusters": "Without group labels, the rows fell into two clusters that go with the class without being it.",
    "twins": "Without group labels, two small models found the easiest cue to the class, and the rows that defy it.",
    "words": "Single words cannot tell how two texts relate, so whatever they predict was taken as the shortcut.",
    "classes": "No shortcut was found, so only the classes were balanced.",
}


def _found_groups(result: Result) -> list[dict[str, Any]]:
    """Each described group, with its line of the run's sheet of pictures."""
    groups, path = result.record["method"].get("groups", []), RunFolder(result.path).group_pictures
    sheet = Image.open(path).convert("RGB") if path.is_file() else None

    def pictures(line: int, count: int) -> list[Image.Image]:
        corners = [(place * PICTURE_SIZE, line * PICTURE_SIZE) for place in range(count)]
        return [sheet.crop((x, y, x + PICTURE_SIZE, y + PICTURE_SIZE)) for x, y in corners] if sheet else []

    return [
        group | {"words": group.get("words", []), "pictures": pictures(line, group.get("pictures", 0))}
        for line, group in enumerate(groups)
    ]


def verdict_page(result: Result, values: dict[str, Any]) -> str:
    record, method = result.record, result.record["method"]
    cells, hidden = paired_cells(record)
    worst = "Worst guessed group" if method["group_source"] == "labels" else "Worst inferred group"
    points = {
        entry["name"]: (entry["validation"]["accuracy"], entry["validation"]["worst_inferred_group"])
        for entry in method["candidates"]
    }
    roles = {method["plain"]: f" ({record['verdict']['models'][1]})", method["chosen"]: " (chosen)"}
    rows = [[name + roles.get(name, ""), *map(percent, point)] for name, point in points.items()]
    return render(
        "verdict.html",
        title=f"{record['recipe']['data']['target'] or record['recipe']['data']['name']}: {method['name']}",
        verdict=record["verdict"],
        verdict_title=verdict_title(record["verdict"]),
        notes=[how_it_was_made(result), *labels_hint(record)],
        figures=both_figures(record),
        has_groups=bool(record["test"]["groups"]),
        cells=cells,
        hidden_cells=hidden,
        source=_SOURCES[method["group_source"]],
        groups=_found_groups(result),
        trade=plots.candidate_trade(points, method["chosen"], method["plain"], f"{worst}, %"),
        candidates=Table(["Candidate", "Accuracy", "Worst group"], rows),
        **values | {"curves": []},
    )
