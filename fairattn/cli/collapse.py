import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from fairattn.cli.options import AsJson, TrustRemoteCode
from fairattn.cli.output import show


def collapse(
    model: Annotated[str, typer.Argument(help="A masked language model's name or folder.")],
    texts: Annotated[list[Path], typer.Argument(help="Tables, or .txt files with a text on each line.")],
    held_out: Annotated[list[Path] | None, typer.Option(help="Other texts, on which NC4 is taken.")] = None,
    column: Annotated[str, typer.Option(help="A table's column of texts.")] = "text",
    words: Annotated[list[Path] | None, typer.Option(help="A word list. Repeat it.  [default: gender]")] = None,
    pairing: Annotated[Literal["next", "same"], typer.Option(help="The token a position is filed under.")] = "next",
    max_length: Annotated[int, typer.Option(min=4, help="The most tokens of a text.")] = 128,
    trust_remote_code: TrustRemoteCode = False,
    as_json: AsJson = False,
) -> None:
    """Measure neural collapse for a word list, random words and the whole vocabulary."""
    from fairattn.reports.language import collapse_parts
    from fairattn.workflows import probe as workflow

    found = workflow.collapse(model, texts, held_out or [], column, words or [], pairing, max_length, trust_remote_code)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        show(*collapse_parts({"": found["collapse"]}))
