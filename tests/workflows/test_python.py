"""`fit`, `repair` and `predict` as a library."""

import copy
import gc
import logging
import os
import random
import re
import subprocess
import sys
import warnings

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from PIL import Image

import fairattn
from fairattn import FairattnError
from fairattn.support import console
from tests import tiny

FRAME = pd.DataFrame(tiny.review_rows(160, 0.8, 0), columns=["text", "liked", "region"])
COLUMNS = {"target": "liked", "sensitive": "region"}


def settings(bert):
    return {"model": {"name": str(bert)}, "train": {"max_steps": 4}}


@pytest.fixture(scope="module")
def fitted(bert_folder, tmp_path_factory):
    """On a frame whose index runs backwards and repeats."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIRATTN_CACHE", str(tmp_path_factory.mktemp("cache")))
        return fairattn.fit(FRAME.set_axis(np.arange(160, 0, -1) // 2), **COLUMNS, settings=settings(bert_folder))


def chances(result):
    return result.predict(FRAME).probability_1.to_numpy()


def test_the_command_and_the_call_give_the_same_predictions(fitted, cli, bert_folder, tmp_path):
    FRAME.to_csv(table := tmp_path / "rows.csv", index=False)
    options = ["--target", "liked", "--sensitive", "region", f"model.name={bert_folder}", "train.max_steps=4"]
    assert cli("fit", table, *options, "--out", tmp_path / "run")[0] == 0
    assert cli("predict", tmp_path / "run", table, "--out", tmp_path / "found.csv")[0] == 0
    written, found = pd.read_csv(tmp_path / "found.csv"), fitted.predict(table)
    pd.testing.assert_frame_equal(found, written, check_dtype=False, atol=1e-6)
    np.testing.assert_array_equal(found.probability_1, chances(fitted))


def test_a_dataset_gives_what_a_frame_gives(fitted, bert_folder):
    rows = datasets.Dataset.from_pandas(FRAME)
    result = fairattn.fit(rows, **COLUMNS, settings=settings(bert_folder))
    np.testing.assert_array_equal(result.predict(rows).probability_1, chances(fitted))


def test_a_dict_may_mix_frames_and_paths_and_keeps_its_splits(bert_folder, tmp_path):
    FRAME[100:].to_csv(tmp_path / "held.csv", index=False)
    train = FRAME[:100].astype({"liked": "Int64", "text": "string"})
    train.loc[0, "liked"] = pd.NA
    result = fairattn.fit({"train": train, "test": tmp_path / "held.csv"}, **COLUMNS, settings=settings(bert_folder))
    assert (result.test["n"], result.record["data"]["dropped"]["train rows without a label"]) == (60, 1)
    assert result.test["accuracy"] == pytest.approx(
        (result.predict(FRAME[100:]).prediction == FRAME.liked[100:]).mean()
    )


def test_pictures_may_be_paths_or_objects(tmp_path):
    paths = sorted(tiny.write_pictures(tmp_path / "pictures", 40).rglob("*.png"))
    options = {"settings": {"model": {"name": "test_resnet", "pretrained": False}, "data": {"image_size": 16}}}
    frames = [pd.DataFrame({"x": x, "label": [p.parent.name for p in paths]}) for x in (paths, map(Image.open, paths))]
    by_path, by_object = (fairattn.fit(frame, **options) for frame in frames)
    for fitted in (by_path, by_object):  # a file and an object draw different lots, so these are two models
        wanted = fitted.predict(frames[0])
        for inputs in (frames[1], frames[1].x, iter(paths)):
            pd.testing.assert_frame_equal(fitted.predict(inputs), wanted, atol=1e-5)
    broken = pd.Series([paths[0], None, paths[1]], index=list("abc"))
    assert list(by_path.predict(broken, skip_broken=True).index) == ["a", "c"]
    with pytest.raises(FairattnError, match=r"in row 1: it is missing.*skip_broken=True"):
        by_path.predict(broken)


def test_predictions_come_back_on_any_index(fitted):
    rows = FRAME[:4].set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 1), ("b", 0), ("a", 0)]))
    found = fairattn.predict(fitted, rows.rename(columns={"text": "body"}), column="body", id="region")
    assert found.index.equals(rows.index)
    assert list(found.id) == list(rows.region)
    for same in (fitted.predict(list(rows.text)), fitted.predict(rows.text), fairattn.predict(fitted.model, rows)):
        np.testing.assert_allclose(same.probability_1, found.probability_1, atol=1e-6)


def test_any_classifier_predicts_as_its_library_does(tmp_path):
    tiny.model("bert", 2).save_pretrained(folder := tiny.save_bert(tmp_path / "own"))
    texts = list(FRAME.text[:5])
    wanted = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")(texts)
    wanted = [next(each["score"] for each in row if each["label"] == "LABEL_1") for row in wanted]
    np.testing.assert_allclose(fairattn.predict(folder, texts).probability_LABEL_1, wanted, atol=1e-5)


def test_a_result_saves_shows_and_replaces_nothing(fitted, cli, tmp_path):
    saved = fitted.save(tmp_path / "kept")
    np.testing.assert_array_equal(fairattn.predict(saved, FRAME).probability_1, chances(fitted))
    assert cli("report", saved)[0] == 0
    with pytest.raises(FairattnError, match="exists already"):
        fitted.save(tmp_path)
    assert fitted.verdict["text"] in repr(fitted)
    view = fitted._repr_html_()
    assert "region=north" in view
    assert not re.search(r"--[a-z]", view + fitted.verdict["next_step"])


def process_state():
    loggers = {name: logging.getLogger(name).level for name in ("", "codecarbon", "transformers")}
    seeds = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
    modes = torch.get_num_threads(), torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    return loggers, seeds, modes, dict(os.environ), dict(AcceleratorState._shared_state)


def test_a_call_leaves_the_process_and_the_disk_as_they_were(fitted, bert_folder, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    AcceleratorState._reset_state()
    request.addfinalizer(AcceleratorState._reset_state)
    Accelerator(mixed_precision="bf16", cpu=True)  # the caller's own
    frame = FRAME.copy()
    with torch.inference_mode():
        before = process_state()
        again = fairattn.fit(frame, **COLUMNS, settings=settings(bert_folder))
        np.testing.assert_array_equal(chances(again), chances(fitted))
        assert process_state() == before
    pd.testing.assert_frame_equal(frame, FRAME)
    del again
    gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
    assert not list(tmp_path.rglob("result.json"))


def test_repair_takes_a_model_in_memory_and_leaves_it(bert_folder):
    model, tokenizer = tiny.model("bert", 2).train(), transformers.AutoTokenizer.from_pretrained(bert_folder)
    before, options = copy.deepcopy(model), {**COLUMNS, "settings": {"model": {"encoder": str(bert_folder)}}}
    for call in (lambda: fairattn.repair(model, FRAME, **options), lambda: fairattn.predict(model, FRAME)):
        with pytest.raises(FairattnError, match="tokenizer="):
            call()
    result = fairattn.repair(model, FRAME, tokenizer=tokenizer, input="text", **options)
    assert len(fairattn.predict(model, FRAME, tokenizer=tokenizer)) == len(result.predict(FRAME)) == len(FRAME)
    assert (model.training, model.config.to_dict()) == (True, before.config.to_dict())
    assert all(weight.requires_grad for weight in model.parameters())
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert transformers.AutoTokenizer.from_pretrained(result.path / "model").get_vocab() == tokenizer.get_vocab()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (FRAME, {"target": "likd"}, "no column 'likd', which target= names. Did you mean 'liked'"),
        (FRAME, {"target": "liked", "input": "body"}, "no column 'body', which input= names"),
        (FRAME, {}, "Choose with target="),
        (FRAME, {"target": FRAME.liked}, "target= takes the name of a column"),
        (FRAME, {**COLUMNS, "operating_point": "fpr=0.001"}, "choose another operating_point="),
        (FRAME[:0], COLUMNS, "have no rows"),
        (FRAME.text, COLUMNS, "are a Series. Pass a DataFrame.*input= and target="),
        (np.zeros((9, 2)), {}, "are a ndarray"),
        (FRAME.to_dict("list"), COLUMNS, "make a DataFrame"),
        (pd.concat([FRAME, FRAME.liked], axis=1), COLUMNS, "2 columns named 'liked'"),
    ],
)
def test_bad_input_names_its_cause_and_no_flag(data, options, message, bert_folder, capsys, tmp_path):
    with (
        warnings.catch_warnings(record=True, action="always") as said,
        pytest.raises(FairattnError, match=message) as stop,
    ):
        fairattn.fit(data, **options, settings=settings(bert_folder))
    assert not re.search(
        r"--[a-z]", " ".join([str(stop.value), capsys.readouterr().err, *(str(w.message) for w in said)])
    )
    assert not list(tmp_path.rglob("*.yaml"))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (FRAME[["liked", "region"]], "no column 'text'. Choose with column="),
        (FRAME[:0], "no rows"),
        ([1], "holds a int"),
    ],
)
def test_so_do_bad_inputs_to_predict(fitted, inputs, message):
    with pytest.raises(FairattnError, match=message):
        fitted.predict(inputs)


def test_a_notebook_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    with console.progress("encoding", 4) as advance:
        advance(4)
    assert "\rencoding:" in capsys.readouterr().err


def test_fit_imports_no_experiment_and_no_side_system(bert_folder, tmp_path):
    FRAME.to_csv(table := tmp_path / "rows.csv", index=False)
    call = f"fairattn.fit({str(table)!r}, target='liked', settings={settings(bert_folder)})"
    command = [sys.executable, "-c", f"import sys, fairattn; {call}; print(*sys.modules)"]
    names = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    packages = {name.split(".")[1] for name in names if name.startswith("fairattn.")}
    assert "pipeline" in packages
    assert not packages & {"experiments", "generative", "language"}
