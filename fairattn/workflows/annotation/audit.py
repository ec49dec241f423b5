"""`audit --groups`: any model's predictions, with the groups of some rows from elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairattn.data.values import column_key, column_names
from fairattn.errors import FairattnError
from fairattn.metrics.requirements import Requirement
from fairattn.workflows.annotation.given_groups import given_groups
from fairattn.workflows.annotation.tested_rows import identities_in
from fairattn.workflows.audit import Request
from fairattn.workflows.audit_labels import Columns, audit_targets, open_targets


def audit_with_groups(
    path: Path, request: Request, columns: Columns, limits: Sequence[Requirement], groups: Path
) -> dict[str, Any]:
    """`request.sensitive` may choose among the attributes, and may cross them with the table's own columns."""
    table, cells, requests = open_targets(path, request, columns)
    given = given_groups(groups, identities_in(table, cells, list(requests.values())), request.sensitive, strict=False)
    attributes = set(map(column_key, given.columns))
    if chosen := [text for text in request.where if column_key(text.partition("=")[0]) in attributes]:
        raise FairattnError(f"--where {chosen[0]} needs a value that only some rows have. Leave it out.")
    named = column_names(request.sensitive, table.has)
    sensitive = [*given.columns, *(name for name in named if column_key(name) not in attributes)]
    cells |= {name: column.tolist() for name, column in given.columns.items()}
    changes: dict[str, Any] = {"sensitive": sensitive, "sample": given.sample, "warnings": given.warnings}
    return audit_targets(table, cells, {name: replace(each, **changes) for name, each in requests.items()}, limits)
