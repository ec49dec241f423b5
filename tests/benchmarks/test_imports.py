import importlib
import pkgutil

import benchmarks
from benchmarks import speed_table


def test_every_benchmark_imports_and_every_speed_goal_has_a_stored_row():
    names = {module.name for module in pkgutil.iter_modules(benchmarks.__path__)} - {"peer"}  # a script
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in sorted(names)}
    for file, goals in (("speed", speed_table.GOALS), ("speed-fit", speed_table.FIT_GOALS)):
        assert set(goals) <= set(modules["record"].stored(file)["rows"])
