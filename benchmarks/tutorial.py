"""Run docs/tutorial.md in an empty folder, and keep what it prints for the README: python -m benchmarks.tutorial."""

import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from benchmarks.record import store, stored

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"
SHOWN_SENTENCES = {"fit": 2, "annotate": 1, "verify": 3}


def run() -> dict[str, str]:
    """Each command's output. It is the fairattn that is installed beside this Python."""
    printed = {}
    with tempfile.TemporaryDirectory() as folder:
        for language, code in re.findall(r"^```(python|sh)\n(.*?)\n^```", PAGE.read_text(), re.DOTALL | re.MULTILINE):
            program, *arguments = shlex.split(code) if language == "sh" else ("python", "-c", code)
            command = [Path(sys.executable).with_name(program), *arguments]
            output = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
            if language == "sh":
                printed[code] = output
    return printed


def transcript() -> list[str]:
    """The first sentences of each command's result. Dots mark what is cut."""
    lines = []
    for command, output in stored("tutorial").items():
        if count := SHOWN_SENTENCES.get(name := command.split()[1]):
            result = re.findall(r"^(?:Verdict:|Round) .*", output, re.MULTILINE)[0]
            lines += [f"$ {command}", *textwrap.wrap(". ".join(result.split(". ")[:count]) + ". ...", 80)]
            lines += re.findall(r"^Next: .*", output, re.MULTILINE) * (name == "verify")
    return ["\n".join(["```console", *lines, "```"])]


if __name__ == "__main__":
    store("tutorial", run())
