"""The fixtures import torch and `tiny` themselves, after tests/speed.py has set the number of threads."""

import os
import warnings
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

import fairattn

pytest_plugins = ["tests.speed"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    import torch

    monkeypatch.setenv("FAIRATTN_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FAIRATTN_DATA"):
        pytest.skip("FAIRATTN_DATA does not name a folder with the real data sets")
    return Path(os.environ["FAIRATTN_DATA"])


@pytest.fixture(scope="session")
def bert_folder(tmp_path_factory):
    from tests import tiny

    return tiny.save_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture
def text_recipe(tmp_path, bert_folder):
    from tests import tiny

    return tiny.text_recipe(tiny.write_reviews(tmp_path / "reviews"), bert_folder)


@pytest.fixture(scope="session")
def runs(tmp_path_factory, bert_folder):
    """A folder with reviews/, pictures/, and runs on them that tests must not change."""
    from tests import tiny

    folder = tmp_path_factory.mktemp("runs")
    text = tiny.text_recipe(tiny.write_reviews(folder / "reviews", (200, 80, 53)), bert_folder)
    image = tiny.image_recipe(tiny.write_pictures(folder / "pictures", 80))
    dino = ["model.options={}", f"model.name={tiny.save_dinov2(folder / 'dinov2')}", "model.pretrained=true"]
    recipes = {
        "text": tiny.changed(text, "model.debias=true", "method.name=poe", "train.epochs=4"),
        "plain-text": text,
        "timm": tiny.changed(image, "method.name=xrm", "train.epochs=8", "train.selection=last"),
        "dino": tiny.changed(image, *dino, "model.placement=append", "model.freeze=true", "data.image_size=32"),
    }
    with mock.patch.dict(os.environ, FAIRATTN_CACHE=str(folder / "cache")):
        for name, recipe in recipes.items():
            fairattn.train(recipe, out=folder / name)
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives its exit status, stdout and stderr."""
    from fairattn.cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop, warnings.catch_warnings():
            warnings.simplefilter("always", fairattn.FairattnWarning)
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
