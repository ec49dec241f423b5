import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image

import fairattn
from fairattn.pipeline import limits
from fairattn.pipeline.options import LARGER
from fairattn.training.encoding.pace import Probe
from tests import tiny

SMALL, ENGLISH = "facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def _stand_ins(tmp_path, monkeypatch):
    """A folder named like a hub model is found before the hub's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairattn.pipeline.train_plain.can_take_attention_head", lambda model: False)
    for name in (SMALL, LARGER[SMALL]):
        tiny.save_dinov2(Path(name))
    tiny.write_pictures(Path("pictures"), 60)


def encoding(result):
    steps = json.loads((result.path / "model/fairattn.json").read_text())["preprocessing"]
    return result.record["recipe"]["model"]["name"], steps.get("size") or steps["max_length"]


def test_by_default_small_pictures_are_enlarged_by_the_encoders_own_processor():
    result = fairattn.fit("pictures")
    assert encoding(result) == (SMALL, 224)
    table = pd.read_csv(result.path / "predictions.csv")
    pictures = [Image.open(Path("pictures", name)) for name in table.id]
    pixels = transformers.AutoImageProcessor.from_pretrained(SMALL)(pictures, return_tensors="pt")
    with torch.no_grad():
        chances = result.model(**pixels).logits.softmax(1)
    np.testing.assert_allclose(chances[:, 1], table.probability_light, atol=5e-3)


@pytest.mark.parametrize(("quality", "wanted"), [("fast", (SMALL, 98)), (" Best", (LARGER[SMALL], 224))])
def test_the_other_qualities(quality, wanted):
    assert encoding(fairattn.fit("pictures", quality=quality)) == wanted


@pytest.mark.parametrize(("quality", "length"), [(None, 200), ("fast", 128)])
def test_texts_have_the_length_that_the_publisher_names(quality, length):
    folder = tiny.save_bert(Path(ENGLISH), max_position_embeddings=300)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 200}')
    result = fairattn.fit(tiny.write_reviews(Path("reviews")), target="liked", quality=quality)
    assert encoding(result) == (ENGLISH, length)


def test_a_run_keeps_the_size_that_it_began_with_unless_another_is_asked_for(cli):
    fairattn.fit("pictures", quality="fast", out="run")
    assert "already finished" in cli("fit", "pictures", "--out", "run")[2]
    status, _, said = cli("fit", "pictures", "--quality", "standard", "--out", "run")
    assert (status, "data.image_size is 98 there" in said) == (2, True)


def test_a_quality_that_is_unknown_is_refused_and_one_that_settings_overrule_is_named():
    with pytest.raises(fairattn.FairattnError, match="Did you mean 'standard'"):
        fairattn.fit("pictures", quality="standart")
    with pytest.warns(fairattn.FairattnWarning, match="Left out: the quality fast"):
        assert encoding(fairattn.fit("pictures", quality="fast", settings=["data.image_size=28"])) == (SMALL, 28)


@pytest.mark.parametrize(
    ("limit", "enough", "size"), [("2h", 900, 224), ("30m", 20, 224), ("30m", 900, 98), ("5m", 2, 98)]
)
def test_a_time_limit_lowers_the_quality_only_where_too_few_rows_would_be_left(limit, enough, size, monkeypatch):
    """As if a row took 40 seconds at 224 pixels and 2 at 98, so that the real clock hardly counts."""
    real = Probe.pace

    def pace(probe, _):
        seconds = 40 if probe._feed.preprocessing.size == 224 else 2
        return replace(real(probe, 0), quick=seconds, exact=seconds)

    monkeypatch.setattr(Probe, "pace", pace)
    monkeypatch.setattr(limits, "FEWEST_ROWS", dict.fromkeys(("train", "validation", "test"), 6))
    monkeypatch.setattr(limits, "ENOUGH_ROWS", enough)
    result = fairattn.fit("pictures", time_limit=limit, out="run")
    is_said = any("quality was lowered to fast" in warning for warning in result.record["warnings"])
    assert (encoding(result), is_said) == ((SMALL, size), size == 98)
    assert fairattn.fit("pictures", time_limit=limit, quality="standard", out="run").record == result.record
