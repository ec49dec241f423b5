"""The files of a model that is already trained, and a copy of them with another last layer."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from fairattn.models.formats.folders import NEEDED
from fairattn.models.formats.transformers_folder import is_stock_class
from fairattn.support.files import read_json


def brings_code(folder: Path) -> bool:
    settings = read_json(file) if (file := folder / "config.json").is_file() else {}
    return bool(settings.get("auto_map")) and not is_stock_class(next(iter(settings.get("architectures") or [""])))


def needed_files(folder: Path) -> list[Path]:
    files = (file for file in sorted(folder.iterdir()) if file.is_file() and not file.name.startswith("."))
    code = _own_code(folder)
    return [file for file in files if any(map(file.match, NEEDED)) or file.name in code]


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
