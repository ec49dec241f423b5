"""The content of docs/reference/commands.md, made from the command line's own help."""

from collections.abc import Iterator
from typing import Any

import typer

from fairattn.cli import app


def _described(parameter: Any) -> str:
    name = parameter.opts[0] if parameter.opts[0].startswith("-") else parameter.name.upper()
    meaning = " ".join((parameter.help or "").split()).replace("[default:", "Default:").replace("]", ".")
    has_default = parameter.default not in (None, False, "")
    return f"- `{name}`: {meaning}{f' Default: `{parameter.default}`.' * has_default}"


def reference() -> Iterator[str]:
    for job, commands in typer.main.get_command(app).by_job().items():
        yield f"## {job}"
        for command in commands:
            yield from (f"### `{command.name}`", command.help, "\n".join(map(_described, command.params)))
