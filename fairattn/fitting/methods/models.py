"""The models that one run of `auto` trains, each for accuracy unless it is trained against words."""

import math
from typing import Any

import numpy as np
import torch

from fairattn.fitting.methods.head import as_tensors, head_inputs, set_head
from fairattn.fitting.methods.poe import ProductOfExperts
from fairattn.fitting.methods.shortcut import WORD_EXPERT, Shortcut
from fairattn.groups.heads import plain_head
from fairattn.groups.linear import without_bias
from fairattn.models.attention_head import TRAINING, with_attention_head
from fairattn.models.classifier import Classifier
from fairattn.models.mean_pooling import reading_the_mean, reads_embedding
from fairattn.training.stages import Stages

FEWEST_STEPS, MOST_STEPS, MOST_EPOCHS = 300, 3000, 20  # of the attention head
WIDER_EXPERT = ProductOfExperts.Config(strength=1.5, scale_prior=False)  # the best `poe` of the MultiNLI board
FINE_TUNED = "fine-tuned"


def linear_head(stages: Stages, frozen: Classifier, shortcut: Shortcut) -> Classifier:
    model = stages.derive(frozen, reading_the_mean)
    with stages.charging("linear-head"):
        train, validation = shortcut.features, shortcut.validation_features
        if not reads_embedding(model):
            train, validation = last_layer_inputs(stages, model, shortcut.rows)
        labels, held_out = stages.labels().numpy()[shortcut.rows], (validation, stages.labels("validation").numpy())
        head = stages.once(lambda: plain_head(train, labels, stages.class_count, held_out))
        return set_head(model, **as_tensors(without_bias(head, train) if model.head.bias is None else head))


def attention_head(stages: Stages, frozen: Classifier, budget_share: float) -> Classifier:
    steps_per_epoch = math.ceil(len(stages.labels()) / TRAINING["batch_size"])
    settings: dict[str, Any] = TRAINING | {
        "epochs": min(MOST_EPOCHS, max(TRAINING["epochs"], math.ceil(FEWEST_STEPS / steps_per_epoch))),
        "max_steps": min(MOST_STEPS, stages.session.config.max_steps or MOST_STEPS),
        "batch_size": max(TRAINING["batch_size"], stages.session.accelerator.num_processes),
        "max_grad_norm": None,
        "validations_per_epoch": 1,
    }
    model = stages.derive(frozen, with_attention_head)
    return stages.fit("attention-head", model=model, budget_share=budget_share, **settings)


def fine_tuned(stages: Stages, budget_share: float, against_words: bool) -> dict[str, Classifier]:
    """Plainly; and `against_words`, twice more with the words' own chances given, so that it need not learn them."""
    learners: dict[str, ProductOfExperts | None] = {FINE_TUNED: None}
    if against_words:
        wider = ProductOfExperts(WIDER_EXPERT)
        wider.expert_stage = "wider-expert"
        learners |= {"fine-tuned against words": ProductOfExperts(WORD_EXPERT), "fine-tuned against more words": wider}
    share = budget_share / len(learners)
    return {
        name: stages.fit(name.replace(" ", "-"), learner, select="accuracy", budget_share=place * share)
        for place, (name, learner) in enumerate(learners.items(), start=1)
    }


def last_layer_inputs(stages: Stages, model: Classifier, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On these training rows, and on all validation rows."""
    train = head_inputs(stages, model, "train", torch.from_numpy(rows))
    return train.numpy(), stages.features(model, "validation").numpy()
