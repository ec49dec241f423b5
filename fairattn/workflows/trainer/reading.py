"""A Trainer's rows and model as arrays."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairattn.attention.anatomy import is_peft_model, is_transformers_model, without_peft
from fairattn.errors import FairattnError, first_line
from fairattn.models.classifier import MISFIT_ERRORS, Classifier
from fairattn.models.embedding import embedding
from fairattn.workflows.trainer.head import Head
from fairattn.workflows.trainer.steps import LABELS, Batch, Enough, Route, bare_model, named, undisturbed

TOKENS, PIXELS, MASK = "input_ids", "pixel_values", "attention_mask"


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


def reader_for(trainer: Any, datasets: dict[str, Any]) -> "Reader":
    """By the first route that works on all these data sets."""
    failures = []
    for route in Route.all_of(trainer):
        try:
            for name, dataset in datasets.items():
                with explaining_failure(name):
                    _try_out(route, dataset)
        except FairattnError as error:
            failures.append(error)
        else:
            return Reader(route, datasets["train_dataset"])
    raise failures[0]


@contextmanager
def explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except FairattnError:
        raise
    except Exception as error:  # of the user's own code, so it may be of any kind
        raise FairattnError(
            f"Trainer's own evaluation fails on rows of {name}, with {type(error).__name__}: {first_line(error)}. "
            "FairTrainer reads all its rows that way, so give them what `evaluate` needs."
        ) from error


def _try_out(route: Route, dataset: Any) -> None:
    with undisturbed(route.trainer):
        if not _are_equal(*(_labels_of_step(route, route.first_batch(dataset)) for _ in range(2))):
            raise FairattnError(
                "The evaluation loader gives other labels each time, so its rows cannot be told apart. Let it neither "
                "shuffle nor mix rows."
            )


def _labels_in(trainer: Any, prepared: Any) -> Tensor | None:
    parts = named(prepared)
    return next((torch.as_tensor(parts[name]) for name in (*LABELS, *trainer.label_names) if name in parts), None)


def _labels_of_step(route: Route, batch: Batch) -> Tensor:
    """It gives a tuple where args.label_names lists more than the labels."""
    returned = route.step(batch.copy()).labels
    labels = returned if torch.is_tensor(returned) else _labels_in(route.trainer, route.prepared(batch))
    if labels is None:
        raise FairattnError("The rows have no labels. Name their column `labels`, or set args.label_names.")
    return labels


def _are_equal(first: Tensor | None, second: Tensor) -> bool:
    return first is not None and np.array_equal(_array(first), _array(second), equal_nan=True)


def _array(values: Tensor) -> np.ndarray:
    return values.detach().float().cpu().numpy().copy()  # a view would keep all that it was cut from


class Reader:
    def __init__(self, route: Route, train: Any) -> None:
        self.route, self.model = route, bare_model(route.trainer)
        self._inner = without_peft(self.model)
        self._arguments = list(inspect.signature(self._inner.forward).parameters)
        self._label_names = {*LABELS, *route.trainer.label_names}
        with undisturbed(route.trainer):
            self.first = route.first_batch(train)
            prepared = route.prepared(self.first)
            in_batch = _labels_in(route.trainer, prepared)
            self._step_makes_labels = not _are_equal(in_batch, _labels_of_step(route, self.first))
            self._has_embedding = self._can_embed()
        has_pictures = any(torch.is_tensor(part) and part.ndim == 3 for part in self._contents(prepared)[0])
        self.kind = "image" if has_pictures else "text" if TOKENS in named(self.first.inputs) else "tensor"
        self.head = Head.find(route, self.first.copy())
        if is_peft_model(self.model) and not self.head.module.weight.requires_grad:
            raise FairattnError(
                f"The adapter does not hold the last layer, {self.head.name!r}, so its correction would not be saved. "
                'Give its config task_type="SEQ_CLS", or list that layer in modules_to_save.'
            )

    def examples(self, dataset: Any, places: np.ndarray | None = None) -> Examples:
        """With their labels as they stand."""
        places = np.arange(len(dataset)) if places is None else places
        labels, digests, lengths = zip(*self.route.each_row(self._described, dataset, places), strict=True)
        if len({row.shape for row in labels}) > 1:
            raise FairattnError("The rows' labels differ in length. Give each one class, or a 0 or 1 for each label.")
        numbers = np.frombuffer(b"".join(digests), np.uint64)
        return Examples(dataset, places, np.array(labels), numbers, np.array(lengths))

    def _described(self, batch: Batch) -> list[tuple[np.ndarray, bytes, int]]:
        prepared = self.route.prepared(batch)
        labels = _labels_in(self.route.trainer, prepared)
        if self._step_makes_labels or labels is None:
            labels = _labels_of_step(self.route, batch)
        rows = []
        for label, parts in zip(_array(labels), self._contents(prepared), strict=True):
            content = b"".join(_array(one).tobytes() if torch.is_tensor(one) else repr(one).encode() for one in parts)
            rows.append((label.squeeze(), hashlib.blake2b(content, digest_size=8).digest(), len(content)))
        return rows

    def _contents(self, inputs: Any) -> list[tuple[Any, ...]]:
        """For each row, what makes it the row that it is: its texts and pictures, or else all that the model takes."""
        parts = {
            name: part
            for name, part in named(inputs).items()
            if name not in self._label_names and (isinstance(part, list | tuple) or getattr(part, "ndim", 0) > 0)
        }
        names = [name for name in parts if TOKENS in name or PIXELS in name]
        names = names or [name for name in parts if name in self._arguments] or list(parts)
        return list(zip(*(unpadded(parts, name) for name in sorted(names)), strict=False))

    def each_row(self, function: Callable[[Batch], list[Any]], examples: Examples) -> list[Any]:
        return self.route.each_row(function, examples.dataset, examples.places)

    def pictures(self, examples: Examples) -> list[np.ndarray]:
        def of_batch(batch: Batch) -> list[np.ndarray]:
            rows = self._contents(self.route.prepared(batch))
            return [next(_array(part) for part in parts if part.ndim == 3) for parts in rows]

        return self.each_row(of_batch, examples)

    def features(self, batch: Batch) -> Tensor:
        """What `fairattn.embed` would give. Of a model that it does not know, what the last layer reads."""
        return self._embedding(batch) if self._has_embedding else self.head.inputs(batch)

    def _can_embed(self) -> bool:
        with suppress(*MISFIT_ERRORS):
            return is_transformers_model(self._inner) and len(self._embedding(self.first.copy())) == len(self.first)
        return False

    def _embedding(self, batch: Batch) -> Tensor:
        inputs: dict[str, Tensor] = {}

        def record(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            for name, part in (dict(zip(self._arguments, args, strict=False)) | kwargs).items():
                if torch.is_tensor(part) and part.ndim and name not in self._label_names:
                    inputs[name] = part
            raise Enough

        with self.model.register_forward_pre_hook(record, with_kwargs=True):
            self.route.step(batch)
        with self.route.trainer.accelerator.autocast():
            return embedding(Classifier(self._inner, "", frozen_layers=None).eval(), inputs)[: len(batch)]

    def read(self, function: Callable[[Batch], Tensor], examples: Examples) -> np.ndarray:
        """A vector for each row, from batches of like length."""
        order = np.argsort(examples.lengths, kind="stable")
        vectors = self.each_row(lambda batch: list(_array(function(batch))), examples[order])
        return np.array(vectors, np.float32)[np.argsort(order)]


def unpadded(inputs: Any, name: str) -> list[Any]:
    if TOKENS not in name or (masks := inputs.get(name.replace(TOKENS, MASK))) is None or masks.ndim != 2:
        return list(inputs[name])
    return [row[mask > 0] for row, mask in zip(inputs[name], masks, strict=True)]
