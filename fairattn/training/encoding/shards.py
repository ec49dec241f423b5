"""What one process has written into a cache entry. Each keeps a record of its own, which a later start takes in."""

import json
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fairattn.cost.amount import Cost
from fairattn.support.files import replacing

PATTERN = "shard-*.safetensors"


@dataclass(frozen=True, eq=False)
class Shard:
    path: Path
    rows: np.ndarray
    checksums: np.ndarray
    cost: Cost

    def write(self) -> None:
        with replacing(self.path) as temporary:
            tensors = {"rows": self.rows, "crc32": self.checksums}
            temporary.write_bytes(save(tensors, {"cost": json.dumps(self.cost.to_dict())}))


def new_path(folder: Path) -> Path:
    return folder / PATTERN.replace("*", uuid.uuid4().hex[:12])


def shards_in(folder: Path, size: int) -> Iterator[Shard]:
    """Those that can be read, of an entry with so many rows."""
    for path in sorted(folder.glob(PATTERN)):
        with suppress(OSError, SafetensorError, KeyError, TypeError, ValueError), safe_open(path, "np") as file:
            rows, sums = file.get_tensor("rows"), file.get_tensor("crc32")
            if len(rows) == len(sums) and ((rows >= 0) & (rows < size)).all():
                yield Shard(path, rows, sums, Cost.from_dict(json.loads(file.metadata()["cost"])))
