import json
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import AsJson, Columns, Encoding, TrustRemoteCode
from fairattn.cli.output import show
from fairattn.reports.swap import swap_parts


def swap(
    model: Annotated[str, typer.Argument(help="A run folder, or a Hugging Face classifier's name or folder.")],
    texts: Annotated[list[str], typer.Argument(help="Tables, text files, or a text in quotes.")],
    words: Annotated[
        list[Path] | None, typer.Option(help="A file with a pair of words on each line.  [default: English gender]")
    ] = None,
    column: Columns = None,
    examples: Annotated[int, typer.Option(min=0, help="How many of the worst texts to show.")] = 10,
    encoding: Encoding = None,
    trust_remote_code: TrustRemoteCode = False,
    as_json: AsJson = False,
) -> None:
    """Swap the words for one group with another's, and count the predictions that flip. It needs no labels."""
    from fairattn.workflows import swap as workflow

    found = workflow.swap(
        model,
        texts,
        words=words or (),
        columns=column or (),
        examples=examples,
        encoding=encoding,
        trust_remote_code=trust_remote_code,
    )
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        show(*swap_parts(found))
