"""The command in a process of its own, forked from a server that has imported the libraries once."""

import multiprocessing
import os
import tempfile
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["fairattn.cli", "fairattn.experiments.train"])


def run(*arguments, **variables):
    """Its exit status, or minus the signal that killed it, and its stderr. `variables` join the environment."""
    with tempfile.NamedTemporaryFile() as errors:
        given = (list(map(str, arguments)), os.environ | variables, errors.name)
        process = CONTEXT.Process(target=_command, args=given)
        process.start()
        process.join()
        return process.exitcode, Path(errors.name).read_text()


def _command(arguments, environment, errors_path):
    from fairattn.cli import main

    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(errors_path, os.O_WRONLY), 2)
    main(arguments)
