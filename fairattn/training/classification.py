"""Training a classifier with a learner, as a job for the loop."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairattn.attention.alignment import AlignmentHead
from fairattn.errors import FairattnError
from fairattn.models.classifier import Classifier
from fairattn.support.devices import moved
from fairattn.training.bound_model import BoundModel
from fairattn.training.config import TrainConfig
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.job import RowsJob, trained_parameters
from fairattn.training.learner import Batch, Learner, run_model
from fairattn.training.loop import FINAL_STAGE, Loop, Selected, restore_state
from fairattn.training.rows import TrainingRows


def train_stage(
    name: str,
    model: BoundModel,
    learner: Learner,
    data: TrainingRows,
    config: TrainConfig,
    criteria: list[str],
    budget_share: float,
    rows: np.ndarray | None = None,
    split: str = "train",
    labels: Tensor | None = None,
) -> dict[str, Selected]:
    """Each criterion's choice, of which the model is left with the first. `labels` are those of another `split`."""
    session, classifier = model.backbone.session, model.classifier
    labels = torch.from_numpy(data.train.labels) if labels is None else labels
    rows = np.arange(len(labels)) if rows is None else rows

    def validate() -> dict[str, float]:
        inferred = learner.inferred_groups and learner.inferred_groups.validation.numpy()
        return data.scores(model.logits("validation"), inferred)

    job = ClassificationJob(name, classifier, learner, model.backbone, labels, rows, config, validate, split)
    store = None
    if session.shared_stages and name != FINAL_STAGE and type(learner) is Learner and split == "train":
        store = session.shared_stages.store(name, classifier, learner, rows, config, criteria)
    with session.inside_stage():
        selected = Loop(session, name, job, config, criteria, budget_share, store).run()
    ordered = {criterion: selected[criterion] for criterion in criteria or ["last"]}
    restore_state(classifier, next(iter(ordered.values())).state)
    return ordered


def _quick_attention() -> AbstractContextManager[object]:
    """Without AMX, a CPU's fused attention takes three times as long in bfloat16 to train as the plain formula."""
    if torch.is_autocast_enabled("cpu") and not torch.cpu._is_amx_tile_supported():
        return sdpa_kernel(SDPBackend.MATH)
    return nullcontext()


class Objective(nn.Module):
    def __init__(self, model: Classifier, method: Learner) -> None:
        super().__init__()
        self.model, self.method = model, method
        # A side model's alignment term counts too.
        self._alignments = [module for module in self.modules() if isinstance(module, AlignmentHead)]

    def forward(self, loaded: tuple[Batch, Tensor]) -> Tensor:
        batch, own_labels = loaded
        with _quick_attention():
            loss = self.method.loss(batch, run_model(self.model, batch))
        if not isinstance(loss, Tensor) or loss.ndim:
            raise FairattnError(f"{type(self.method).__name__}.loss must return one number as a tensor. Take the mean.")
        for alignment in self._alignments:
            if alignment.is_pending:
                loss = loss + alignment(own_labels)
        return loss


class ClassificationJob(RowsJob):
    def __init__(
        self,
        name: str,
        model: Classifier,
        method: Learner,
        backbone: Backbone,
        labels: Tensor,
        rows: np.ndarray,
        config: TrainConfig,
        validate: Callable[[], dict[str, float]],
        split: str = "train",
    ) -> None:
        super().__init__(name, Objective(model, method), model, rows, config, backbone.session.accelerator)
        self.networks = [trained_parameters(model), trained_parameters(method)]
        heads = [module.head for module in self.objective.modules() if isinstance(module, Classifier)]
        self.own_rates = {weight: config.head_lr for head in heads for weight in head.parameters() if config.head_lr}
        self.own_rates |= {weight: method.own_lr for weight in method.parameters() if method.own_lr}
        self._labels, self._feed, self._validate = labels, backbone.feeds[split], validate
        self.class_count = model.head.out_features
        self.sampling_weights = _checked_weights(method, len(labels), rows)
        if self._feed.lengths is not None:
            self.lengths = self._feed.lengths[self._feed.to_train_on(np.arange(len(labels)))]

    def load(self, rows: np.ndarray, seed: int) -> tuple[tuple[Batch, Tensor], str]:
        mine, device = self.own_part(rows), self.accelerator.device
        inputs, shape = self._feed.load(self._feed.to_train_on(mine, seed), device, seed)
        index, label, own_labels = (
            moved(tensor, device) for tensor in (torch.from_numpy(rows), self._labels[rows], self._labels[mine])
        )
        return (Batch(index, inputs, label), own_labels), f"{len(rows)} {shape}"

    def expect(self, rows: np.ndarray, seed: int) -> None:
        self._feed.expect(self.own_part(rows), self.accelerator.device, seed)

    def validate(self) -> dict[str, float]:
        return self._validate()


def _checked_weights(method: Learner, size: int, rows: np.ndarray) -> np.ndarray | None:
    if method.sampling_weights is None:
        return None
    weights = torch.as_tensor(method.sampling_weights).double().cpu().numpy()
    if weights.shape != (size,) or not np.isfinite(weights).all() or weights.min() < 0 or not weights[rows].any():
        raise FairattnError(
            f"{type(method).__name__}.sampling_weights must be {size:,} finite numbers, none negative and not all 0."
        )
    return weights
