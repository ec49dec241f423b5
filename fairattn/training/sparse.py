"""L1-penalised logistic regression. In torch, so that its operations are counted like every other stage's."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_STEPS = 500


def sparse_regression(features: Tensor, labels: Tensor, class_count: int, c: float) -> tuple[Tensor, Tensor]:
    """The weight and bias that minimise c x summed cross-entropy + |weight|_1, by FISTA."""
    centre = features.mean(0)  # the bias is free, so centring changes only how fast the steps converge
    inputs, targets = F.pad(features - centre, (0, 1), value=1), F.one_hot(labels, class_count)
    step = 2 / (c * float(torch.linalg.matrix_norm(inputs, 2)) ** 2)
    threshold = F.pad(torch.full((features.shape[1],), step), (0, 1))
    current = ahead = inputs.new_zeros(class_count, inputs.shape[1])
    pace = 1.0
    for _ in range(_STEPS):
        moved = ahead - step * c * ((inputs @ ahead.T).softmax(1) - targets).T @ inputs
        previous, current = current, moved - moved.clamp(-threshold, threshold)
        previous_pace, pace = pace, (1 + math.sqrt(1 + 4 * pace**2)) / 2
        ahead = current + (previous_pace - 1) / pace * (current - previous)
    return current[:, :-1], current[:, -1] - current[:, :-1] @ centre
