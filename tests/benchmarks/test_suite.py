import numpy as np
import pandas as pd

from benchmarks.suite.run import updated
from benchmarks.suite.tasks import thinned


def test_thinning_keeps_the_usual_cells_and_one_in_twenty_of_the_others():
    labels = np.repeat([0, 0, 1, 1], [200, 600, 400, 100])
    values = np.repeat(np.array(["f", "m", "f", "m"], object), [200, 600, 400, 100])
    stays = thinned(labels, values, labels, values)
    assert pd.crosstab(labels[stays], values[stays]).to_numpy().tolist() == [[10, 600], [400, 5]]


def test_an_update_replaces_only_the_columns_that_were_measured():
    earlier = {"split": "test", "tasks": {"a": {"plain": 1, "auto": 2}, "b": {"plain": 3}}}
    found = {"tasks": {"a": {"auto": 4, "script": 5}}, "strong": {"c": {"plain": 6}}}
    tasks = {"a": {"plain": 1, "auto": 4, "script": 5}, "b": {"plain": 3}}
    assert updated(earlier, found) == {"split": "test", "tasks": tasks, "strong": found["strong"]}
