"""Which inputs shaped a run's model, so that a repair or a test of it can leave them out."""

import io
import warnings
from contextlib import redirect_stderr, suppress
from pathlib import Path

import numpy as np

from fairattn.data.splits.parts import RowColumns, Splits
from fairattn.data.units.copies import content_keys
from fairattn.errors import FairattnError
from fairattn.runs.folder import MODELS, RunFolder
from fairattn.runs.result import read_result
from fairattn.runs.splits import rows_of_run
from fairattn.support.files import replacing


def _keys(train: RowColumns, validation: RowColumns) -> np.ndarray:
    return np.union1d(content_keys(train.inputs), content_keys(validation.inputs))


def record_seen_rows(folder: RunFolder, splits: Splits, before: np.ndarray | None) -> None:
    keys = _keys(splits.train, splits.validation)
    with replacing(folder.seen_rows) as temporary:
        np.save(temporary, keys if before is None else np.union1d(before, keys))


def rows_seen_by(model: str | Path) -> np.ndarray | None:
    """Their keys. None unless the model is part of a run that has recorded them, or whose data are still in place."""
    path = Path(model).expanduser().resolve()
    folder = RunFolder(path.parent if path.name in (*MODELS, "onnx") else path)
    with suppress(OSError, ValueError, EOFError):
        return np.load(folder.seen_rows)
    with suppress(FairattnError), redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
        result = read_result(folder.path)
        if result.task == "classification" and result.local_recipe["data"]["root"]:
            # A repair never writes to its original.
            return _keys(**rows_of_run(result, ("train", "validation"), {}, may_store=False).parts)
    return None
