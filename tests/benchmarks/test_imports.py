import importlib
import pkgutil

import benchmarks
from benchmarks.record import stored
from benchmarks.speed.tables import FIT_GOALS, GOALS


def test_every_benchmark_imports_and_every_speed_goal_has_a_stored_row():
    for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks."):
        if module.name != "benchmarks.speed.peer":  # a script
            importlib.import_module(module.name)
    for file, goals in (("speed", GOALS), ("speed-fit", FIT_GOALS)):
        assert set(goals) <= set(stored(file)["rows"])
