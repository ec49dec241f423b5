"""What `audit` and `evaluate` share: the limits of `--require`, and their checks on the audit of each label."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fairattn.errors import warn
from fairattn.metrics.requirements import Requirement
from fairattn.metrics.results import Audit, LabelAudits
from fairattn.support.ownership import check_writable


def checked_limits(on_values: Iterable[str], on_intervals: Iterable[str], html: Path | None) -> list[Requirement]:
    """Called before any work, so that a mistake costs none."""
    if html is not None:
        check_writable(html, "audit page", "--html")
    return [*map(Requirement.parse, on_values), *(Requirement.parse(text, on_interval=True) for text in on_intervals)]


def with_checks(audits: Mapping[str | None, tuple[Audit, Any]], limits: Sequence[Requirement]) -> dict[str, Any]:
    """`audits` are by label, or under None for a row's one class, each with its source. Every label must meet all."""
    for message in (messages := LabelAudits({name: audit for name, (audit, _) in audits.items()}).warnings):
        warn(message)
    labels = {
        name: audit.to_dict() | {"source": source, "requirements": [limit.check(audit) for limit in limits]}
        for name, (audit, source) in audits.items()
    }
    if None in labels:
        return labels[None]
    checks = [
        check | {"label": name, "requirement": f"{name}: {check['requirement']}"}
        for name, audit in labels.items()
        for check in audit["requirements"]
    ]
    return {"labels": labels, "requirements": checks, "warnings": messages}
