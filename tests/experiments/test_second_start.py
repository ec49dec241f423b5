"""What a run folder refuses, mends and keeps when its command is run again."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from fairattn import FairattnError, FairattnWarning, train
from fairattn.experiments import classification
from fairattn.experiments.compare import Entry, compare
from fairattn.training.loop import Loop
from tests import tiny
from tests.data.made_up import begin_under_rules, write_folders
from tests.tiny import changed


@pytest.fixture
def own_recipe(tmp_path, bert_folder):
    """With a base model that the test may change."""
    base = shutil.copytree(bert_folder, tmp_path / "base")
    return changed(tiny.text_recipe(tiny.write_reviews(tmp_path / "reviews", (32, 20, 20)), base), "train.epochs=2")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def replace_in(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def nudge(folder, part):
    weights = load_file(folder / "model.safetensors")
    weights[next(name for name in weights if part in name)].view(-1)[0] += 0.01
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_change_to_anything_that_shaped_a_run_is_refused(is_finished, own_recipe, tmp_path):
    recipe, out, base = changed(own_recipe, "method.name=group_dro"), tmp_path / "run", tmp_path / "base"
    if is_finished:
        train(recipe, out=out)
        shutil.rmtree(out / "checkpoints")
    else:
        with tiny.stopping_at("train", 1):
            train(recipe, out=out)
    before, inputs = contents(out), contents(base) | contents(tmp_path / "reviews")
    for name, change in [
        ("group labels", lambda: replace_in(tmp_path / "reviews/train.csv", ",north", ",south")),
        ("group labels", lambda: replace_in(tmp_path / "reviews/val.csv", ",north", ",south")),
        ("data", lambda: replace_in(tmp_path / "reviews/val.csv", "film", "plot")),
        ("base weights", lambda: nudge(base, "layer.1.output.dense.weight")),
        ("base weights", lambda: nudge(base, "pooler")),
        ("preprocessing", lambda: replace_in(base / "tokenizer.json", '"good"', '"nice"')),
    ]:
        change()
        with pytest.raises(FairattnError, match=f"different {name}"):
            train(recipe, out=out)
        for path, content in inputs.items():
            path.write_bytes(content)
    assert contents(out) == before
    assert train(recipe, out=out).record["resumed_from_step"] == (None if is_finished else 1)


def test_so_is_a_change_to_a_teachers_weights(own_recipe, tmp_path):
    teacher = shutil.copytree(tmp_path / "base", tmp_path / "teacher")
    recipe = changed(own_recipe, "method.name=kd", f"method.teacher={teacher}")
    with tiny.stopping_at("teacher", 1):
        train(recipe, out=tmp_path / "run")
    nudge(teacher, "layer.0")
    with pytest.raises(FairattnError, match="different models for its method"):
        train(recipe, out=tmp_path / "run")


def test_groups_that_were_never_read_may_change_and_the_base_model_may_go(own_recipe, tmp_path):
    first = train(own_recipe, out=tmp_path / "run")
    replace_in(tmp_path / "reviews/train.csv", ",north", ",south")
    assert train(own_recipe, out=first.path) == first
    shutil.rmtree(tmp_path / "base")
    with pytest.warns(FairattnWarning, match="base model is still the same is not checked"):
        assert train(own_recipe, out=first.path) == first


def test_a_model_from_python_that_has_no_seed_resumes_but_is_no_finished_runs(tmp_path):
    x = torch.randn(100, 3)
    options = {"out": tmp_path / "run", "data": torch.utils.data.TensorDataset(x, x[:, 0] > 0)}
    recipe, first = {"model": {"debias": False}}, torch.nn.Sequential(torch.nn.Linear(3, 2))
    with tiny.stopping_at("train", 2):
        train(recipe, model=first, **options)
    with pytest.warns(FairattnWarning, match="began with other weights"):
        result = train(recipe, model=torch.nn.Sequential(torch.nn.Linear(3, 2)), **options)
    assert train(recipe, model=first, **options) == result
    with pytest.raises(FairattnError, match="different starting weights"):
        train(recipe, model=torch.nn.Sequential(torch.nn.Linear(3, 2)), **options)


@pytest.mark.parametrize(
    ("method", "lost"),
    [("erm", ["model"]), ("auto", ["plain", "predictions-plain.csv", "model/fairattn.json", "predictions.csv"])],
)
def test_what_was_deleted_is_written_again_without_a_step(method, lost, own_recipe, tmp_path, monkeypatch):
    recipe = changed(own_recipe, f"method.name={method}")
    out = train(recipe, out=tmp_path / "run").path
    before = contents(out)
    for path in (out / name for name in lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    monkeypatch.setattr(Loop, "_step", lambda *_: pytest.fail("it trains again"))
    train(recipe, out=out)
    assert contents(out) == before


def test_a_lost_model_always_has_a_way_back(own_recipe, tmp_path, cli):
    entry, out = Entry("erm", own_recipe), tmp_path / "board" / "erm/default/seed-0"
    compare([entry], [0], tmp_path / "board")
    weights = tiny.weights(out)
    shutil.rmtree(out / "model")
    assert "The command that made the run writes it again" in cli("predict", out, "good")[2]
    assert compare([entry], [0], tmp_path / "board") == {}
    assert not (out / "model").exists()  # a comparison needs none

    (checkpoint,) = (out / "checkpoints").glob("train-*")
    checkpoint.write_bytes(b"damaged")
    with pytest.warns(FairattnWarning, match="trained again"):
        train(own_recipe, out=out)
    torch.testing.assert_close(tiny.weights(out), weights)

    shutil.rmtree(out / "model")
    checkpoint.unlink()
    with pytest.raises(FairattnError, match=r"has lost 'model'.*delete .*result\.json"):
        train(own_recipe, out=out)
    (out / "result.json").unlink()
    torch.testing.assert_close(tiny.weights(train(own_recipe, out=out).path), weights)


@pytest.fixture
def pictures(tmp_path):
    root = write_folders(tmp_path / "pictures", {f"{s}/{c}": 8 for s in ("train", "test") for c in ("dark", "light")})
    return changed(tiny.image_recipe(root), "data.sensitive=[]", "model.debias=false")


def test_broken_pictures_are_all_named_before_the_first_step(pictures, tmp_path, monkeypatch):
    for name in ("train/dark/3.png", "test/light/5.png"):
        path = tmp_path / "pictures" / name
        path.write_bytes(path.read_bytes()[:45])  # its header is whole
    monkeypatch.setattr(Loop, "_step", lambda *_: pytest.fail("it trains"))
    with pytest.raises(FairattnError, match=r"dark/3\.png.*light/5\.png"):
        train(pictures, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("fix", ["replace", "delete", "skip", "skip, in a run of the first release"])
def test_a_test_picture_that_is_mended_after_training_loses_no_step(fix, pictures, tmp_path, monkeypatch):
    path, out = tmp_path / "pictures/test/dark/0.png", tmp_path / "run"
    whole = path.read_bytes()
    path.write_bytes(b"no picture")
    with monkeypatch.context() as patch, pytest.raises(FairattnError, match="Cannot read the image"):
        patch.setattr(classification, "check_readable", lambda splits: None)
        train(pictures, out=out)
    if "release" in fix:
        stored = json.loads((identity := out / "checkpoints/identity.json").read_text())
        identity.write_text(json.dumps({"format": 1} | {key: stored[key] for key in ("data", "frozen weights")}))
    {"replace": lambda: path.write_bytes(whole), "delete": path.unlink}.get(fix, lambda: None)()
    monkeypatch.setattr(Loop, "_step", lambda *_: pytest.fail("it trains again"))
    result = train(changed(pictures, f"data.skip_broken_images={'skip' in fix}"), out=out)
    assert result.test["n"] == (16 if fix == "replace" else 15)


def test_test_rows_never_choose_the_model_unless_the_run_began_under_older_rules(own_recipe, tmp_path):
    shutil.copy(tmp_path / "reviews/val.csv", tmp_path / "reviews/test.csv")
    with pytest.warns(FairattnWarning, match="a new one is drawn from the training rows"):
        assert train(own_recipe, out=tmp_path / "run").record["data"]["test_rows_also_in_validation"] == 0
    older = begin_under_rules(2, own_recipe, tmp_path / "older")
    with pytest.warns(FairattnWarning, match="20 test rows occur in both validation and test"):
        result = train(own_recipe, out=older)
    page = (result.path / "report.html").read_text()
    assert ("played no part" in page, "20 test rows occur in both" in page) == (False, True)
    assert any("occur in both" in warning for warning in result.record["warnings"])
