"""The diffusion model and its samples as stages in the cache: resumable, reused by other runs, and charged to each."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairattn.attention.collective import sum_over_processes
from fairattn.console import progress
from fairattn.cost.amount import Cost
from fairattn.files import PARTIAL, remove, write_json
from fairattn.generative.config import DiffusionConfig
from fairattn.generative.diffusion import DiffusionJob, denoise
from fairattn.generative.pictures import disk_array
from fairattn.training.batches import derived_seed
from fairattn.training.checkpoints import Checkpoints
from fairattn.training.encoding import cache
from fairattn.training.loop import Loop
from fairattn.training.session import Session
from fairattn.training.stages import EARLIER_STAGES_BUDGET_SHARE

FORMAT = 1
PIXELS_PER_BATCH = 2**15
_SAMPLING = {"guidance", "sampling_steps", "per_class"}  # changing these keeps the trained model


def _key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps([FORMAT, *parts], sort_keys=True).encode()).hexdigest()[:24]


@contextmanager
def _entry(session: Session, folder: Path, title: str, rows: int) -> Iterator[Checkpoints]:
    is_writer, lock = session.accelerator.is_main_process, None
    try:
        if is_writer:
            lock = cache.acquire(folder, title)
            for leftover in folder.glob(f"{PARTIAL}*"):
                remove(leftover)
            if not (folder / cache.INFO).exists():
                write_json(folder / cache.INFO, {"format": FORMAT, "title": title, "rows": rows})
        session.accelerator.wait_for_everyone()
        yield Checkpoints(folder)
        if is_writer:
            write_json(folder / cache.INFO, {"format": FORMAT, "title": title, "rows": rows, "batches_done": 1})
            Checkpoints(folder).keep_only_latest()
    finally:
        if lock is not None:
            lock.release()


def generated_pictures(
    session: Session, config: DiffusionConfig, pixels: np.ndarray, labels: np.ndarray, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """`per_class` pictures of each class with their labels, from a model of these pixels."""
    data = hashlib.sha256(labels.astype("<i8").tobytes())
    for picture in pixels:
        data.update(picture.tobytes())
    budgets = (session.config.energy_budget_wh, session.config.flops_budget)  # a budget cuts training short
    key = _key(data.hexdigest(), config.model_dump(exclude=_SAMPLING), budgets, session.accelerator.mixed_precision)
    with _entry(session, cache.features_folder() / key, "diffusion model", len(labels)) as store:
        job = DiffusionJob(session, "diffusion", config, pixels, labels, class_count)
        Loop(session, "diffusion", job, job.config, [], EARLIER_STAGES_BUDGET_SHARE, store).run_to_last()
        drawn, cost = disk_array((class_count * config.per_class, config.size, config.size, 3)), Cost()
        for label in range(class_count):
            pictures, own_cost = _class_pictures(session, store, job.product.eval(), config, label, class_count)
            drawn[label * config.per_class : (label + 1) * config.per_class], cost = pictures, cost + own_cost
    session.ledger["sampling"] = cost
    return drawn, np.arange(class_count).repeat(config.per_class)


def _class_pictures(
    session: Session, store: Checkpoints, unet: Any, config: DiffusionConfig, label: int, class_count: int
) -> tuple[np.ndarray, Cost]:
    stage, accelerator = f"samples-{_key(config.model_dump(include=_SAMPLING))[:8]}-{label}", session.accelerator
    stored = store.latest(stage)
    if not session.sum(stored is None)[0] and stored is not None:
        return stored.tensors["result/pixels"].numpy(), Cost.from_dict(stored.record["cost"])
    mark, known = session.meter.read(fresh=True), dict[str, int]()
    random = torch.Generator().manual_seed(derived_seed(config.seed, "noise", label))
    noise = torch.randn(config.per_class, 3, config.size, config.size, generator=random)
    batches = torch.arange(config.per_class).split(max(8, PIXELS_PER_BATCH // config.size**2))
    mine = batches[accelerator.process_index :: accelerator.num_processes]
    pictures = torch.zeros(config.per_class, config.size, config.size, 3, dtype=torch.uint8, device=session.device)
    with progress(f"sampling class {label + 1} of {class_count}", len(mine)) as advance:
        for done, rows in enumerate(mine, start=1):
            with session.meter.flops.counting(known, str(len(rows))), accelerator.autocast():
                pictures[rows] = denoise(unet, config, noise[rows].to(session.device), label, class_count)
            advance(done)
    pictures = sum_over_processes(pictures).cpu()
    cost = session.cost_since(mark, fresh=True)
    if accelerator.is_main_process:
        store.write(stage, 0, {"result": {"pixels": pictures}}, {"cost": cost.to_dict()})
    return pictures.numpy(), cost
