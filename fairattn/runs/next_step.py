"""The command that ends the next step of an `unverified` run, with the run's own path in it."""

import shlex
from pathlib import Path

_INTRODUCTION = "To measure fairness, label the groups of 200 chosen test rows. Put your own attribute in: "


def _command(run: Path, in_python: bool = False) -> str:
    sheet = f"{run.resolve().name if run.name in ('', '..') else run.name}-sheet"
    if in_python:
        return f"fairattn.annotate({str(run)!r}, {{'sex': ['female', 'male']}}, out={sheet!r})"
    folder, out = (f"./{path}" if path.startswith("-") else path for path in (str(run), sheet))
    return shlex.join(["fairattn", "annotate", folder, "--attribute", "sex=female,male", "--out", out])


ANNOTATE = _INTRODUCTION + _command(Path("RUN"))


def advice_and_command(step: str, run: Path, in_python: bool = False) -> list[str]:
    """The command names `run`. A step that has none is advice alone."""
    advice, introduction, _ = step.rpartition(_INTRODUCTION)
    return [advice + introduction.rstrip(), _command(run, in_python)] if introduction else [step]


def for_run(step: str, run: Path, in_python: bool = False) -> str:
    return " ".join(advice_and_command(step, run, in_python))


def shareable(run: Path) -> Path:
    """What is meant for sharing holds no absolute path."""
    if not run.is_absolute():
        return run
    return run.relative_to(Path.cwd()) if run.is_relative_to(Path.cwd()) else Path(run.name)
