import copy
import io
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import fairattn
from fairattn.cost.flops import operations_by_length
from fairattn.data.images import open_image
from fairattn.models.preprocessing import ImagePreprocessing
from fairattn.training.batches import batches_of_tokens
from fairattn.training.config import TrainConfig
from fairattn.training.encoding import feed
from fairattn.training.optimization import make_optimizer
from tests import tiny


@pytest.mark.parametrize("shape", [(640, 480), (400, 1000)])
def test_a_jpeg_decoded_small_gives_the_pixels_of_the_whole_one(shape):
    colours = np.random.default_rng(0).integers(256, size=(12, 12, 3), dtype=np.uint8)
    file, steps = io.BytesIO(), ImagePreprocessing(48, (), ())
    Image.fromarray(colours).resize(shape, Image.Resampling.BICUBIC).save(file, "JPEG", quality=90)
    small, whole = (open_image(file.getvalue(), "picture", size) for size in (48, None))
    assert small.width <= whole.width / 4
    assert np.abs(np.asarray(steps.square(small), dtype=int) - np.asarray(steps.square(whole))).mean() < 1.5  # of 255


def test_the_fused_optimiser_takes_the_plain_ones_steps():
    torch.manual_seed(0)
    fused = torch.nn.Linear(5, 3)
    plain, inputs = copy.deepcopy(fused), torch.randn(20, 5)
    groups = [{"params": [plain.weight], "weight_decay": 0.1}, {"params": [plain.bias], "weight_decay": 0.0}]
    for model, optimizer in (
        (fused, make_optimizer(list(fused.parameters()), {}, TrainConfig(lr=0.01, weight_decay=0.1))),
        (plain, torch.optim.AdamW(groups, lr=0.01, foreach=False)),
    ):
        for _ in range(10):
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(fused.state_dict(), plain.state_dict())


def test_operations_from_a_parabola_equal_those_counted_batch_by_batch(text_recipe, tmp_path, monkeypatch):
    def flops(name, most_counted):
        monkeypatch.setattr(feed, "MOST_COUNTED_LENGTHS", most_counted)
        monkeypatch.setenv("FAIRATTN_CACHE", str(tmp_path / name))
        recipe = tiny.changed(text_recipe, "model.freeze=1", "train.max_steps=1")
        return fairattn.train(recipe, out=tmp_path / f"run-{name}").cost["shared"]["flops"]

    file = tmp_path / "reviews/train.csv"
    pd.read_csv(file).head(29).assign(text=["so " * count for count in range(1, 30)]).to_csv(file, index=False)
    monkeypatch.setitem(feed.TOKENS_PER_ENCODING_BATCH, "cpu", 60)
    with mock.patch.object(feed, "operations_by_length", wraps=operations_by_length) as fitted:
        assert flops("parabola", 4) == flops("counted", 1000)
    assert fitted.called
    assert operations_by_length(lambda length: length**3, range(1, 9)) is None


def test_batches_of_tokens_hold_each_row_once_within_their_budget():
    lengths = np.random.default_rng(0).integers(1, 120, 500)
    batches = batches_of_tokens(lengths, 100)
    assert sorted(np.concatenate(batches)) == list(range(500))
    assert all(len(rows) == 1 or len(rows) * lengths[rows].max() <= 100 for rows in batches)
    assert all((len(rows) + 1) * lengths[rows].max() > 100 for rows in batches[:-1])
