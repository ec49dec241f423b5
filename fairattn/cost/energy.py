"""This machine's energy use, from codecarbon's offline tracker."""

import logging
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from fairattn.errors import FairattnError

SECONDS_BETWEEN_READINGS = 1.0
_SHORTEST_READING = 0.05
_COUNTER_MODES = {"intel_rapl", "intel_power_gadget", "windows_emi", "apple_powermetrics"}


class _Reading(NamedTuple):
    time: float
    energy_wh: float
    watts: float
    grams_per_wh: float


def check_country(code: str) -> str:
    """codecarbon would take an unknown code for the world average without a word."""
    from codecarbon.input import DataSource

    if code.upper() not in DataSource().get_global_energy_mix_data():
        raise FairattnError(f"there is no grid figure for {code!r}. Use a three-letter code such as FRA, or null")
    return code.upper()


class EnergyTracker:
    def __init__(self, country: str | None = None, gpus: Sequence[str] = ()) -> None:
        """`gpus` are the UUIDs of the CUDA devices that work for this run. No other GPU is counted."""
        from codecarbon import OfflineEmissionsTracker, emissions_tracker
        from codecarbon.output import BaseOutput

        self._log = logging.getLogger("codecarbon")
        self._log_level = self._log.level
        self._log.setLevel(logging.CRITICAL)  # it logs before it reads `log_level`
        handler = BaseOutput()
        handler.out = handler.live_out = self._record
        self._highest_wh, self._gpus = 0.0, gpus
        # A stray config file or variable could multiply the result, or switch on a network call.
        read_config, emissions_tracker.get_hierarchical_config = emissions_tracker.get_hierarchical_config, dict
        try:
            self._tracker = OfflineEmissionsTracker(
                country_iso_code=country,
                gpu_ids=list(gpus),
                measure_power_secs=SECONDS_BETWEEN_READINGS,
                api_call_interval=1,
                output_handlers=[handler],
                output_methods=[],
                emissions_endpoint="",
                electricitymaps_api_token="",
                use_national_grid_eso_api=False,
                tracking_mode="machine",
                allow_multiple_runs=True,
                log_level="critical",
            )
        finally:
            emissions_tracker.get_hierarchical_config = read_config
        self._latest = _Reading(time.perf_counter(), 0.0, 0.0, 0.0)
        self._tracker.start()
        self._first_reading_at = time.perf_counter() + _SHORTEST_READING

    def _record(self, total: Any, delta: Any) -> None:
        now, before = time.perf_counter(), self._latest
        energy_wh = total.energy_consumed * 1000
        if energy_wh <= before.energy_wh:  # codecarbon does not measure again within 50 ms, and repeats its total
            return
        elapsed = now - before.time
        watts = (energy_wh - before.energy_wh) * 3600 / elapsed if elapsed > 0.04 else before.watts
        grams_per_wh = total.emissions / total.energy_consumed
        self._latest = _Reading(now, energy_wh, watts, grams_per_wh)

    def read(self, *, fresh: bool = False) -> tuple[float, float]:
        """Watt-hours and grams of CO2 so far. Between readings, the latest power is taken to hold."""
        is_first = not self._latest.energy_wh
        if is_first:  # without a reading of the power, a budget would see nothing for a second
            time.sleep(max(0.0, self._first_reading_at - time.perf_counter()))
        if fresh or is_first:
            self._tracker.flush()
        latest = self._latest
        energy_wh = latest.energy_wh + latest.watts * (time.perf_counter() - latest.time) / 3600
        self._highest_wh = max(self._highest_wh, energy_wh)
        return self._highest_wh, self._highest_wh * latest.grams_per_wh

    @property
    def source(self) -> str:
        """ "measured" where the counters of the device that works are read. Memory is modelled in either case."""
        parts = getattr(self._tracker, "_hardware", [])
        if self._gpus:
            return "measured" if any(getattr(part, "gpu_ids", None) for part in parts) else "estimated"
        return "measured" if _COUNTER_MODES & {getattr(part, "_mode", None) for part in parts} else "estimated"

    def stop(self) -> None:
        self._tracker.stop()
        self._log.setLevel(self._log_level)
