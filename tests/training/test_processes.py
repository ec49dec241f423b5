import json
import subprocess
from pathlib import Path

import pytest
import yaml

from fairattn import train
from fairattn.runs.result import read_result
from tests import tiny
from tests.tiny import changed
from tests.tiny_language import masked_lm_recipe

BUILT_IN = list(tiny.built_in_methods())
EXTRA = {"arl": ["method.warmup_batches=1"], "kd": ["method.teacher_epochs=1"], "dro": ["method.alpha=0.6"]}
EXTRA["dfr"] = ["method.refits=2", "method.c=3"]  # a stronger penalty leaves no weight to compare


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory, bert_folder):
    """Each recipe, and the folder in which two processes ran them all."""
    folder = tmp_path_factory.mktemp("processes")
    plain = ["train.optimizer=sgd", "train.lr=0.01", "train.batch_size=15", "train.selection=last", "model.debias=true"]
    text = tiny.text_recipe(tiny.write_reviews(folder / "reviews"), bert_folder)
    text = changed(text, *plain, "model.options.hidden_dropout_prob=0")
    recipes = {name: changed(text, f"method.name={name}", *EXTRA.get(name, [])) for name in BUILT_IN}
    recipes["auto"] = changed(recipes["auto"], "method.fine_tune=true", "train.selection=auto", "train.max_steps=12")
    recipes["cached"] = changed(
        text, "model.placement=append", "model.freeze=1", "train.gradient_accumulation=2", "model.queue_size=9"
    )
    recipes["images"] = changed(
        tiny.image_recipe(tiny.write_pictures(folder / "pictures", 60)), *plain, "data.augment=true"
    )
    recipes["ddb"] = changed(recipes["images"], "method.name=ddb", *tiny.DDB, "method.amplifier_epochs=1")
    recipes["ddb-features"] = changed(recipes["ddb"], *tiny.DDB_ON_FEATURES)
    # Each process would draw several sets from its own rows, so only a single set can give one process's weights.
    one_set = {"extends": "generation/mixture", "method": {"name": "ple", "outer": True, "penalty": 0}}
    others = {
        "masked_lm": changed(masked_lm_recipe(folder), *plain[:2], "method.swap=0.5"),
        "mixture": changed(one_set, *plain[:3], "train.epochs=3"),
        "vae": tiny.vae_recipe(folder / "pictures"),
    }
    (folder / "others.json").write_text(json.dumps(others))
    for name, recipe in recipes.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(recipe))
    command, environment = tiny.two_processes()
    command += [
        "-m",
        "fairattn",
        "compare",
        *(folder / f"{name}.yaml" for name in recipes),
        "--seeds",
        "0",
        "--out",
        folder / "two",
    ]
    command += ["--plugin", Path(__file__).with_name("reporting_plugin.py")]
    environment |= {"FAIRATTN_CACHE": str(folder / "cache"), "REPORT_TO": str(folder)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr[-4000:]
    return recipes | others, folder


@pytest.mark.parametrize("name", [*BUILT_IN, "cached", "images"])
def test_two_processes_give_the_weights_of_one(name, two_runs, tmp_path):
    recipes, folder = two_runs
    two, one = read_result(folder / "two" / name / "default" / "seed-0"), train(recipes[name], out=tmp_path / "one")
    assert (two.record["hardware"]["processes"], one.record["hardware"]["processes"]) == (2, 1)
    # dfr divides by the features' small deviations, so its weights, and their rounding, are some 50 times as large.
    tiny.assert_same_weights(two.path, one.path, 5e-3 if name == "dfr" else 1e-4)
    assert two.test == one.test  # of 53 rows, a prime number, for the texts
    assert two.record["selection"] == one.record["selection"]
    assert 0.8 < two.cost["flops"] / one.cost["flops"] < 2


@pytest.mark.parametrize("name", ["masked_lm", "mixture"])
def test_so_do_the_other_tasks(name, two_runs, tmp_path):
    recipes, folder = two_runs
    assert read_result(folder / name).record["hardware"]["processes"] == 2
    tiny.assert_same_weights(folder / name, train(recipes[name], out=tmp_path / "one").path, 1e-4)


def test_the_penalty_trains_on_two_processes(two_runs):
    """Each process draws its own samples, so the weights cannot be one process's."""
    losses = [entry["loss"] for entry in read_result(two_runs[1] / "vae").record["history"]]
    assert min(losses[1:]) < losses[0]


def test_each_process_tracks_its_own_energy_and_one_writes(two_runs):
    first, second = (json.loads((two_runs[1] / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert first["trackers"] == len(two_runs[0])
    assert first["files"]
    assert second == {"trackers": first["trackers"], "files": []}
