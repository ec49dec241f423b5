import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import tokenizers
from scipy.special import softmax

from fairattn import extras
from fairattn.models import onnx_export
from fairattn.runs.result import read_result


def test_a_text_model_runs_from_its_exported_folder_alone(runs, cli, tmp_path):
    out = tmp_path / "onnx"
    assert cli("export", runs / "text", "--out", out)[0] == 0
    interface = json.loads((out / "interface.json").read_text())
    tokenizer = tokenizers.Tokenizer.from_file(str(out / "tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(pd.read_csv(runs / "reviews" / "test.csv").text.tolist())
    fields = {"input_ids": "ids", "token_type_ids": "type_ids", "attention_mask": "attention_mask"}
    inputs = {name: np.array([getattr(row, fields[name]) for row in encoded]) for name in interface["inputs"]}
    (logits,) = onnxruntime.InferenceSession(out / "model.onnx").run(None, inputs)
    wanted = pd.read_csv(runs / "text" / "predictions.csv").probability_1
    np.testing.assert_allclose(softmax(logits, 1)[:, interface["classes"].index("1")], wanted, atol=1e-4)

    assert not [part for part in onnx.load(out / "model.onnx").graph.initializer if 128 in part.dims]  # contrastive
    card = (out / "README.md").read_text()
    assert all(f"## {title}" in card for title in ("Data", "Method", "Results", "Cost", "Limits"))
    assert f"{100 * read_result(runs / 'text').test['worst_group_accuracy']:.1f}" in card
    for path in out.iterdir():
        assert not [place for place in (sys.prefix, str(runs.parent)) if place.encode() in path.read_bytes()], path


@pytest.mark.parametrize("name", ["timm", "dino"])
def test_an_image_model_takes_any_batch(name, runs, cli, tmp_path):
    assert cli("export", runs / name, "--out", tmp_path / "onnx")[0] == 0
    interface = json.loads((tmp_path / "onnx" / "interface.json").read_text())
    (pixels,) = onnxruntime.InferenceSession(tmp_path / "onnx" / "model.onnx").get_inputs()
    assert pixels.shape == ["batch", 3, *[interface["preprocessing"]["size"]] * 2]
    assert interface["largest_difference"] < 1e-4


def test_an_export_that_differs_is_not_written(runs, cli, tmp_path, monkeypatch):
    forward = onnx_export._Logits.forward
    monkeypatch.setattr(onnx_export._Logits, "forward", lambda self, *tensors: forward(self, *tensors) + 1e-3)
    status, _, errors = cli("export", runs / "timm", "--out", tmp_path / "out" / "onnx")
    assert (status, "differ from torch's by 0.001" in errors) == (2, True)
    assert not any((tmp_path / "out").iterdir())


def test_a_missing_extra_gives_the_install_command(runs, cli, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    status, _, errors = cli("export", runs / "text")
    assert (status, errors.strip().endswith("pip install onnx onnxscript onnxruntime")) == (2, True)
