"""The versions and hardware that a result was made with."""

import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from fairattn.support.version import __version__

_LIBRARIES = ("torch", "timm", "transformers", "accelerate", "codecarbon")


def versions() -> dict[str, str]:
    return {
        "fairattn": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in _LIBRARIES},
    }


def hardware(device: torch.device, processes: int) -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "cpu": next(names, platform.processor() or platform.machine()),
        "vectors": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "processes": processes,
    }
