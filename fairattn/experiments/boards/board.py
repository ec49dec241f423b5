"""From a folder of runs to leaderboards: one for each data set and source of energy figures."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from fairattn.errors import FairattnError, warn
from fairattn.experiments.boards.comparison import read_comparison
from fairattn.experiments.boards.pairing import read_paired
from fairattn.metrics.uncertainty.paired import FIGURES, paired_differences
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result, read_result
from fairattn.support.columns import encode_groups

_UNITS = ("seconds", "flops", "energy_wh")
_NOT_A_DIFFERENCE = {"train.seed", "data.root", "train.checkpoint_steps", "train.trackers", "train.country"}
# What these do shows in the fingerprint, which a board's runs share. Older runs lack them.
_NOT_A_DIFFERENCE |= {"data.split_column", "data.split_by", "data.encoding", "data.bins"}


@dataclass(frozen=True)
class _Runs:
    """One row's runs: a recipe over seeds, under one way of selecting."""

    name: str
    results: list[Result]
    on_groups: bool = False
    trial: str = ""
    search: dict[str, Any] | None = None

    def weakness(self, result: Result) -> str | None:
        return (self.outcome(result) if self.on_groups else result.record["method"]).get("weak")

    def outcome(self, result: Result) -> dict[str, Any]:
        """A verdict reads the test rows' groups, as no rival may. So its candidate is ranked, whatever shipped."""
        record = result.record
        return record["group_selected"] if self.on_groups else record | {"test": record.get("candidate", result.test)}

    def predictions(self, result: Result) -> Path:
        folder = RunFolder(result.path)
        if result.record.get("shipped", "candidate") != "candidate":
            return folder.predictions_of("candidate")
        return folder.group_selected_predictions if self.on_groups else folder.predictions


def collect(folder: Path, against: str | None = None) -> list[dict[str, Any]]:
    """The boards as plain data, which is also how they are stored. Differences are from ERM, or the row `against`."""
    if not folder.is_dir():
        raise FairattnError(f"{folder} is not a folder. Name one that holds runs.")
    results = []
    for path in sorted(folder.rglob("result.json")):
        try:
            result = read_result(path.parent)
        except FairattnError as error:
            warn(f"Left out: {error}")
        else:
            if "labels" in result.record:
                warn(f"Left out: {path.parent} has several labels to a row, which a leaderboard does not rank.")
            elif result.record.get("verdict", {}).get("annotated_rows"):
                warn(f"Left out: {path.parent} was verified on annotated groups, which the other runs do not have.")
            elif result.task == "classification":
                results.append(result)
            else:
                warn(f"Left out: {path.parent} has the task {result.task}, and a leaderboard ranks classifiers.")
    if not results:
        raise FairattnError(
            f"{folder} holds no finished run of a classifier. Run `fairattn train` or `fairattn compare` into it first."
        )
    notes = [
        f"{path.parent.relative_to(folder)} is not finished."
        for path in sorted(folder.rglob("recipe.yaml"))
        if not RunFolder(path.parent).result.exists()
    ]
    entries: dict[Path, tuple[str, str, dict[str, Any]]] = {}
    for path in sorted(folder.rglob("comparison.json")):
        for name, entry in read_comparison(path.parent).items():
            notes += [f"{run} failed: {message}" for run, message in entry["failures"].items()]
            entries |= {path.parent / trial: (name, trial, entry) for trial in entry["trials"]}
    by_board: dict[tuple[str, str], list[Result]] = {}
    for result in results:
        by_board.setdefault((result.record["data"]["fingerprint"], result.cost["energy_source"]), []).append(result)
    if len(by_board) > 1:
        notes.append("Runs on different data, or with measured and estimated energy, are on separate boards.")
    return [_board(runs, notes, against) for members in by_board.values() if (runs := _rows_of(members, entries))]


def _settings(result: Result) -> dict[str, str]:
    sections = {name: part for name, part in result.record["recipe"].items() if isinstance(part, dict)}
    flat = {f"{name}.{key}": value for name, part in sections.items() for key, value in part.items()}
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in flat.items() if k not in _NOT_A_DIFFERENCE}


def _seed(result: Result) -> int:
    return result.record["recipe"]["train"]["seed"]


def _rows_of(results: list[Result], entries: dict[Path, tuple[str, str, dict[str, Any]]]) -> list[_Runs]:
    alike: dict[tuple[Path | None, str], dict[int, Result]] = {}
    for result in sorted(results, key=_seed):
        trial = result.path.parent if result.path.parent in entries else None
        seeds = alike.setdefault((trial, json.dumps(_settings(result), sort_keys=True)), {})
        if seeds.setdefault(_seed(result), result) is not result:
            warn(f"Left out: {result.path} repeats the recipe and seed of {seeds[_seed(result)].path}.")
    loose = [next(iter(seeds.values())) for (trial, _), seeds in alike.items() if trial is None]
    order = {trial: place for place, trial in enumerate(entries)}
    rows = []
    for (trial, _), seeds in sorted(alike.items(), key=lambda item: order.get(item[0][0] or Path(), len(order))):
        runs = list(seeds.values())
        is_chosen, is_chosen_on_groups, name, changes, search = True, True, "", "", None
        if trial is None:
            name = _derived_name(runs[0], loose)
        else:  # of a grid, only what validation chose
            name, folder, entry = entries[trial]
            is_chosen, is_chosen_on_groups = entry["chosen"] == folder, entry["group_chosen"] == folder
            changes = " ".join(entry["trials"][folder])
            rivals = {path for path, (_, _, other) in entries.items() if other == entry}
            search = _search(entry, [tried for tried in results if tried.path.parent in rivals])
        if is_chosen:
            rows.append(_Runs(name, runs, trial=changes, search=search))
        if is_chosen_on_groups and all(run.record["group_selected"] for run in runs):
            steps = [(r.record["selection"]["step"], r.record["group_selected"]["selection"]["step"]) for r in runs]
            if not is_chosen or any(first != second for first, second in steps):
                rows.append(_Runs(name, runs, on_groups=True, trial=changes, search=search))
    first_place = {name: place for place, name in reversed(list(enumerate(row.name for row in rows)))}
    return sorted(rows, key=lambda row: (first_place[row.name], row.on_groups))


