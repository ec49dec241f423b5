"""The diffusion model and its samples as stages in the cache: resumable, reused by other runs, and charged to each."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairattn.attention.collective import sum_over_processes
from fairattn.cost.amount import Cost
from fairattn.experiments.stages import EARLIER_STAGES_BUDGET_SHARE
from fairattn.generative.config import DiffusionConfig
from fairattn.generative.pictures import disk_array
from fairattn.support.console import progress
from fairattn.support.files import PARTIAL, remove, write_json
from fairattn.training.batches import derived_seed
from fairattn.training.checkpoints import Checkpoints
from fairattn.training.encoding import cache
from fairattn.training.loop import Loop
from fairattn.training.session import Session

FORMAT = 1
PIXELS_PER_BATCH = 2**15
ROWS_PER_PART = 256  # that are sampled between two checkpoints
_SAMPLING = {"guidance", "sampling_steps", "per_class"}  # changing these keeps the trained model


def _key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([FORMAT, *parts], sort_keys=True).encode()).hexdigest()[:24]


@contextmanager
def _entry(session: Session, folder: Path, title: str, rows: int) -> Iterator[Checkpoints]:
    """A folder of the cache, which the first process holds against other runs."""
    is_writer, store = session.accelerator.is_main_process, Checkpoints(folder)
    info = {"format": FORMAT, "title": title, "rows": rows}
    with ExitStack() as held:
        if is_writer:
            held.callback(cache.acquire(folder, title).release)
            for leftover in folder.glob(f"{PARTIAL}*"):
                remove(leftover)
            if not (folder / cache.INFO).exists():
                write_json(folder / cache.INFO, info)
        session.accelerator.wait_for_everyone()
        yield store
        if is_writer:
            write_json(folder / cache.INFO, info | {"batches_done": 1})
            store.keep_only_latest()


def generated_rows(
    session: Session, config: DiffusionConfig, values: np.ndarray, labels: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`per_class` rows of each class with their labels, from a model of these pictures or vectors."""
    from fairattn.generative.diffusion import DiffusionJob, denoise  # diffusers is an extra

    data = hashlib.sha256(labels.astype("<i8").tobytes())
    for row in values:
        data.update(row.tobytes())
    budgets = (session.config.energy_budget_wh, session.config.flops_budget)  # a budget cuts training short
    key = _key(data.hexdigest(), config.model_dump(exclude=_SAMPLING), budgets, session.accelerator.mixed_precision)
    shape, cost = (class_count * config.per_class, *values.shape[1:]), Cost()
    drawn = np.empty(shape, values.dtype) if values.ndim == 2 else disk_array(shape)
    with _entry(session, cache.features_folder() / key, "diffusion model", len(labels)) as store:
        job = DiffusionJob(session, "diffusion", config, values, labels, class_count)
        Loop(session, "diffusion", job, job.config, [], EARLIER_STAGES_BUDGET_SHARE, store).run_to_last()
        name, done = f"samples-{_key(config.model_dump(include=_SAMPLING))[:8]}", 0
        flops_by_size: dict[str, int] = {}

        def draw(noise: Tensor, label: int) -> Tensor:
            with session.meter.flops.counting(flops_by_size, str(len(noise))), session.accelerator.autocast():
                return denoise(job.product.eval(), config, noise.to(session.device), label=label, no_class=class_count)

        with progress("sampling", len(drawn)) as advance:
            for label in range(class_count):
                random = torch.Generator().manual_seed(derived_seed(config.seed, "noise", label))
                noise = torch.randn(config.per_class, shape[-1], *shape[1:-1], generator=random)
                for number, part in enumerate(noise.split(ROWS_PER_PART)):
                    rows = drawn[done : done + len(part)]
                    cost += _fill(rows, part, partial(draw, label=label), session, store, f"{name}-{label}-{number}")
                    advance(done := done + len(part))
    session.ledger["sampling"] = cost
    return drawn, np.arange(class_count).repeat(config.per_class)


def _fill(
    rows: np.ndarray, noise: Tensor, draw: Callable[[Tensor], Tensor], session: Session, store: Checkpoints, stage: str
) -> Cost:
    stored, accelerator = store.latest(stage), session.accelerator
    if not session.sum(stored is None)[0] and stored is not None:
        rows[:] = stored.tensors["result/rows"].numpy()
        return Cost.from_dict(stored.record["cost"])
    mark = session.meter.read(fresh=True)
    batches = torch.arange(len(noise)).split(max(8, PIXELS_PER_BATCH // noise[0, 0].numel()))
    drawn = torch.from_numpy(np.zeros_like(rows)).to(session.device)
    for places in batches[accelerator.process_index :: accelerator.num_processes]:
        drawn[places] = draw(noise[places])
    drawn = sum_over_processes(drawn).cpu()
    rows[:], cost = drawn.numpy(), session.cost_since(mark, fresh=True)
    if accelerator.is_main_process:
        store.write(stage, 0, {"result": {"rows": drawn}}, {"cost": cost.to_dict()})
    return cost
