"""A Trainer's rows and model as arrays, without a trace on its training."""

import hashlib
import inspect
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object, send_to_device
from torch import Tensor, nn

from fairattn.attention.anatomy import is_peft_model, is_transformers_model, without_peft
from fairattn.attention.debiaser import debiasers
from fairattn.errors import FairattnError
from fairattn.models.classifier import Classifier, find_last_layer
from fairattn.models.embedding import embedding
from fairattn.models.pretrained import MULTI_LABEL

Batch = dict[str, Any]
LABELS = ("labels", "label", "label_ids")
_USE_TRAINER = "Train it with transformers.Trainer"


@dataclass(frozen=True, eq=False)
class Examples:
    """Some rows of a data set."""

    dataset: Any
    places: np.ndarray
    labels: np.ndarray
    digests: np.ndarray  # of what the model reads
    lengths: np.ndarray

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Any) -> "Examples":
        return Examples(self.dataset, self.places[rows], self.labels[rows], self.digests[rows], self.lengths[rows])


class Reader:
    def __init__(self, trainer: Any, hidden: Sequence[str]) -> None:
        """The columns that are `hidden` reach neither the collator nor the model."""
        self._trainer, self._hidden = trainer, hidden
        self._size = trainer.args.per_device_eval_batch_size
        self._arguments = set(inspect.signature(without_peft(trainer.model).forward).parameters)
        self._label_names = [*trainer.label_names, *LABELS]
        self.head_name = ""

    @property
    def head(self) -> nn.Linear:
        return self._trainer.model.get_submodule(self.head_name)

    def _batch(self, dataset: Any, places: np.ndarray) -> Batch:
        rows, keeps_all = [dataset[int(place)] for place in places], not self._trainer.args.remove_unused_columns

        def is_read(name: str) -> bool:
            return name not in self._hidden and (keeps_all or name in self._arguments or name in self._label_names)

        if isinstance(rows[0], Mapping):
            rows = [{name: cell for name, cell in row.items() if is_read(name)} for row in rows]
        return dict(self._trainer.data_collator(rows))

    def batches(self, dataset: Any, places: np.ndarray) -> Iterator[Batch]:
        return (self._batch(dataset, places[start : start + self._size]) for start in range(0, len(places), self._size))

    def labels_of(self, batch: Batch) -> Tensor:
        labels = next((batch[name] for name in self._label_names if name in batch), None)
        if labels is None:
            raise FairattnError("The rows have no labels. Name their column `labels`, or set args.label_names.")
        kind = getattr(getattr(self._trainer.model, "config", None), "problem_type", None)
        if labels.ndim == 2 and labels.shape[1] > 1 and kind in (None, MULTI_LABEL) and labels.is_floating_point():
            states = labels.nan_to_num(-1).clamp_min(-1)  # a loss of one's own may leave such labels out
            if ((states == -1) | (states == 0) | (states == 1)).all():
                return states.long()
        if labels.is_floating_point() or labels.shape[1:] not in ((), (1,)):
            raise FairattnError(
                "FairTrainer needs one integer class for each row, or a float of 0 or 1 for each of several labels. A "
                f"batch's are {labels.dtype} of shape {tuple(labels.shape)}, as for regression or tokens. "
                f"{_USE_TRAINER}."
            )
        return labels.flatten()

    def _inputs(self, batch: Batch) -> Batch:
        return {name: part for name, part in batch.items() if name not in self._label_names}

    def examples(self, dataset: Any, places: np.ndarray | None = None) -> Examples:
        places = np.arange(len(dataset)) if places is None else places
        labels, digests, lengths = [], [], []
        with self.undisturbed():
            for batch in self.batches(dataset, places):
                labels += self.labels_of(batch).tolist()
                for row in self._unpadded(batch):
                    digests.append(hashlib.blake2b(row.float().numpy().tobytes(), digest_size=8).digest())
                    lengths.append(row.numel())
        examples = Examples(
            dataset, places, np.array(labels), np.frombuffer(b"".join(digests), np.uint64), np.array(lengths)
        )
        is_class = (examples.labels >= 0) & (examples.labels < self.head.out_features)
        if examples.labels.ndim == 1 and len(wrong := examples.labels[~is_class]):
            raise FairattnError(
                f"A row has the label {wrong[0]}, and the model has the classes 0 to {self.head.out_features - 1}. "
                "Leave out the rows that have no label."
            )
        return examples

    def _unpadded(self, batch: Batch) -> list[Tensor]:
        inputs = self._inputs(batch)
        main = next(inputs[name] for name in ("input_ids", "pixel_values", *inputs) if name in inputs).cpu()
        if "input_ids" not in inputs or "attention_mask" not in inputs:
            return list(main)
        return [row[mask.cpu() > 0] for row, mask in zip(main, inputs["attention_mask"], strict=True)]

    def contents(self, examples: Examples) -> list[Tensor]:
        """Each row's tokens or pixels."""
        with self.undisturbed():
            return [row for batch in self.batches(examples.dataset, examples.places) for row in self._unpadded(batch)]

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Transforms draw random numbers, and training must find the generators and the modules' modes as they were."""
        device, states = self._trainer.args.device, (random.getstate(), np.random.get_state())
        modes = {module: module.training for module in self._trainer.model.modules()}
        try:
            with torch.random.fork_rng([device] * (device.type != "cpu"), device_type=device.type), torch.no_grad():
                self._trainer.model.eval()
                yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
            for module, mode in modes.items():
                module.training = mode

    def _on_device(self, batch: Batch) -> Batch:
        weight = next(part for part in self._trainer.model.parameters() if part.is_floating_point())
        moved = send_to_device(batch, weight.device)
        return {
            name: part.to(weight.dtype) if torch.is_tensor(part) and part.is_floating_point() else part
            for name, part in moved.items()
        }

    def _logits(self, batch: Batch) -> Tensor:
        model = self._trainer.model
        wants_labels = not is_transformers_model(without_peft(model))
        inputs = self._inputs(batch) | {k: part for k, part in batch.items() if wants_labels and k in self._arguments}
        output = model(**inputs)
        parts = [output] if torch.is_tensor(output) else output.values() if isinstance(output, Mapping) else output
        return next(part for part in parts if torch.is_tensor(part) and part.ndim).float()

    def find_head(self, dataset: Any) -> None:
        model = self._trainer.model
        with self.undisturbed():
            batch = self._on_device(self._batch(dataset, np.arange(min(4, len(dataset)))))
            has_several_labels = self.labels_of(batch).ndim == 2
            if (logits := self._logits(batch)).ndim != 2 or logits.shape[1] < 2:
                raise FairattnError(
                    f"FairTrainer needs a logit for each of two or more classes, and the model gives the shape "
                    f"{tuple(logits.shape)}, as for regression or tokens. {_USE_TRAINER}."
                )
            head = find_last_layer(model, lambda: self._logits(batch))
        if head is None or not head.gives_the_logits(0.02):  # loose, because of half precision
            raise FairattnError(
                "FairTrainer cannot find a last layer: the logits must be the output of one nn.Linear. "
                "Give the model such a head, with no LoRA on it, or use transformers.Trainer."
            )
        self.head_name = head.name
        if has_several_labels and any(part.alignment for part in debiasers(model)):
            raise FairattnError(
                "Debiased attention aligns rows by their one class, and these have several labels. Pass "
                "alignment_weight=0 to debias."
            )
        if is_peft_model(model) and not self.head.weight.requires_grad:
            raise FairattnError(
                f"The adapter does not hold the last layer, {self.head_name!r}, so its correction would not be saved. "
                'Give LoraConfig task_type="SEQ_CLS", or list that layer in modules_to_save.'
            )

    def head_inputs(self, batch: Batch) -> Tensor:
        seen: list[tuple[Tensor, Tensor]] = []
        with self.head.register_forward_hook(lambda _, given, output: seen.append((given[0], output))):
            logits = self._logits(batch)
        given, output = (part.reshape(len(logits), -1, part.shape[-1]) for part in seen[-1])
        # A decoder scores every token, and then picks one.
        return given[torch.arange(len(logits)), (output - logits[:, None]).abs().sum(2).argmin(1)]

    def features(self, batch: Batch) -> Tensor:
        """What `fairattn.embed` would give."""
        if not is_transformers_model(model := without_peft(self._trainer.model)):
            return self.head_inputs(batch)
        return embedding(Classifier(model, "", frozen_layers=None).eval(), self._inputs(batch))

    def of_batch(self, batch: Batch) -> np.ndarray:
        """The last layer's inputs on rows that are in no data set."""
        with self.undisturbed(), self._trainer.accelerator.autocast():
            return (
                self.head_inputs(self._on_device({k: v for k, v in batch.items() if k in self._arguments}))
                .float()
                .cpu()
                .numpy()
            )

    def read(self, function: Callable[[Batch], Tensor], examples: Examples) -> np.ndarray:
        """A vector for each row. The processes share the work, on batches of like length."""
        accelerator, order = self._trainer.accelerator, np.argsort(examples.lengths, kind="stable")
        mine = order[accelerator.process_index :: accelerator.num_processes]
        with self.undisturbed(), accelerator.autocast():
            batches = map(self._on_device, self.batches(examples.dataset, examples.places[mine]))
            vectors = [row for batch in batches for row in function(batch).float().cpu().numpy()]
        by_row = dict(gather_object(list(zip(mine.tolist(), vectors, strict=True))))
        return np.array([by_row[row] for row in range(len(examples))], np.float32)
