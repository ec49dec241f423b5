import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(torch.__version__ < "2.14", reason="the pretend device needs torch 2.14")
@pytest.mark.skipif(torch.accelerator.is_available(), reason="there is a real device: run `make test-gpu`")
def test_the_checks_pass_on_a_pretend_device(tmp_path):
    """In a process of its own, because a device cannot be taken away again."""
    command = ["-m", "pytest", "-p", "tests.devices.pretend", "tests/devices/checks.py", f"--basetemp={tmp_path}"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, *command], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    assert "skipped" not in done.stdout
