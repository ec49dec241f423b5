"""The last step of `fit` and `repair`: trained models go through the engine, and the best meets its opponents."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import BeforeValidator, Field, field_validator
from torch import Tensor

from fairattn.fitting.methods.head import as_tensors, read_head, set_head
from fairattn.fitting.methods.shortcut import GroupRows
from fairattn.fitting.protection import pictures
from fairattn.fitting.protection.request import protect
from fairattn.fitting.protection.words import ProtectedWords
from fairattn.groups.correction import Storing, fairer_pooled_head
from fairattn.groups.engine.directions import Directions
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record, matched_head
from fairattn.groups.linear import Linear, without_bias
from fairattn.groups.selection import choose, group_score
from fairattn.groups.windows import Windows
from fairattn.models.classifier import Classifier
from fairattn.support.console import note
from fairattn.training.loop import Selected
from fairattn.training.method import Method
from fairattn.training.optimization import changing_state
from fairattn.training.stages import Opponents, Stages

STAGE = "last-layer"
CLEAR_LEAD = 0.03  # in the group score, which another model needs to take the place of the plain one's correction
INSERTED = "protected words"
_ROLES = ("chosen", "matched", "plain")  # in a checkpoint

Found = tuple[Iterable[Linear], dict[str, Any]]  # a layer for each role, and what the result says of them


@dataclass(frozen=True, eq=False)
class Base:
    """A trained model, as the engine sees it."""

    head: Linear
    inputs: Windows  # of that layer, on the validation rows
    directions: Directions
    has_bias: bool = True
    is_plain: bool = True  # trained for accuracy alone
    known: np.ndarray | None = None  # that layer's inputs on those rows and some training rows

    @classmethod
    def of(cls, model: Classifier, inputs: Windows, directions: Directions, **others: Any) -> "Base":
        return cls(read_head(model), inputs, directions, model.head.bias is not None, **others)

    def predictions(self, head: Linear) -> np.ndarray:
        return head(self.inputs.under(head)).argmax(1)


class LastLayerMethod(Method):
    class Config(Method.Config):
        group_rows: GroupRows = 0
        objective: str = "worst-group"
        operating_point: str = "balanced"
        max_accuracy_loss: float | None = Field(default=None, ge=0, le=1)
        protect: Annotated[
            tuple[str, ...], BeforeValidator(lambda given: [given] if type(given) is str else given)
        ] = ()
        protect_model: str = pictures.MODEL

        @field_validator("objective")
        @classmethod
        def _objective(cls, name: str) -> str:
            return Goal.parse(objective=name).objective

        @field_validator("operating_point")
        @classmethod
        def _operating_point(cls, name: str) -> str:
            return Goal.parse(point=name).operating_point

    takes_any_data = True
    words: ProtectedWords | None = None

    @property
    def allowed_group_rows(self) -> int | Literal["all"]:
        return self.config.group_rows

    def check(self, stages: Stages) -> None:
        self.goal(stages)
        if self.config.protect:
            self.words = protect(stages, self.config.protect, self.config.protect_model)
        if self.config.protect_model != pictures.MODEL and not stages.guessed:
            stages.warn("Left out: method.protect_model, which acts only with --protect on pictures.")

    def goal(self, stages: Stages) -> Goal:
        goal = Goal.parse(self.config.objective, self.config.operating_point, self.config.max_accuracy_loss)
        labels, fix = stages.labels("validation").numpy(), "Add rows, raise data.validation_share"
        if stages.is_multi_label:
            return goal.for_labels(labels, stages.classes, "validation rows", f"{fix}, leave that label out")
        return goal.for_rows(labels, stages.classes, stages.positive, "validation rows", fix)

    def rounded(self, weights: Tensor) -> Tensor:
        """As the model's files will hold them."""
        return weights

    def conclude(
        self,
        stages: Stages,
        models: Mapping[str, Classifier],
        read_bases: Callable[[], Mapping[str, Base]],
        criterion: str | None = None,
    ) -> Classifier:
        """The candidate."""

        def search() -> Found:
            bases = read_bases()
            if words := self.words:
                bases = {name: _with_words(base, words, stages, models[name]) for name, base in bases.items()}
            return stages.once(lambda: self._search(stages, bases, criterion))

        return self.adopt(stages, models, search, criterion or "group_score")

    def adopt(
        self, stages: Stages, models: Mapping[str, Classifier], search: Callable[[], Found], criterion: str
    ) -> Classifier:
        """The layers are checkpointed, so that a finished run can always be written again as it was."""
        if self.words:
            stages.add_texts(models.values(), INSERTED, self.words.texts)
        found = stages.compute(STAGE, lambda: _as_tensors(*search()), _digest_below_the_heads(models.values()))
        details = json.loads(found["details"].numpy().tobytes())
        chosen, matched, plain = (
            set_head(stages.derive(models[name], Classifier.fresh_copy), found[f"{role}.weight"], found[f"{role}.bias"])
            for role, name in zip(_ROLES, (details.pop("base"), details["plain"], details["plain"]), strict=True)
        )
        note(f"Chosen on validation: {details['chosen']}.")
        scores = next(entry["validation"] for entry in details["candidates"] if entry["name"] == details["chosen"])
        state = {name: tensor.cpu() for name, tensor in changing_state(chosen).items()}
        stages.details |= details
        stages.trained, stages.selected = dict(models), {criterion: Selected(0, scores, state)}
        records = details["engine"] if stages.is_multi_label else [details["engine"]]
        stages.opponents = Opponents(plain, matched, self.goal(stages), [Record(**record) for record in records])
        return chosen

    def _search(self, stages: Stages, bases: Mapping[str, Base], criterion: str | None) -> Found:
        assert self.inferred_groups is not None
        goal, labels = self.goal(stages), stages.labels("validation").numpy()
        groups = self.inferred_groups.validation.numpy()

        def scored(head: Linear, base: Base) -> dict[str, float]:
            predictions = base.predictions(head)
            return stages.score(predictions, groups) | {"group_score": group_score(predictions, labels, groups)}

        before = {name: scored(base.head, base) for name, base in bases.items()}
        plain = choose({name: before[name] for name in bases if bases[name].is_plain}, "accuracy", stages.class_count)
        opponent = bases[plain]
        least = goal.least_accuracy(opponent.head(inputs := opponent.inputs.under(opponent.head)), labels)
        results = {
            name: fairer_pooled_head(base.head, base.inputs, labels, base.directions, goal, self.storing(base), least)
            for name, base in bases.items()
        }
        after = {name: scored(head, bases[name]) for name, (head, record) in results.items() if not record.unchanged}
        after = {} if results[plain][1].unchanged and before[plain]["accuracy"] == 1 else after  # none can do better
        winner = _winner(after, plain, criterion, stages.class_count)
        head, record = results[winner]
        matched = opponent.head
        if after:
            predictions = bases[winner].predictions(head)
            matched = self.storing(opponent)(matched_head(opponent.head, inputs, labels, predictions, goal))
        tried = before | {f"{name}, corrected": scores for name, scores in after.items()}
        details: dict[str, Any] = {
            "base": winner,
            "chosen": f"{winner}, corrected" if after else plain,
            "plain": plain,
            "candidates": [{"name": name, "validation": scores} for name, scores in tried.items()],
            "engine": asdict(record),
        }
        return (head, matched, opponent.head), details

    def storing(self, base: Base) -> Storing:
        def as_stored(head: Linear) -> Linear:
            head = head if base.has_bias else without_bias(head, base.inputs.values)
            return Linear(*(self.rounded(part).numpy() for part in as_tensors(head).values()))

        return as_stored


