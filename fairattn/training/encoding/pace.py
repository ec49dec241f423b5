"""How long an encoder takes for a row here, measured on a sample of the training rows."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from accelerate.utils import broadcast_object_list
from torch import Tensor

from fairattn.data.inputs import Selection
from fairattn.data.splits.parts import Split
from fairattn.models.preprocessing import ModelInputs
from fairattn.training.encoding.backbone import RARELY_LONG, Backbone
from fairattn.training.encoding.choosing_precision import chosen_arithmetic, is_much_to_encode, rivals_for
from fairattn.training.encoding.feed import Feed, encoding_batches
from fairattn.training.encoding.precision import Arithmetic

SAMPLE_ROWS, UNCACHED_BATCH = 400, 8
Read = Callable[[ModelInputs], Tensor]


@dataclass(frozen=True)
class Pace:
    """Seconds for a row, with all processes at work."""

    quick: float  # a training or validation row
    exact: float  # a test row
    is_cached: bool  # else each pass over the rows takes that long
    tokens: float  # of a text


class Probe:
    def __init__(self, backbone: Backbone, train: Split) -> None:
        rows = np.random.default_rng(0).permutation(len(train))[:SAMPLE_ROWS]
        self._model, self._session, self._rows, began = backbone.template, backbone.session, len(rows), time.monotonic()
        self._feed = Feed(Selection(train.inputs, rows), backbone.preprocessing, may_cut=RARELY_LONG)
        self._seconds_to_measure_lengths = (time.monotonic() - began) / len(rows)
        self._is_cached = backbone.can_cache and not self._feed.reason_not_to_cache
        self._fingerprint, self._times = backbone.fingerprint_with(train), len(train) / len(rows)

    def has_much_to_encode(self) -> bool:
        """The same answer on every process."""
        model, session, feed = self._model, self._session, self._feed
        is_much = (
            self._is_cached
            and is_much_to_encode(model, session, feed, self._times)
            and not any(feed.is_in_cache(rival, self._fingerprint) for rival in rivals_for(model, session))
        )
        return bool(session.sum(is_much)[0])

    def pace(self, seconds: float) -> Pace:
        """The first process measures for about so long, and at least one batch."""
        model, session, feed = self._model, self._session, self._feed
        reads: list[Read] = [lambda inputs: model(inputs).logits]
        if self._is_cached:
            quick = chosen_arithmetic(model, session, feed, self._fingerprint, self._times)
            exact = Arithmetic(model, session)
            reads = list({arithmetic.key: arithmetic.encode for arithmetic in (quick, exact)}.values())
        with session.charging("time estimate"):
            measured = self._seconds_a_row(reads, seconds) if session.accelerator.is_main_process else []
        workers = session.cache_team.size if self._is_cached else session.accelerator.num_processes
        each = [alone / workers + self._seconds_to_measure_lengths for alone in measured]
        tokens = 0 if feed.lengths is None else float(feed.lengths.sum() / self._rows)
        return broadcast_object_list([Pace(each[0], each[-1], self._is_cached, tokens) if each else None])[0]

    @torch.no_grad()
    def _seconds_a_row(self, reads: list[Read], seconds: float) -> list[float]:
        feed, device = self._feed, self._session.device
        if self._is_cached:
            lengths = feed.layout(self._model, self._session).lengths
            batches = encoding_batches(lengths, device)
        else:
            lengths = np.ones(len(feed), int) if feed.lengths is None else feed.lengths
            batches = np.array_split(np.argsort(-lengths), len(feed) // UNCACHED_BATCH + 1)

        def timed(read: Read, rows: np.ndarray) -> float:
            began = time.perf_counter()
            with self._session.accelerator.autocast():
                read(feed.on_device(rows, device)).cpu()
            return time.perf_counter() - began

        middle, spent, tokens = len(batches) // 2, np.zeros(len(reads)), 0
        timed(reads[-1], batches[middle][:2])  # which loads the kernels
        for rows in (*batches[middle:], *reversed(batches[:middle])):
            spent += [timed(read, rows) for read in reads]
            tokens += len(rows) * lengths[rows].max()
            if spent.sum() >= seconds:
                break
        return (spent / tokens * lengths.sum() / self._rows).tolist()
