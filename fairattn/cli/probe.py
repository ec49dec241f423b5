import json
from pathlib import Path
from typing import Annotated

import typer

from fairattn.cli.options import AsJson, TrustRemoteCode
from fairattn.cli.output import show
from fairattn.errors import FairattnError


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

    from fairattn.reports.language import probe_parts
    from fairattn.workflows import probe as workflow

    if bias_nli:
        found = workflow.probe_nli(model, bias_nli, persons or [], actions, against)
    else:
        found = workflow.probe_masked_lm(model, files, bias_type, trust_remote_code, against)
    if as_json:
        print(json.dumps(found, indent=1))
    else:
        show(*probe_parts(found))
