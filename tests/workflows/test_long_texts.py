"""Long texts are read whole, and texts in other languages by an encoder that can."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import fairattn
from fairattn.data.inputs import Items
from fairattn.data.units.copies import families_of, sketches_of
from fairattn.groups.description import telling_words
from fairattn.groups.linear import Linear
from fairattn.groups.windows import Pooling, Windows
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.models.text import text_encoders
from fairattn.models.text.long_texts import windows_of
from tests.workflows.test_protect import FILLERS, texts  # noqa: F401

CHINESE = ["这家餐厅的服务态度真的非常差劲", "我觉得这部电影的结局太让人失望了", "今天天气很好适合出去散步"]
SPANISH = ["No me gusta nada este producto, llegó roto", "La comida estaba muy buena y el servicio excelente"]
GERMAN = ["Das Gerät ist leider nach zwei Tagen kaputt gegangen", "Ich bin sehr zufrieden mit der Lieferung"]
ENGLISH = ["The parcel was late and the box is broken", "lol no way dude", "Great phone, works well"]
TITLES = ["KitchenAid Artisan Stand Mixer", "Nike Air Zoom Pegasus Running Shoes"]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairattn.pipeline.train_plain.FEWEST_STEPS", 1)


def reports(count, seed, words=300, cued=1):
    """One word, at the start, the middle or the end, marks the class that is `cued`."""
    random, rows = np.random.default_rng(seed), []
    for row in range(count):
        text, label, place = list(random.choice(FILLERS, words)), row % 2, row // 2 % 3
        text[place * (words - 1) // 2] = "awful" if label == cued else "so"
        rows.append([" ".join(text), label, f"place {place}"])
    return pd.DataFrame(rows, columns=["text", "label", "place"])


def fit(texts, frames, *settings, **options):  # noqa: F811
    options = {"target": "label", "sensitive": "place"} | options
    return fairattn.fit(frames, settings=[f"model.name={texts / 'bert'}", *settings], **options)


def splits(**options):
    return {name: reports(60, seed, **options) for seed, name in enumerate(("train", "validation", "test"))}


@pytest.mark.parametrize("cued", [0, 1])
def test_one_word_anywhere_is_enough(texts, cued):  # noqa: F811
    result = fit(texts, splits(cued=cued))
    assert (result.test["accuracy"] >= 0.95, result.record["model"]["texts"]["cut_shares"]["test"]) == (True, 0)
    assert result.record["model"]["texts"]["pooling"]["against"] == 1 - cued
    longer = reports(6, 9, 2000, cued)
    assert list(result.predict(longer).prediction) == list(longer.label)


def test_every_reader_of_the_model_reads_the_same_windows(texts, cli):  # noqa: F811
    frames = splits()
    result = fit(texts, frames, "train.max_steps=3", out="run", fine_tune=True)
    wanted = pd.read_csv("run/predictions.csv").probability_1
    assert cli("export", "run")[0] == 0
    for model in ("run", "run/onnx"):
        np.testing.assert_allclose(fairattn.predict(model, frames["test"]).probability_1, wanted, atol=5e-3)
    last = frames["test"].text[5]
    assert cli("explain", "run", last)[0] == 0
    assert (
        re.search(r"window (\d) of \1, which decides", page := Path("explanation.html").read_text())
        and ">awful<" in page
    )
    Path("pairs.txt").write_text("awful vegan")
    swapped = json.loads(cli("swap", "run", last, "--words", "pairs.txt", "--json")[1])
    assert (swapped["n_unseen"], swapped["examples"][0]["probability"]) == (0, pytest.approx(wanted[5], abs=5e-3))
    repaired = fairattn.repair("run", reports(200, 5), target="label", sensitive="place")
    assert min(result.test["accuracy"], repaired.test["accuracy"]) > 0.95


def test_several_labels_each_have_their_own_window(texts):  # noqa: F811
    frames = splits()
    for frame in frames.values():
        frame["diet"] = (np.arange(60) % 5 < 2).astype(int)
        frame["text"] = [text.replace("film", "vegan", own) for text, own in zip(frame.text, frame.diet, strict=True)]
    result = fit(texts, frames, target=["label", "diet"])
    assert [entry["test"]["accuracy"] for entry in result.record["labels"].values()] == [1, 1]


def test_a_model_that_cuts_says_what_share(texts):  # noqa: F811
    model = transformers.AutoModelForSequenceClassification.from_pretrained(texts / "bert", num_labels=2)
    rows = {
        name: pd.concat([reports(30, n, 100), reports(90, n, 20)]) for n, name in enumerate(("train", "val", "test"))
    }
    options = {"target": "label", "settings": ["model.classes=[0,1]", f"model.encoder={texts / 'bert'}"]}
    record = fairattn.repair(model, rows, **options).record
    assert record["model"]["texts"]["cut_shares"]["test"] == 0.25
    assert any("25.0% of the test texts are longer than the 64 tokens" in warning for warning in record["warnings"])
    with pytest.warns(fairattn.FairattnWarning, match="30 of 120 texts were cut"):
        fairattn.predict(model, rows["test"].text)


def test_a_text_past_the_limit_is_refused_before_any_encoding(texts, capsys):  # noqa: F811
    frames = splits(words=9)
    frames["test"].loc[3, "text"] = "so good " * 130_000
    with pytest.raises(fairattn.FairattnError, match="The text test-4 has 1,039,999 characters, and at most 1,000,000"):
        fit(texts, frames)
    assert "encoding" not in capsys.readouterr().err


@given(
    st.lists(st.sampled_from(["the", "unbelievably", "好", "x,y", "plot"]), max_size=300), st.sampled_from([None, 12])
)
def test_windows_fit_and_leave_no_word_out(words, size):
    vocabulary = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "the",
        "un",
        "##believ",
        "##ably",
        "好",
        "plot",
        "start",
        "end",
    ]
    tokenizer = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(vocabulary)})
    text, steps = (
        " ".join(["start", *words, "end"]),
        TextPreprocessing(tokenizer, 40, ("text",), pooling=Pooling("mean", 0, size)),
    )
    (windows,) = windows_of(steps, [(text,)])
    assert all(len(tokenizer(own)["input_ids"]) <= 40 for (own,) in windows)
    assert windows[0][0].startswith("start") and windows[-1][0].endswith("end")
    assert sum(len(own) + 1 for (own,) in windows) > len(text)
    assert (windows == [(text,)]) == (len(tokenizer(text)["input_ids"]) <= 40)


@given(st.lists(st.integers(1, 4), min_size=1, max_size=6), st.integers(0, 2))
def test_pooling_is_that_of_a_loop(counts, against):
    random = np.random.default_rng(sum(counts))
    values, head = random.normal(size=(sum(counts), 4)), Linear(random.normal(size=(3, 4)), np.zeros(3))
    rows = np.split(head(values), np.cumsum(counts)[:-1])
    wanted = {
        "mean": [own.mean(0) for own in rows],
        "max": [own.max(0) for own in rows],
        "telling": [own[torch.tensor(own).softmax(1)[:, against].argmin()] for own in rows],
    }
    for rule, logits in wanted.items():
        np.testing.assert_allclose(Windows(head(values), np.array(counts), Pooling(rule, against)).as_logits(), logits)
    backwards = Windows(values, np.array(counts), Pooling("telling", against))[np.arange(len(counts))[::-1]]
    np.testing.assert_allclose(head(backwards.under(head)), wanted["telling"][::-1])


remembered_tokenizer = cache(text_encoders.tokenizer_of)


@pytest.fixture
def real_tokenizers(monkeypatch):
    """The multilingual one takes two seconds to load."""
    monkeypatch.setattr(text_encoders, "tokenizer_of", remembered_tokenizer)


@pytest.mark.parametrize(
    ("rows", "is_english"),
    [
        (CHINESE, False),
        (SPANISH, False),
        (GERMAN, False),
        (ENGLISH * 3 + SPANISH, False),
        (ENGLISH, True),
        (TITLES, True),
    ],
)
def test_the_default_encoder_follows_the_language(rows, is_english, real_tokenizers):
    assert (text_encoders.encoder_for(Items(rows, "text"))[0] == text_encoders.ENGLISH) == is_english


@pytest.mark.parametrize("name", ["edos", "davidson", "hatexplain", "goemotions", "wikipedia", "cold", "told_br"])
def test_and_on_real_texts(name, real_data, real_tokenizers):
    rows = pd.read_csv(real_data / name / "train.csv", keep_default_na=False).text.tolist()
    assert (text_encoders.encoder_for(Items(rows, "text"))[0] == text_encoders.MULTILINGUAL) == (
        name in ("cold", "told_br")
    )


def test_the_choice_is_said_and_stored_and_an_encoder_that_cannot_read_is_refused(texts, monkeypatch, capsys):  # noqa: F811
    letters = sorted(set("".join(CHINESE)))
    vocabulary = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters])}
    transformers.AutoModel.from_pretrained(texts / "bert").save_pretrained("chinese")
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained("chinese")
    monkeypatch.setattr(text_encoders, "ENGLISH", str(texts / "bert"))
    monkeypatch.setattr(text_encoders, "MULTILINGUAL", "chinese")
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"text": ["".join(random.choice(letters, 12)) for _ in range(60)], "label": [0, 1] * 30})
    model = fairattn.fit(frame).record["model"]
    assert (model["name"], f"Encoder: chinese, as {model['reason']}" in capsys.readouterr().err) == ("chinese", True)
    with pytest.raises(fairattn.FairattnError, match=r"cannot read these texts: in 100% of them.*model\.name=chinese"):
        fit(texts, frame, sensitive=None)


def test_groups_are_described_and_copies_found_without_spaces():
    assert telling_words([f"{CHINESE[0]}黑人"] * 30, [CHINESE[0]] * 30) == ["劲黑", "黑人"]
    whole = "".join(CHINESE[:2])
    rows = [whole, whole.replace("非常", "，非常") + "！", whole.replace("太", "很"), "".join(CHINESE[1:]), *CHINESE]
    near = families_of(sketches_of(Items(rows + [f"post {n * 7919}" for n in range(40)], "text")))[: len(rows)]
    assert pd.factorize(near)[0].tolist() == [0, 0, 0, 1, 2, 3, 4]
