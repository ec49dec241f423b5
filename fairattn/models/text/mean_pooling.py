"""Making a stock text classifier read the mean of its tokens, which holds far more than an untrained class token."""

import copy
from typing import Any, NamedTuple

import torch
from torch import nn

from fairattn.attention.decoders import reads_last_token
from fairattn.models.classifier import Classifier
from fairattn.models.embedding import pooling_of, reads_text

MARK = "last_layer_takes_the_mean"  # in the model's config
_DROWNING = 1e3  # the mean, so enlarged, leaves nothing of the token that it is added to
_LARGE_BIAS = 2.0**15  # of queries and keys. Beside its square, float32 and bfloat16 round a position's bias away


class Layout(NamedTuple):
    """Where an architecture has its layers, and in one of them the attention's value and output."""

    layers: str
    value: str
    output: str
    before_head: str  # it gives scale x feature + shift, which is where the activation after it is straight
    scale: float = 0.05  # tanh and GELU are straight near 0
    shift: float = 0
    query_and_key: tuple[str, ...] = ()  # if all layers add the same bias by position to their scores


_BERT = ("encoder.layer", "attention.self.value", "attention.output.dense")
LAYOUTS = {
    "bert": Layout(*_BERT, "bert.pooler.dense"),
    **dict.fromkeys(("roberta", "xlm-roberta", "camembert", "electra"), Layout(*_BERT, "classifier.dense")),
    # ReLU is straight above 0. A larger shift would leave bfloat16 too few digits for the feature.
    "distilbert": Layout("transformer.layer", "attention.v_lin", "attention.out_lin", "pre_classifier", 1, 3),
    "mpnet": Layout(
        "encoder.layer",
        "attention.attn.v",
        "attention.attn.o",
        "classifier.dense",
        query_and_key=("attention.attn.q", "attention.attn.k"),
    ),
}


def reads_embedding(model: Classifier) -> bool:
    """Whether the head of a frozen model reads just what `embed` gives."""
    if model.anatomy is None:
        return not reads_text(model.model)
    return model.anatomy.family == "dinov2" and model.head_width is None


def ends_in_a_mean(model: nn.Module) -> bool:
    return bool(getattr(getattr(model, "config", None), MARK, False))


def keep_within_float16(model: Any) -> None:
    """For a run in that precision, which has no room for `_LARGE_BIAS`."""
    model.fairattn_layouts = {name: layout for name, layout in _layouts(model).items() if not layout.query_and_key}


def _layouts(model: Any) -> dict[str, Layout]:
    return getattr(model, "fairattn_layouts", LAYOUTS)


def _layout_of(model: Any) -> Layout | None:
    is_encoder = reads_text(model) and not getattr(model.config, "is_decoder", False)
    return _layouts(model).get(model.config.model_type) if is_encoder else None


def pooling_read_by(model: Any) -> str:
    """That which the head of a text model reads after `reading_the_mean`."""
    if reads_last_token(model):
        return "lasttoken"
    can_average = _layout_of(model) or model.config.model_type == "modernbert"
    return "mean" if can_average and pooling_of(model) != "cls" else "cls"


@torch.no_grad()
def reading_the_mean(frozen: Classifier) -> Classifier:
    """A copy that transformers opens as it is. BERT and its kin get one more layer, which only averages."""
    classifier = frozen.fresh_copy()
    model: Any = classifier.model
    if classifier.anatomy is not None and classifier.anatomy.family == "modernbert":
        model.config.classifier_pooling = pooling_read_by(model)
    if (layout := _layout_of(model)) is None:
        return classifier
    identity = torch.eye(model.config.hidden_size)
    before_head = copy.deepcopy(model.get_submodule(layout.before_head))  # if it is frozen, `frozen` shares it
    before_head.weight.copy_(layout.scale * identity)
    before_head.bias.fill_(layout.shift)
    model.set_submodule(layout.before_head, before_head)
    if pooling_read_by(model) == "cls":  # then its class token was trained to hold the text
        return classifier
    layers = model.base_model.get_submodule(layout.layers)
    layer = copy.deepcopy(layers[-1], {id(model.config): model.config})
    for module in layer.modules():  # without queries or keys, attention is even over the real tokens
        for name, weight in module.named_parameters(recurse=False):
            weight.fill_(isinstance(module, nn.LayerNorm) and name == "weight")
    for name in layout.query_and_key:
        layer.get_submodule(name).bias.fill_(_LARGE_BIAS)
    layer.get_submodule(layout.value).weight.copy_(_DROWNING * identity)
    layer.get_submodule(layout.output).weight.copy_(identity)
    layers.append(layer)
    model.config.num_hidden_layers += 1
    setattr(model.config, MARK, True)
    del classifier.anatomy  # it was worked out for the shorter model
    return classifier
