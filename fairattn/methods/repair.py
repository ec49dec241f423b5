"""What `repair` runs: new last layers for a trained model, and the best of them and the original on validation."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from scipy.special import log_softmax
from torch import Tensor

from fairattn.console import note
from fairattn.groups.candidates import Candidate
from fairattn.groups.linear import Linear, without_bias
from fairattn.groups.mending import ORIGINAL, Rows, chosen_name, mended_heads, within_budget
from fairattn.methods import shortcut as sources
from fairattn.methods.auto.findings import describe_groups
from fairattn.methods.head import as_tensors, read_head, set_head
from fairattn.methods.shortcut import Shortcut
from fairattn.models.classifier import Classifier
from fairattn.training.loop import Selected
from fairattn.training.method import Method
from fairattn.training.optimization import changing_state
from fairattn.training.stages import Stages

MEMORISED_LOSS = 0.05


class Repair(Method):
    """It is not registered: only the task `repair` has a trained model to give it."""

    class Config(Method.Config):
        group_rows: sources.GroupRows = 0
        max_accuracy_loss: float = Field(default=0.03, ge=0, le=1)

    def __init__(self, config: Config, as_stored: Callable[[Tensor], Tensor]) -> None:
        """`as_stored` rounds weights as the model's files will."""
        super().__init__(config)
        self._as_stored = as_stored

    @property
    def allowed_group_rows(self) -> int | Literal["all"]:
        return self.config.group_rows

    def run(self, stages: Stages) -> Classifier:
        original, rows = stages.new_model(), sources.rows_in_memory(stages)

        def read() -> dict[str, Tensor]:
            train = stages.features(original, "train", torch.from_numpy(rows))
            return {"train": train, "validation": stages.features(original, "validation")}

        features, head = stages.compute("original", read), read_head(original)
        train = features["train"].numpy(), stages.labels().numpy()[rows]
        validation = features["validation"].numpy(), stages.labels("validation").numpy()
        _check_rows(stages, head, train, validation)
        shortcut = _find_shortcut(stages, rows)
        self.inferred_groups = shortcut.as_groups()
        with stages.charging("last-layers"):
            candidates = stages.once(lambda: self._candidates(original, shortcut, train, validation))
        return self._choose(stages, original, candidates, shortcut.validation_groups)

    def _candidates(self, model: Classifier, shortcut: Shortcut, train: Rows, validation: Rows) -> dict[str, Candidate]:
        head, groups = read_head(model), shortcut.groups[shortcut.rows]
        found = {ORIGINAL: Candidate.of(head, validation[0], is_plain=True)}
        heads = mended_heads(head, train, shortcut.scores, groups, shortcut.attributes)
        for name, mended in heads.items():
            if model.head.bias is None:
                mended = without_bias(mended, train[0])
            mended = within_budget(mended, head, train, validation, self.config.max_accuracy_loss)
            stored = Linear(*(self._as_stored(part).numpy() for part in as_tensors(mended).values()))
            found[name] = Candidate.of(stored, validation[0])
        return found

    def _choose(
        self, stages: Stages, original: Classifier, candidates: dict[str, Candidate], groups: np.ndarray
    ) -> Classifier:
        labels = stages.labels("validation").numpy()
        found = {name: candidate.scores(labels, groups) for name, candidate in candidates.items()}
        winner = chosen_name(found, stages.class_count)
        note(f"Chosen on validation: {winner}.")
        if winner == ORIGINAL:
            stages.warn(
                "Nothing beat the original on validation, so the model is unchanged. More rows, group labels "
                "(--use-groups) or a higher method.max_accuracy_loss may find a gain."
            )
        entries = [{"name": name, "validation": scores} for name, scores in found.items()]
        stages.details |= {"chosen": winner, "plain": ORIGINAL, "candidates": entries}
        model = set_head(stages.derive(original, Classifier.fresh_copy), **as_tensors(candidates[winner].head))
        state = {name: tensor.cpu() for name, tensor in changing_state(model).items()}
        stages.plain, stages.selected = original, {"group_score": Selected(0, found[winner], state)}
        return model


def _find_shortcut(stages: Stages, rows: np.ndarray) -> Shortcut:
    is_pair = stages.is_text and len(stages.inputs("train").get(0)) == 2
    reads_words = is_pair and not any(stages.allowed_values(split) for split in ("train", "validation"))
    encoder = None if reads_words else stages.frozen_model()
    with stages.charging(sources.STAGE):
        if encoder is None:
            with stages.session.meter.flops.counting():
                shortcut, train = sources.from_words(stages, rows), np.empty(0)
        else:
            train = stages.embeddings(encoder, "train", torch.from_numpy(rows)).numpy()
            validation = stages.embeddings(encoder, "validation").numpy()
            shortcut = sources.from_features(stages, encoder, rows, train, validation)
        describe_groups(stages, shortcut, train)
    return shortcut


def _check_rows(stages: Stages, head: Linear, train: Rows, validation: Rows) -> None:
    losses = {
        name: -log_softmax(head(features), 1)[np.arange(len(labels)), labels].mean()
        for name, (features, labels) in (("train", train), ("validation", validation))
    }
    if low := [f"{loss:.3f} on the {name} rows" for name, loss in losses.items() if loss < MEMORISED_LOSS]:
        stages.warn(
            f"The rows look memorised: the original's loss is {' and '.join(low)}. If it was trained on them, they "
            "hide its errors and a repair does not work. Give rows that it has not seen."
        )
    features, labels = train
    hits = head(features).argmax(1) == labels
    if (reached := np.mean([hits[labels == label].mean() for label in np.unique(labels)])) <= 1 / stages.class_count:
        stages.warn(
            f"The original is no better than chance: it gets {reached:.0%} of the mean class right. Check that the "
            "data's classes mean what the model's do; model.classes gives their order."
        )
