"""Local value alignment: a supervised contrastive loss on the values of the most attended tokens."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairattn.attention.collective import gather_rows
from fairattn.attention.config import DebiasConfig
from fairattn.attention.normalization import at_least_float32, is_recomputing
from fairattn.errors import FairattnError, warn

EMBEDDING_SIZE = 128


def supervised_contrastive(
    anchors: Tensor, labels: Tensor, temperature: float, queue: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """Khosla et al. (2020) on unit vectors. Rows with a negative label take no part."""
    others, other_labels = anchors, labels
    if queue is not None:
        others, other_labels = torch.cat([anchors, queue[0].to(anchors.dtype)]), torch.cat([labels, queue[1]])
    itself = torch.eye(len(anchors), len(others), dtype=torch.bool, device=anchors.device)
    usable = ~itself & (other_labels >= 0)
    positive = usable & (labels[:, None] == other_labels)
    similarity = (anchors @ others.T / temperature).masked_fill(~usable, torch.finfo(anchors.dtype).min / 2)
    positives = positive.sum(1)
    per_anchor = -similarity.log_softmax(1).where(positive, 0).sum(1) / positives.clamp_min(1)
    return per_anchor.sum() / (positives > 0).sum().clamp_min(1)


def top_tokens(weight: Tensor, eligible: Tensor | None, top_k: int) -> tuple[Tensor, Tensor]:
    """Positions (batch, k) of the largest weights in falling order, and which of the k places hold a token."""
    if eligible is not None:
        weight = weight.masked_fill(~eligible, -1)
    chosen, positions = F.pad(weight, (0, max(0, top_k - weight.shape[1])), value=-1).topk(top_k)
    filled = chosen >= 0
    return positions * filled, filled


class _LatestPass:
    """What the latest forward pass left. It holds a graph, so copies and pickles start empty."""

    def __init__(self, values: Callable[[], Tensor] | None = None, had_gradient: bool = False) -> None:
        self.values = values
        self.had_gradient = had_gradient
        self.taken = False

    def __reduce__(self) -> tuple[Any, ...]:
        return (_LatestPass, ())


class AlignmentHead(nn.Module):
    queue: Tensor
    queue_labels: Tensor

    def __init__(self, width: int, config: DebiasConfig) -> None:
        super().__init__()
        self.top_k, self.weight, self.temperature = config.top_k, config.alignment_weight, config.temperature
        self.project = nn.Sequential(
            nn.Linear(config.top_k * width, width), nn.ReLU(), nn.Linear(width, EMBEDDING_SIZE)
        )
        self.has_queue = config.queue_size > 0
        if self.has_queue:
            self.register_buffer("queue", torch.zeros(config.queue_size, EMBEDDING_SIZE))
            self.register_buffer("queue_labels", torch.full((config.queue_size,), -1))
        self._latest = _LatestPass()
        self._ever_taken = False
        self._warned: set[str] = set()

    @property
    def is_pending(self) -> bool:
        """Whether a training pass has run and its term is not yet taken."""
        return self._latest.had_gradient and not self._latest.taken

    def remember(self, values: Callable[[], Tensor]) -> None:
        """Keep a way to get the (batch, k x width) picked values, so that only a pass that is scored pays for them."""
        if is_recomputing() or torch.compiler.is_exporting():
            return
        learning = self.training and torch.is_grad_enabled()
        if learning and self._latest.had_gradient and not self._ever_taken:
            self._warn_once(
                "The alignment term was not added to the loss, so the model is only half debiased. Add "
                "fairattn.alignment_loss(model, labels) to it, or pass `labels` to a Hugging Face model "
                "(Trainer withholds them under label smoothing or compute_loss_func)."
            )
        self._latest = _LatestPass(values, learning)

    def forward(self, labels: Tensor) -> Tensor:
        latest = self._latest
        if latest.values is None:
            raise FairattnError("There is no forward pass to take the alignment term from. Call the model first.")
        if self.training and torch.is_grad_enabled() and not latest.had_gradient:
            raise FairattnError(
                "The forward pass ran without gradients, so the alignment term would train nothing. "
                "Run it outside torch.no_grad(), and use gradient checkpointing with use_reentrant=False."
            )
        if latest.taken:
            self._warn_once(
                "The alignment term was taken twice for one forward pass. A Hugging Face model that is given "
                "`labels` in training has already added it to `.loss`."
            )
        values = latest.values()
        labels = _class_labels(labels, len(values)).to(values.device)
        with torch.autocast(values.device.type, enabled=False):
            projected = self.project(values.to(next(self.project.parameters()).dtype))
            embeddings = F.normalize(at_least_float32(projected), dim=1)
            if self.training:
                embeddings, labels = gather_rows(embeddings), gather_rows(labels)
            queue = (self.queue, self.queue_labels) if self.has_queue and self.training else None
            loss = supervised_contrastive(embeddings, labels, self.temperature, queue)
        if queue is not None and not latest.taken:
            size = len(self.queue)
            self.queue.copy_(torch.cat([self.queue, embeddings.detach().to(self.queue.dtype)])[-size:])
            self.queue_labels.copy_(torch.cat([self.queue_labels, labels])[-size:])
        latest.taken = self._ever_taken = True
        return self.weight * loss

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)


def _class_labels(labels: Any, batch_size: int) -> Tensor:
    labels = torch.as_tensor(labels)
    if labels.is_floating_point() or labels.numel() != batch_size:
        raise FairattnError(
            f"The alignment term needs one integer class for each of the {batch_size} examples, and got "
            f"{labels.dtype} of shape {tuple(labels.shape)}. For soft labels pass their argmax; for regression or "
            "labels on tokens, debias with alignment_weight=0."
        )
    return labels.reshape(-1).long()
