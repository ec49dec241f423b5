"""Which inputs shaped a run's model, so that a repair or a test of it can leave them out."""

import io
import warnings
from contextlib import redirect_stderr, suppress
from pathlib import Path

import numpy as np

from fairattn.data.config import DataConfig
from fairattn.data.loading import load_splits
from fairattn.data.splits.parts import Splits
from fairattn.data.units.copies import content_keys
from fairattn.errors import FairattnError
from fairattn.runs.folder import MODELS, RunFolder
from fairattn.runs.result import read_result
from fairattn.settings.sections import checked
from fairattn.support.files import replacing


def _keys(splits: Splits) -> np.ndarray:
    return np.union1d(content_keys(splits.train.inputs), content_keys(splits.validation.inputs))


def record_seen_rows(folder: RunFolder, splits: Splits, before: np.ndarray | None) -> None:
    with replacing(folder.seen_rows) as temporary:
        np.save(temporary, _keys(splits) if before is None else np.union1d(before, _keys(splits)))


def rows_seen_by(model: str | Path) -> np.ndarray | None:
    """Their keys. None unless the model is part of a run that has recorded them, or whose data are still in place."""
    path = Path(model).expanduser().resolve()
    folder = RunFolder(path.parent if path.name in (*MODELS, "onnx") else path)
    with suppress(OSError, ValueError, EOFError):
        return np.load(folder.seen_rows)
    with suppress(FairattnError), redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
        result = read_result(folder.path)
        if result.task == "classification" and result.local_recipe["data"]["root"]:
            splits = load_splits(checked(DataConfig, result.local_recipe["data"], "data"))
            return _keys(splits) if splits.fingerprint() == result.record["data"]["fingerprint"] else None
    return None
