"""With default settings no command leaks what the user has, or changes it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairattn
from fairattn.data.config import DataConfig
from fairattn.data.guess import guess_data
from fairattn.data.loading import load_splits
from fairattn.runs.result import read_result
from tests import tiny

SHORT = "train.max_steps=3"
NOT_FOR_SHARING = ("recipe.yaml", "predictions*.csv", "inferred-groups.csv", "checkpoints/*", "*/recipe.yaml")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_no_command_leaks_a_secret_or_changes_a_file(cli, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    word, place = ("".join(random.choice(list("bcdfgkmpqxz"), 12)) for _ in range(2))
    home, out = tmp_path / place, tmp_path / place / "out"
    rows = list(tiny.review_rows(400, 0.9, 0))
    for row in [row for row in rows if row[1:] == [1, "south"]][:8]:
        row[0] = f"{word} {row[0]}"
    table = tiny.write_csv(home / "rows.csv", [["text", "label", "region"], *rows])
    pictures, bert, dino = (
        tiny.write_pictures(home / "pictures", 60),
        tiny.save_bert(home / "bert"),
        tiny.save_dinov2(home / "dino"),
    )
    tiny.model("bert", 2).save_pretrained(own := tiny.save_bert(home / "own"))
    (own / "notes.json").write_text(f'"{word}"')
    (own / "train.py").write_text(f"# {word}")
    before, texts = contents(home), [table, "--sensitive", "region"]
    monkeypatch.chdir(tmp_path)
    commands = [
        ["init", *texts, "--out", out / "recipe.yaml"],
        ["fit", *texts, f"model.name={bert}", SHORT, "--out", out / "fit"],
        ["fit", pictures, f"model.name={dino}", "data.image_size=28", SHORT, "--out", out / "pictures"],
        ["repair", own, *texts, f"model.encoder={bert}", "model.classes=[0,1]", "--out", out / "repair"],
        [
            "compare",
            out / "recipe.yaml",
            f"model.name={bert}",
            "method.name=erm",
            SHORT,
            "--seeds",
            "0",
            "--out",
            out / "board",
        ],
        ["export", out / "repair"],
        ["report", out / "pictures", "--out", out / "again.html"],
        ["predict", out / "fit", table, "--out", out / "predictions.csv"],
        ["evaluate", out / "fit", table],
        ["diagnose", out / "fit"],
        ["audit", out / "fit" / "predictions.csv", "--sensitive", "region", "--html", out / "audit.html"],
    ]
    for command in commands:
        status, _, errors = cli(*command)
        assert status == 0, errors
    after = contents(home)
    assert {path: after[path] for path in before} == before
    shared = {path: content for path, content in contents(out).items() if not any(map(path.match, NOT_FOR_SHARING))}
    assert len(shared) > 30
    assert [path for path, content in shared.items() if word.encode() in content or place.encode() in content] == []
    assert [path for path, content in shared.items() if b"data:image/png" in content or path.suffix == ".png"] == []


def test_only_our_own_output_of_the_same_kind_is_replaced(cli, runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(runs / "plain-text", tmp_path / "run")
    writers = {
        "a.html": ["audit", run / "predictions.csv", "--sensitive", "region", "--html"],
        "b.html": ["report", run, "--out"],
        "c.html": ["explain", run, "so good", "--out"],
        "a.csv": ["predict", run, "so good", "--out"],
        "b.csv": ["evaluate", run, runs / "reviews", "--out"],
    }
    for name, command in [*writers.items()] * 2:
        assert cli(*command, name)[0] == 0
    Path("mine.html").write_text("<!doctype html><title>Notes</title>")
    pd.read_csv("b.csv").assign(checked="yes").to_csv("mine.csv", index=False)
    Path("leaderboard.md").write_text("## Who leads\n")
    before = {path: content for path, content in contents(tmp_path).items() if "cache" not in path.parts}
    for own, command in writers.items():
        for name in {
            *writers,
            "mine.html",
            "mine.csv",
            "run/result.json",
            "run/predictions.csv",
            "run/model/x.html",
        } - {own}:
            status, _, errors = cli(*command, name)
            assert (status, "delete" in errors.casefold()) == (2, False), (own, name)
    assert cli("leaderboard", ".")[0] == 2
    assert {path: contents(tmp_path)[path] for path in before} == before


def test_our_folders_are_never_data(runs, tmp_path):
    def fingerprint(root):
        return load_splits(
            DataConfig(**guess_data(str(root), target="liked" if "reviews" in root.name else None)[0])
        ).fingerprint()

    for name, run, place in (("pictures", "timm", "runs/fit"), ("pictures", "timm", "."), ("reviews", "text", ".")):
        root = shutil.copytree(runs / name, tmp_path / f"{name}{len(place)}")
        shutil.copytree(runs / run, root / place, dirs_exist_ok=True)
        shutil.copytree(runs / "pictures" / "dark", root / place / "generated")
        assert fingerprint(root) == fingerprint(runs / name)


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_repair_leaves_out_the_rows_that_the_run_was_trained_on(is_recorded, runs, bert_folder, tmp_path):
    run = shutil.copytree(runs / "plain-text", tmp_path / "run")
    if not is_recorded:
        shutil.rmtree(run / "checkpoints")
    old = pd.read_csv(runs / "reviews" / "test.csv")
    seen = pd.read_csv(runs / "reviews" / "train.csv").assign(text=lambda rows: rows.text.str.upper())
    options = {"target": "liked", "settings": [f"model.encoder={bert_folder}", "model.classes=[0,1]"]}
    result = fairattn.repair(run, pd.concat([seen, old]), out=tmp_path / "repair", **options)
    left_out = read_result(run).record["data"]["dropped"].get("train rows that recur in a later split", 0)
    assert len(old) <= sum(split["rows"] for split in result.record["data"]["splits"].values()) <= len(old) + left_out
    assert "played no part in training" in (result.path / "report.html").read_text()
    unknown = fairattn.repair(shutil.copytree(run / "model", tmp_path / "copy"), old, **options)
    assert "the repair did not see" in (unknown.path / "report.html").read_text()
