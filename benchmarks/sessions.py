"""Sessions and runs for measuring, which write no result."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

from fairattn.data.splits.parts import Splits
from fairattn.pipeline.correct_models import CorrectedModels
from fairattn.runs.folder import RunFolder
from fairattn.runs.lifecycle import Run
from fairattn.runs.recipe import Recipe
from fairattn.training.config import TrainConfig
from fairattn.training.session import Session, start_accelerator
from fairattn.workflows.fit import fit_steps


@contextmanager
def scratch_session(config: TrainConfig, checkpoints: Path | None = None) -> Iterator[Session]:
    with tempfile.TemporaryDirectory() as folder:
        session = Session(start_accelerator(config, Path(folder)), config, checkpoints or Path(folder))
        try:
            yield session
        finally:
            session.meter.close()


@contextmanager
def scratch_run(recipe: Recipe, checkpoints: Path | None = None) -> Iterator[Run]:
    """Runs of several recipes may share their `checkpoints`."""
    with tempfile.TemporaryDirectory() as folder, scratch_session(recipe.train, checkpoints) as session:
        yield Run(RunFolder(Path(folder)), recipe, session, needs_models=False)


class _BeforeTheTest(Exception):
    pass


def corrected_models(run: Run, splits: Splits) -> CorrectedModels:
    """The steps of `fit`, up to the one that reads the test rows."""
    with (
        mock.patch("fairattn.workflows.fit.judge_models", side_effect=_BeforeTheTest) as judge,
        suppress(_BeforeTheTest),
    ):
        fit_steps(run, splits, None, False)
    return judge.call_args.args[0]
