"""`repair`: from a trained model and rows that it has not seen to a repaired model and a verdict."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

from torch import nn

from fairattn.errors import FairattnError, called_from, listing
from fairattn.fitting.defaults import RepairData, RepairModel
from fairattn.fitting.methods.repair import Repair
from fairattn.fitting.original import Original
from fairattn.fitting.repair_run import RepairRun
from fairattn.runs.folder import RunFolder
from fairattn.runs.recipe import Recipe, checked_recipe
from fairattn.settings.sections import Settings
from fairattn.workflows.fit_result import FitResult
from fairattn.workflows.request import Changes, Columns, Folder, Source, checked_changes, run

_TRAIN_KEYS = {"seed", "batch_size", "cache", "country", "mixed_precision", "encoder_precision"}


@called_from("python")
def repair(
    model: str | PathLike[str] | nn.Module,
    data: Any,
    *,
    tokenizer: Any = None,
    target: Columns = None,
    input: Columns = None,
    inputs: Columns = None,
    sensitive: Columns = None,
    protect: str | Sequence[str] | None = None,
    use_groups: int | Literal["all"] = 0,
    out: Folder = None,
    objective: str | None = None,
    operating_point: str | None = None,
    max_accuracy_loss: float | None = None,
    settings: Changes = (),
    skip_broken: bool = False,
    encoding: str | None = None,
    trust_remote_code: bool = False,
) -> FitResult:
    """Take the shortcut out of a trained classifier's last layer, and test it against the original.

    Parameters
    ----------
    model : str, path or torch.nn.Module
        A Hugging Face or timm classifier, a peft adapter or a run, by folder, by name or in memory. It is not changed.
    data : path, DataFrame, data set, or dict of them by split
        Labelled rows that the model did not train on, in any form that `fit` or `train` takes.
    tokenizer : str or tokenizer, optional
        For a text model that has none beside it, and names no base model that has.
    max_accuracy_loss : float, optional
        The most accuracy to give up against the original, on validation. By default 0.03.
    target, input, sensitive, protect, use_groups, out, objective, operating_point, settings, skip_broken, encoding
        As for `fit`. The model that ships keeps the original's format.
    inputs : str or list of str, optional
        The same as `input`.
    trust_remote_code : bool
        Run the code that comes with a tokenizer, an image processor or the encoder.

    Examples
    --------
    >>> import tempfile, timm, torch, transformers, fairattn
    >>> from PIL import Image
    >>> model = timm.create_model("test_resnet", num_classes=2)
    >>> rows = [(Image.new("RGB", (8, 8), (n, 99 * (n % 2), 0)), n % 2) for n in range(20)]
    >>> sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 16}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     transformers.ViTModel(transformers.ViTConfig(**sizes)).save_pretrained(f"{folder}/encoder")
    ...     settings = {"model": {"encoder": f"{folder}/encoder"}, "train": {"cache": False}}
    ...     result = fairattn.repair(model, rows, settings=settings)
    >>> result.verdict["outcome"]  # the rows have no groups
    'unverified'
    """
    goal = {"objective": objective, "operating_point": operating_point, "max_accuracy_loss": max_accuracy_loss}
    changes = checked_changes("repair", settings, protect=protect or None, group_rows=use_groups or None, **goal)
    _check_keys(changes)
    if not isinstance(model, str | PathLike | nn.Module):
        raise FairattnError(
            f"The model is a {type(model).__name__}. Pass a name, a folder or a model first, then data."
        )
    named = model if isinstance(model, nn.Module) else fspath(model)
    name = type(named).__name__ if isinstance(named, nn.Module) else _absolute(named)

    def recipe_for(section: Mapping[str, Any]) -> Recipe:
        content = changes | {"task": "repair", "data": dict(section), "model": {"name": name, **changes["model"]}}
        content["method"] = {"name": "repair"} | changes["method"]
        return checked_recipe(content, RepairData, RepairModel, Repair.Config, Settings)

    recipe_for({"name": "table"})  # so a wrong key is named before anything is read
    original = Original(named, tokenizer, trust_remote_code)
    if out is not None:
        _check_folder(RunFolder(Path(out).expanduser()), original)
    source = Source(
        data, changes["data"], target, input or inputs, sensitive, skip_broken=skip_broken, encoding=encoding
    )
    recipe, splits = source.read(recipe_for(source.section), out, original.seen_rows)
    return run(recipe, splits, out, partial(RepairRun, recipe, given=original, trust_remote_code=trust_remote_code))


def _absolute(name: str) -> str:
    return str(path.resolve()) if (path := Path(name).expanduser()).exists() else name


def _check_keys(changes: Mapping[str, Any]) -> None:
    if changes["data"].get("augment"):
        raise FairattnError("data.augment is for training, and a repair reads each row once as it is. Remove it.")
    if changes["method"].get("name", "repair") != "repair":
        raise FairattnError("`repair` has one method. Remove method.name.")
    if "name" in changes["model"]:
        raise FairattnError("The model is named twice, as an argument and by model.name. Did you mean model.encoder?")
    if idle := sorted(set(changes["train"]) - _TRAIN_KEYS):
        raise FairattnError(
            f"A repair trains nothing, so it has no use for {listing(f'train.{k}' for k in idle)}. Remove it."
        )


def _check_folder(folder: RunFolder, original: Original) -> None:
    if folder.path.resolve().is_relative_to(original.folder.resolve()) or folder.owns(original.folder):
        raise FairattnError(
            f"{folder.path} holds the original or is part of it, and that is never written to. Choose another --out."
        )
