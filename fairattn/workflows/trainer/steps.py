"""A Trainer's own loaders and steps, run without a trace on its training. So a subclass reads its rows as it does."""

import copy
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from accelerate.utils import convert_outputs_to_fp32, gather_object, send_to_device
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import Trainer
from transformers.trainer_pt_utils import find_batch_size

from fairattn.errors import FairattnError

LABELS = ("labels", "label", "label_ids")


class Enough(Exception):
    """Raised by a hook that has seen what it needs of a step."""


@dataclass(frozen=True, eq=False)
class Batch:
    places: np.ndarray  # in the data set
    inputs: Any  # as the loader gives them

    def __len__(self) -> int:
        return len(self.places)

    def copy(self) -> "Batch":
        """A step may change its batch."""
        return Batch(self.places, copy.deepcopy(self.inputs))


@dataclass(eq=False)
class Step:
    """What one batch gave. All but the `outputs` are what `prediction_step` returned."""

    outputs: list[Any] = field(default_factory=list)  # of each call of the model
    loss: Tensor | None = None
    predictions: Any = None
    labels: Any = None


def bare_model(trainer: Any) -> Any:
    """Outside torch.compile's wrapper, and with its adapter."""
    return trainer.accelerator.unwrap_model(trainer.model, keep_torch_compile=False)


def restoring(owner: object, **attributes: Any) -> AbstractContextManager[Any]:
    """These are set for the block, in which any other may be set too."""
    return patch.dict(vars(owner), attributes)


@contextmanager
def same_random_numbers(device: torch.device | None = None) -> Iterator[None]:
    """Training must draw what it would under Trainer."""
    gpus = [device] if device and device.type != "cpu" else []
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(gpus, device_type=device.type if device else "cpu"):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@contextmanager
def undisturbed(trainer: Any) -> Iterator[None]:
    """An evaluation that no callback hears of, and that leaves the generators, the log and the modes as they were."""
    model = bare_model(trainer)
    modes = {module: module.training for module in model.modules()}
    with (
        restoring(trainer, state=copy.copy(trainer.state)),
        restoring(trainer.callback_handler, callbacks=[]),
        restoring(model),
        same_random_numbers(trainer.args.device),
        torch.no_grad(),
        torch.compiler.set_stance("force_eager"),  # compiled code skips hooks that are newer than it
    ):
        trainer.state.log_history = []
        trainer.state.max_steps = trainer.state.max_steps or 1  # a loss may follow the share of steps that are done
        trainer.is_in_train = True  # or fp16_full_eval would round the weights for good
        trainer._eval_dataloaders = {}  # with persistent workers, it gives its first loader for any data set
        if trainer.accelerator.native_amp and not hasattr(model, "_original_forward"):  # as training will wrap it
            model.forward = convert_outputs_to_fp32(trainer.accelerator.autocast()(model.forward))
        try:
            model.eval()
            yield
        finally:
            for module, mode in modes.items():
                module.training = mode


