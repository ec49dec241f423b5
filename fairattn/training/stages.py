"""What a method may do and see. Every stage it runs here is checkpointed and paid for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
import torch
from accelerate.utils import broadcast, broadcast_object_list
from torch import Tensor

from fairattn.cost.amount import Cost
from fairattn.data.inputs import Inputs, Items
from fairattn.data.splits.parts import Split, strata
from fairattn.errors import FairattnError
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import Record
from fairattn.groups.named.attributes import Named
from fairattn.groups.operations import counting_operations
from fairattn.groups.selection import label_scores
from fairattn.groups.windows import Windows
from fairattn.models.classifier import Classifier
from fairattn.training.batches import derived_seed
from fairattn.training.classification import ClassificationJob
from fairattn.training.config import TrainConfig
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.learner import Learner
from fairattn.training.loop import Loop, Selected, restore_state
from fairattn.training.optimization import changing_state
from fairattn.training.session import Session
from fairattn.training.shared_stages import SharedStages
from fairattn.training.true_groups import Columns

SplitName = Literal["train", "validation"]
EARLIER_STAGES_BUDGET_SHARE = 0.5
FINAL_STAGE = "train"
T = TypeVar("T")


class Backbones(Protocol):
    """The run's untrained models, each built and given its feeds when it is first asked for."""

    def named(self, name: str | None, plain_size: int | None = None) -> Backbone: ...

    def frozen(self) -> Backbone: ...


@dataclass(frozen=True)
class Rows:
    """What a method may know of one split."""

    inputs: Inputs
    labels: np.ndarray
    declared_cells: np.ndarray | None
    allowed_values: Columns


@dataclass(frozen=True)
class Opponents:
    """What the model that a method gives must beat on the test rows."""

    plain: Classifier
    matched: Classifier  # the plain model at that model's threshold
    goal: Goal
    records: Sequence[Record]  # one, or one for each label


