"""Making a stock text classifier read the mean of its tokens, which holds far more than an untrained class token."""

import copy
from typing import Any

import torch
from torch import nn

from fairattn.models.classifier import Classifier
from fairattn.models.embedding import pooling_of, reads_text

MARK = "last_layer_takes_the_mean"  # in the model's config
_DROWNING = 1e3  # the mean, so enlarged, leaves nothing of the token that it is added to
_NEARLY_LINEAR = 0.05  # a layer-normed feature times this is where tanh and a shifted ReLU or GELU are straight
# The attention's value and output layers, and the layer before the head with the bias that keeps it straight.
_BERT = ("attention.self.value", "attention.output.dense")
_LAYOUTS = {
    "bert": (*_BERT, "bert.pooler.dense", 0),
    "roberta": (*_BERT, "classifier.dense", 0),
    "xlm-roberta": (*_BERT, "classifier.dense", 0),
    "electra": (*_BERT, "classifier.dense", 2),
    "distilbert": ("attention.v_lin", "attention.out_lin", "pre_classifier", 2),
}


def reads_embedding(model: Classifier) -> bool:
    """Whether the head of a frozen model reads just what `embed` gives."""
    if model.anatomy is None:
        return not reads_text(model.model)
    return model.anatomy.family == "dinov2" and model.head_width is None


def ends_in_a_mean(model: nn.Module) -> bool:
    return bool(getattr(getattr(model, "config", None), MARK, False))


@torch.no_grad()
def reading_the_mean(frozen: Classifier) -> Classifier:
    """A copy that transformers opens as it is. BERT and its kin get one more layer, which only averages."""
    classifier = frozen.fresh_copy()
    model: Any = classifier.model
    anatomy = classifier.anatomy
    reads_first = pooling_of(model) == "cls"  # then its class token was trained to hold the text
    if anatomy is not None and anatomy.family == "modernbert":
        model.config.classifier_pooling = "cls" if reads_first else "mean"
    if anatomy is None or anatomy.family not in _LAYOUTS:
        return classifier
    value, output, before_head, shift = _LAYOUTS[anatomy.family]
    model.get_submodule(before_head).weight.copy_(_NEARLY_LINEAR * torch.eye(anatomy.width))
    model.get_submodule(before_head).bias.fill_(shift)
    if reads_first:
        return classifier
    layer = copy.deepcopy(anatomy.layers[-1], {id(model.config): model.config})
    for module in layer.modules():  # without queries or keys, attention is even over the real tokens
        for name, weight in module.named_parameters(recurse=False):
            weight.fill_(isinstance(module, nn.LayerNorm) and name == "weight")
    for name, scale in ((value, _DROWNING), (output, 1)):
        layer.get_submodule(name).weight.copy_(scale * torch.eye(anatomy.width))
    next(part for part in model.modules() if isinstance(part, nn.ModuleList) and anatomy.layers[-1] in part).append(
        layer
    )
    model.config.num_hidden_layers += 1
    setattr(model.config, MARK, True)
    del classifier.anatomy  # it was worked out for the shorter model
    return classifier
