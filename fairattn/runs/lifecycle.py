"""A run folder from its first start to its result: claiming, resuming, and writing again what was deleted."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, cast

from accelerate import Accelerator
from accelerate.utils import gather_object

from fairattn.data.config import MostRows
from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError, SharedError, first_line, listing, warn
from fairattn.models.pretrained import ModelUnavailableError
from fairattn.runs import environment
from fairattn.runs import identity as identities
from fairattn.runs import result as results
from fairattn.runs.folder import MODELS, RunFolder
from fairattn.runs.overlap import overlap_warnings
from fairattn.runs.recipe import Recipe
from fairattn.runs.result import Result, read_result
from fairattn.runs.sharing import for_sharing
from fairattn.runs.splits import store_splits
from fairattn.runs.upgrade import records as upgrade
from fairattn.runs.upgrade.records import DATA
from fairattn.runs.upgrade.splits import upgraded_identity
from fairattn.settings.sections import checked
from fairattn.settings.yaml_text import dump_yaml, read_yaml
from fairattn.support.console import note
from fairattn.support.files import PARTIAL, cache_root, remove, write_json, write_text
from fairattn.support.sharing_work import Team
from fairattn.training.process import leaving_the_process_as_it_was
from fairattn.training.session import Session, start_accelerator


class Run(Protocol):
    """One task's run."""

    recipe: Recipe
    session: Session
    description: dict[str, Any]  # of the data
    splits: Splits | None  # those to store

    def identity(self) -> dict[str, str]:
        """What must not change between the starts of one run, beside its recipe."""

    def complete(self, folder: RunFolder) -> dict[str, Any]:
        """Train, test, write the task's files, and give its part of the result."""


def as_it_began(out: Path, recipe: Recipe) -> Recipe:
    """A run goes on with the rows that its time limit allowed."""
    file = RunFolder(out.expanduser()).recipe
    stored = read_yaml(file).get("data") if getattr(recipe.method, "time_limit", None) and file.is_file() else None
    if not isinstance(stored, dict) or not isinstance(planned := stored.get("most_rows"), dict):
        return recipe
    given = recipe.data.most_rows.model_dump(exclude_defaults=True)
    most_rows = checked(MostRows, planned | given, "data.most_rows")
    return replace(recipe, data=recipe.data.model_copy(update={"most_rows": most_rows}))


def run_in(
    out: Path,
    recipe: Recipe,
    read: Callable[[], Any],
    new_run: Callable[[Any, Session], Run],
    report: Callable[[Result, Path], None],
    *,
    needs_models: bool = True,
    shared_folder: Path | None = None,
) -> Result:
    """`read` gives the rows, which have a `fingerprint()`.

    Without `needs_models`, a finished run whose models were deleted stays without them.
    Runs with the same `shared_folder` train an equal first stage only once.
    """
    folder = RunFolder(out.expanduser())
    with ExitStack() as stack:
        stack.enter_context(leaving_the_process_as_it_was())
        stack.enter_context(_explaining_disk_errors())
        accelerator = start_accelerator(recipe.train, folder.path / "trackers")
        with _for_all(accelerator):
            if accelerator.is_main_process:
                stack.enter_context(folder.claimed())
                identities.check_same_recipe(folder, recipe)
        if accelerator.num_processes > 1 and Team.seeing(folder.path).size < accelerator.num_processes:
            raise SharedError("Not all machines see the run folder. Give --out a folder on a disk that they share.")
        rows = read()

        def start() -> Run:
            session = Session(accelerator, recipe.train, folder.checkpoints, shared_folder)
            stack.callback(session.meter.close)
            return new_run(rows, session)

        if folder.result.exists():
            stored = read_result(folder.path).record["data"]["fingerprint"]
            identities.check_identity(folder, {DATA: stored}, {DATA: rows.fingerprint()})
            _revisit(start, folder, accelerator, needs_models)
        else:
            _complete(start(), folder)
        accelerator.wait_for_everyone()
        result = read_result(folder.path)
        if accelerator.is_main_process and not folder.report.exists():
            report(result, folder.report)
        return result


def _complete(run: Run, folder: RunFolder) -> None:
    recipe, session, accelerator = run.recipe, run.session, run.session.accelerator
    is_new = not folder.recipe.exists()
    left_out = [] if is_new else upgrade.runnable_recipe(read_yaml(folder.recipe))[1]
    session.warnings += left_out
    with _for_all(accelerator):
        if accelerator.is_main_process:
            identity = _check_unfinished(run, folder)
            if not left_out:  # else it keeps saying how the first steps were trained
                write_text(folder.recipe, dump_yaml(upgrade.recipe_to_store(folder, recipe.to_dict())))
            identities.write_identity(folder, identity)
            if run.splits:
                store_splits(folder, run.splits)
    for message in overlap_warnings(run.description):
        session.warn(message)
    if recipe.train.trackers:
        accelerator.init_trackers(folder.path.absolute().name)
    try:
        record = run.complete(folder) | {"cost": session.cost_record()}
    except FairattnError:
        if accelerator.is_main_process and is_new and not folder.has_progress:
            folder.withdraw()
        raise
    finally:
        for tracker in accelerator.trackers:
            tracker.finish()
    if accelerator.is_main_process:
        _write_result(run, folder, record, identity)


