import errno
import re
import signal
from pathlib import Path

import pytest
import yaml

from fairattn import FairattnError, FairattnWarning, train
from fairattn.training.loop import Loop
from tests import forked, tiny
from tests.tiny import changed


@pytest.fixture
def recipe(text_recipe):
    """Six steps an epoch, with dropout and a queue."""
    return changed(text_recipe, "model.debias=true", "model.queue_size=8", "train.epochs=3", "train.checkpoint_steps=4")


def assert_same_run(resumed, unbroken):
    tiny.assert_same_weights(resumed.path, unbroken.path)
    assert resumed.record["history"] == unbroken.record["history"]
    assert resumed.cost["flops"] == unbroken.cost["flops"]
    assert all(stage["seconds"] > 0 for stage in resumed.cost["stages"])


@pytest.mark.parametrize(
    ("method", "number", "status", "step"),
    [("jtt", signal.SIGKILL, -9, 6 + 8), ("lff", signal.SIGKILL, -9, 8), ("group_dro", signal.SIGTERM, 130, 9)],
)
def test_a_killed_process_resumes_to_the_same_weights(method, number, status, step, recipe, tmp_path):
    recipe = changed(recipe, f"method.name={method}")
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    command = ["train", tmp_path / "recipe.yaml", "--out", tmp_path / "run"]
    command += ["--plugin", Path(__file__).with_name("stopping_plugin.py")]
    returned, errors = forked.run(*command, STOP_WITH=str(int(number)))
    assert returned == status, errors
    assert "Traceback" not in errors
    resumed = train(recipe, out=tmp_path / "run")
    assert resumed.record["resumed_from_step"] == step
    assert_same_run(resumed, train(recipe, out=tmp_path / "unbroken"))
    assert len(list((resumed.path / "checkpoints").glob("train-*"))) == 1


def interrupt(recipe, out, monkeypatch, stage, step):
    take_step = Loop._step

    def step_or_stop(self, *args):
        take_step(self, *args)
        if (self.name, self.progress.step) == (stage, step):
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_step", step_or_stop)
        train(recipe, out=out)


@pytest.mark.parametrize(("method", "stage"), [("arl", "train"), ("xrm", "train"), ("kd", "teacher"), ("afr", "erm")])
def test_ctrl_c_in_any_stage_loses_no_step(method, stage, recipe, tmp_path, monkeypatch):
    recipe = changed(
        recipe,
        f"method.name={method}",
        *{"arl": ["method.warmup_batches=3"], "kd": ["method.teacher_epochs=2"]}.get(method, []),
    )
    interrupt(recipe, tmp_path / "run", monkeypatch, stage, 7)
    resumed = train(recipe, out=tmp_path / "run")
    assert resumed.record["resumed_from_step"] == 7
    assert_same_run(resumed, train(recipe, out=tmp_path / "unbroken"))


@pytest.mark.parametrize("damage", [lambda content: content[:-100], lambda content: content[:-100] + b"\1" * 100])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, recipe, tmp_path, monkeypatch):
    interrupt(recipe, tmp_path / "run", monkeypatch, "train", 14)
    before, last = sorted((tmp_path / "run" / "checkpoints").glob("train-*"))
    last.write_bytes(damage(last.read_bytes()))
    with pytest.warns(FairattnWarning, match="is damaged"):
        resumed = train(recipe, out=tmp_path / "run")
    assert (before.name, resumed.record["resumed_from_step"]) == ("train-00000012.safetensors", 12)
    assert_same_run(resumed, train(recipe, out=tmp_path / "unbroken"))


def test_a_disk_that_fills_at_any_write_loses_nothing(recipe, tmp_path, monkeypatch):
    recipe = changed(recipe, "method.name=jtt", "model.freeze=1", "train.epochs=1")
    rename, written, attempts = Path.replace, set(), 0

    def full_once_for_each_file(source, target):
        if (name := re.sub(r"\.partial-\w+-|(?<=shard-)\w+", "", str(target))) not in written:
            written.add(name)
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full_once_for_each_file)
        while attempts < 40:
            attempts += 1
            try:
                resumed = train(recipe, out=tmp_path / "run")
                break
            except FairattnError as error:
                assert "make room" in str(error)
    assert 15 < attempts < 40
    assert not list(resumed.path.rglob(".partial*")) + list(resumed.path.rglob(".unfinished"))
    assert_same_run(resumed, train(recipe, out=tmp_path / "unbroken"))
