"""The rows of a Parquet file, or of an Arrow file as `datasets` saves it."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

from fairattn.data.tables.delimited import MAX_FIELD_CHARACTERS
from fairattn.support.text_files import open_bytes

_PARQUET = b"PAR1"
MAGIC = (_PARQUET, b"\xff\xff\xff\xff")

Reader = Callable[[Sequence[int]], Iterator[tuple[int, Sequence[Any]]]]


def read(
    path: Path, magic: bytes, too_long: Callable[[str], Exception]
) -> tuple[list[str], dict[str, list[str]], Reader]:
    """The header, the class names of each ClassLabel column, and a way to read the rows."""
    from pyarrow import ipc, parquet

    @contextmanager
    def opened() -> Iterator[tuple[Any, Iterator[Any]]]:
        with open_bytes(path) as content:
            if magic != _PARQUET:
                yield (stream := ipc.open_stream(content)).schema, stream
                return
            with parquet.ParquetFile(content) as file:
                for group in map(file.metadata.row_group, range(file.num_row_groups)):
                    for column in map(group.column, range(group.num_columns)):
                        if column.total_uncompressed_size > 64 * MAX_FIELD_CHARACTERS * max(1, column.num_values):
                            raise too_long(f"column {column.path_in_schema!r}")
                yield file.schema_arrow, file.iter_batches(batch_size=1024)

    def rows(needed: Sequence[int]) -> Iterator[Sequence[Any]]:
        with opened() as (_, batches):
            for batch in batches:
                cells = {place: batch.column(place).to_pylist() for place in needed}
                # The other columns matter only to tell whether a row is blank.
                if all(None in column or "" in column for column in cells.values()):
                    cells = dict(enumerate(column.to_pylist() for column in batch.columns))
                yield from zip(*(cells.get(place, repeat(None)) for place in range(batch.num_columns)), strict=False)

    with opened() as (schema, _):
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    classes = {name: kind["names"] for name, kind in features.items() if "names" in kind and "_type" in kind}
    return schema.names, classes, lambda needed: enumerate(rows(needed), start=1)
