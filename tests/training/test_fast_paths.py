import copy
import io

import numpy as np
import pytest
import torch
from PIL import Image

from fairattn.data.images import open_image
from fairattn.models.preprocessing import ImagePreprocessing
from fairattn.training.config import TrainConfig
from fairattn.training.optimization import make_optimizer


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
