"""`repair`: from a trained model and rows that it has not seen to a repaired model and a verdict."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

from torch import nn

from fairattn.errors import FairattnError, listing, warn
from fairattn.files import read_json
from fairattn.models.original import Original
from fairattn.runs.folder import MODELS, RunFolder
from fairattn.runs.result import Result
from fairattn.tasks.guess import guess_data
from fairattn.tasks.recipe import Recipe, load_recipe
from fairattn.tasks.recipe_files import merged, parse_overrides, with_method_options
from fairattn.workflows.train import run_recipe

_SECTIONS = {"data", "model", "method", "train"}
_TRAIN_KEYS = {"seed", "batch_size", "cache", "country", "mixed_precision", "encoder_precision"}


def repair(
    model: str | PathLike[str] | nn.Module,
    data: Any,
    *,
    out: str | PathLike[str],
    target: str | None = None,
    inputs: str | Sequence[str] = (),
    sensitive: str | Sequence[str] = (),
    use_groups: int | Literal["all"] | None = None,
    objective: str | None = None,
    operating_point: str | None = None,
    max_accuracy_loss: float | None = None,
    settings: Mapping[str, Any] | Sequence[str] = (),
    skip_broken: bool = False,
    encoding: str | None = None,
    trust_remote_code: bool = False,
) -> Result:
    """Take the shortcut out of a trained classifier's last layer, and test it against the original.

    Parameters
    ----------
    model : str, path or torch.nn.Module
        A Hugging Face or timm classifier, a peft adapter or a run, by folder, by name or in memory. It is not changed.
    data : str, path or data set
        Labelled rows that the model did not train on: a table, a folder of tables or pictures, a hub data set's name,
        or what `train` takes as `data`.
    out : str or path
        The run folder. The model that ships is its `model`, in the original's format.
    target, inputs, sensitive : str or list of str, optional
        The columns of classes, of texts or picture paths, and of groups for the audit. A file's are guessed.
    use_groups : int or "all", optional
        The most rows, outside the test split, whose groups may be read. None are by default.
    objective : str, optional
        "worst-group" (the default), "equalized-odds", "equal-opportunity" or "demographic-parity".
    operating_point : str, optional
        "balanced" (the default), "natural", or for two classes a rate such as "fpr=0.05" or "recall=0.9".
    max_accuracy_loss : float, optional
        The most accuracy to give up against the original, on validation. By default 0.03.
    settings : dict or list of str, optional
        Recipe keys, as ``{"train": {"seed": 1}}`` or ``["train.seed=1"]``.
    skip_broken : bool
        Leave out pictures that cannot be read.
    encoding : str, optional
        A table's, if it is not UTF-8, UTF-16 or Windows-1252.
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
    ...     result = fairattn.repair(model, rows, out=f"{folder}/run", settings=settings)
    >>> result.record["verdict"]["outcome"]  # the rows have no groups
    'unverified'
    """
    goal = {"objective": objective, "operating_point": operating_point, "max_accuracy_loss": max_accuracy_loss}
    changes = with_method_options(_checked_changes(settings), {"group_rows": use_groups, **goal})
    source = model if isinstance(model, nn.Module) else fspath(model)
    is_named, given = isinstance(data, str | PathLike), changes.pop("data", {})
    columns: dict[str, Any] = {"inputs": _as_list(inputs), "sensitive": _as_list(sensitive)}

    def recipe(section: Mapping[str, Any]) -> Recipe:
        name = type(source).__name__ if isinstance(source, nn.Module) else _absolute(source)
        content = merged({"task": "repair", "model": {"name": name}}, changes)
        return load_recipe(content | {"data": dict(section)}, has_data=not is_named)

    recipe({"name": "table"})  # so a wrong key is named before anything is read
    original: Any = Original(source, trust_remote_code)
    folder = RunFolder(Path(out).expanduser())
    _check_folder(folder, original)
    if is_named:
        options = {"target": target, "skip_broken": skip_broken, "encoding": encoding, "given": given}
        section = guess_data(fspath(data), **options, **columns)[0]
    else:
        section = {"target": target, "sensitive": columns["sensitive"], "skip_broken_images": skip_broken}
        section |= (
            {"text": inputs} if hasattr(original.steps, "tokenizer") else {"image": next(iter(columns["inputs"]), None)}
        )
        section |= {"encoding": encoding} | given
    checked = recipe(section)
    if checked.data.augment:
        raise FairattnError("data.augment is for training, and a repair reads each row once as it is. Remove it.")
    _warn_of_training_data(original, checked.data.root)
    return run_recipe(
        checked, folder.path, model=original, data=None if is_named else data, trust_remote_code=trust_remote_code
    )


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _absolute(name: str) -> str:
    return str(path.resolve()) if (path := Path(name).expanduser()).exists() else name


def _checked_changes(settings: Mapping[str, Any] | Sequence[str]) -> dict[str, Any]:
    changes = dict(settings) if isinstance(settings, Mapping) else parse_overrides(_as_list(settings))
    if set(changes) - _SECTIONS or not all(isinstance(section, dict) for section in changes.values()):
        raise FairattnError("`repair` takes keys of data, model, method and train, such as train.seed=1.")
    if "name" in changes.get("model", {}):
        raise FairattnError("The model is named twice, as an argument and by model.name. Did you mean model.encoder?")
    if idle := sorted(set(changes.get("train", {})) - _TRAIN_KEYS):
        raise FairattnError(
            f"A repair trains nothing, so it has no use for {listing(f'train.{k}' for k in idle)}. Remove it."
        )
    return changes


def _check_folder(folder: RunFolder, original: Original) -> None:
    if folder.path.resolve().is_relative_to(original.folder.resolve()) or folder.owns(original.folder):
        raise FairattnError(
            f"{folder.path} holds the original or is part of it, and that is never written to. Choose another --out."
        )


def _warn_of_training_data(original: Original, root: str | None) -> None:
    result = RunFolder(original.folder.parent).result
    if root and original.folder.name in MODELS and result.is_file():
        own = read_json(result).get("recipe", {}).get("data", {}).get("root")
        if own and Path(own).resolve() == Path(root).resolve():
            warn(
                f"The model was trained on {root}. A repair on its training rows does not work, and a test on them "
                "flatters both models. Give rows that it has not seen."
            )
