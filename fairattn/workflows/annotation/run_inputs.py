"""The texts or pictures of a run's test rows, read again from its data."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fairattn.data.config import FROM_PYTHON, DataConfig
from fairattn.data.splits.parts import Split
from fairattn.errors import FairattnError, warn
from fairattn.pipeline.rejudge import JudgedRun
from fairattn.runs.folder import RunFolder
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.splits import read_splits, rows_of_run
from fairattn.settings.overrides import data_changes
from fairattn.settings.sections import checked
from fairattn.workflows.annotation.sheet import Shown


def shown_of_run(run: JudgedRun, overrides: Sequence[str] = (), data: Any = None) -> Shown:
    result, section = run.result, run.result.local_recipe["data"]
    has_original = result.record["data"].get("knows_the_originals_rows")
    seen = rows_seen_by(result.local_recipe["model"]["name"]) if has_original else None
    if section["name"] != FROM_PYTHON:
        if data is not None:
            overrides = [*overrides, f"data.root={data}"]
        test: Any = rows_of_run(result, ["test"], data_changes(overrides, "A sheet"), seen).parts["test"]
    elif data is None:
        warn(
            f"{result.path} was made from rows in memory, so the sheet has only their IDs. For the texts or pictures, "
            "call fairattn.annotate with data=, the rows that it was made from."
        )
        return Shown()
    else:
        test = read_splits(RunFolder(result.path), checked(DataConfig, section, "data"), data, seen).test
    if test.inputs.kind == "tensor":
        return Shown()
    if run.row_keys is None:
        found, wanted = pd.Index(test.ids.astype(str)), run.test.ids
    else:
        found, wanted = pd.Index(Split(test.inputs, test.ids, test.labels, {}).row_keys), run.row_keys
    firsts = pd.Series(range(len(found)), found)[~found.duplicated()]
    if (places := firsts.reindex(wanted)).isna().any():
        raise FairattnError(f"These data lack some test rows of {result.path}. Name those that it was made from.")
    if test.inputs.kind == "image":
        return Shown(["image"], test.inputs, places.to_numpy(int))
    count = len(test.inputs.get(0))
    names = section["text"] if len(section["text"]) == count else ["text", "second_text"][:count]
    return Shown(names, test.inputs, places.to_numpy(int))
