"""The arithmetic in which frozen layers fill the cache, and the check that a faster one must pass."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor, nn

from fairattn.errors import first_line
from fairattn.models.classifier import Classifier, Patch, patched
from fairattn.models.embedding import pooled
from fairattn.models.preprocessing import ModelInputs
from fairattn.training.encoding.kernels import float32_patches, int8_linear
from fairattn.training.session import Session

Precision = Literal["float32", "bfloat16", "int8"]
SAMPLE_ROWS, MOST_TURNS = 16, 3
MOST_ERROR = 0.04  # the squared error of the rows' features, as a share of their variance between rows
FEWEST_TIMED_SECONDS = 0.05  # a quicker sample says nothing about speed


class Arithmetic:
    """Without a `precision`, the frozen layers compute as the rest of the run does."""

    def __init__(self, model: Classifier, session: Session, precision: Precision | None = None) -> None:
        self.model, self._session, self.precision = model, session, precision

    @property
    def key(self) -> str:
        """What sets its features apart in the cache."""
        if self.precision is None:
            return self._session.accelerator.mixed_precision.replace("no", "")
        return {"float32": "", "bfloat16": "bf16", "int8": "int8"}[self.precision]

    @cached_property
    def _faster_layers(self) -> list[Patch]:
        flops = self._session.meter.flops

        def charge(operations: int) -> None:
            flops.total += operations

        layers = [layer for part in self.model.frozen_modules() for layer in part.modules() if type(layer) is nn.Linear]
        if self.precision != "int8":
            return float32_patches(layers)
        if not layers:
            raise RuntimeError("the frozen part has no linear layers")
        return [(layer, "forward", int8_linear(layer, charge)) for layer in layers]

    def _applied(self) -> AbstractContextManager[object]:
        if self.precision is None and self.key:
            return self._session.accelerator.autocast()
        if self.precision == "bfloat16":
            return torch.autocast(self._session.device.type, torch.bfloat16)
        return patched(self._faster_layers)

    def encode(self, inputs: ModelInputs) -> Tensor:
        with self._applied():
            return self.model.encode(inputs)


def _timed(encode: Callable[[ModelInputs], Tensor], sample: ModelInputs) -> tuple[Tensor, float]:
    """Each row's features, and the seconds."""
    began = time.perf_counter()
    return pooled(encode(sample), sample.get("attention_mask")).cpu(), time.perf_counter() - began


class SampleCheck:
    """Faster arithmetic beside float32, on a few of the user's rows."""

    def __init__(self, model: Classifier, session: Session, sample: ModelInputs) -> None:
        self._sample, self._is_on_cpu = sample, session.device.type == "cpu"
        self._exact = Arithmetic(model, session, "float32")
        self._features, self._seconds = _timed(self._exact.encode, sample)

    def seconds_or_objection(self, arithmetic: Arithmetic, least_gain: float) -> float | str:
        """An objection says why it should not be used, as words that follow its name."""
        if arithmetic.precision == "int8" and not self._is_on_cpu:
            return "runs only on a CPU"
        try:
            features, seconds = _timed(arithmetic.encode, self._sample)
        except (RuntimeError, AttributeError, ValueError, OverflowError) as error:
            return f"does not run here ({first_line(error)})"
        exact = self._features
        error_share = float((features - exact).square().sum() / (exact - exact.mean(0)).square().sum())
        if not error_share <= MOST_ERROR:
            return f"changes the features by {error_share:.0%} of their variance, and {MOST_ERROR:.0%} is the limit"
        for _ in range(MOST_TURNS):  # in turns, since a busy moment must not cost the whole run its gain
            self._seconds = min(self._seconds, _timed(self._exact.encode, self._sample)[1])
            seconds = min(seconds, _timed(arithmetic.encode, self._sample)[1])
            if self._seconds <= FEWEST_TIMED_SECONDS or self._seconds >= least_gain * seconds:
                return seconds
        return f"is {self._seconds / seconds:.1f} times as fast as float32 here"
