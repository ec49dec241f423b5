"""`train`: run a recipe into a run folder, or take up the run that is there."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import nn

from fairattn.console import note
from fairattn.data.config import FROM_PYTHON, DataConfig, as_stored
from fairattn.errors import FairattnError, first_line
from fairattn.files import check_format, content_digest, read_json, write_json, write_text
from fairattn.reports.run_report import write_report
from fairattn.runs import result as results
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import Result, read_result
from fairattn.tasks import environment
from fairattn.tasks.recipe import Recipe, differences, load_recipe
from fairattn.tasks.recipe_files import RecipeSource, read_yaml
from fairattn.tasks.registry import task_named
from fairattn.training.session import Session, start_accelerator

IDENTITY_FORMAT = 1
# The data's fingerprint covers the first; the others do not change what is learned.
_MAY_CHANGE = ("data.root", "train.checkpoint_steps", "train.trackers")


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
    """Train, select and test as a recipe (a name, a path or a dict) says, and write the run folder `out`.

    `model` takes the place of `model.name`; a copy of it is trained, and `fairattn.load(out)` opens that. `data` takes
    the place of `data.name`: a `datasets.Dataset`, a torch data set, or a dict of them by split. The task
    `generation` also takes an array of points, and `masked_lm` a list of texts.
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
) -> Result:
    """`rows` are the recipe's data, where the caller has read them already."""
    folder = RunFolder(out.expanduser())
    recipe = _under_stored_rules(folder, recipe)
    accelerator = start_accelerator(recipe.train, folder.path / "trackers")
    with ExitStack() as stack:
        stack.enter_context(_explaining_disk_errors())
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.enter_context(torch.enable_grad())
        with _for_all(accelerator):
            if accelerator.is_main_process:
                stack.enter_context(folder.claimed())
                _check_same_recipe(folder, recipe)
        task = task_named(recipe.task).runner
        rows = task.read_data(recipe, data) if rows is None else rows
        if folder.result.exists():
            _check_identity(
                folder, {"data": read_result(folder.path).record["data"]["fingerprint"]}, {"data": rows.fingerprint()}
            )
            if folder.identity.exists():
                _check_identity(folder, read_json(folder.identity), _method_files(recipe))
            note(f"{folder.path} is already finished.")
        else:
            session = Session(accelerator, recipe.train, folder.checkpoints)
            stack.callback(session.meter.close)
            _complete(task(recipe, rows, session, model, trust_remote_code), folder)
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
            identity = run.identity() | _method_files(recipe)
            if folder.has_progress and folder.identity.exists():
                stored = read_json(folder.identity)
                check_format(stored, IDENTITY_FORMAT, folder.identity)
                _check_identity(folder, stored, identity)
            write_text(folder.recipe, recipe.to_yaml())
            write_json(folder.identity, {"format": IDENTITY_FORMAT, **identity})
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
        whole = {
            "format": results.FORMAT,
            "task": recipe.task,
            "resumed_from_step": session.resumed_from_step,
            "group_label_rows": 0,
            **record,
            "warnings": [*record["method"].get("warnings", []), *record["test"]["warnings"]],
        }
        whole |= {"history": session.history, "data": run.description, "recipe": recipe.to_dict()}
        whole |= {
            "versions": environment.versions(),
            "hardware": environment.hardware(session.device, accelerator.num_processes),
        }
        folder.report.unlink(missing_ok=True)
        write_json(folder.result, whole)
        session.checkpoints.keep_only_latest()


def _under_stored_rules(folder: RunFolder, recipe: Recipe) -> Recipe:
    """A run goes on with the splits that it began with."""
    if not isinstance(recipe.data, DataConfig) or "rules" in recipe.data.model_fields_set:
        return recipe
    stored = read_yaml(folder.recipe).get("data") if folder.recipe.is_file() else None
    if not isinstance(stored, dict) or as_stored(stored).get("rules") != 1:
        return recipe
    return replace(recipe, data=recipe.data.model_copy(update={"rules": 1}))


def _check_same_recipe(folder: RunFolder, recipe: Recipe) -> None:
    if not folder.recipe.exists():
        return
    content = read_yaml(folder.recipe)
    stored_method = content.get("method")
    if content.get("task", recipe.task) != recipe.task:
        changed = [f"task is {content['task']!r} there and {recipe.task!r} here"]
    elif isinstance(stored_method, dict) and stored_method.get("name") != recipe.method_name:
        changed = [f"method.name is {stored_method.get('name')!r} there and {recipe.method_name!r} here"]
    elif "format" not in content:
        changed = ["its recipe.yaml was not written by a run"]
    else:
        # Checking the stored recipe fills in keys that were added since it was written.
        is_python = isinstance(content.get("data"), dict) and content["data"].get("name") == FROM_PYTHON
        stored = load_recipe(folder.recipe, has_data=is_python).to_dict()
        changed = [line for line in differences(stored, recipe.to_dict()) if line.split()[0] not in _MAY_CHANGE]
    if changed:
        raise FairattnError(
            f"{folder.path} holds a run of a different recipe: {'; '.join(changed[:4])}. "
            "Choose another --out, or delete that folder."
        )


def _method_files(recipe: Recipe) -> dict[str, str]:
    paths = [Path(name).expanduser() for name in recipe.method.input_paths()]
    return {"files for its method": content_digest(paths)} if paths else {}


def _check_identity(folder: RunFolder, stored: dict[str, Any], current: dict[str, str]) -> None:
    for name, fingerprint in current.items():
        if stored.get(name) != fingerprint:
            raise FairattnError(
                f"{folder.path} holds a run on different {name}. Choose another --out, or delete that folder."
            )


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
        raise FairattnError(
            f"Cannot read or write a file: {first_line(error)}. If the disk is full, make room. "
            "The same command then resumes the run."
        ) from error