def _search(entry: dict[str, Any], results: list[Result]) -> dict[str, Any] | None:
    """A grid's trials, and what running each of them once has cost."""
    if len(entry["trials"]) < 2:
        return None
    once = {result.path.parent: result for result in sorted(results, key=_seed, reverse=True)}.values()
    cost = {unit: sum(result.cost["own"][unit] for result in once) for unit in _UNITS}
    return {"trials": [" ".join(changes) for changes in entry["trials"].values()], "cost": cost}


def _derived_name(result: Result, others: list[Result]) -> str:
    """The method, and whichever settings tell this recipe from others of that method."""

    def base(settings: dict[str, str]) -> str:
        return settings["method.name"] + (" + debiased" if settings["model.debias"] == "true" else "")

    mine = _settings(result)
    rivals = [settings for settings in map(_settings, others) if base(settings) == base(mine)]
    distinct = [f"{key}={value}" for key, value in mine.items() if any(rival.get(key) != value for rival in rivals)]
    return " ".join([base(mine), *distinct])


def _is_plain_erm(runs: _Runs) -> bool:
    recipe = runs.results[0].record["recipe"]
    is_label_free = runs.outcome(runs.results[0])["group_labels"] == "none"
    return recipe["method"]["name"] == "erm" and not recipe["model"]["debias"] and is_label_free


def _board(rows: list[_Runs], notes: list[str], against: str | None) -> dict[str, Any]:
    record = rows[0].results[0].record
    data, recipe = record["data"], record["recipe"]["data"]
    reference = min(filter(_is_plain_erm, rows), key=lambda runs: runs.name != "erm", default=None)
    if against is not None:
        reference = next(runs for runs in rows if runs.name == against)
    machines = {json.dumps(result.record["hardware"]) for runs in rows for result in runs.results}
    if len(machines) > 1:
        notes = [*notes, "These runs used different hardware or threads, so their seconds and Wh do not compare."]
    title = " ".join(filter(None, (recipe["name"], recipe["target"])))
    return {
        "title": f"{title} by {', '.join(data['sensitive'])}" if data["sensitive"] else title,
        "fingerprint": data["fingerprint"],
        "test_rows": record["test"]["n"],
        "energy_source": record["cost"]["energy_source"],
        "hardware": [json.loads(machine) for machine in sorted(machines)],
        "reference": reference and reference.name,
        "notes": notes,
        "rows": [_row(runs, None if runs is reference else reference) for runs in rows],
    }


def _summary(values: list[Any]) -> dict[str, float | None] | None:
    if None in values:
        return None
    return {"mean": fmean(values), "deviation": stdev(values) if len(values) > 1 else None}


def _row(runs: _Runs, reference: _Runs | None) -> dict[str, Any]:
    outcomes = [runs.outcome(result) for result in runs.results]
    tests = [outcome["test"] for outcome in outcomes]
    intervals = [test["intervals"]["worst_group_accuracy"] for test in tests]
    return {
        "name": runs.name,
        "trial": runs.trial,
        "search": runs.search,
        "warnings": {str(_seed(result)): text for result in runs.results if (text := runs.weakness(result))},
        "selection": outcomes[0]["selection"]["criterion"],
        "group_labels": outcomes[0]["group_labels"],
        "seeds": [_seed(result) for result in runs.results],
        "figures": {name: _summary([test[name] for test in tests]) for name in (*FIGURES, "worst_class_accuracy")},
        "worst_group_interval": list(map(fmean, zip(*intervals, strict=True))) if all(intervals) else None,
        "cost": {
            part: {unit: fmean(result.cost[part][unit] for result in runs.results) for unit in _UNITS}
            for part in ("own", "shared")
        },
        "differences": reference and _differences(runs, reference),
    }


def _differences(runs: _Runs, reference: _Runs) -> dict[str, Any]:
    data = runs.results[0].record["data"]
    classes = data["classes"]
    sides = (runs, reference)
    both = [(side, run) for side in sides for run in side.results]
    rows = read_paired({side.predictions(run): (run.record["data"], side.outcome(run)["test"]) for side, run in both})
    groups, _ = encode_groups(rows.sensitive, len(rows.labels))
    mine, theirs = ({_seed(run): rows.predictions[side.predictions(run)] for run in side.results} for side in sides)
    positive = None if data["positive"] is None else classes.index(data["positive"])
    gains = paired_differences(rows.labels, groups, mine, theirs, len(classes), positive, units=rows.units)
    return {name: d and asdict(d) | {"within_noise": d.within_noise} for name, d in gains.items()}
