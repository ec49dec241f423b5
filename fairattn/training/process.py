"""What a run shares with the program around it."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate.state import AcceleratorState, GradientState

from fairattn.support.devices import default_device


@contextmanager
def leaving_the_process_as_it_was() -> Iterator[None]:
    """Seeds, grad mode, the variables that libraries set, and accelerate's settings, of which a process has one set."""
    device, environment = default_device(), dict(os.environ)
    states = [(kind._shared_state, dict(kind._shared_state)) for kind in (AcceleratorState, GradientState)]
    gpus = range(torch.accelerator.device_count()) if device.type != "cpu" and "RANK" not in os.environ else []
    try:
        for state, _ in states:
            state.clear()
        with torch.random.fork_rng(gpus, device_type=device.type), torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        for state, before in states:
            state.clear()
            state.update(before)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc hands each step's large tensors back to the system, and the next step waits for fresh pages."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_THRESHOLD, 64 * 2**20)
        library.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