class Stages:
    """It is given no test split, and true groups only for the splits that the method declared."""

    def __init__(
        self,
        session: Session,
        backbones: Backbones,
        splits: dict[str, Rows],
        classes: Sequence[str],
        score: Callable[[np.ndarray, np.ndarray | None], dict[str, float]],
        shared: SharedStages | None = None,
        positive: str | None = None,
        target: str | None = None,
    ) -> None:
        self._shared, self.positive = shared, None if positive is None else list(classes).index(positive)
        self.session, self._untrained, self._splits, self.score = session, backbones, splits, score
        self._labels = {name: torch.from_numpy(rows.labels) for name, rows in splits.items()}
        self._declared = {name: rows.declared_cells for name, rows in splits.items() if rows.declared_cells is not None}
        self._backbones: dict[Classifier, Backbone] = {}
        self.target, self.classes, self.class_count = target, tuple(classes), len(classes)
        self.protected: dict[Named, np.ndarray] = {}  # with each training row's code, or -1
        self.guessed: Columns = {}  # of training pictures, with None on most
        self.files: dict[str, Callable[[Path], None]] = {}  # writers, by the RunFolder path that they fill
        self.details: dict[str, Any] = {}  # goes into result.json under `method`
        self.selected: dict[str, Selected] = {}  # the final stage's choices, the recipe's own first
        self.opponents: Opponents | None = None  # a method that sets them gets a verdict
        self.trained: dict[str, Classifier] = {}  # by name, the models whose last layers it tried

    @property
    def is_text(self) -> bool:
        return self.inputs("train").kind == "text"

    @property
    def is_multi_label(self) -> bool:
        """`labels` then have a column for each of `classes`, with 0, 1, or -1 for unknown."""
        return self._labels["train"].ndim == 2

    def strata(self) -> np.ndarray:
        """What to draw training rows evenly by."""
        return strata(self._splits["train"].labels)

    @property
    def is_pair(self) -> bool:
        return self.is_text and len(self.inputs("train").get(0)) == 2

    def inputs(self, split: SplitName) -> Inputs:
        return self._splits[split].inputs

    def warn(self, message: str) -> None:
        self.session.warn(message)

    def labels(self, split: SplitName = "train") -> Tensor:
        return self._labels[split].clone()

    def true_groups(self, split: SplitName) -> Tensor:
        """A number for each row's (group, class), or -1 where it has no group. For reference methods only."""
        if split not in self._declared:
            raise FairattnError(
                f"This method asks for the groups of the {split} split without declaring it. "
                f'Set group_labels = "{split}" on its class, so that its results say so.'
            )
        return torch.from_numpy(self._declared[split])

    def allowed_values(self, split: SplitName) -> Columns:
        """The sensitive columns, with None on every row that `method.group_rows` does not cover, and any guesses."""
        return self._splits[split].allowed_values | (self.guessed if split == "train" else {})

    def generator(self, purpose: str) -> torch.Generator:
        """Random numbers that depend only on the run's seed and `purpose`."""
        return torch.Generator().manual_seed(derived_seed(self.session.config.seed, purpose))

    def new_model(self, name: str | None = None) -> Classifier:
        """The recipe's model before any training, or another backbone in its place."""
        return self._copy_of(self._untrained.named(name))

    def plain_model(self, name: str, image_size: int) -> Classifier:
        """A pretrained model that trains whole, without the recipe's debiasing, freezing or picture size."""
        return self._copy_of(self._untrained.named(name, image_size))

    def frozen_model(self) -> Classifier:
        """The recipe's encoder as it was pretrained, with every layer frozen."""
        return self._copy_of(self._untrained.frozen())

    def derive(self, model: Classifier, change: Callable[[Classifier], Classifier]) -> Classifier:
        """The model that `change` makes of `model`, on the same frozen layers. Its new weights follow the seed."""
        torch.default_generator.manual_seed(derived_seed(self.session.config.seed, "derived model"))
        derived = change(model).to(self.session.device)
        self._backbones[derived] = self._backbones[model]
        return derived

    def backbone_of(self, model: Classifier) -> Backbone:
        return self._backbones.get(model) or self._untrained.named(None)

    def _copy_of(self, backbone: Backbone) -> Classifier:
        model = backbone.template.fresh_copy()
        self._backbones[model] = backbone
        return model

    def add_split(self, model: Classifier, name: str, inputs: Inputs, labels: np.ndarray) -> None:
        """Further rows for `model` to train on or read. Only this method needs them, so their cache is its cost."""
        self._labels[name] = torch.from_numpy(labels)
        self._backbones[model].connect(name, Split(inputs, np.arange(len(labels)), labels, {}), is_shared=False)

    def add_texts(self, models: Iterable[Classifier], name: str, texts: Sequence[tuple[str, ...]]) -> None:
        for model in {self._backbones[model]: model for model in models}.values():
            self.add_split(model, name, Items(texts, "text"), np.zeros(len(texts), int))

    def logits(self, model: Classifier, split: str = "train", rows: Tensor | None = None) -> Tensor:
        with self.session.charging_if_outside_a_stage():
            return self._backbones[model].logits(model, split, _as_rows(rows))

    def features(self, model: Classifier, split: str = "train", rows: Tensor | None = None) -> Tensor:
        """What the model's last linear layer reads."""
        with self.session.charging_if_outside_a_stage():
            return self._backbones[model].features(model, split, _as_rows(rows))

    def windows(self, model: Classifier, split: str = "train", rows: np.ndarray | None = None) -> Windows:
        """The same for each window of a long text."""
        with self.session.charging_if_outside_a_stage():
            return self._backbones[model].windows(model, split, rows)

    def summaries(self, split: SplitName = "train", rows: Tensor | None = None) -> Tensor:
        """A vector for each row from the untrained encoder: its first token beside the mean of the others."""
        with self.session.charging_if_outside_a_stage():
            return self._untrained.named(None).summaries(split, _as_rows(rows))

    def embeddings(self, model: Classifier, split: SplitName = "train", rows: Tensor | None = None) -> Tensor:
        """What `fairattn.embed` gives for the model's encoder before any training."""
        with self.session.charging_if_outside_a_stage():
            return self._backbones[model].embeddings(split, _as_rows(rows))

    def texts(self, split: SplitName, rows: Tensor | None = None) -> list[tuple[str, ...]]:
        inputs = self.inputs(split)
        return [inputs.get(row) for row in (range(len(inputs)) if rows is None else rows.tolist())]

    def compute(self, name: str, function: Callable[[], dict[str, Tensor]], source: str = "") -> dict[str, Tensor]:
        """Run `function` as a stage, or give what an earlier start of this run got from the same `source`."""
        session = self.session
        self._claim(name)
        checkpoint = session.checkpoints.latest(name)
        if checkpoint is not None and checkpoint.record.get("source", "") == source:
            session.ledger[name] = Cost.from_dict(checkpoint.record["cost"])
            session.note_resumed(0)
            return checkpoint.section("result")
        with self.charging(name), session.meter.flops.counting():
            torch.default_generator.manual_seed(derived_seed(session.config.seed, name))
            result = {key: value.detach().contiguous() for key, value in function().items()}
            if session.accelerator.num_processes > 1:
                result = broadcast({key: value.to(session.device) for key, value in result.items()})
            result = {key: value.cpu() for key, value in result.items()}
        if session.accelerator.is_main_process:
            record = {"cost": session.ledger[name].to_dict(), "source": source}
            session.checkpoints.write(name, 0, {"result": result}, record)
        return result

    @contextmanager
    def charging(self, name: str) -> Iterator[None]:
        """Pay for a block under `name`, its work on arrays included. Nothing of it is checkpointed."""
        with self.session.charging(name), counting_operations() as operations:
            yield
            self.session.meter.flops.total += sum(operations)

    def once(self, function: Callable[[], T]) -> T:
        """Work on arrays that the first process does for all, so that they agree. It must not run a model."""
        if self.session.accelerator.num_processes == 1:
            return function()
        outcome: list[Any] = [None]
        if self.session.accelerator.is_main_process:
            try:
                outcome = [function()]
            except FairattnError as error:
                outcome = [error]
        (result,) = broadcast_object_list(outcome)
        if isinstance(result, FairattnError):
            raise result
        return result

    def fit(
        self,
        name: str,
        method: Learner | None = None,
        *,
        model: Classifier | None = None,
        rows: Tensor | None = None,
        epochs: float | None = None,
        select: bool | str = False,
        budget_share: float = EARLIER_STAGES_BUDGET_SHARE,
        split: str = "train",
        **settings: Any,
    ) -> Classifier:
        """Train a model as an earlier stage. It is the last step's, or with `select` the best by worst class
        or by the criterion that it names.

        `settings` take the place of the recipe's `train` keys.
        """
        model, method = model or self.new_model(), method or Learner()
        self._prepare(name, method)
        config = self.session.config.model_copy(update=settings | ({} if epochs is None else {"epochs": epochs}))
        criteria = [select] if isinstance(select, str) else ["worst_class"] * select
        self._run(name, model, method, rows, config, criteria, budget_share, split)
        return model

    def train(self, method: Learner, learner: Learner | None = None) -> Classifier:
        """The final stage: train a new model with the method, or its `learner`, and select as the recipe says."""
        learner = learner or method
        self._prepare(FINAL_STAGE, learner)
        learner.inferred_groups = method.inferred_groups
        criteria = self.criteria(method)
        model = self.new_model()
        self.selected = self._run(FINAL_STAGE, model, learner, None, self.session.config, criteria, 1.0, "train")
        return model

    def choices(self, model: Classifier, method: Learner) -> dict[str, Selected]:
        """What was selected by each criterion. A model that was changed after training is its own only choice."""
        state = changing_state(model)
        chosen = next(iter(self.selected.values()), None)
        if chosen and chosen.state.keys() == state.keys() and all(state[n].cpu().equal(chosen.state[n]) for n in state):
            return self.selected
        return dict.fromkeys(self.criteria(method), Selected(self.session.steps, self.validate(model, method), state))

    def criteria(self, method: Learner) -> list[str]:
        config = self.session.config
        chosen: str = config.selection
        if chosen == "auto":
            chosen = "worst_class" if method.inferred_groups is None else "worst_inferred_group"
            if method.group_labels != "none" and "validation" in self._declared:
                chosen = "worst_group"
        if chosen == "worst_inferred_group" and method.inferred_groups is None:
            raise FairattnError("This method infers no groups to select on. Use train.selection=auto.")
        return list(dict.fromkeys([chosen, *["worst_group"] * config.also_select_on_groups]))

    def validate(self, model: Classifier, method: Learner) -> dict[str, float]:
        if self.is_multi_label:
            return label_scores(self.logits(model, "validation").numpy(), self._splits["validation"].labels)
        inferred = method.inferred_groups and method.inferred_groups.validation.numpy()
        return self.score(self.logits(model, "validation").argmax(1).numpy(), inferred)

    def _prepare(self, name: str, method: Learner) -> None:
        torch.default_generator.manual_seed(derived_seed(self.session.config.seed, name, "prepare"))
        method.prepare(self)

    def _claim(self, name: str) -> None:
        if name in self.session.ledger or name in ("test", "inference"):
            raise FairattnError(f"There is already a stage named {name!r}. Give each stage its own name.")

    def _run(
        self,
        name: str,
        model: Classifier,
        method: Learner,
        rows: Tensor | None,
        config: TrainConfig,
        criteria: list[str],
        budget_share: float,
        split: str,
    ) -> dict[str, Selected]:
        self._claim(name)
        labels = self._labels[split]
        chosen = np.arange(len(labels)) if rows is None else rows.numpy()
        backbone = self._backbones[model]
        job = ClassificationJob(
            name, model, method, backbone, labels, chosen, config, lambda: self.validate(model, method), split
        )
        store = None
        if self._shared is not None and name != FINAL_STAGE and type(method) is Learner and split == "train":
            store = self._shared.store(name, model, method, chosen, config, criteria)
        with self.session.inside_stage():
            selected = Loop(self.session, name, job, config, criteria, budget_share, store).run()
        ordered = {criterion: selected[criterion] for criterion in criteria or ["last"]}
        restore_state(model, next(iter(ordered.values())).state)
        return ordered


def _as_rows(rows: Tensor | None) -> np.ndarray | None:
    return None if rows is None else rows.numpy()
