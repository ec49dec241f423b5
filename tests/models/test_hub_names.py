"""A name on the hub stands for its folder. The hub is a prepared cache, and offline."""

import shutil

import pandas as pd
import pytest
import torch
from huggingface_hub import constants

import fairattn
from fairattn.models.formats.folders import model_folder
from tests import tiny

NAME, COMMIT = "someone/reviews", "ab" * 20


@pytest.fixture(autouse=True)
def snapshot(runs, tmp_path, monkeypatch):
    """As the hub's cache keeps a repository: links in a folder that is named after the commit."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "hub/models--someone--reviews"
    blobs = shutil.copytree(runs / "plain-text/model", repository / "blobs")
    (folder := repository / "snapshots" / COMMIT).mkdir(parents=True)
    for file in blobs.iterdir():
        (folder / file.name).symlink_to(file)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    return folder


def test_load_and_predict_take_it(runs):
    torch.testing.assert_close(fairattn.load(NAME).state_dict(), fairattn.load(runs / "plain-text").state_dict())
    pd.testing.assert_frame_equal(*(fairattn.predict(model, ["good film"]) for model in (NAME, runs / "plain-text")))


def test_repair_takes_it_and_records_its_commit(runs, bert_folder):
    settings = [f"model.encoder={bert_folder}"]
    result = fairattn.repair(NAME, runs / "reviews", target="liked", input="text", settings=settings, out="run")
    assert result.record["revisions"] == {NAME: COMMIT}
    assert not any(file.is_symlink() for file in (result.path / "model").iterdir())


def test_a_folder_of_that_name_comes_first(snapshot, tmp_path):
    assert model_folder(NAME) == snapshot
    tiny.save_bert(tmp_path / NAME)
    assert model_folder(NAME).resolve() == (tmp_path / NAME).resolve()


def test_what_is_neither_gets_one_message(tmp_path):
    with pytest.raises(fairattn.FairattnError, match="'someone/else' is no folder, and no model could be fetched"):
        fairattn.load("someone/else")
    with pytest.raises(fairattn.FairattnError, match="does not exist"):
        fairattn.load(tmp_path / "else")
