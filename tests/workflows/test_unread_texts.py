"""Texts whose script or symbols an encoder lacks get another encoder, or are counted."""

import numpy as np
import pandas as pd
import pytest

import fairattn
from fairattn.data.inputs import Items
from fairattn.models.text import text_encoders
from fairattn.models.text.text_encoders import ENGLISH, MULTILINGUAL, OF_BYTES, encoder_for
from fairattn.models.text.unread import losses
from tests import tiny
from tests.workflows.test_long_texts import real_tokenizers, remembered_tokenizer  # noqa: F401

SCRIPTS = {
    "Thai": "อาหารอร่อยมากและบริการดี",
    "Chinese": "这家餐厅的服务态度真的非常差劲",
    "Russian": "Посылка пришла поздно и коробка была сломана",
    "Arabic": "وصلت الشحنة متأخرة وكان الصندوق مكسورا",
    "emoji alone": "😡😡 😤",
}


def english(count):
    return [f"The parcel {number} was late and the box is broken" for number in range(count)]


@pytest.mark.usefixtures("real_tokenizers")
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_minority_in_another_script_gets_an_encoder_that_reads_it_and_a_few_change_nothing(script):
    chosen = [encoder_for(Items(english(100 - count) + [SCRIPTS[script]] * count, "text"))[0] for count in (2, 5)]
    assert chosen == [ENGLISH, MULTILINGUAL]


@pytest.mark.parametrize("script", SCRIPTS)
def test_only_a_tokenizer_that_lacks_a_script_is_said_to(script):
    texts = [SCRIPTS[script], "a naïve café in zürich, for €5 👍", "so good 😍😍😍"]
    assert [loss.is_unread for loss in losses(remembered_tokenizer(ENGLISH), texts)] == [True, False, False]
    assert not any(loss.is_unread for loss in losses(remembered_tokenizer(MULTILINGUAL), texts))


@pytest.mark.usefixtures("real_tokenizers")
@pytest.mark.parametrize("share", [1, 0.12])
@pytest.mark.parametrize("symbols", [("😍", "🤮"), ("✅", "❌"), ("⭐", "⭐⭐⭐")])
def test_symbols_change_the_encoder_only_where_they_tell_the_class(symbols, share):
    labels, random = np.arange(400) % 2, np.random.default_rng(0)
    marks = np.where(np.arange(400) < 400 * share, np.take(symbols, labels), "")
    inputs = Items([f"{text} {mark}" for text, mark in zip(english(400), marks, strict=True)], "text")
    several = np.c_[labels, np.where(random.random(400) < 0.3, -1, 0)]
    chosen = [encoder_for(inputs, each)[0] for each in (labels, several, random.permutation(labels))]
    assert chosen == [OF_BYTES, OF_BYTES, ENGLISH]


def test_the_sample_does_not_depend_on_the_order_of_the_rows():
    texts = english(50)
    forwards, backwards = (
        [rows[row] for row in text_encoders.sampled_rows(Items(rows, "text"), 7)] for rows in (texts, texts[::-1])
    )
    assert (forwards, len(set(forwards))) == (backwards, 7)


def reviews(count, seed):
    return pd.DataFrame(tiny.review_rows(count, 0.5, seed), columns=["text", "label", "region"])[["text", "label"]]


def test_a_few_rows_in_another_script_are_counted_and_leave_the_others_accuracy(tmp_path, monkeypatch):
    monkeypatch.setattr("fairattn.pipeline.train_plain.can_take_attention_head", lambda model: False)
    encoder = tiny.save_bert(tmp_path / "bert", hidden_size=32, num_hidden_layers=1, initializer_range=0.05)
    rows, new = reviews(500, 0), reviews(500, 1)
    thai = pd.DataFrame({"text": [SCRIPTS["Thai"][: 5 + number] for number in range(10)], "label": [0, 1] * 5})
    mixed = pd.concat([rows, thai], ignore_index=True)
    fits = [fairattn.fit(frame, settings=[f"model.name={encoder}"]) for frame in (rows, mixed)]
    assert [any("cannot read" in warning for warning in fit.record["warnings"]) for fit in fits] == [False, True]
    with pytest.warns(fairattn.FairattnWarning, match="cannot read 10 of 510 texts"):
        fits[1].predict(mixed)

    later = reviews(500, 2)
    repairs = [
        fairattn.repair(fits[0].path, frame, settings=[f"model.encoder={encoder}"])
        for frame in (later, pd.concat([later, thai], ignore_index=True))
    ]
    features, on_new = fairattn.embed(encoder, mixed.text), fairattn.embed(encoder, new.text)
    estimators = [fairattn.FairClassifier().fit(features[:count], mixed.label[:count]) for count in (500, 510)]
    answers = [[result.predict(new).prediction for result in pair] for pair in (fits, repairs)]
    for without, with_thai in [*answers, [estimator.predict(on_new) for estimator in estimators]]:
        assert (without == new.label).mean() > 0.8
        assert (with_thai == new.label).mean() == pytest.approx((without == new.label).mean(), abs=0.02)
