"""What `fit` ships gives the same probabilities in a process that cannot import fairattn."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import transformers
from PIL import Image

import fairattn
from fairattn.attention.anatomy import known_anatomy
from fairattn.pipeline.train_plain import TrainedModels
from tests import tiny

TEXTS = ["good film north", "the plot was so very awful south", "poor", "so very fine the film was"]
TIMM = tiny.image_recipe("")["model"]
# By name: the encoder, what is fitted, the model that ships, what opens it, and how many layers it has.
CASES = {
    "texts": ("bert", {"protect": "region: north, south"}, "attention head", "transformers", 3),
    "texts, fine-tuned": ("bert", {"fine_tune": True}, "fine-tuned", "transformers", 2),
    "several labels": ("bert", {"target": ["liked", "northern"]}, "linear head", "transformers", 3),
    "a decoder": ("gpt2", {}, "attention head", "own_code", 2),
    "a ModernBERT": ("modernbert", {}, "attention head", "own_code", 2),
    "pictures": ("dinov2", {}, "attention head", "transformers", 3),
    "small pictures": ("dinov2", {"settings": {"data": {"image_size": 28}}}, "linear head", "transformers", 2),
    "timm": (TIMM, {"settings": {"data": {"image_size": 16}}}, "attention head", "timm", 3),
}


def write_encoders(root):
    tiny.save_bert(root / "bert"), tiny.save_decoder(root / "gpt2")
    tiny.model("modernbert").base_model.save_pretrained(tiny.save_bert(root / "modernbert"))
    processor = transformers.BitImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 28, "width": 28})
    processor.save_pretrained(tiny.save_dinov2(root / "dinov2"))


def fitted(root, name, data):
    encoder, options, ships, *_ = CASES[name]
    model = encoder if encoder is TIMM else {"name": str(root / encoder)}
    settings = {"model": model, "train": {"max_steps": 6}} | options.get("settings", {})
    with mock.patch(
        "fairattn.pipeline.train_plain.TrainedModels", lambda each, *_: TrainedModels({ships: each[ships]})
    ):
        return fairattn.fit(data, out=root / name, **options | {"settings": settings}).path


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """By case: the run, the inputs, and the probabilities that another program gives for them."""
    root = tmp_path_factory.mktemp("served")
    write_encoders(root)
    reviews = pd.DataFrame(tiny.review_rows(120, 0.6, 0), columns=["text", "liked", "northern"])
    reviews["northern"] = (reviews["northern"] == "north").astype(int)
    pictures = tiny.write_pictures(root / "photos", 40, (50, 40))  # 35 by 28 pixels leave 7, which crops round apart
    Image.effect_mandelbrot((301, 200), (-2, -1, 1, 1), 30).convert("RGB").save(root / "large.jpg")
    paths = [str(path) for path in (root / "large.jpg", pictures / "dark/0.png", pictures / "light/1.png")]
    jobs, answers = {"timm": {}, "transformers": {}}, {}
    for name, (encoder, options, _, opens_with, _) in CASES.items():
        is_text = encoder not in ("dinov2", TIMM)
        table = reviews if "target" in options else reviews[["text", "liked"]]
        run = fitted(root, name, table if is_text else pictures)
        trust = {"trust_remote_code": True} if opens_with == "own_code" else {}
        jobs["transformers" if opens_with == "timm" else "timm"][name] = (
            str(run / "model"),
            TEXTS if is_text else paths,
            trust,
        )
    for hidden, own in jobs.items():
        (file := root / "jobs.json").write_text(json.dumps(own))
        environment = os.environ | {"HF_MODULES_CACHE": str(root / "modules")}
        subprocess.run(
            [sys.executable, Path(__file__).with_name("elsewhere.py"), hidden, file], check=True, env=environment
        )
        answers |= {name: (root / name, own[name][1], rows) for name, rows in json.loads(file.read_text()).items()}
    return answers


@pytest.mark.parametrize("name", CASES)
def test_another_program_gives_our_probabilities(name, served):
    run, inputs, theirs = served[name]
    ours = fairattn.predict(run, inputs).filter(like="probability_")
    wanted = pd.DataFrame(theirs)[[column.removeprefix("probability_") for column in ours]]
    np.testing.assert_allclose(ours, wanted, atol=1e-5, rtol=0)
    assert ours.std().min() > 2e-4
    layers = len(known_anatomy(fairattn.load(run)).layers)
    assert (json.loads((run / "model/fairattn.json").read_text())["opens_with"], layers) == CASES[name][3:]


@pytest.mark.parametrize("name", ["pictures", "small pictures", "timm"])
def test_the_test_rows_met_the_model_that_is_saved(name, served):
    run = served[name][0]
    tested = pd.read_csv(run / "predictions.csv")
    again = fairattn.predict(run, [str(run.parent / "photos" / name) for name in tested["id"]])
    np.testing.assert_allclose(again["probability_light"], tested["probability_light"], atol=3e-3)


def test_a_model_with_its_own_code_is_refused_without_it_and_never_opened_without_its_head(served):
    with pytest.raises(OSError, match=r"model\.safetensors"):
        transformers.AutoModelForSequenceClassification.from_pretrained(served["a decoder"][0] / "model")
