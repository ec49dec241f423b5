"""A stored model together with the unlabelled inputs that a command gives it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fairattn.data import stream
from fairattn.errors import FairattnError, listing
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.support import sharing_work
from fairattn.support.ownership import check_writable


class StoredModel:
    def __init__(self, predictor: Any, files: Path, image_column: str | None = None, workers: int = 1) -> None:
        """`predictor` has `classes`, `preprocessing` and `probabilities`. `files` is its folder."""
        self.predictor, self._files, self._image_column, self._workers = predictor, files, image_column, workers

    def check_output(self, out: Path, kind: str) -> None:
        if self._files.resolve() in out.resolve().parents:
            raise FairattnError(f"{out} is part of the model. Choose another --out.")
        check_writable(out, kind)

    def inputs(
        self,
        given: Sequence[str],
        columns: Sequence[str] = (),
        id_column: str | None = None,
        skip_broken: bool = False,
        encoding: str | None = None,
        share: stream.Share = iter,
    ) -> Iterator[stream.Named]:
        steps = self.predictor.preprocessing
        self._check_count(len(columns))
        if isinstance(steps, TextPreprocessing):
            return share(stream.texts(given, columns or steps.columns, id_column, encoding))
        column = next(iter(columns), self._image_column)
        return stream.pictures(
            given, steps.decoded_size, column, id_column, skip_broken, encoding, self._workers, share
        )

    def inputs_in_memory(
        self, given: Any, columns: Sequence[str], skip_broken: bool, shared: bool
    ) -> tuple[Any, Callable[[stream.Share], Iterator[Any]]]:
        """The inputs as a frame, and a reader of each row's number with what the model reads of it."""
        from fairattn.data.iterables import as_frame
        from fairattn.data.sources import frames
        from fairattn.data.sources.folders import FILE_COLUMNS

        steps, frame = self.predictor.preprocessing, given
        is_text = isinstance(steps, TextPreprocessing)
        if not frames.is_frame(given):
            frame = as_frame(given, is_text)
            columns = frames.column_names(frame)
        elif not columns and len(frames.column_names(frame)) == 1:
            columns = frames.column_names(frame)
        elif not columns:
            usual = [*filter(None, [self._image_column]), *FILE_COLUMNS]
            present = [name for name in usual if frames.column_named(frame, name, required=False)]
            columns = steps.columns if is_text else (present or usual)[:1]
        if missing := [name for name in columns if not frames.column_named(frame, name, required=False)]:
            known = listing(frames.column_names(frame), 40)
            raise FairattnError(f"The inputs have no column {listing(missing)}. Choose with --column from {known}.")
        self._check_count(len(columns))
        if shared and sharing_work.count() > 1:
            sample = frames.some_rows(frame, range(0, len(frame), len(frame) // 64 + 1))
            sharing_work.check_alike([len(frame), *frames.named_values(sample, columns[0])])
        if is_text:
            return frame, lambda share: share(enumerate(map(stream.clean, frames.text_rows(frame, columns))))
        pictures = frames.image_column(frame, columns[0])
        numbered = ((row, partial(pictures.get, row, steps.decoded_size)) for row in range(len(frame)))
        return frame, lambda share: stream.decoded(
            share(numbered), skip_broken, self._workers if pictures.is_thread_safe else 1
        )

    def _check_count(self, count: int) -> None:
        steps = self.predictor.preprocessing
        if count not in (0, wanted := len(steps.columns) if isinstance(steps, TextPreprocessing) else 1):
            raise FairattnError(f"This model reads {wanted} of a table's columns. Give as many with --column.")
