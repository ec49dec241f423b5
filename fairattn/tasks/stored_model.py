"""A stored model together with the unlabelled inputs that a command gives it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fairattn.data import stream
from fairattn.errors import FairattnError
from fairattn.models.preprocessing import TextPreprocessing


class StoredModel:
    def __init__(self, predictor: Any, files: Path, image_column: str | None = None, workers: int = 1) -> None:
        """`predictor` has `classes`, `preprocessing` and `probabilities`. `files` is its folder."""
        self.predictor, self._files, self._image_column, self._workers = predictor, files, image_column, workers

    def _owns(self, path: Path) -> bool:
        return self._files.resolve() in path.parents

    def check_output(self, out: Path, sources: Sequence[str] = ()) -> None:
        target = out.resolve()
        is_input = any(len(name) < 4096 and Path(name).resolve() == target for name in sources)
        if self._owns(target) or out.is_dir() or is_input:
            raise FairattnError(f"{out} is a folder, an input or part of the run. Choose another --out.")

    def inputs(
        self,
        given: Sequence[str],
        columns: Sequence[str] = (),
        id_column: str | None = None,
        skip_broken: bool = False,
        encoding: str | None = None,
    ) -> Iterator[stream.Named]:
        steps = self.predictor.preprocessing
        wanted = len(steps.columns) if isinstance(steps, TextPreprocessing) else 1
        if columns and len(columns) != wanted:
            raise FairattnError(f"This model reads {wanted} of a table's columns. Give --column as many times.")
        if isinstance(steps, TextPreprocessing):
            return stream.texts(given, columns or steps.columns, id_column, encoding)
        column = next(iter(columns), self._image_column)
        return stream.pictures(given, steps.decoded_size, column, id_column, skip_broken, encoding, self._workers)
