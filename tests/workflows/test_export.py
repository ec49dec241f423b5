import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import tokenizers
import transformers
from scipy.special import softmax

import fairattn
from fairattn.models.batching import Usage, describe_usage, read_usage
from fairattn.models.export import exported, onnx_export
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.runs.result import read_result
from fairattn.support import extras
from tests.reports.samples import assert_sample_gives_our_probabilities

STORED = Path(__file__).parents[1] / "stored" / "export-1"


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
    found, wanted = (
        pd.read_csv(io.StringIO(cli("predict", model, runs / "pictures" / "dark")[1]))
        for model in (tmp_path / "onnx", runs / name)
    )
    pd.testing.assert_frame_equal(found, wanted, atol=1e-4)
    assert_sample_gives_our_probabilities(tmp_path / "onnx")  # of its card


def test_predicting_from_an_export_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "fairattn", "predict", STORED, "so good"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"onnxruntime", "torch", "transformers"} == {"onnxruntime"}
    assert done.stdout.splitlines()[1].startswith("text:1,")


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_an_exports_tokens_are_those_of_transformers(name, side, tmp_path):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    tokenizer.truncation_side, tokenizer.pad_token = side, tokenizer.pad_token or tokenizer.eos_token
    texts = ["", " Café  naïve 東京 🙂", "a [SEP] b <|endoftext|> c", "One, two, three. " * 9]
    for rows in ([(text,) for text in texts], list(zip(texts, texts[::-1], strict=True))):
        steps = TextPreprocessing(tokenizer, 12, ("a", "b")[: len(rows[0])])
        expected = steps.arrays(rows)
        steps.save(tmp_path)
        usage = read_usage(describe_usage(Usage([], steps)), tmp_path, lambda: exported._Tokenizer(tmp_path))
        found = usage.preprocessing.arrays(rows)
        for key, wanted in expected.items():
            np.testing.assert_array_equal(found[key], wanted)


def test_a_damaged_or_misused_export_is_one_message(cli, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "export")
    assert "only `predict` and `evaluate` read" in cli("explain", folder, "so good")[2]
    assert "Choose another --out" in cli("predict", folder, "so good", "--out", folder / "model.onnx")[2]
    (folder / "model.onnx").write_text("cut short")
    status, _, errors = cli("predict", folder, "so good")
    assert (status, errors.strip().endswith("Export it again.")) == (2, True)


def test_an_export_that_differs_is_not_written(runs, cli, tmp_path, monkeypatch):
    forward = onnx_export._Logits.forward
    monkeypatch.setattr(onnx_export._Logits, "forward", lambda self, tensors: forward(self, tensors) + 1e-3)
    status, _, errors = cli("export", runs / "timm", "--out", tmp_path / "out" / "onnx")
    assert (status, "differ from torch's by 0.001" in errors) == (2, True)
    assert not any((tmp_path / "out").iterdir())


def test_a_missing_extra_gives_the_install_command(runs, cli, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    status, _, errors = cli("export", runs / "text")
    assert (status, errors.strip().endswith("pip install onnx onnxscript onnxruntime")) == (2, True)


@pytest.mark.parametrize("name", ["plain-text", "timm"])
def test_an_int8_export_holds_its_own_audit_and_answers_each_row_alone(name, runs, cli, tmp_path):
    out, inputs = tmp_path / "int8", runs / ("reviews/test.csv" if "text" in name else "pictures/dark")
    status, output, errors = cli("export", runs / name, "--int8", "--out", out)
    assert (status, "8-bit integers" in output) == (0, True), errors
    assert "MatMulInteger" in {node.op_type for node in onnx.load(out / "model.onnx").graph.node}
    stored = json.loads((out / "interface.json").read_text())["int8"]
    found, exact = (fairattn.predict(model, inputs) for model in (out, runs / name))
    assert 0 < abs(found.iloc[:, 2] - exact.iloc[:, 2]).max() < 0.1
    assert stored["float32"]["accuracy"] == read_result(runs / name).test["accuracy"]
    if "text" in name:
        rows = pd.read_csv(inputs)
        assert (stored["test"]["accuracy"], stored["agreement"]) == (
            (found.prediction == rows.liked).mean(),
            (found.prediction == exact.prediction).mean(),
        )
        assert list(fairattn.predict(out, rows[::-7]).probability_1) == list(found.probability_1[::-7])
    for path in out.iterdir():
        assert not [place for place in (sys.prefix, str(runs.parent)) if place.encode() in path.read_bytes()], path


def test_an_int8_export_that_disagrees_is_not_written(runs, cli, tmp_path, monkeypatch):
    logits = exported.ExportedPredictor._logits
    monkeypatch.setattr(exported.ExportedPredictor, "_logits", lambda self, inputs: -logits(self, inputs))
    status, _, errors = cli("export", runs / "timm", "--int8", "--out", tmp_path / "out" / "int8")
    assert (status, "points of accuracy, and 0.5 is the limit" in errors, any((tmp_path / "out").iterdir())) == (
        2,
        True,
        False,
    )
