"""The candidates of one run, each a last layer for one of the run's models."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fairattn.groups.candidates import Candidate, linear_candidates, steered
from fairattn.groups.linear import without_bias
from fairattn.groups.steering import shortcut_reader
from fairattn.methods.head import as_tensors, head_inputs, read_head, set_head
from fairattn.methods.poe import ProductOfExperts
from fairattn.methods.shortcut import WORD_EXPERT, Shortcut
from fairattn.models.attention_head import TRAINING, with_attention_head
from fairattn.models.classifier import Classifier
from fairattn.models.mean_pooling import reading_the_mean, reads_embedding
from fairattn.training.stages import Stages

READER_ROWS = 4000  # on which a trained model's features are searched for the shortcut, validation's first
FEWEST_STEPS, MOST_STEPS, MOST_EPOCHS = 300, 3000, 20  # of the attention head
WIDER_EXPERT = ProductOfExperts.Config(strength=1.5, scale_prior=False)  # the best `poe` of the MultiNLI board


class Contest:
    def __init__(self, stages: Stages, shortcut: Shortcut) -> None:
        self._stages, self._shortcut = stages, shortcut
        self._labels = stages.labels("validation").numpy()
        self.candidates: dict[str, Candidate] = {}
        self._models: dict[str, Classifier] = {}

    def add_linear_heads(self, frozen: Classifier, embeddings: tuple[np.ndarray, np.ndarray]) -> None:
        stages, shortcut = self._stages, self._shortcut
        model = stages.derive(frozen, reading_the_mean)
        with stages.charging("linear-heads"):
            train, validation = embeddings if reads_embedding(model) else self._head_inputs(model, shortcut.rows)
            known = (train, stages.labels().numpy()[shortcut.rows]), (validation, self._labels)
            found = stages.once(
                lambda: linear_candidates(*known, stages.class_count, shortcut.row_weights, shortcut.attributes)
            )
            self._enter(model, {"linear head": found.pop("plain"), **found}, train)

    def add_attention_head(self, frozen: Classifier, budget_share: float) -> None:
        stages = self._stages
        steps_per_epoch = math.ceil(len(stages.labels()) / TRAINING["batch_size"])
        settings: dict[str, Any] = TRAINING | {
            "epochs": min(MOST_EPOCHS, max(TRAINING["epochs"], math.ceil(FEWEST_STEPS / steps_per_epoch))),
            "max_steps": min(MOST_STEPS, stages.session.config.max_steps or MOST_STEPS),
            "batch_size": max(TRAINING["batch_size"], stages.session.accelerator.num_processes),
            "max_grad_norm": None,
            "validations_per_epoch": 1,
        }
        model = stages.derive(frozen, with_attention_head)
        self._add_trained(
            "attention head", stages.fit("attention-head", model=model, budget_share=budget_share, **settings)
        )

    def add_fine_tuned(self, budget_share: float) -> None:
        self._add_trained("fine-tuned", self._stages.fit("fine-tuned", select="accuracy", budget_share=budget_share))

    def add_fine_tuned_against_words(self, budget_share: float) -> None:
        """Plain fine-tuning, and two that are given the words' own chances, so that they need not learn them.

        None is steered: rows that defy their words are also just hard, and evening them out costs much accuracy.
        """
        wider = ProductOfExperts(WIDER_EXPERT)
        wider.expert_stage = "wider-expert"
        learners = {
            "fine-tuned": None,
            "fine-tuned against words": ProductOfExperts(WORD_EXPERT),
            "fine-tuned against more words": wider,
        }
        for place, (name, learner) in enumerate(learners.items(), start=1):
            stage, share = name.replace(" ", "-"), budget_share * place / len(learners)
            model = self._models[name] = self._stages.fit(stage, learner, select="accuracy", budget_share=share)
            predictions = self._stages.logits(model, "validation").argmax(1).numpy()
            self.candidates[name] = Candidate(read_head(model), predictions, is_plain=learner is None)

    def model(self, name: str) -> Classifier:
        """The candidate as a model of its own."""
        model = self._stages.derive(self._models[name], Classifier.fresh_copy)
        return set_head(model, **as_tensors(self.candidates[name].head))

    def _add_trained(self, name: str, model: Classifier) -> None:
        stages, shortcut, head = self._stages, self._shortcut, read_head(model)
        places = torch.randperm(len(shortcut.rows), generator=stages.generator("reader rows")).numpy()
        places = np.sort(places[: max(8, READER_ROWS - len(self._labels))])
        with stages.charging("steering"):
            train, validation = self._head_inputs(model, shortcut.rows[places])
            features = np.vstack([train, validation])

            def both() -> dict[str, Candidate]:
                reader = shortcut_reader(features, np.vstack([shortcut.scores[places], shortcut.validation_scores]))
                known, seed = (validation, self._labels), stages.session.config.seed
                return {
                    name: Candidate.of(head, validation, is_plain=True),
                    f"{name}, steered": steered(head, reader, known, shortcut.validation_groups, seed),
                }

            self._enter(model, stages.once(both), features)

    def _head_inputs(self, model: Classifier, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        train = head_inputs(self._stages, model, "train", torch.from_numpy(rows))
        return train.numpy(), self._stages.features(model, "validation").numpy()

    def _enter(self, model: Classifier, found: dict[str, Candidate], features: np.ndarray) -> None:
        for name, candidate in found.items():
            if model.head.bias is None and candidate.head.bias.any():
                candidate = replace(candidate, head=without_bias(candidate.head, features))
            self.candidates[name], self._models[name] = candidate, model
