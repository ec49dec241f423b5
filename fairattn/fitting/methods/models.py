"""The models that one run of `auto` trains, each for accuracy unless it is trained against words."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fairattn.fitting.methods.head import as_tensors, check_ends_in_its_head, head_inputs, set_head
from fairattn.fitting.methods.poe import ProductOfExperts
from fairattn.fitting.methods.shortcut import WORD_EXPERT, Shortcut
from fairattn.groups.linear import without_bias
from fairattn.groups.window_heads import best_pooled_head
from fairattn.groups.windows import Pooling, Windows, places_of
from fairattn.models.attention_head import TRAINING, with_attention_head
from fairattn.models.classifier import Classifier
from fairattn.models.preprocessing import TextPreprocessing
from fairattn.models.text.long_texts import words_in
from fairattn.models.text.mean_pooling import reading_the_mean, reads_embedding
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.stages import Stages

FEWEST_STEPS, MOST_STEPS, MOST_EPOCHS = 300, 3000, 20  # of the attention head
WIDER_EXPERT = ProductOfExperts.Config(strength=1.5, scale_prior=False)  # the best `poe` of the MultiNLI board
FINE_TUNED = "fine-tuned"


def linear_head(stages: Stages, frozen: Classifier, shortcut: Shortcut) -> Classifier:
    model = stages.derive(frozen, reading_the_mean)
    with stages.charging("linear-head"):
        train, validation = head_windows(stages, model, shortcut.rows, shortcut.features, shortcut.validation_features)
        labels, held_out = stages.labels().numpy()[shortcut.rows], (validation, stages.labels("validation").numpy())
        head, pooling = stages.once(lambda: best_pooled_head((train, labels), held_out, stages.class_count))
        set_head(model, **as_tensors(without_bias(head, train.values) if model.head.bias is None else head))
        if not train.are_single:
            _pool_by(stages.backbone_of(model), pooling, model)
    return model


def head_windows(
    stages: Stages, model: Classifier, rows: np.ndarray, *embeddings: np.ndarray
) -> tuple[Windows, Windows]:
    """What a frozen model's last layer reads on these training rows and on validation, whose `embeddings` are given."""
    if reads_embedding(model):
        return Windows.single(embeddings[0]), Windows.single(embeddings[1])
    check_ends_in_its_head(stages, model, "train", torch.from_numpy(rows[:8]))
    train, feed = stages.windows(model, "train", rows), stages.backbone_of(model).feeds["train"]
    if feed.counts is not None and isinstance(steps := feed.preprocessing, TextPreprocessing):
        train = replace(train, words=words_in(steps, map(feed.inputs.get, places_of(feed.counts, rows).tolist())))
    return train, stages.windows(model, "validation")


def _pool_by(backbone: Backbone, pooling: Pooling, model: Classifier) -> None:
    """Later models train on the window that this one finds telling."""
    assert isinstance(backbone.preprocessing, TextPreprocessing)
    backbone.preprocessing, feed = replace(backbone.preprocessing, pooling=pooling), backbone.feeds["train"]
    if pooling.rule == "telling" and feed.counts is not None:
        logits = backbone.map("train", lambda inputs: model(inputs).logits, "model").numpy()
        feed.telling = Windows(logits, feed.counts, pooling).most_telling(logits)


def pool_alike(stages: Stages, frozen: Classifier) -> None:
    """The model that is fine-tuned reads long texts as the frozen one has learned to."""
    source, own = stages.backbone_of(frozen), stages.backbone_of(stages.new_model())
    own.preprocessing, own.feeds["train"].telling = source.preprocessing, source.feeds["train"].telling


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


def last_layer_inputs(stages: Stages, model: Classifier, rows: np.ndarray) -> tuple[np.ndarray, Windows]:
    """On these training rows, and on all validation rows."""
    return head_inputs(stages, model, "train", torch.from_numpy(rows)).numpy(), stages.windows(model, "validation")
