"""DistilGPT2, which has no padding token and features of very uneven size, in each command that takes a model."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import fairattn
from tests import tiny

COLUMNS = ["--target", "liked", "--sensitive", "region"]


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    """Its first two layers, for speed."""
    name, folder = "distilbert/distilgpt2", tmp_path_factory.mktemp("decoder")
    try:
        transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
        transformers.AutoModel.from_pretrained(name, n_layer=2).save_pretrained(folder)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    return folder


def test_a_text_is_embedded_as_the_mean_of_its_own_tokens(decoder):
    texts = ["Good.", "A long and rather poor film, with no plot at all."]
    model, tokenize = (auto.from_pretrained(decoder) for auto in (transformers.AutoModel, transformers.AutoTokenizer))
    with torch.no_grad():
        alone = [model(**tokenize(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in texts]
    np.testing.assert_allclose(fairattn.embed(decoder, texts), np.stack(alone), atol=1e-3, rtol=1e-3)


def test_it_is_fitted_repaired_and_swapped(decoder, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairattn.pipeline.train_plain.can_take_attention_head", lambda model: False)
    files = tiny.write_reviews(tmp_path / "reviews", (100, 40, 30)).glob("*.csv")
    texts = {f"{file.name}:{row}": text for file in files for row, text in enumerate(pd.read_csv(file).text, 1)}
    for command in (["fit", "reviews", f"model.name={decoder}"], ["repair", "fit/plain", "reviews"]):
        status, _, errors = cli(*command, *COLUMNS, "--use-groups", "40", "--out", command[0])
        assert status == 0, errors
        stored = pd.read_csv(f"{command[0]}/predictions.csv")
        tested = [texts[name] for name in stored.id]  # `repair` tests on a part of the rows that are new to the model
        one_by_one = transformers.pipeline("text-classification", f"{command[0]}/model")(tested)
        np.testing.assert_allclose(
            [row["score"] for row in one_by_one], stored.filter(like="probability_").max(axis=1), atol=0.02
        )
    assert json.loads(cli("swap", "repair", "He liked it.", "A poor plot.", "--json")[1])["n_swapped"] == 1
