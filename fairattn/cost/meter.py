"""One process's running totals of time, operations and energy."""

import time

import torch

from fairattn.cost.amount import Cost
from fairattn.cost.energy import EnergyTracker
from fairattn.cost.flops import FlopTally


class Meter:
    def __init__(self, device: torch.device, country: str | None = None) -> None:
        # By UUID, because CUDA and NVML number the devices differently.
        gpu = f"GPU-{torch.cuda.get_device_properties(device).uuid}" if device.type == "cuda" else None
        self.energy, self.flops, self._start = EnergyTracker(country, gpu), FlopTally(), time.perf_counter()

    def read(self, *, fresh: bool = False) -> Cost:
        return Cost(time.perf_counter() - self._start, self.flops.total, *self.energy.read(fresh=fresh))

    def close(self) -> None:
        self.energy.stop()
