"""Judging a finished run again, from its stored predictions, and making its folder follow the new verdict."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record
from fairattn.pipeline.judge.comparison import GroupComparison
from fairattn.pipeline.judge.judge import Judgement, judge
from fairattn.pipeline.protection.shipped import with_shipped_shares
from fairattn.reports.run_report import stage_documents
from fairattn.runs.folder import ROLES, RunFolder
from fairattn.runs.model_copies import EXPORT, copy_by_label, copy_model
from fairattn.runs.next_step import for_run, shareable
from fairattn.runs.result import FORMAT, Result, read_result, shipped_roles
from fairattn.runs.sharing import for_sharing
from fairattn.runs.stored_predictions import StoredPredictions, file_of, read_predictions
from fairattn.runs.upgrade.verdicts import MAKING_AGAIN
from fairattn.support.files import replacing
from fairattn.support.pending import PENDING, finish_pending


@dataclass(frozen=True, eq=False)
class JudgedRun:
    result: Result
    stored: StoredPredictions
    goal: Goal

    @property
    def test(self) -> Split:
        """Without inputs."""
        return self.stored.test

    @property
    def row_keys(self) -> np.ndarray | None:
        """None where an earlier release made the run."""
        return self.stored.row_keys

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.result.record["data"]["classes"])

    @property
    def probabilities(self) -> dict[str, np.ndarray]:
        return self.stored.probabilities

    @property
    def predictions(self) -> dict[str, np.ndarray]:
        return self.stored.predictions

    @property
    def records(self) -> list[Record]:
        engine = self.result.record["method"]["engine"]
        return [Record(**each) for each in (engine if isinstance(engine, list) else [engine])]

    def judged(
        self,
        sensitive: dict[str, np.ndarray] | None = None,
        estimates: Sequence[GroupComparison | None] | None = None,
        annotated_rows: int | None = None,
    ) -> Judgement:
        """By the groups of the rows, or by `estimates` for each target. With neither, by the run's own groups."""
        record, test = self.result.record, self.test if sensitive is None else replace(self.test, sensitive=sensitive)
        return judge(
            self.probabilities,
            test,
            self.classes,
            self.goal,
            self.records,
            ("corrected", record["verdict"]["models"][1]),
            protected=record["protected"],
            protects_words="guessed_by" not in record["method"],
            has_run=True,
            estimates=estimates,
            annotated_rows=annotated_rows,
        )


def read_judged_run(path: Path) -> JudgedRun:
    result = read_result(path)
    if "verdict" not in result.record:
        raise FairattnError(
            f"{path} has one model and no verdict, which `fit` and `repair` give. Name its predictions.csv to `audit`."
        )
    stored, method, data = read_predictions(result), result.record["recipe"]["method"], result.record["data"]
    positive = None if data["positive"] is None else data["classes"].index(data["positive"])
    goal = Goal.parse(method["objective"], method["operating_point"], method["max_accuracy_loss"])
    goal = replace(goal, positive=1 if data["is_multi_label"] else positive, is_one_of_several=data["is_multi_label"])
    return JudgedRun(result, stored, goal)


def follow(
    run: JudgedRun, judgement: Judgement, added: Mapping[str, Any] | None = None, warnings: Sequence[str] = ()
) -> Result:
    """`added` joins the result's keys. The `warnings` are the judgement's, and go when another takes its place."""
    folder = RunFolder(run.result.path)
    with folder.claimed():
        before = read_result(folder.path)
        if before.record["candidate"]["accuracy"] != run.result.record["candidate"]["accuracy"]:
            raise FairattnError(f"{folder.path} was made anew while it was being judged. Run this command again.")
        if is_another_model := list(judgement.roles) != shipped_roles(before.record):
            warnings = [*warnings, *_outdated_exports(folder)]
        record = _with_judgement(before.record, judgement, warnings) | dict(added or {})
        record["verdict"] = record["verdict"] | {
            "next_step": for_run(record["verdict"]["next_step"], shareable(folder.path))
        }
        sources = [_model_of(before, role) for role in judgement.roles] if is_another_model else []
        record["files"] = list(dict.fromkeys([*record["files"], *_keep_what_shipped(before, is_another_model)]))
        with replacing(folder.path / PENDING) as temporary:
            staged = RunFolder(temporary)
            temporary.mkdir()
            if is_another_model:
                _stage_model(sources, staged.model)
                run.stored.write_shipped(staged.predictions, judgement.roles)
                record["files"] = [name for name in record["files"] if not name.startswith("model/")]
                record["files"] = sorted({*record["files"], *staged.outputs()})
                _stage_the_users_files(before, staged.model)
            record = for_sharing(record, folder.path)
            stage_documents(Result(folder.path, record), staged)
        finish_pending(folder.path)
    return read_result(folder.path)


def _with_judgement(record: dict[str, Any], judgement: Judgement, warnings: Sequence[str]) -> dict[str, Any]:
    outdated, test = record["test"]["warnings"], judgement.record["test"]
    test = test | {"warnings": list(dict.fromkeys([*test["warnings"], *warnings]))}
    standing = [message for message in record["warnings"] if message not in outdated]
    changes = {"format": FORMAT, "test": test, "warnings": [*standing, *test["warnings"]]}
    return with_shipped_shares(record | judgement.record | changes)


def _outdated_exports(folder: RunFolder) -> list[str]:
    exports = [name for name in (EXPORT, f"model/{EXPORT}") if (folder.path / name).is_dir()]
    return [f"The run's {name}/ is an export of the model that shipped before. Export it again." for name in exports]


def _model_of(result: Result, role: str) -> Path:
    folder, files = RunFolder(result.path), result.record["files"]
    for path in (folder.model_of(role), *[folder.model] * (role == result.record["shipped"])):
        if (path / "fairattn.json").is_file() and path not in folder.lost_outputs(result.record):
            return path
    was_kept = any(name.startswith(f"{role}/") for name in files)
    fix = "The command that made the run writes it again." if was_kept else MAKING_AGAIN
    raise FairattnError(f"The new verdict ships {folder.model_of(role)}, which is not there, so nothing changed. {fix}")


def _keep_what_shipped(result: Result, is_replaced: bool) -> list[str]:
    """Where model/ and predictions.csv are the only copies, they get their role's name too. Gives the new files."""
    folder, role = RunFolder(result.path), result.record["shipped"]
    if not is_replaced or role not in ROLES:
        return []
    if not folder.model_of(role).exists() and folder.model.is_dir():
        with replacing(folder.model_of(role)) as temporary:
            copy_model(folder.model, temporary)
    if file_of(result, role) == folder.predictions:
        with replacing(folder.predictions_of(role)) as temporary:
            shutil.copyfile(folder.predictions, temporary)
    return [name for name in folder.outputs() if name.startswith((f"{role}/", folder.predictions_of(role).name))]


def _stage_model(sources: Sequence[Path], out: Path) -> None:
    if len(set(sources)) == 1:
        copy_model(sources[0], out)
    else:
        copy_by_label(sources, out)


def _stage_the_users_files(result: Result, out: Path) -> None:
    """What the run did not write into model/ stays there."""
    for path in RunFolder(result.path).model.glob("*"):
        if f"model/{path.name}" not in result.record["files"] and not (out / path.name).exists():
            if path.is_dir() and not path.is_symlink():
                shutil.copytree(path, out / path.name, symlinks=True)
            else:
                shutil.copy2(path, out / path.name, follow_symlinks=False)
