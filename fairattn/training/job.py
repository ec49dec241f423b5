"""What the loop's jobs share: going through numbered rows in shuffled batches."""

import numpy as np
from accelerate import Accelerator
from torch import nn

from fairattn.errors import FairattnError
from fairattn.training.batches import batch_ends, derived_seed, epoch_batches
from fairattn.training.config import TrainConfig


def trained_parameters(module: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in module.parameters() if weight.requires_grad]


class RowsJob:
    """A subclass adds `load`. It may set `sampling_weights` and `lengths`, which go by row number."""

    class_count = 1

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
        self.networks = [trained_parameters(objective)]
        self.own_rates: dict[nn.Parameter, float] = {}
        self.sampling_weights: np.ndarray | None = None
        self.lengths: np.ndarray | None = None
        self._rows, self._ends = rows, batch_ends(len(rows), config.batch_size, accelerator.num_processes)
        self.batches_per_epoch = len(self._ends)

    def batches(self, epoch: int) -> list[np.ndarray]:
        seed = derived_seed(self.config.seed, self.name, "epoch", epoch)
        lengths = self.lengths if self.config.group_by_length else None
        return epoch_batches(self._rows, self._ends, seed, self.sampling_weights, lengths)

    def own_part(self, rows: np.ndarray) -> np.ndarray:
        return np.array_split(rows, self.accelerator.num_processes)[self.accelerator.process_index]

    def own_weight(self, rows: np.ndarray) -> float:
        """The factor on this process's mean loss under which the average over processes is the batch's mean."""
        return len(self.own_part(rows)) * self.accelerator.num_processes / len(rows)

    def expect(self, rows: np.ndarray, seed: int) -> None:
        """Most jobs load too quickly to gain from starting early."""

    def validate(self) -> dict[str, float]:
        return {}

    def after_step(self, step: int) -> None:
        """Most jobs have nothing to do here."""
