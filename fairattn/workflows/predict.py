"""`predict`: a run, a model or an export on new inputs."""

import csv
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairattn.data.stream import Named, Share
from fairattn.data.values import as_values
from fairattn.errors import FairattnError, called_from
from fairattn.runs.predictions import csv_rows, inert, prediction_rows, probability_columns, titles
from fairattn.support import sharing_work
from fairattn.support.console import note, printable
from fairattn.workflows.stored_model import StoredModel

if TYPE_CHECKING:  # an export starts without it
    import pandas as pd


@called_from("python")
def predict(
    run_or_model: Any,
    inputs: Any,
    *,
    column: str | list[str] | None = None,
    id: str | None = None,
    tokenizer: Any = None,
    skip_broken: bool = False,
    encoding: str | None = None,
    shared: bool = True,
) -> "pd.DataFrame":
    """Each input's `id`, its `prediction` and a `probability_CLASS` for each class, on the inputs' own index.

    A multi-label model gives a `prediction_LABEL` of 0 or 1 and a `probability_LABEL` for each label.

    Parameters
    ----------
    run_or_model : result, path, str or torch.nn.Module
        A run, its model or its export, a hub name, or a timm or Hugging Face classifier, which is left as it was.
    inputs : DataFrame, Series, datasets.Dataset, list or str
        Texts, pairs of texts, PIL pictures or their paths. One string is a file, a folder or a text.
    column : str or list of str, optional
        A table's input columns, if they are not named as in training.
    id : str, optional
        A table's column that names each row. By default the index does.
    tokenizer : str or tokenizer, optional
        For a text model that was not loaded from a name or folder with one.
    skip_broken : bool
        Leave out pictures that cannot be read.
    encoding : str, optional
        A file's, if it is not UTF-8, UTF-16 or Windows-1252.
    shared : bool
        Under `accelerate launch` or `torchrun`, all processes make this call with the same inputs and divide the work.
        With False, a process works alone.

    Examples
    --------
    >>> import timm, fairattn
    >>> from PIL import Image
    >>> model = timm.create_model("test_resnet", num_classes=2)
    >>> fairattn.predict(model, [Image.new("RGB", (8, 8), colour) for colour in ("red", "blue")]).shape
    (2, 4)
    """
    import pandas as pd

    from fairattn.data.sources import frames

    if shared:
        sharing_work.join()
    is_open = isinstance(run_or_model, StoredModel)
    stored = run_or_model if is_open else StoredModel(run_or_model, tokenizer, may_be_export=True)
    columns = [] if column is None else list(map(str, column if isinstance(column, list | tuple) else [column]))
    if isinstance(inputs, str | PathLike):
        if shared:
            sharing_work.check_alike([inputs])
        read = partial(stored.inputs, [fspath(inputs)], columns, id, skip_broken, encoding)
        ids, chances = zip(*_predicted(stored, read, shared), strict=True)
        index = pd.RangeIndex(len(ids))
    else:
        frame, read_rows = stored.inputs_in_memory(inputs, columns, skip_broken, shared)
        rows, chances = zip(*_predicted(stored, read_rows, shared), strict=True)
        index = (frame.index if isinstance(frame, pd.DataFrame) else pd.RangeIndex(len(frame)))[list(rows)]
        ids = tuple(map(frames.named_values(frame, id).__getitem__, rows) if id else index)
    classes, probabilities = stored.predictor.classes, np.stack(chances)
    numbers = as_values(classes)
    names = np.array(classes if any(isinstance(number, str) for number in numbers) else numbers)
    answers = stored.predictor.decided(probabilities)
    each = [names[answers]] if answers.ndim == 1 else answers.T
    table = {"id": list(ids)} | dict(zip(titles("prediction", classes, answers), each, strict=True))
    return pd.DataFrame(table | dict(zip(probability_columns(classes), probabilities.T, strict=True)), index)


def write_csv(
    run: str,
    inputs: Sequence[str],
    column: Sequence[str] = (),
    id: str | None = None,
    skip_broken: bool = False,
    encoding: str | None = None,
    out: Path | None = None,
) -> None:
    """The command. It writes each row as it comes, to `out` or else to the standard output."""
    sharing_work.join()
    stored = StoredModel(run, may_be_export=True)
    if out is not None:
        stored.check_output(out, "predictions")
    named = _predicted(stored, partial(stored.inputs, inputs, column, id, skip_broken, encoding))
    rows = prediction_rows(named, stored.predictor.classes, stored.predictor.decided)
    if sharing_work.rank():
        deque(named, maxlen=0)  # it does its share, and the first process writes
    elif out is None:
        csv.writer(sys.stdout, lineterminator="\n").writerows([inert(printable(cell)) for cell in row] for row in rows)
    else:
        with csv_rows(out) as write:
            write(rows)
        note(f"Written: {out}")


@dataclass(frozen=True)
class _Numbered:
    number: int
    name: Any

    def __str__(self) -> str:
        return str(self.name)


def _own_share(named: Iterable[Named]) -> Iterator[Named]:
    return ((_Numbered(number, name), item) for number, (name, item) in sharing_work.own_share(named))


def _predicted(
    stored: StoredModel, read: Callable[[Share], Iterable[Named]], shared: bool = True
) -> Iterator[tuple[Any, np.ndarray]]:
    """Each input's name and probabilities, as it is `read`. Several processes each run a share, and all get all."""
    names, items = itertools.tee(read(_own_share if shared else iter))
    pairs = zip((name for name, _ in names), stored.predictor.probabilities(item for _, item in items), strict=True)
    rows = sharing_work.in_order((row.number, (row.name, chances)) for row, chances in pairs) if shared else pairs
    if (first := next(rows, None)) is None:
        raise FairattnError("The input has no rows, so there is nothing to predict. Check it.")
    return itertools.chain([first], rows)
