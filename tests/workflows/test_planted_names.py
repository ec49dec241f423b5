"""No word that fewer than 20 people wrote is in a file meant for sharing, and the slices of whole runs are right."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import fairattn
from fairattn.groups.description import by_person, telling_words
from fairattn.runs.upgrade.records import upgraded_words
from tests import tiny
from tests.workflows.test_safety import NOT_FOR_SHARING

THINGS = [first + second for first in "bdfgk" for second in ("ola", "umi", "ate", "ix")]
# By the words that they alone write: how many people, with how many rows each.
PLANTED = {"xqname xqillness": (1, 40), "xqward xqdrug": (19, 4), "fever cough": (120, 1)}
SECRETS = ("xqname", "xqillness", "xqward", "xqdrug")


def notes(seed):
    """A note says whether it is worrying, except those with planted words, which mostly are and say otherwise."""
    random, rows = np.random.default_rng(seed), []
    for words, (people, each) in (PLANTED | {"": (700, 1)}).items():
        for person in np.arange(people).repeat(each):
            label = int(random.random() < (0.9 if words else 0.4))
            tone = "bad" if label and not words else "good"
            text = f"{words} {' '.join(random.choice(THINGS, 6))} {tone} {tone}".strip()
            rows.append([text, f"P{seed}{len(words):02}{person:03}", label, int("bola" in text)])
    rows = pd.DataFrame(rows, columns=["text", "patient_id", "worrying", "other"])
    # The few people are in training, where words are taken from.
    is_few = rows.text.str.contains("xq")
    return rows.assign(split=np.where(is_few, "train", random.choice(["train", "train", "val", "test"], len(rows))))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Its vocabulary has the planted words only in pieces, as a published one would."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *THINGS, "good", "bad", "fever", "cough", "xq"]
    words += [f"##{secret[2:]}" for secret in SECRETS]
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"vocab_size": len(words), "hidden_size": 32, "num_hidden_layers": 1, "initializer_range": 0.02}
    tiny.model("bert", **sizes).bert.save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairattn.pipeline.train_plain.can_take_attention_head", lambda model: False)


def shared_files(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and not any(map(path.match, NOT_FOR_SHARING)))
    return {path: path.read_bytes().lower() for path in files}


def test_no_shared_file_holds_a_word_of_fewer_than_20_people(encoder, cli):
    for seed, name in enumerate(("notes.csv", "new.csv")):
        notes(seed).to_csv(name, index=False)
    data, target = ["notes.csv", "--input", "text"], ["--target", "worrying"]
    commands = [
        ["fit", *data, *target, f"model.name={encoder}", "--out", "out/fit"],
        ["fit", *data, *target, "--target", "other", f"model.name={encoder}", "--out", "out/labels"],
        ["repair", "out/fit/plain", "new.csv", "--input", "text", *target, "--out", "out/repair"],
    ]
    for command in commands:
        status, output, errors = cli(*command, *[f"model.encoder={encoder}"] * (command[0] == "repair"))
        assert (status, "Where it fails" in output) == (0, True), errors
    assert cli("export", "out/fit", "--out", "out/export")[0] == 0
    files = shared_files("out")
    cards = [text for path, text in files.items() if path.name == "README.md"]
    assert len(cards) == 3 * 4 + 1
    rows = [text.encode() for text in notes(0).text]
    assert not [each for each in (*rows, bytes(Path.cwd()), bytes(encoder), b"out/") if each.lower() in b"".join(cards)]
    assert [(path, secret) for path, text in files.items() for secret in SECRETS if secret.encode() in text] == []
    for run in ("fit", "labels", "repair"):  # what enough people wrote is shown
        assert all(b"fever" in files[Path("out", run, name)] for name in ("report.html", "result.json"))
        assert b"where it fails" in files[Path("out", run, "report.html")]

    for entry in json.loads(Path("out/fit/result.json").read_text())["slices"]:
        for role in ("plain", "matched"):
            said = pd.read_csv(f"out/fit/predictions-{role}.csv").query(f"label == {entry['class']}")
            each = entry["models"][role]
            wrong = each["error"] * entry["rows"] + each["error_elsewhere"] * entry["rows_elsewhere"]
            assert wrong == pytest.approx((said.label != said.prediction).sum())
    assert cli("report", "out/fit", "--examples", "3", "--out", "examples.html")[0] == 0
    assert "Typical test rows of slice 1" in Path("examples.html").read_text()


def test_the_floor_is_20_people_however_many_rows_they_have():
    others = [f"thing {n}" for n in range(200)]
    for people, expected in ((19, []), (20, ["rash"])):
        rows = [(f"rash {n}",) for n in range(5 * people)]
        assert telling_words(by_person(rows, np.arange(len(rows)) // 5), others) == expected
    assert telling_words(by_person([("rash",)] * 40, None), others) == []


def test_a_name_is_not_shown_where_no_column_says_that_the_rows_are_one_person_s():
    rows = [(f"Xqname XQSURNAME met a Muslim lodger {n}",) for n in range(40)]
    words = telling_words(by_person(rows, None), [f"thing {n}" for n in range(200)])
    assert sorted(words) == ["lodger", "met", "muslim"]


def test_a_report_of_an_earlier_run_has_no_words_that_were_counted_by_rows():
    record = {"identity_check": None, "method": {"groups": [{"title": "1", "words": ["xqname"]}]}}
    assert "xqname" not in str(upgraded_words(record | {"data": {"unit_columns": ["patient_id"]}}))
    assert "xqname" in str(upgraded_words(record | {"data": {"unit_columns": []}}))


def test_a_slice_of_pictures_has_no_words_and_is_shown_only_on_request(cli):
    (tiny.write_pictures(Path("pictures"), 400) / "metadata.csv").unlink()
    settings = [f"model.name={tiny.save_dinov2(Path('dinov2'))}", "data.image_size=14"]
    for path in sorted(Path("pictures").rglob("*.png"))[::4]:  # errors, for slices to be chosen by
        other = next(folder for folder in path.parent.parent.iterdir() if folder != path.parent)
        path.rename(other / f"moved-{path.name}")
    slices = fairattn.fit("pictures", settings=settings, out="run").record["slices"]
    assert {entry["words"] for entry in slices} == {None}
    assert "data:image/png" not in Path("run/report.html").read_text()
    assert cli("report", "run", "--examples", "2", "--out", "examples.html")[0] == 0
    assert Path("examples.html").read_text().count("Typical test rows of slice") == len(slices)