def _as_tensors(layers: Iterable[Linear], details: dict[str, Any]) -> dict[str, Tensor]:
    roles = zip(_ROLES, layers, strict=True)
    found = {f"{role}.{name}": part for role, layer in roles for name, part in as_tensors(layer).items()}
    return found | {"details": torch.tensor(list(json.dumps(details).encode()), dtype=torch.uint8)}


def _with_words(base: Base, words: ProtectedWords, stages: Stages, model: Classifier) -> Base:
    rows = base.inputs.mean() if base.known is None else base.known
    kept = stages.features(model, "train", torch.from_numpy(words.kept)).numpy() if len(words.kept) else rows[:0]
    return replace(
        base, directions=words.added_to(base.directions, stages.features(model, INSERTED).numpy(), kept, rows)
    )


def _digest_below_the_heads(models: Iterable[Classifier]) -> str:
    """A stored layer is worth nothing on a model that had to be trained again."""
    digest = hashlib.sha256()
    for model in models:
        for weight in model.parameters():
            if weight.requires_grad and all(weight is not own for own in model.head.parameters()):
                digest.update(weight.detach().float().cpu().numpy().tobytes())
    return digest.hexdigest()


def _winner(found: Mapping[str, dict[str, float]], plain: str, criterion: str | None, class_count: int) -> str:
    """Inferred groups only stand in for real ones, so by default a small lead on them decides nothing."""
    if not found:
        return plain
    best = choose(found, criterion or "group_score", class_count)
    is_close = plain in found and found[best]["group_score"] < found[plain]["group_score"] + CLEAR_LEAD
    return plain if is_close and criterion is None else best
