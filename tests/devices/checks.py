"""What must work on an accelerator. `make test-gpu` runs it on a real one, and test_pretend.py on a pretend one."""

import threading
import time

import numpy as np
import pytest
import torch
import transformers

import fairattn
from fairattn.data.inputs import Pictures
from fairattn.models.classifier import Classifier
from fairattn.support.devices import default_device
from fairattn.training import classification
from fairattn.training.encoding import feed
from tests import tiny
from tests.tiny import changed
from tests.tiny_language import masked_lm_recipe, probe_options, write_probes

SHORT = ("train.max_steps=2", "train.batch_size=48", "train.validations_per_epoch=0.1")
TEXT_METHODS = [n for n, method in tiny.built_in_methods().items() if n != "ddb"]
SETTINGS = {"arl": "warmup_batches=1", "afr": "steps=2", "auto": "fine_tune=true", "dfr": "refits=1"}


@pytest.fixture(autouse=True)
def _has_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # commands write there by default
    assert default_device().type != "cpu", "these checks need a GPU"


def trained(recipe, folder, *overrides, **given):
    result = fairattn.train(changed(recipe, *overrides), out=folder / "run", **given)
    assert result.record["hardware"]["device"] != "cpu"
    assert all(weight.isfinite().all() for weight in tiny.weights(result.path).values())
    return result


@pytest.mark.parametrize("name", TEXT_METHODS)
def test_every_method(name, text_recipe, tmp_path):
    own = [f"method.{SETTINGS[name]}"] if name in SETTINGS else []
    trained(text_recipe, tmp_path, *SHORT, f"method.name={name}", *own)


def test_debiased_pictures_through_the_diffusion_method(tmp_path):
    recipe = tiny.image_recipe(tiny.write_pictures(tmp_path / "pictures", 40))
    trained(recipe, tmp_path, *SHORT, "method.name=ddb", *tiny.DDB, "method.amplifier_epochs=1", "data.augment=true")
    trained(recipe, tmp_path / "features", *SHORT, "method.name=ddb", *tiny.DDB, *tiny.DDB_ON_FEATURES)


def test_fit_and_its_model_predicts_as_on_the_cpu(bert_folder, tmp_path, cli, monkeypatch):
    rows, run = tiny.write_reviews(tmp_path / "reviews"), tmp_path / "run"
    status, output, errors = cli(
        "fit", rows, "--out", run, "--target", "liked", f"model.name={bert_folder}", *SHORT[:2]
    )
    assert (status, output[:8]) == (0, "Verdict:"), errors
    assert (
        cli("swap", run, "good north", "--words", tiny.write_csv(tmp_path / "words.csv", [["north", "south"]]))[0] == 0
    )
    texts, there = [("so good north",), ("a poor plot",)], tiny.predictor(run)
    features = fairattn.embed(str(bert_folder), texts)
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    here = tiny.predictor(run)
    assert (there.device.type != "cpu", here.device.type) == (True, "cpu")
    np.testing.assert_allclose(list(there.probabilities(texts)), list(here.probabilities(texts)), atol=1e-2)
    np.testing.assert_allclose(features, fairattn.embed(str(bert_folder), texts), atol=1e-2)


def test_repair_of_a_model_that_would_fetch_kernels(tmp_path):
    tiny.model("bert", 2).save_pretrained(tiny.save_bert(tmp_path / "bert"))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "bert")
    assert model.use_kernels
    data, settings = tiny.write_reviews(tmp_path / "reviews"), [f"model.encoder={tmp_path / 'bert'}"]
    result = fairattn.repair(model, data, out=tmp_path / "run", target="liked", settings=settings)
    assert result.record["hardware"]["device"] != "cpu"
    assert fairattn.embed(model, ["so good"], device=default_device()).shape[0] == 1
    assert model.use_kernels


def test_a_debiased_run_resumes_and_exports(text_recipe, tmp_path, cli):
    recipe = changed(text_recipe, *SHORT, "model.debias=true", "model.queue_size=4")
    with tiny.stopping_at("train", 1):
        trained(recipe, tmp_path)
    result = trained(recipe, tmp_path)
    assert result.record["resumed_from_step"] == 1
    for command in (["explain", result.path, "so good"], ["diagnose", result.path], ["export", result.path]):
        status, _, errors = cli(*command)
        assert status == 0, errors


def test_the_masked_language_model_and_its_probes(tmp_path, cli):
    run = trained(masked_lm_recipe(tmp_path), tmp_path, "train.max_steps=2").path
    status, _, errors = cli("probe", run, *probe_options(write_probes(tmp_path)))
    assert status == 0, errors


def test_the_generators(tmp_path):
    trained({"extends": "generation/mixture-ple"}, tmp_path / "mixture", "train.max_steps=2")
    trained(tiny.vae_recipe(tiny.write_pictures(tmp_path / "pictures", 60)), tmp_path / "vae", "train.max_steps=2")


@pytest.mark.parametrize("frozen", [False, True])
def test_pictures_are_decoded_while_the_model_works(frozen, tmp_path, monkeypatch):
    """The model sleeps, as the host does while a GPU works."""
    decode, is_working, decoded = Pictures.get, threading.Event(), []
    owner, name = (Classifier, "encode") if frozen else (classification, "run_model")
    work = getattr(owner, name)

    def slow_work(*args):
        is_working.set()
        time.sleep(0.1)
        found = work(*args)
        is_working.clear()
        return found

    def slow_decode(*args, size=None):
        if size:  # a thumbnail, before any model works
            return decode(*args, size=size)
        time.sleep(0.005)
        decoded.append((is_working.is_set(), threading.current_thread()))
        return decode(*args)

    monkeypatch.setattr(owner, name, slow_work)
    monkeypatch.setattr(Pictures, "get", slow_decode)
    monkeypatch.setattr("os.cpu_count", lambda: 4)
    monkeypatch.setitem(feed.TOKENS_PER_ENCODING_BATCH, "other", 8 * 17)
    recipe = tiny.image_recipe(tiny.write_pictures(tmp_path / "pictures", 40))
    trained(recipe, tmp_path, "train.epochs=1", "model.debias=false", f"model.freeze={1 if frozen else False}")
    ahead = [thread for meanwhile, thread in decoded if meanwhile]
    assert len(ahead) >= 8
    assert len(set(ahead) - {threading.main_thread()}) > 1


def test_the_device_is_one():
    with pytest.raises(RuntimeError):
        torch.ones(2, device=default_device()) + torch.ones(2)
