"""Neural collapse (Wu and Papyan 2024; Xu et al. 2025): how features gather round their classes' means and weights."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fairattn.errors import FairattnError, first_line

BLOCK = 1024
_COINCIDENT = 1e-12  # a squared distance this small, relative to the squared lengths, is rounding


@dataclass(frozen=True)
class CollapseMeasures:
    """Lower is more collapsed, except for `nc4`. None stands for fewer than two classes, or two that coincide."""

    nc1: float | None
    gnc2: float | None
    unc3: float | None
    nc4: float | None
    nc1_w: float | None
    gnc2_w: float | None
    mean_cosine: float | None  # (U)NC3 is 0 for even alignment of any size or sign
    classes: int
    n: int


def cosines(weight: Tensor, means: Tensor) -> Tensor:
    """Between each class's weights and its centred mean. Their standard deviation is (U)NC3."""
    return F.cosine_similarity(weight, means - means.mean(0), dim=1, eps=1e-30)


class ClassSums:
    """Each class's count, mean and scatter, from one pass. Memory goes by the classes that occur."""

    def __init__(self, class_count: int, width: int) -> None:
        self._slots = torch.full((class_count,), -1)
        self._sums = torch.zeros(0, width + 2, dtype=torch.float64)  # the features, their squared length, and 1
        self._used = 0
        self._origin: Tensor | None = None  # far from 0, squares would cancel badly

    def add(self, features: Tensor, labels: Tensor) -> None:
        if not len(labels):
            return
        features, labels = features.detach().cpu().double(), labels.cpu()
        self._origin = features.mean(0) if self._origin is None else self._origin
        new = labels[self._slots[labels] < 0].unique()
        self._slots[new] = torch.arange(self._used, self._used + len(new))
        self._used += len(new)
        if self._used > len(self._sums):
            self._sums = F.pad(self._sums, (0, 0, 0, min(2 * self._used, len(self._slots)) - len(self._sums)))
        features = features - self._origin
        columns = (features, features.square().sum(1, keepdim=True), features.new_ones(len(features), 1))
        self._sums.index_add_(0, self._slots[labels], torch.cat(columns, dim=1))

    @property
    def seen(self) -> Tensor:
        return torch.nonzero(self._slots >= 0).squeeze(1)

    def geometry(self, weight: Tensor, bias: Tensor, among: Tensor | None = None) -> "Geometry":
        classes = self.seen if among is None else self.seen[torch.isin(self.seen, among)]
        sums = self._sums[self._slots[classes]]
        means, squares = sums[:, :-2] / sums[:, -1:], sums[:, -2] / sums[:, -1]
        scatter = (squares - means.square().sum(1)).clamp_min(0)
        weight, bias = (part.detach().cpu()[classes].double() for part in (weight, bias))
        origin = 0 if self._origin is None else self._origin
        return Geometry(classes, means + origin, scatter, weight, bias, int(sums[:, -1].sum()))


@dataclass
class Geometry:
    """Some classes, each of which has occurred. `count_agreement` then takes the features for NC4."""

    classes: Tensor
    means: Tensor
    scatter: Tensor
    weight: Tensor
    bias: Tensor
    n: int
    agreed: int = 0
    counted: int = 0

    def count_agreement(self, features: Tensor, labels: Tensor) -> None:
        members = features.detach().cpu()[torch.isin(labels.cpu(), self.classes)].double()
        for block in members.split(BLOCK) if len(members) else ():
            chosen = F.linear(block, self.weight, self.bias).argmax(1)
            self.agreed += int((chosen == torch.cdist(block, self.means).argmin(1)).sum())
        self.counted += len(members)

    def measures(self) -> CollapseMeasures:
        if len(self.classes) < 2:
            return CollapseMeasures(None, None, None, None, None, None, None, len(self.classes), self.n)
        centred = self.means - self.means.mean(0)
        nc1_w, gnc2_w = self._over_pairs(self.weight)
        aligned = cosines(self.weight, self.means)
        return CollapseMeasures(
            self._over_pairs(centred)[0],
            self._over_pairs(F.normalize(centred, dim=1, eps=1e-30))[1],
            float(aligned.std()),
            self.agreed / self.counted if self.counted else None,
            nc1_w,
            gnc2_w,
            float(aligned.mean()),
            len(self.classes),
            self.n,
        )

    def _over_pairs(self, points: Tensor) -> tuple[float | None, float | None]:
        """Over pairs of classes, the means of scatter against squared distance, and of minus the log distance."""
        noise = spread = 0.0
        lengths, pairs = points.square().sum(1), len(points) * (len(points) - 1)
        for rows in torch.arange(len(points)).split(BLOCK):
            sizes = lengths[rows, None] + lengths
            squares, is_pair = sizes - 2 * points[rows] @ points.T, rows[:, None] != torch.arange(len(points))
            if (is_pair & (squares <= _COINCIDENT * sizes)).any():
                return None, None
            squares = squares.where(is_pair, 1)
            noise += float((is_pair * (self.scatter[rows, None] + self.scatter) / (2 * squares)).sum())
            spread -= float(squares.log().sum()) / 2
        return noise / pairs, spread / pairs


def _tensor(values: Any, name: str, dimensions: int) -> Tensor:
    try:
        tensor = torch.as_tensor(values, dtype=torch.float64, device="cpu").detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise FairattnError(f"`{name}` is no array of numbers: {first_line(error)}. Pass a tensor.") from None
    if tensor.ndim != dimensions or not tensor.isfinite().all():
        raise FairattnError(
            f"`{name}` has shape {tuple(tensor.shape)}. Pass {dimensions} dimensions, without NaN or infinity."
        )
    return tensor


def collapse_measures(features: Any, labels: Any, weight: Any, bias: Any = None) -> CollapseMeasures:
    """How far features have collapsed onto their classes: `nc1`, `gnc2`, `unc3`, `nc4` and their kin.

    Only classes that occur count. NC4 is taken on these same features.

    Parameters
    ----------
    features : array of shape (n, width)
        What the classifier reads.
    labels : array of shape (n,)
        Each one's row of `weight`.
    weight, bias : arrays of shape (classes, width) and (classes,)
        The classifier's. The bias is optional.

    Examples
    --------
    >>> import numpy as np
    >>> from fairattn.language import collapse_measures
    >>> labels = np.arange(30) % 3
    >>> measures = collapse_measures(np.eye(3)[labels], labels, np.eye(3))  # every row sits on its class's mean
    >>> round(measures.nc1, 6), measures.nc4
    (0.0, 1.0)
    """
    features = _tensor(features, "features", 2)
    labels = _tensor(labels, "labels", 1)
    weight = _tensor(weight, "weight", 2)
    bias = weight.new_zeros(len(weight)) if bias is None else _tensor(bias, "bias", 1)
    if (len(labels), weight.shape[1], len(bias)) != (*features.shape, len(weight)):
        shapes = ", ".join(str(tuple(part.shape)) for part in (features, labels, weight, bias))
        raise FairattnError(f"The shapes {shapes} do not fit. Pass (n, width), (n,), (classes, width) and (classes,).")
    if ((labels < 0) | (labels >= len(weight)) | (labels != labels.round())).any():
        raise FairattnError(f"Labels must be whole numbers from 0 to {len(weight) - 1}. Leave out padded positions.")
    sums = ClassSums(*weight.shape)
    sums.add(features, labels.long())
    geometry = sums.geometry(weight, bias)
    geometry.count_agreement(features, labels.long())
    return geometry.measures()
