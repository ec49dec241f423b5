"""`train`: run a recipe into a run folder, or take up the run that is there."""

import errno
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, cast

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import nn

from fairattn.console import note
from fairattn.data.config import DataConfig
from fairattn.data.sources import load_splits
from fairattn.errors import FairattnError, first_line, listing, warn
from fairattn.files import PARTIAL, cache_root, remove, write_json, write_text
from fairattn.models.pretrained import ModelUnavailableError
from fairattn.reports.run_report import write_report
from fairattn.runs import result as results
from fairattn.runs.folder import MODELS, RunFolder
from fairattn.runs.overlap import overlap_warnings
from fairattn.runs.result import Result, read_result
from fairattn.runs.upgrade import lacks_its_last_layer
from fairattn.tasks import environment
from fairattn.tasks import identity as identities
from fairattn.tasks.identity import DATA, DATA_BEFORE_TEST
from fairattn.tasks.recipe import Recipe, load_recipe
from fairattn.tasks.recipe_files import RecipeSource
from fairattn.tasks.registry import task_named
from fairattn.training.session import Session, start_accelerator


class Run(Protocol):
    """One task's run. Its `read_data` gives something with a `fingerprint()`."""

    recipe: Recipe
    session: Session
    description: dict[str, Any]  # of the data

    def identity(self) -> dict[str, str]:
        """What must not change between the starts of one run, beside its recipe."""

    def complete(self, folder: RunFolder) -> dict[str, Any]:
        """Train, test, write the task's files, and give its part of the result."""


def train(
    recipe: RecipeSource,
    *,
    out: str | PathLike[str],
    model: nn.Module | None = None,
    data: Any = None,
    trust_remote_code: bool = False,
) -> Result:
    """Train, select and test as a recipe says, and write a run folder. The result has its `test` audit and `cost`.

    Parameters
    ----------
    recipe : str, path or dict
        A packaged recipe's name, a YAML file, or its content.
    out : str or path
        The run folder. An unfinished run in it is resumed.
    model : torch.nn.Module, optional
        In the place of `model.name`. A copy of it is trained, and `fairattn.load(out)` opens that.
    data : optional
        In the place of `data.name`: a `datasets.Dataset`, a torch data set, or a dict of them by split. The task
        `generation` also takes an array of points, and `masked_lm` a list of texts.
    trust_remote_code : bool
        Whether code that comes with a Hugging Face model may run.

    Examples
    --------
    >>> import tempfile, torch, fairattn
    >>> x = torch.randn(200, 2)
    >>> data = torch.utils.data.TensorDataset(x, x[:, 0] > 0, x[:, 1] > 0)  # inputs, class and group
    >>> recipe = {"model": {"debias": False}, "train": {"lr": 0.3, "epochs": 3, "batch_size": 16}}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result = fairattn.train(recipe, out=folder, model=torch.nn.Sequential(torch.nn.Linear(2, 2)), data=data)
    >>> result.test["accuracy"] > 0.8
    True
    """
    checked = load_recipe(recipe, has_data=data is not None)
    return run_recipe(checked, Path(out), model=model, data=data, trust_remote_code=trust_remote_code)


def run_recipe(
    recipe: Recipe,
    out: Path,
    *,
    model: nn.Module | None = None,
    data: Any = None,
    rows: Any = None,
    trust_remote_code: bool = False,
    needs_models: bool = True,
    shared_folder: Path | None = None,
) -> Result:
    """`rows` are the recipe's data, where the caller has read them already.

    Without `needs_models`, a finished run whose models were deleted stays without them.
    Runs with the same `shared_folder` train an equal first stage only once.
    """
    folder = RunFolder(out.expanduser())
    recipe = identities.under_stored_rules(folder, recipe)
    accelerator = start_accelerator(recipe.train, folder.path / "trackers")
    with ExitStack() as stack:
        stack.enter_context(_explaining_disk_errors())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(torch.enable_grad())
        with _for_all(accelerator):
            if accelerator.is_main_process:
                stack.enter_context(folder.claimed())
                identities.check_same_recipe(folder, recipe)
        task = task_named(recipe.task).runner
        rows = task.read_data(recipe, data) if rows is None else rows

        def start() -> Run:
            session = Session(accelerator, recipe.train, folder.checkpoints, shared_folder)
            stack.callback(session.meter.close)
            return task(recipe, rows, session, model, trust_remote_code)

        if folder.result.exists():
            stored = read_result(folder.path).record["data"]["fingerprint"]
            identities.check_identity(folder, {DATA: stored}, {DATA: rows.fingerprint()})
            _revisit(start, folder, accelerator, needs_models)
        else:
            _complete(start(), folder)
        accelerator.wait_for_everyone()
        result = read_result(folder.path)
        if accelerator.is_main_process and not folder.report.exists():
            write_report(result, folder.report)
        return result


def _complete(run: Run, folder: RunFolder) -> None:
    recipe, session, accelerator = run.recipe, run.session, run.session.accelerator
    is_new = not folder.recipe.exists()
    with _for_all(accelerator):
        if accelerator.is_main_process:
            identity = _check_unfinished(run, folder)
            write_text(folder.recipe, recipe.to_yaml())
            identities.write_identity(folder, identity)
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
        "warnings": [
            *session.warnings,
            *record["method"].get("warnings", []),
            *record["test"]["warnings"],
            *overlap_warnings(run.description),
        ],
    }
    whole |= {"identity": identity, "files": folder.outputs()}
    whole |= {"history": session.history, "data": run.description, "recipe": recipe.to_dict()}
    whole |= {
        "versions": environment.versions(),
        "hardware": environment.hardware(session.device, accelerator.num_processes),
    }
    folder.report.unlink(missing_ok=True)
    write_json(folder.result, whole)
    session.checkpoints.keep_only_latest()


def _identity(run: Run) -> dict[str, str]:
    return identities.method_files(run.recipe) | run.identity()


def _check_unfinished(run: Run, folder: RunFolder) -> dict[str, str]:
    identity, recipe = _identity(run), run.recipe
    stored = identities.read_identity(folder) if folder.has_progress else {}
    is_old = stored.get(DATA, identity[DATA]) != identity[DATA] and DATA_BEFORE_TEST not in stored
    if is_old and isinstance(recipe.data, DataConfig) and recipe.data.skip_broken_images:
        # The first release met a broken test picture only after training, and has one fingerprint for all splits.
        with suppress(FairattnError):
            whole = load_splits(recipe.data.model_copy(update={"skip_broken_images": False}))
            if whole.fingerprint() == stored[DATA]:
                stored[DATA_BEFORE_TEST] = whole.fingerprint_before_test()
    return identities.resumed_identity(folder, stored, identity)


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
    if run is not None and lost and folder.has_checkpoints:
        note(f"{folder.path} is finished, and has lost {_names(lost)}. That is written again from its checkpoints.")
        if not lacks_its_last_layer(record):
            _write_again(run, folder, accelerator)
            return
        from fairattn.tasks.recovery import recover_models

        recover_models(cast(Any, run), folder, record, lost)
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
        raise FairattnError(refusals[0])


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
