"""A model that runs out of memory above some number of rows gives what it gives with all the memory it wants."""

import numpy as np
import pytest
import torch

import fairattn
from fairattn import FairattnError, FairattnWarning
from fairattn.support.prefetch import ITEMS_AHEAD, prefetched
from tests import tiny

TEXTS = [" ".join(["good"] * (1 + n % 5) + ["plot"] * (n % 3)) for n in range(23)]


@pytest.fixture
def room_for(monkeypatch):
    def limit(most_rows):
        forward = torch.nn.LayerNorm.forward

        def cramped(layer, tokens):
            if len(tokens) > most_rows:
                raise torch.OutOfMemoryError("CUDA out of memory.")
            return forward(layer, tokens)

        monkeypatch.setattr(torch.nn.LayerNorm, "forward", cramped)

    return limit


def test_embedding_and_predicting_halve_their_batches(runs, bert_folder, room_for):
    def both():
        probabilities = tiny.predictor(runs / "plain-text").probabilities([(text,) for text in TEXTS])
        return np.c_[fairattn.embed(str(bert_folder), TEXTS), list(probabilities)]

    expected = both()
    room_for(5)
    with pytest.warns(FairattnWarning, match="6 rows at once do not fit in memory, so 3 are run at a time"):
        np.testing.assert_allclose(both(), expected, atol=1e-5)


@pytest.mark.parametrize("freeze", ["false", "1"])
def test_training_adds_up_the_gradients_of_the_halves(freeze, text_recipe, tmp_path, room_for, monkeypatch):
    steady = ["train.optimizer=sgd", "train.max_steps=3", "train.batch_size=16", "train.selection=last"]
    dropout = "model.options={hidden_dropout_prob: 0, attention_probs_dropout_prob: 0}"
    recipe = tiny.changed(text_recipe, *steady, dropout, "model.debias=false", f"model.freeze={freeze}")
    expected = tiny.weights(fairattn.train(recipe, out=tmp_path / "whole").path)
    room_for(5)
    monkeypatch.setenv("FAIRATTN_CACHE", str(tmp_path / "another cache"))
    result = fairattn.train(recipe, out=tmp_path / "halved")
    assert any("A batch of 8 does not fit in memory" in warning for warning in result.record["warnings"])
    torch.testing.assert_close(tiny.weights(result.path), expected, atol=1e-4, rtol=0)


def test_no_room_for_one_row_is_one_message(bert_folder, room_for):
    room_for(0)
    with pytest.raises(FairattnError, match="Even one row does not fit"):
        fairattn.embed(str(bert_folder), TEXTS)


def test_prefetching_keeps_the_order_and_reads_only_so_far_ahead():
    rows = iter(range(1000))
    squares = prefetched(lambda n: n * n, rows, workers=3)
    assert next(squares) == 0
    assert next(rows) == ITEMS_AHEAD + 1
    assert list(squares) == [n * n for n in range(1, 1000) if n != ITEMS_AHEAD + 1]
