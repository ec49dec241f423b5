"""The command that ends the next step of an `unverified` run, with the run's own path in it."""

import shlex
from pathlib import Path

_INTRODUCTION = "To measure fairness, label the groups of up to 200 chosen test rows. Put your own attribute in: "


def annotate_command(run: Path, sheet: Path | str, *options: str) -> str:
    folder, out = (f"./{path}" if path.startswith("-") else path for path in (str(run), str(sheet)))
    return shlex.join(["fairattn", "annotate", folder, *options, "--out", out])


def _command(run: Path, in_python: bool = False) -> str:
    sheet = f"{run.resolve().name if run.name in ('', '..') else run.name}-sheet"
    if in_python:
        return f"fairattn.annotate({str(run)!r}, {{'sex': ['female', 'male']}}, out={sheet!r})"
    return annotate_command(run, sheet, "--attribute", "sex=female,male")


ANNOTATE = _INTRODUCTION + _command(Path("RUN"))


def advice_and_command(step: str, run: Path, in_python: bool = False) -> list[str]:
    """The command names `run`. A step that has none is advice alone."""
    advice, introduction, _ = step.rpartition(_INTRODUCTION)
    return [advice + introduction.rstrip(), _command(run, in_python)] if introduction else [step]


def for_run(step: str, run: Path, in_python: bool = False) -> str:
    return " ".join(advice_and_command(step, run, in_python))


def shareable(run: Path) -> Path:
    """What is meant for sharing holds only the last part of an absolute path."""
    return Path(run.name) if run.is_absolute() else run
