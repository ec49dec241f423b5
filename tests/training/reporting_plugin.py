"""A plugin that records how many energy trackers its process starts, and which files it puts in place.

It also runs the recipes of other tasks, which `compare` does not take.
"""

import atexit
import json
import os
from pathlib import Path

from matplotlib.figure import Figure

from fairattn import train
from fairattn.cost.energy import EnergyTracker
from fairattn.support.files import cache_root

counts = {"trackers": 0, "files": []}
start, replace = EnergyTracker.__init__, Path.replace


def counted_start(*args, **kwargs):
    counts["trackers"] += 1
    start(*args, **kwargs)


def noted_replace(source, target):
    if not source.is_relative_to(cache_root()):  # which all fill
        counts["files"].append(str(target))
    return replace(source, target)


EnergyTracker.__init__, Path.replace = counted_start, noted_replace
Figure.draw = lambda figure, renderer: None  # for speed, as in tests/speed.py
atexit.register(lambda: Path(os.environ["REPORT_TO"], f"rank{os.environ['RANK']}.json").write_text(json.dumps(counts)))
for name, recipe in json.loads(Path(os.environ["REPORT_TO"], "others.json").read_text()).items():
    train(recipe, out=Path(os.environ["REPORT_TO"], name))
