"""A plugin that records how many energy trackers its process starts, and how many files it puts in place.

It also runs the recipes of other tasks, which `compare` does not take.
"""

import atexit
import json
import os
from pathlib import Path

from fairattn import train
from fairattn.cost.energy import EnergyTracker
from fairattn.files import cache_root

counts = {"trackers": 0, "files": 0}


def counted(function, name):
    def call(*args, **kwargs):
        counts[name] += not (isinstance(args[0], Path) and args[0].is_relative_to(cache_root()))  # which all fill
        return function(*args, **kwargs)

    return call


EnergyTracker.__init__ = counted(EnergyTracker.__init__, "trackers")
Path.replace = counted(Path.replace, "files")
atexit.register(lambda: Path(os.environ["REPORT_TO"], f"rank{os.environ['RANK']}.json").write_text(json.dumps(counts)))
for name, recipe in json.loads(Path(os.environ["REPORT_TO"], "others.json").read_text()).items():
    train(recipe, out=Path(os.environ["REPORT_TO"], name))
