"""A method whose numbers change must get a new version, or a leaderboard could show it under its old self's name."""

import pandas as pd
import pytest

from tests import tiny
from tests.experiments.test_baselines import run

SETTINGS = {"auto": {"fine_tune": True}, "arl": {"warmup_batches": 1}, "kd": {"teacher_epochs": 1}}
# By method: its version, and the first test rows' chance of class 1 at that version.
KNOWN = {
    "afr": (1, [0.0431, 0.0127, 0.2596, 0.2493]),
    "arl": (1, [0.0983, 0.0715, 0.2044, 0.2469]),
    "auto": (2, [0.0084, 0.0027, 0.1167, 0.2159]),
    "balanced": (1, [0.1744, 0.1445, 0.343, 0.3987]),
    "cvar": (1, [0.1621, 0.0974, 0.2858, 0.3511]),
    "dfr": (1, [0.012, 0.0044, 0.1574, 0.2094]),
    "dro": (1, [0.182, 0.1112, 0.3211, 0.3766]),
    "erm": (1, [0.1032, 0.0714, 0.2018, 0.257]),
    "group_dro": (1, [0.2261, 0.1843, 0.3505, 0.3444]),
    "groups": (1, [0.1744, 0.1445, 0.343, 0.3987]),
    "jtt": (1, [0.2129, 0.2317, 0.6791, 0.563]),
    "kd": (1, [0.1349, 0.0913, 0.2664, 0.3016]),
    "lff": (1, [0.2271, 0.1276, 0.2764, 0.3188]),
    "poe": (1, [0.475, 0.4194, 0.4715, 0.531]),
    "xrm": (1, [0.2554, 0.1033, 0.349, 0.5023]),
}


def outcome(name, folder):
    record = run(folder, {"name": name, **SETTINGS.get(name, {})}, rare_share=0.3, epochs=2, lr=0.1)
    return record["method"]["version"], pd.read_csv(folder / "predictions.csv").probability_1[:4].tolist()


# ddb takes only pictures.
@pytest.mark.parametrize("name", sorted(set(tiny.built_in_methods()) - {"ddb"}))
def test_a_version_of_a_method_keeps_its_numbers(name, tmp_path):
    version, chances = outcome(name, tmp_path)
    assert (version, chances) == (KNOWN[name][0], pytest.approx(KNOWN[name][1], abs=2e-3)), "raise its version"
