"""One process's running totals of time, operations and energy."""

import time
from collections.abc import Sequence

from fairattn.cost.amount import Cost
from fairattn.cost.energy import EnergyTracker
from fairattn.cost.flops import FlopTally


class Meter:
    def __init__(self, *, country: str | None = None, tracks_energy: bool = True, gpus: Sequence[str] = ()) -> None:
        """The tracker sees the whole machine, so only one process on a machine may have `tracks_energy`."""
        self._energy = EnergyTracker(country, gpus) if tracks_energy else None
        self.flops = FlopTally()
        self._start = time.perf_counter()

    def read(self, *, fresh: bool = False) -> Cost:
        energy_wh, co2_g = self._energy.read(fresh=fresh) if self._energy else (0.0, 0.0)
        return Cost(time.perf_counter() - self._start, self.flops.total, energy_wh, co2_g)

    @property
    def energy_source(self) -> str | None:
        return self._energy.source if self._energy else None

    def close(self) -> None:
        if self._energy:
            self._energy.stop()
