"""The method that `fit` runs: infer groups, fit a plain model and the candidates, and keep the best on validation."""

from typing import Any, ClassVar, Literal

import numpy as np
import torch

from fairattn.console import note
from fairattn.errors import FairattnError
from fairattn.groups.candidates import winner_and_plain
from fairattn.groups.selection import near_chance
from fairattn.methods import shortcut as sources
from fairattn.methods.auto.contest import Contest
from fairattn.methods.auto.findings import describe_groups
from fairattn.models.attention_head import can_take_attention_head
from fairattn.models.classifier import Classifier
from fairattn.training.loop import Selected
from fairattn.training.method import Method, register_method
from fairattn.training.optimization import changing_state
from fairattn.training.stages import Stages

LAST_BUDGET_SHARE = 0.9


@register_method("auto")
class Auto(Method):
    class Config(Method.Config):
        group_rows: sources.GroupRows = 0
        fine_tune: bool = False

    model_defaults: ClassVar[dict[str, Any]] = {"debias": False}

    @property
    def allowed_group_rows(self) -> int | Literal["all"]:
        return self.config.group_rows

    @property
    def trains_the_recipes_model(self) -> bool:
        return self.config.fine_tune

    def run(self, stages: Stages) -> Classifier:
        criterion, fine_tune = _criterion(stages), self.config.fine_tune
        is_pair = stages.is_text and len(stages.inputs("train").get(0)) == 2
        if is_pair and not fine_tune:
            stages.warn(
                "The inputs are pairs of texts, and a frozen encoder can seldom tell how two texts relate. "
                "Add --fine-tune (method.fine_tune=true)."
            )
        has_frozen_heads = not (is_pair and fine_tune)
        reads_words = not has_frozen_heads and not self.config.group_rows
        model = stages.frozen_model() if has_frozen_heads else stages.new_model()
        rows = sources.rows_in_memory(stages)
        with stages.charging(sources.STAGE):
            if reads_words:
                with stages.session.meter.flops.counting():
                    shortcut, embeddings = sources.from_words(stages, rows), (np.empty(0), np.empty(0))
            else:
                train = stages.embeddings(model, "train", torch.from_numpy(rows)).numpy()
                embeddings = train, stages.embeddings(model, "validation").numpy()
                shortcut = sources.from_features(stages, model, rows, *embeddings)
            describe_groups(stages, shortcut, embeddings[0])
        self.inferred_groups, contest = shortcut.as_groups(), Contest(stages, shortcut)
        if has_frozen_heads:
            contest.add_linear_heads(model, embeddings)
            if can_take_attention_head(model):
                contest.add_attention_head(model, LAST_BUDGET_SHARE / (1 + 4 * fine_tune))
        if reads_words:
            contest.add_fine_tuned_against_words(LAST_BUDGET_SHARE)
        elif fine_tune:
            contest.add_fine_tuned(LAST_BUDGET_SHARE)
        return self._choose(stages, contest, shortcut.validation_groups, criterion)

    def _choose(self, stages: Stages, contest: Contest, groups: np.ndarray, criterion: str) -> Classifier:
        labels = stages.labels("validation").numpy()
        found = {
            name: stages.score(candidate.predictions, groups) | candidate.scores(labels, groups)
            for name, candidate in contest.candidates.items()
        }
        winner, plain = winner_and_plain(contest.candidates, found, stages.class_count, criterion)
        note(f"Chosen on validation: {winner}. The plain model: {plain}.")
        candidates = [{"name": name, "validation": scores} for name, scores in found.items()]
        stages.details |= {"chosen": winner, "plain": plain, "candidates": candidates}
        if problem := near_chance(found[winner]["balanced_accuracy"], stages.class_count):
            fix = "Try another model.name" if self.config.fine_tune else "Add --fine-tune (method.fine_tune=true)"
            stages.details["weak"] = f"{problem} {fix}, or check that the inputs can tell the target."
            stages.warn(stages.details["weak"])
        model, stages.plain = contest.model(winner), contest.model(plain)
        stages.selected = {
            criterion: Selected(0, found[winner], {n: t.cpu() for n, t in changing_state(model).items()})
        }
        return model


def _criterion(stages: Stages) -> str:
    config = stages.session.config
    if config.selection == "last":
        raise FairattnError("The method auto chooses among candidates, so none is last. Use train.selection=auto.")
    if config.also_select_on_groups:
        stages.warn(
            "The method auto leaves out train.also_select_on_groups. Set method.group_rows to use group labels."
        )
    return "group_score" if config.selection == "auto" else config.selection
