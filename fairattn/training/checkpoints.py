"""A run's checkpoints: one safetensors file each, with its record and a checksum in the header."""

import json
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from fairattn.errors import FairattnError, first_line, warn
from fairattn.support.files import check_format, replacing

FORMAT = 1
KEPT = 2
_NAME = re.compile(r"(?P<stage>[\w-]+)-(?P<number>\d{8,})\.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    record: dict[str, Any]

    def section(self, name: str) -> dict[str, Tensor]:
        prefix = f"{name}/"
        return {key.removeprefix(prefix): tensor for key, tensor in self.tensors.items() if key.startswith(prefix)}


def _checksum(tensors: dict[str, Tensor], record: str) -> str:
    total = zlib.crc32(record.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, zlib.crc32(name.encode(), total))
    return str(total)


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _files(self) -> dict[str, list[Path]]:
        """Each stage's files, oldest first."""
        by_stage: dict[str, list[Path]] = {}
        for path in sorted(self.folder.glob("*.safetensors")):
            if match := _NAME.fullmatch(path.name):
                by_stage.setdefault(match["stage"], []).append(path)
        return by_stage

    def write(self, stage: str, step: int, sections: dict[str, dict[str, Tensor]], record: dict[str, Any]) -> None:
        tensors, seen = {}, set()
        for section, content in sections.items():
            for name, tensor in content.items():
                stored = tensor.detach().cpu().contiguous()
                memory = stored.untyped_storage().data_ptr()
                tensors[f"{section}/{name}"] = stored.clone() if memory in seen else stored
                seen.add(memory)
        text = json.dumps({"format": FORMAT, **record})
        path = self.folder / f"{stage}-{step:08d}.safetensors"
        with replacing(path) as temporary:
            try:
                save_file(tensors, temporary, metadata={"record": text, "checksum": _checksum(tensors, text)})
            except SafetensorError as error:  # how it reports a full disk
                raise OSError(f"{first_line(error)}: {path}") from error
        # Later files are damaged ones that a resumed run has fallen back from.
        files = self._files()[stage]
        kept = files[: files.index(path) + 1][-KEPT:]
        for other in set(files) - set(kept):
            other.unlink()

    def latest(self, stage: str) -> Checkpoint | None:
        if not re.fullmatch(r"[\w-]+", stage):
            raise FairattnError(f"A stage cannot be named {stage!r}. Use letters, digits, - and _.")
        for path in reversed(self._files().get(stage, [])):
            try:
                with safe_open(path, "pt") as file:
                    header = file.metadata() or {}
                    tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                record = json.loads(header["record"])
                check_format(record, FORMAT, path)
                if header["checksum"] != _checksum(tensors, header["record"]):
                    raise ValueError("its checksum is wrong")
            except FairattnError:
                raise
            except (SafetensorError, OSError, KeyError, ValueError) as error:
                warn(f"The checkpoint {path} is damaged ({first_line(error)}), so the run goes back to before it.")
            else:
                return Checkpoint(tensors, record)
        return None

    def keep_only_latest(self) -> None:
        for files in self._files().values():
            for path in files[:-1]:
                path.unlink()
