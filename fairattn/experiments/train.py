"""`train`: run any recipe into a run folder, or take up the run that is there."""

from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from torch import nn

from fairattn.experiments.classification import classification_steps
from fairattn.experiments.recipe_files import RecipeSource
from fairattn.experiments.recipes import load_recipe
from fairattn.pipeline.repair.original import Original
from fairattn.reports.run_report import write_report
from fairattn.runs.lifecycle import Run, open_run
from fairattn.runs.recipe import Recipe
from fairattn.runs.result import Result, read_result
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.splits import read_splits
from fairattn.workflows.repair import repair_steps
from fairattn.workflows.report import own_parts

_OTHER_STEPS = {  # by name, so that a classifier's run imports none of their libraries
    "generation": "fairattn.generative.run:generation_steps",
    "masked_lm": "fairattn.language.run:masked_lm_steps",
}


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
    trust_remote_code: bool = False,
    **options: Any,
) -> Result:
    """The `options` are those of `open_run`."""
    steps = {"classification": classification_steps, "repair": _repair_steps}.get(recipe.task)
    with open_run(out, recipe, _write_report, **options) as run:
        (steps or resolve_name(_OTHER_STEPS[recipe.task]))(run, data, model, trust_remote_code)
    return read_result(run.folder.path)


def _repair_steps(run: Run, data: Any, model: nn.Module | None, trust_remote_code: bool) -> None:
    name = run.recipe.model.name
    splits = read_splits(run.folder, run.recipe.data, data, rows_seen_by(name))
    run.check_data(splits.fingerprint())  # before the original, which a finished run can do without
    repair_steps(run, splits, Original(model or name, trust_remote_code=trust_remote_code), trust_remote_code)


def _write_report(result: Result, out: Path) -> None:
    write_report(result, out, parts=own_parts(result))
