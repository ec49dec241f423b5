"""An amount of work."""

from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass
from typing import Any


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    flops: int = 0
    energy_wh: float = 0.0
    co2_g: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(*(mine - theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Cost":
        return cls(float(stored["seconds"]), int(stored["flops"]), float(stored["energy_wh"]), float(stored["co2_g"]))
