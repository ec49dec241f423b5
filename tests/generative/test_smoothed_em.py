import numpy as np
import pytest
import torch

from fairattn.generative.fitting import smoothed_em
from fairattn.generative.models import Mixture


@pytest.mark.parametrize("seed", range(3))
def test_it_ends_where_the_posterior_has_no_slope(seed):
    random, prior = np.random.default_rng(seed), 2.0
    points = random.normal(size=(30, 2)) * 0.5 + random.choice([-1, 1], (30, 1), p=[0.8, 0.2])
    start = np.array([0.5, 0.5]), np.array([[-1.0, 0], [1, 0]]), np.ones((2, 2))

    def slope(parts):
        model = Mixture((2,), 2).double()
        model.assign(*map(torch.from_numpy, parts))
        log_prior = model.logits.log_softmax(0).sum() - (model.variances.log() + 1 / model.variances).sum() / 2
        (model.loss(torch.from_numpy(points)) - prior * log_prior / len(points)).backward()
        return max(float(weight.grad.abs().max()) for weight in model.parameters())

    assert slope(smoothed_em(points, *start, prior)) < 1e-4 < 0.1 < slope(start)
