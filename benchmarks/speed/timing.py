"""Timing contenders side by side."""

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Work = Callable[[], float | None]  # may give its own seconds, to leave its set-up out


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None  # above what the process held before; known on Linux only


def status_mb(name: str) -> float:
    """VmHWM is the peak. getrusage would not do for a child process, which starts with its parent's."""
    return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _seconds(work: Work) -> float:
    began = time.perf_counter()
    own = work()
    return time.perf_counter() - began if own is None else own


def once(work: Work) -> Timing:
    gc.collect()
    try:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    except (AttributeError, OSError):
        return Timing(_seconds(work), None)
    before = status_mb("VmRSS")
    return Timing(_seconds(work), status_mb("VmHWM") - before)


def side_by_side(contenders: dict[str, Work], repeats: int) -> dict[str, Timing]:
    """A warm-up, which gives the memory, then medians over rounds that alternate in direction."""
    peaks = {name: once(work).peak_mb for name, work in contenders.items()}
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(repeats):
        for name in list(contenders)[:: -1 if turn % 2 else 1]:
            seconds[name].append(_seconds(contenders[name]))
    return {name: Timing(statistics.median(seconds[name]), peaks[name]) for name in contenders}
