"""What the loop trains: an objective, on numbered rows in shuffled batches."""

from typing import Any

import numpy as np
from accelerate import Accelerator
from torch import nn

from fairattn.errors import FairattnError
from fairattn.training.batches import batch_ends, derived_seed, epoch_batches
from fairattn.training.config import TrainConfig


def trained_parameters(module: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in module.parameters() if weight.requires_grad]


class RowsJob:
    """`objective` takes a loaded batch to its loss, and holds all that changes. Its part `product` is what is kept."""

    class_count = 1  # tells selection what chance is

    def __init__(
        self,
        name: str,
        objective: nn.Module,
        product: nn.Module,
        rows: np.ndarray,
        config: TrainConfig,
        accelerator: Accelerator,
    ) -> None:
        if len(rows) < accelerator.num_processes:
            raise FairattnError(f"The stage {name!r} has {len(rows)} rows, fewer than there are processes. Use fewer.")
        self.name, self.objective, self.product = name, objective, product
        self.config, self.accelerator = config, accelerator
        self.networks = [trained_parameters(objective)]  # each has its gradient clipped on its own
        self.own_rates: dict[nn.Parameter, float] = {}  # peak learning rates that are not the recipe's
        self.sampling_weights: np.ndarray | None = None  # by row number, as `lengths` are
        self.lengths: np.ndarray | None = None
        self.rows, self._ends = rows, batch_ends(len(rows), config.batch_size, accelerator.num_processes)
        self.batches_per_epoch = len(self._ends)

    def batches(self, epoch: int) -> list[np.ndarray]:
        seed = derived_seed(self.config.seed, self.name, "epoch", epoch)
        lengths = self.lengths if self.config.group_by_length else None
        return epoch_batches(self.rows, self._ends, seed, self.sampling_weights, lengths)

    def own_part(self, rows: np.ndarray) -> np.ndarray:
        return np.array_split(rows, self.accelerator.num_processes)[self.accelerator.process_index]

    def own_weight(self, rows: np.ndarray) -> float:
        """The factor on this process's mean loss under which the average over processes is the batch's mean."""
        return len(self.own_part(rows)) * self.accelerator.num_processes / len(rows)

    def load(self, rows: np.ndarray, seed: int) -> tuple[Any, str]:
        """This process's part of a batch, and a key that is equal for batches that take equal work."""
        raise NotImplementedError

    def expect(self, rows: np.ndarray, seed: int) -> None:
        """Told of a `load` one step before it."""

    def validate(self) -> dict[str, float]:
        """Scores by criterion. Higher is better."""
        return {}

    def after_step(self, step: int) -> None:
        """Called once the optimiser has taken step number `step`, counted from 1."""
