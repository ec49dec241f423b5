"""A session for measuring, whose checkpoints are thrown away."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairattn.training.config import TrainConfig
from fairattn.training.session import Session, start_accelerator


@contextmanager
def scratch_session(config: TrainConfig) -> Iterator[Session]:
    with tempfile.TemporaryDirectory() as folder:
        session = Session(start_accelerator(config, Path(folder)), config, Path(folder))
        try:
            yield session
        finally:
            session.meter.close()