def _write_result(run: Run, folder: RunFolder, record: dict[str, Any], identity: dict[str, str]) -> None:
    recipe, session, accelerator = run.recipe, run.session, run.session.accelerator
    whole = {
        "format": results.FORMAT,
        "task": recipe.task,
        "resumed_from_step": session.resumed_from_step,
        "group_label_rows": 0,
        **record,
        "warnings": list(dict.fromkeys(session.warnings)),
    }
    whole |= {"identity": identity, "files": folder.outputs()}
    whole |= {"history": session.history, "data": run.description, "recipe": recipe.to_dict()}
    whole |= {
        "versions": environment.versions(),
        "hardware": environment.hardware(session.device, accelerator.num_processes),
    }
    folder.report.unlink(missing_ok=True)
    write_json(folder.result, for_sharing(whole, folder.path))
    session.checkpoints.keep_only_latest()


def _identity(run: Run) -> dict[str, str]:
    return identities.method_files(run.recipe) | run.identity()


def _check_unfinished(run: Run, folder: RunFolder) -> dict[str, str]:
    identity, stored = _identity(run), identities.read_identity(folder) if folder.has_progress else {}
    return identities.resumed_identity(folder, upgraded_identity(folder, stored, identity, run.recipe.data), identity)


def _revisit(start: Callable[[], Run], folder: RunFolder, accelerator: Accelerator, needs_models: bool) -> None:
    """Check that a finished run is this one, and write again whatever of it was deleted."""
    record = read_result(folder.path).record
    lost = [path for path in folder.lost_outputs(record) if needs_models or path.name not in MODELS]
    run = None
    with _for_all(accelerator):
        try:
            run = start()
        except ModelUnavailableError as error:
            if lost:
                raise
            warn(f"Whether the base model is still the same is not checked. {error}")
        if run is not None and accelerator.is_main_process:
            stored = record.get("identity") or identities.read_identity(folder)
            identities.check_identity(folder, stored, _identity(run))
            if run.splits:
                store_splits(folder, run.splits)
    if run is not None and lost and folder.has_checkpoints:
        note(f"{folder.path} is finished, and has lost {_names(lost)}. That is written again from its checkpoints.")
        if not upgrade.lacks_its_last_layer(record):
            _write_again(run, folder, accelerator)
            return
        cast(Any, run).recover_models(folder, record, lost)
        accelerator.wait_for_everyone()
        lost = [path for path in lost if path in folder.lost_outputs(record)]
    if lost:
        problem = (
            f"{folder.path} has lost {_names(lost)}, and the checkpoints to write that from. "
            f"To train anew, delete {folder.result} and run the same command."
        )
        if folder.model in lost:
            raise FairattnError(problem)
        warn(problem)
    note(f"{folder.path} is already finished.")


def _names(paths: list[Path]) -> str:
    return listing(path.name for path in paths)


def _write_again(run: Run, folder: RunFolder, accelerator: Accelerator) -> None:
    before, again = folder.checkpoint_times(), RunFolder(folder.path / f"{PARTIAL}again")
    try:
        found = run.complete(again) | {"cost": run.session.cost_record()}
        if accelerator.is_main_process:
            is_same = folder.checkpoint_times() == before
            folder.take_outputs(again, only_lost=is_same)
            if not is_same:
                warn("A checkpoint was missing or damaged, so part of the run was trained again and has new results.")
                _write_result(run, folder, found, _identity(run))
    finally:
        if accelerator.is_main_process:
            remove(again.path)


@contextmanager
def _for_all(accelerator: Accelerator) -> Iterator[None]:
    """Make one process's refusal every process's, so that none is left waiting."""
    refusals = []
    try:
        yield
    except FairattnError as error:
        refusals.append(str(error))
    if refusals := gather_object(refusals) if accelerator.num_processes > 1 else refusals:
        raise SharedError(refusals[0])


@contextmanager
def _explaining_disk_errors() -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        yield
    except (OSError, SafetensorError) as error:
        is_cache = Path(str(getattr(error, "filename", None))).is_relative_to(cache_root())
        fix = "If the disk is full, make room" + ", or set FAIRATTN_CACHE to another folder" * is_cache
        if is_cache and getattr(error, "errno", None) != errno.ENOSPC:
            fix = "Set FAIRATTN_CACHE to a folder that can be written to"
        raise FairattnError(
            f"Cannot read or write a file: {first_line(error)}. {fix}. The same command then resumes the run."
        ) from error
