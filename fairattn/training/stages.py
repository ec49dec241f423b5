"""What a method may do and see. Every stage it runs here is checkpointed and paid for."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from accelerate.utils import broadcast
from torch import Tensor

from fairattn.cost.amount import Cost
from fairattn.data.inputs import Inputs
from fairattn.data.splits import Split
from fairattn.errors import FairattnError, warn
from fairattn.models.classifier import Classifier
from fairattn.training import selection
from fairattn.training.backbone import Backbone
from fairattn.training.batches import derived_seed
from fairattn.training.classification import ClassificationJob
from fairattn.training.config import TrainConfig
from fairattn.training.learner import GroupLabels, Learner
from fairattn.training.loop import Loop, Selected, restore_state
from fairattn.training.optimization import changing_state
from fairattn.training.session import Session

SplitName = Literal["train", "validation"]
EARLIER_STAGES_BUDGET_SHARE = 0.5
FINAL_STAGE = "train"


class Stages:
    """It is given no test split, and true groups only for the splits that the method declared."""

    def __init__(
        self,
        session: Session,
        backbone_for: Callable[..., Backbone],
        labels: dict[str, np.ndarray],
        classes: Sequence[str],
        declared_cells: dict[str, np.ndarray],
        score: Callable[[np.ndarray, np.ndarray | None], dict[str, float]],
    ) -> None:
        self.session, self._backbone_for, self._declared, self._score = session, backbone_for, declared_cells, score
        self._labels = {name: torch.from_numpy(values) for name, values in labels.items()}
        self._backbones: dict[Classifier, Backbone] = {}
        self.classes, self.class_count = tuple(classes), len(classes)
        self.files: dict[str, Callable[[Path], None]] = {}  # writers, by the RunFolder path that they fill
        self.details: dict[str, Any] = {}  # goes into result.json under `method`
        self.selected: dict[str, Selected] = {}  # the final stage's choices, the recipe's own first

    @property
    def is_text(self) -> bool:
        return self.inputs("train").kind == "text"

    def inputs(self, split: SplitName) -> Inputs:
        return self._backbone_for(None).feeds[split].inputs

    def warn(self, message: str) -> None:
        """Tell the user now, and keep it for the result and the report."""
        self.details.setdefault("warnings", []).append(message)
        warn(message)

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

    def generator(self, purpose: str) -> torch.Generator:
        """Random numbers that depend only on the run's seed and `purpose`."""
        return torch.Generator().manual_seed(derived_seed(self.session.config.seed, purpose))

    def new_model(self, name: str | None = None) -> Classifier:
        """The recipe's model before any training, or another backbone in its place."""
        return self._copy_of(self._backbone_for(name))

    def plain_model(self, name: str, image_size: int) -> Classifier:
        """A pretrained model that trains whole, without the recipe's debiasing, freezing or picture size."""
        return self._copy_of(self._backbone_for(name, image_size))

    def _copy_of(self, backbone: Backbone) -> Classifier:
        model = backbone.template.fresh_copy()
        self._backbones[model] = backbone
        return model

    def add_split(self, model: Classifier, name: str, inputs: Inputs, labels: np.ndarray) -> None:
        """Further rows for `model` to train on or read. Only this method needs them, so their cache is its cost."""
        self._labels[name] = torch.from_numpy(labels)
        self._backbones[model].connect(name, Split(inputs, np.arange(len(labels)), labels, {}), is_shared=False)

    def logits(self, model: Classifier, split: str = "train", rows: Tensor | None = None) -> Tensor:
        with self.session.charging_if_outside_a_stage():
            return self._backbones[model].logits(model, split, _as_rows(rows))

    def features(self, model: Classifier, split: SplitName = "train", rows: Tensor | None = None) -> Tensor:
        """What the model's last linear layer reads."""
        with self.session.charging_if_outside_a_stage():
            return self._backbones[model].features(model, split, _as_rows(rows))

    def summaries(self, split: SplitName = "train", rows: Tensor | None = None) -> Tensor:
        """A vector for each row from the untrained encoder: its first token beside the mean of the others."""
        with self.session.charging_if_outside_a_stage():
            return self._backbone_for(None).summaries(split, _as_rows(rows))

    def texts(self, split: SplitName, rows: Tensor) -> list[tuple[str, ...]]:
        inputs = self.inputs(split)
        return [inputs.get(row) for row in rows.tolist()]

    def compute(self, name: str, function: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        """Run `function` as a stage, or give what it returned in an earlier start of this run."""
        session = self.session
        self._claim(name)
        if (checkpoint := session.checkpoints.latest(name)) is not None:
            session.ledger[name] = Cost.from_dict(checkpoint.record["cost"])
            session.note_resumed(0)
            return checkpoint.section("result")
        with session.charging(name), session.meter.flops.counting():
            torch.default_generator.manual_seed(derived_seed(session.config.seed, name))
            result = {key: value.detach().contiguous().to(session.device) for key, value in function().items()}
            result = {key: value.cpu() for key, value in broadcast(result).items()}
        if session.accelerator.is_main_process:
            session.checkpoints.write(name, 0, {"result": result}, {"cost": session.ledger[name].to_dict()})
        return result

    def fit(
        self,
        name: str,
        method: Learner | None = None,
        *,
        model: Classifier | None = None,
        rows: Tensor | None = None,
        epochs: float | None = None,
        select: bool = False,
        budget_share: float = EARLIER_STAGES_BUDGET_SHARE,
        split: str = "train",
        **settings: Any,
    ) -> Classifier:
        """Train a model as an earlier stage. It is the last step's, or with `select` the best by worst class.

        `settings` take the place of the recipe's `train` keys.
        """
        model, method = model or self.new_model(), method or Learner()
        self._prepare(name, method)
        config = self.session.config.model_copy(update=settings | ({} if epochs is None else {"epochs": epochs}))
        self._run(name, model, method, rows, config, ["worst_class"] * select, budget_share, split)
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
        inferred = method.inferred_groups and method.inferred_groups.validation.numpy()
        return self._score(self.logits(model, "validation").argmax(1).numpy(), inferred)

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
        with self.session.inside_stage():
            selected = Loop(self.session, name, job, config, criteria, budget_share).run()
        ordered = {criterion: selected[criterion] for criterion in criteria or ["last"]}
        restore_state(model, next(iter(ordered.values())).state)
        return ordered


def _as_rows(rows: Tensor | None) -> np.ndarray | None:
    return None if rows is None else rows.numpy()


def declared_cells(level: GroupLabels, splits: dict[str, Split], class_count: int, user: str) -> dict[str, np.ndarray]:
    """The true groups that `user` may see. One that sees the training groups also selects on validation's, if any."""
    allowed = {"none": (), "validation": ("validation",), "train": ("train", "validation")}[level]
    cells = {name: found for name in allowed if (found := selection.true_cells(splits[name], class_count)) is not None}
    if level != "none" and level not in cells:
        raise FairattnError(
            f"{user} needs group labels in the {level} split, which has none. Set data.sensitive to a column that is "
            "there, or do without group labels."
        )
    return cells