@dataclass(frozen=True, eq=False)
class Route:
    """One way from a Trainer's rows through its model."""

    trainer: Any
    loader_name: str  # "eval" or "train"
    batch_size: int
    uses_prediction_step: bool

    @classmethod
    def all_of(cls, trainer: Any) -> list["Route"]:
        """Evaluation's comes first. A script that never evaluates may work only with training's loader or loss."""

        def overrides(name: str) -> bool:
            return getattr(getattr(trainer, name), "__func__", None) is not getattr(Trainer, name)

        loaders = ["eval", "train"] if overrides("get_train_dataloader") else ["eval"]
        if trainer.eval_dataset is None and not overrides("get_eval_dataloader"):
            loaders.reverse()
        sizes = dict.fromkeys([trainer.args.per_device_eval_batch_size, 1])  # without a padding token, only 1 works
        return [cls(trainer, name, size, flag) for name in loaders for size in sizes for flag in (True, False)]

    def step(self, batch: Batch) -> Step:
        """Called inside `undisturbed`."""
        trainer, model, step = self.trainer, bare_model(self.trainer), Step()

        def record(_: nn.Module, args: Any, output: Any) -> None:
            step.outputs.append(output)
            if not self.uses_prediction_step:
                raise Enough

        with model.register_forward_hook(record), restoring(trainer), suppress(Enough):
            if self.uses_prediction_step:
                # It finds no names on a compiled model or one that takes no labels, and would then skip compute_loss.
                trainer.label_names = trainer.label_names or [name for name in LABELS if name in named(batch.inputs)]
                step.loss, step.predictions, step.labels = trainer.prediction_step(
                    model, batch.inputs, False, ignore_keys=None
                )
            else:
                trainer.compute_loss(model, self.prepared(batch), num_items_in_batch=None)
        return step

    def prepared(self, batch: Batch) -> Any:
        return self.trainer._prepare_inputs(batch.copy().inputs)

    def first_batch(self, dataset: Any) -> Batch:
        """Called inside `undisturbed`."""
        places = np.arange(min(self.batch_size, len(dataset)))
        return next(self._batches(dataset, places, places))

    def each_row(self, function: Callable[[Batch], Sequence[Any]], dataset: Any, places: np.ndarray) -> list[Any]:
        """`function` gives a value for each row of a batch. The processes share the work, and all get all values."""
        count, rank = self.trainer.accelerator.num_processes, self.trainer.accelerator.process_index
        # A step may gather from all processes, so their shares have one length.
        share = np.resize(places, len(places) + -len(places) % count)[rank::count]
        values: list[tuple[int, Any]] = []
        with undisturbed(self.trainer):
            for batch in self._batches(dataset, share, places):
                values += zip(batch.places.tolist(), function(batch), strict=True)
        by_place = dict(gather_object(values))
        return [by_place[place] for place in places.tolist()]

    def _batches(self, dataset: Any, share: np.ndarray, wanted: np.ndarray) -> Iterator[Batch]:
        """The loader's rows, collator and workers, but not its sampler, which may shuffle, repeat and drop rows."""
        with restoring(self.trainer, **{f"{self.loader_name}_dataset": dataset}):
            get_loader = getattr(self.trainer, f"get_{self.loader_name}_dataloader")
            loader = get_loader(dataset) if self.loader_name == "eval" else get_loader()
        plain = getattr(loader, "base_dataloader", loader)
        if type(plain) is not DataLoader or plain.batch_sampler is None or len(plain.dataset) != len(dataset):  # type: ignore[arg-type]
            yield from self._as_they_come(loader, len(dataset), wanted)
            return
        parts = [share[start : start + self.batch_size] for start in range(0, len(share), self.batch_size)]
        ordered = partial(DataLoader, plain.dataset, batch_sampler=[part.tolist() for part in parts])
        workers = ("num_workers", "worker_init_fn", "multiprocessing_context", "prefetch_factor") * (len(parts) > 1)
        batches = ordered(collate_fn=plain.collate_fn, **{name: getattr(plain, name) for name in workers})
        for part, inputs in zip(parts, batches, strict=True):
            yield Batch(part, inputs if plain is loader else send_to_device(inputs, self.trainer.args.device))

    def _as_they_come(self, loader: Any, rows: int, wanted: np.ndarray) -> Iterator[Batch]:
        """A loader of the user's own kind must give each row once and in order, as for Trainer's `predict`."""
        start = 0
        for inputs in loader:
            places = start + np.arange(find_batch_size(inputs))
            start += len(places)
            if np.isin(places, wanted).any():
                yield Batch(places, inputs)
        if start != rows:
            raise FairattnError(
                f"get_{self.loader_name}_dataloader gives {start:,} rows for a data set of {rows:,}. Let it return a "
                "DataLoader of the data set that it is given."
            )


def named(inputs: Any) -> Mapping[str, Any]:
    """A batch's parts by name. Those of a tuple are numbered."""
    return inputs if isinstance(inputs, Mapping) else {str(place): part for place, part in enumerate(inputs)}
