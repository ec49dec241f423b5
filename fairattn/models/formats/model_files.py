"""The files of a model that is already trained, and a copy of them with another last layer."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from fairattn.errors import FairattnError, first_line
from fairattn.models.formats.storage import model_folder
from fairattn.models.formats.transformers_folder import OWN_CODE, is_stock_class
from fairattn.models.pretrained import is_timm_name
from fairattn.models.revisions import note_revision
from fairattn.support.files import read_json

# Weights in any other format would be copied unchanged, and a model card or a Trainer's figures describe the original.
_NEEDED = (
    *("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json", "weights.safetensors"),
    *("model.debiased*.safetensors", "model.safetensors.index.debiased.json"),
    *("config.json", "generation_config.json", "adapter_config.json", "adapter_model.safetensors"),
    *("fairattn.json", "fairattn_adapter.json", "fairattn.safetensors", "LICEN[CS]E*", "NOTICE*"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
    *("vocab.txt", "vocab.json", "merges.txt", "entity_vocab.json", "dict.txt", "tekken.json", "bpe.codes"),
    *("tokenizer.model", "spiece.model", "spm*.model", "sentencepiece*.model", "*.tiktoken"),
    *("preprocessor_config.json", "processor_config.json", f"{OWN_CODE}.py"),
)
CARD = "README.md"


def folder_of(name: str | Path) -> Path:
    """Where a folder's, a run's or a hub model's files are. The last are downloaded."""
    path = Path(name).expanduser()
    if path.is_file():
        raise FairattnError(
            f"{name} is a file, and a model is a folder with its config.json. Name the model first and the data "
            "second. For a bare checkpoint, load it in Python and pass the model to fairattn.repair."
        )
    is_local = path.exists() or (len(path.parts) > 1 and path.parent.is_dir())
    if isinstance(name, Path) or is_local or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        return model_folder(path)
    from huggingface_hub import snapshot_download

    try:
        repository = name
        if is_timm_name(name):
            import timm

            repository = timm.get_pretrained_cfg(name.removeprefix("timm/")).hf_hub_id or name
        folder = snapshot_download(
            repository, allow_patterns=[*_NEEDED, "*.py", CARD, "fairattn_run.json"], ignore_patterns="*/*"
        )
        note_revision(name, repository)
        return model_folder(folder)
    except FairattnError:
        raise
    except Exception as error:  # from HTTP errors to assertions
        raise FairattnError(
            f"{name!r} is no folder, and no model could be fetched by that name: {first_line(error)}. "
            "Check it and the connection."
        ) from error


def brings_code(folder: Path) -> bool:
    settings = read_json(file) if (file := folder / "config.json").is_file() else {}
    return bool(settings.get("auto_map")) and not is_stock_class(next(iter(settings.get("architectures") or [""])))


def needed_files(folder: Path) -> list[Path]:
    files = (file for file in sorted(folder.iterdir()) if file.is_file() and not file.name.startswith("."))
    code = _own_code(folder)
    return [file for file in files if any(map(file.match, _NEEDED)) or file.name in code]


def _own_code(folder: Path) -> set[str]:
    """The files that a tokenizer or an image processor names as its code, and those that they import."""
    files = filter(Path.is_file, (folder / "tokenizer_config.json", folder / "preprocessor_config.json"))
    named = re.findall(r"(\w+)\.\w+", str([read_json(file).get("auto_map") for file in files]))
    if not (code := [file for name in named if (file := folder / f"{name}.py").is_file()]):
        return set()
    from transformers.dynamic_module_utils import get_relative_import_files

    return {Path(name).name for file in code for name in (file, *get_relative_import_files(file))}


def stored_as(folder: Path, name: str, value: Tensor) -> Iterator[tuple[Path, str, torch.dtype]]:
    """The files and keys that hold a model's weight. Libraries add and strip prefixes, so the value must agree too."""
    ending = ".".join(name.split(".")[-2:])
    for file in sorted(folder.glob("*.safetensors")):
        with safe_open(file, "pt") as content:
            for key in content.keys():  # noqa: SIM118
                if f".{key}".endswith(f".{ending}") and (stored := content.get_tensor(key)).shape == value.shape:
                    weight = value.detach().cpu()
                    if stored.equal(weight.to(stored.dtype)) or stored.to(weight.dtype).equal(weight):
                        yield file, key, stored.dtype


def copy_with(folder: Path, out: Path, changes: dict[str, tuple[Tensor, Tensor]]) -> None:
    """`changes` has the old and the new value of each weight that changes. All else stays the same, bit for bit."""
    by_file: dict[Path, dict[str, Tensor]] = {}
    for name, (old, new) in changes.items():
        for file, key, kind in stored_as(folder, name, old):
            by_file.setdefault(file, {})[key] = new.detach().to("cpu", kind).contiguous()
    for file in needed_files(folder):
        if file in by_file:
            with safe_open(file, "pt") as content:
                save_file(load_file(file) | by_file[file], out / file.name, content.metadata())
        else:
            shutil.copyfile(file, out / file.name)
