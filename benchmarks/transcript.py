"""The README's transcript, from the real commands on CelebA: make transcript DATA=DIR."""

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pandas as pd

from benchmarks.record import required_folder, store, stored

FIT = "fairattn fit celeba data.name=celeba --target Bags_Under_Eyes --quality fast --out runs/a"
ANNOTATE = "fairattn annotate runs/a --attribute sex=female,male --out sheet"
VERIFY = "fairattn verify runs/a --groups sheet"
SHOWN_SENTENCES = {FIT: 2, ANNOTATE: 1, VERIFY: 3}


def _result_of(command: str, folder: Path) -> str:
    """Only its verdict and advice are kept."""
    output = subprocess.check_output([sys.executable, "-m", *command.split()], cwd=folder, text=True)
    return "\n".join(re.findall(r"^(?:Verdict:|Round|Next:) .*", output, re.MULTILINE))


def _fill_in(file: Path, celeba: Path) -> None:
    """CelebA's own labels stand in for a person who looks at the pictures."""
    is_male = pd.read_csv(celeba / "list_attr_celeba.txt", sep=r"\s+", skiprows=1)["Male"] > 0
    sheet = pd.read_csv(file)
    sheet.assign(sex=is_male[sheet["id"]].map({False: "female", True: "male"}).to_numpy()).to_csv(file, index=False)


def run() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "celeba").symlink_to(required_folder("celeba"))
        printed = {command: _result_of(command, folder) for command in (FIT, ANNOTATE)}
        _fill_in(folder / "sheet" / "sheet.csv", folder / "celeba")
        return printed | {VERIFY: _result_of(VERIFY, folder)}


def transcript() -> list[str]:
    """Dots mark what is cut."""
    lines = []
    for command, output in stored("transcript").items():
        result, *advice = output.splitlines()
        sentences = result.split(". ")
        shown = ". ".join(sentences[: SHOWN_SENTENCES[command]]) + ". ..."
        if command == VERIFY:
            cost = next(sentence for sentence in sentences if sentence.startswith("Overall"))
            shown += f" {cost}. ...\n{advice[0]}"
        lines += [f"$ {command}", *(part for line in shown.splitlines() for part in textwrap.wrap(line, 84))]
    return ["\n".join(["```console", *lines, "```"])]


if __name__ == "__main__":
    store("transcript", run())
