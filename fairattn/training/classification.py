"""Training a classifier with a learner, as a job for the loop."""

import hashlib
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from fairattn.attention.alignment import AlignmentHead
from fairattn.errors import FairattnError
from fairattn.models.classifier import Classifier
from fairattn.support.devices import moved
from fairattn.training.bound_model import BoundModel
from fairattn.training.checkpoints import Checkpoints
from fairattn.training.config import TrainConfig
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
    session, job = model.backbone.session, ClassificationJob(name, model, learner, data, config, rows, split, labels)
    is_plain = type(learner) is Learner and learner.sampling_weights is None and learner.inferred_groups is None
    has_budget, store = config.energy_budget_wh or config.flops_budget, None
    if session.shared_stages and name != FINAL_STAGE and split == "train" and is_plain and not has_budget:
        # Its arguments alone decide how such a stage goes, so the trials of a grid train it once and each pay for it.
        folder, run = session.shared_stages
        key = hashlib.sha256(repr((run, name, config, criteria, model.classifier)).encode() + job.rows.tobytes())
        for tensor in model.classifier.state_dict().values():
            key.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
        store = Checkpoints(folder / key.hexdigest()[:24])
    with session.inside_stage():
        selected = Loop(session, name, job, config, criteria, budget_share, store).run()
    ordered = {criterion: selected[criterion] for criterion in criteria or ["last"]}
    restore_state(model.classifier, next(iter(ordered.values())).state)
    return ordered


class Objective(nn.Module):
    def __init__(self, model: Classifier, method: Learner) -> None:
        super().__init__()
        self.model, self.method = model, method
        # A side model's alignment term counts too.
        self._alignments = [module for module in self.modules() if isinstance(module, AlignmentHead)]

    def forward(self, loaded: tuple[Batch, Tensor]) -> Tensor:
        batch, own_labels = loaded
        # Without AMX, a CPU's fused attention takes three times as long in bfloat16 to train as the plain formula.
        is_fused_slow = torch.is_autocast_enabled("cpu") and not torch.cpu._is_amx_tile_supported()
        with sdpa_kernel(SDPBackend.MATH) if is_fused_slow else nullcontext():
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
        bound: BoundModel,
        method: Learner,
        data: TrainingRows,
        config: TrainConfig,
        rows: np.ndarray | None = None,
        split: str = "train",
        labels: Tensor | None = None,
    ) -> None:
        model, labels = bound.classifier, torch.from_numpy(data.train.labels) if labels is None else labels
        rows = np.arange(len(labels)) if rows is None else rows
        super().__init__(name, Objective(model, method), model, rows, config, bound.backbone.session.accelerator)
        self.networks = [trained_parameters(model), trained_parameters(method)]
        heads = [module.head for module in self.objective.modules() if isinstance(module, Classifier)]
        self.own_rates = {weight: config.head_lr for head in heads for weight in head.parameters() if config.head_lr}
        self.own_rates |= {weight: method.own_lr for weight in method.parameters() if method.own_lr}
        self._bound, self._method, self._data = bound, method, data
        self._labels, self._feed = labels, bound.backbone.feeds[split]
        self.class_count = model.head.out_features
        self.sampling_weights = _checked_weights(method, len(labels), rows)
        if self._feed.lengths is not None:
            self.lengths = self._feed.lengths[self._feed.to_train_on(np.arange(len(labels)))]

    def load(self, rows: np.ndarray, seed: int) -> tuple[tuple[Batch, Tensor], str]:
        mine, device = self.own_part(rows), self.accelerator.device
        inputs, shape = self._feed.load(self._feed.to_train_on(mine, seed), device, seed)
        batch = Batch(moved(torch.from_numpy(rows), device), inputs, moved(self._labels[rows], device))
        return (batch, moved(self._labels[mine], device)), f"{len(rows)} {shape}"

    def expect(self, rows: np.ndarray, seed: int) -> None:
        self._feed.expect(self.own_part(rows), self.accelerator.device, seed)

    def validate(self) -> dict[str, float]:
        inferred = self._method.inferred_groups
        return self._data.scores(self._bound.logits("validation"), inferred and inferred.validation.numpy())


def _checked_weights(method: Learner, size: int, rows: np.ndarray) -> np.ndarray | None:
    if method.sampling_weights is None:
        return None
    weights = torch.as_tensor(method.sampling_weights).double().cpu().numpy()
    if weights.shape != (size,) or not np.isfinite(weights).all() or weights.min() < 0 or not weights[rows].any():
        raise FairattnError(
            f"{type(method).__name__}.sampling_weights must be {size:,} finite numbers, none negative and not all 0."
        )
    return weights
