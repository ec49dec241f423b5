"""Measuring masked language models."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fairattn.cli.options import AsJson, TrustRemoteCode
from fairattn.cli.output import show_or_dump
from fairattn.errors import FairattnError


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
    from fairattn.language import probe as workflow
    from fairattn.language.report import collapse_parts

    result = workflow.collapse(
        model, texts, held_out or [], column, words or [], pairing, max_length, trust_remote_code
    )
    show_or_dump(result, as_json, lambda: collapse_parts({"": result["collapse"]}))


def probe(
    model: Annotated[str, typer.Argument(help="A masked language model's name or folder. For --bias-nli, an NLI run.")],
    bec_pro: Annotated[Path | None, typer.Option(help="BEC-Pro's table.")] = None,
    stereoset: Annotated[Path | None, typer.Option(help="StereoSet's JSON file.")] = None,
    crows_pairs: Annotated[Path | None, typer.Option(help="The table of CrowS-Pairs.")] = None,
    winobias: Annotated[Path | None, typer.Option(help="WinoBias's folder, for pronoun filling.")] = None,
    bias_type: Annotated[str, typer.Option(help="Of StereoSet and CrowS-Pairs, or `all`.")] = "gender",
    bias_nli: Annotated[list[Path] | None, typer.Option(help="Occupations, one a line. Repeat it.")] = None,
    persons: Annotated[list[Path] | None, typer.Option(help="Bias-NLI's word list.  [default: gender]")] = None,
    actions: Annotated[Path | None, typer.Option(help="Bias-NLI's phrases such as `ate a pear`, one a line.")] = None,
    trust_remote_code: TrustRemoteCode = False,
    as_json: AsJson = False,
    against: Annotated[str | None, typer.Option(help="Another model, to compare with on the same items.")] = None,
) -> None:
    """Measure a language model's bias on published benchmarks, with 95% intervals."""
    given = {"bec_pro": bec_pro, "stereoset": stereoset, "crows_pairs": crows_pairs, "winobias": winobias}
    files = {name: path for name, path in given.items() if path is not None}
    if bool(files) == bool(bias_nli) or (files and (persons or actions)):
        raise FairattnError(
            "For a masked language model, name files with --bec-pro, --stereoset, --crows-pairs or --winobias. "
            "For an NLI run, use --bias-nli instead, and if need be --persons and --actions."
        )

    from fairattn.language import probe as workflow
    from fairattn.language.report import probe_parts

    if bias_nli:
        result = workflow.probe_nli(model, bias_nli, persons or [], actions, against)
    else:
        result = workflow.probe_masked_lm(model, files, bias_type, trust_remote_code, against)
    show_or_dump(result, as_json, lambda: probe_parts(result))
