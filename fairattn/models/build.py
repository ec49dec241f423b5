"""From a recipe's `model` section to a classifier and its preprocessing."""

import copy
from typing import Any

import torch
from torch import nn

from fairattn.attention.added import config_of
from fairattn.attention.anatomy import is_transformers_model, without_peft
from fairattn.attention.debiaser import debiasers
from fairattn.attention.wrap import apply_config, layer_numbers
from fairattn.data.config import DataConfig
from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError, first_line
from fairattn.models import pretrained
from fairattn.models.classifier import Classifier, call, known_anatomy, linear_inputs
from fairattn.models.config import ModelConfig
from fairattn.models.fingerprints import weights_digest
from fairattn.models.lora import add_lora
from fairattn.models.pictures.picture_steps import image_preprocessing
from fairattn.models.preprocessing import Preprocessing, TensorPreprocessing, TextPreprocessing
from fairattn.models.text.text_steps import SentenceSettings, with_harmless_padding
from fairattn.support.console import note

_USUAL_TOKENS = DataConfig.model_fields["max_length"].default


def build(
    config: ModelConfig,
    data: DataConfig,
    splits: Splits,
    given: nn.Module | None = None,
    trust_remote_code: bool = False,
) -> tuple[Classifier, Preprocessing]:
    """A model that is `given` is copied, not changed. New weights are drawn from torch's global generator."""
    kind = splits.train.inputs.kind
    config = config.model_copy(update={"name": config.name and pretrained.inside_run(config.name)})
    model: Any
    if given is not None:
        model = pretrained.without_hub_kernels(without_peft(copy.deepcopy(given)))
    elif config.name is None:
        raise FairattnError("`model.name` is missing. Set it to a timm name, a Hugging Face name or a folder.")
    elif not pretrained.is_timm_name(config.name):
        inputs = "text" if kind == "text" else "image"
        model = pretrained.transformers_model(config, inputs, splits.classes, data.image_size, trust_remote_code)
    elif kind == "text":
        raise FairattnError(f"The data are texts, and {config.name!r} is an image model. Set another model.name.")
    else:
        model = pretrained.timm_model(config, len(splits.classes), data.image_size)
    origin = weights_digest(model) if given is not None or config.pretrained else "random"
    preprocessing = _preprocessing(model, config, data, splits, given is not None, trust_remote_code)
    if is_transformers_model(model):
        model.config.id2label = dict(enumerate(splits.classes))
        model.config.label2id = {label: code for code, label in enumerate(splits.classes)}
        if splits.is_multi_label:
            model.config.problem_type = pretrained.MULTI_LABEL

    if not debiasers(model) and (options := config.debias_config()) is not None:
        try:
            apply_config(model, options)
        except FairattnError as error:
            raise FairattnError(f"{error} To train it as it is, set model.debias=false model.placement=last.") from None
    elif debiasers(model) and not config.debias:
        raise FairattnError(
            "model.debias is false, and the given model is debiased. Set it to true, or pass a plain one."
        )

    head = _find_head(model, preprocessing([splits.train.inputs.get(0)] * 2), len(splits.classes))
    classifier = Classifier(model, head, frozen_layers=_frozen_layers(model, config))
    classifier.origin, anatomy = origin, classifier.anatomy
    if anatomy and anatomy.family == "dinov2" and config.pool == "class_token" and given is None:
        classifier.read_class_token_only()
    _freeze(classifier, config)
    if config.lora is not None:
        add_lora(classifier, config.lora)
    return classifier, preprocessing


def _preprocessing(
    model: Any, config: ModelConfig, data: DataConfig, splits: Splits, is_given: bool, trust_remote_code: bool
) -> Preprocessing:
    kind = splits.train.inputs.kind
    source = (getattr(model, "name_or_path", None) if is_given else None) or config.name
    if data.augment and kind != "image":
        raise FairattnError("data.augment crops and mirrors pictures, and these data are none. Set it to false.")
    if kind == "tensor":
        return TensorPreprocessing()
    if kind == "text":
        if source is None:
            raise FairattnError("The model does not say where its tokenizer is. Set model.name to that name or folder.")
        tokenizer = pretrained.tokenizer_of(source, trust_remote_code, model)
        columns = data.text or ("text", "text_pair")[: len(splits.train.inputs.get(0))]
        columns = ("premise", "hypothesis") if data.name == "multinli" else columns
        own = SentenceSettings.of(source)
        if own.prompt:
            note(f"{source} wants {own.prompt!r} before each text. fairattn adds it; with `pipeline`, do so yourself.")
        model.fairattn_pooling = own.pooling
        length = (
            min(data.max_length, own.max_length or data.max_length)
            if data.max_length == _USUAL_TOKENS
            else data.max_length
        )
        steps = TextPreprocessing(tokenizer, pretrained.longest_text(model, length), columns, own.prompt)
        return with_harmless_padding(steps, model)
    return image_preprocessing(model, source, data.image_size, as_square=data.augment)


def _find_head(model: nn.Module, example: dict[str, torch.Tensor], class_count: int) -> str:
    """The name of the last linear layer that runs. The trial pass also tells debiased layers the image size."""
    device = next(model.parameters()).device
    try:
        with torch.no_grad(), linear_inputs(model, class_count) as ran:
            logits = call(model.eval(), {name: tensor.to(device) for name, tensor in example.items()})
    except (RuntimeError, AssertionError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise FairattnError(
            f"The model does not run on these data: {first_line(error)}. Check model.name and data.image_size."
        ) from error
    if not ran or getattr(logits, "shape", None) != (2, class_count):
        raise FairattnError(
            f"The data have {class_count} classes, and the model does not end in a linear layer with as many outputs. "
            f"Give it a head for {class_count} classes."
        )
    return ran[-1][0]


def _frozen_layers(model: nn.Module, config: ModelConfig) -> int | None:
    anatomy = known_anatomy(model)
    if config.freeze is False:
        return None
    if anatomy is None:
        if config.freeze is not True and config.freeze != "all":
            raise FairattnError(f"The layers of a {type(model).__name__} cannot be counted. Use model.freeze=true.")
        return None
    depth, changes = len(anatomy.layers), config_of(model)
    lowest = min(layer_numbers((changes or config).placement, depth), default=depth)
    count = lowest if config.freeze is True else depth if config.freeze == "all" else config.freeze
    most = lowest if changes else depth
    if count > most:
        raise FairattnError(
            f"model.freeze={config.freeze} is too many: the model has {depth} layers, and debiased ones must train. "
            f"Freeze at most {most}."
        )
    return count


def _freeze(classifier: Classifier, config: ModelConfig) -> None:
    if config.freeze is False:
        return
    if classifier.anatomy is None:
        classifier.requires_grad_(False)
        classifier.head.requires_grad_(True)
    for module in classifier.frozen_modules():
        module.requires_grad_(False)
    if classifier.anatomy and classifier.anatomy.family == "timm":  # its class token and position embeddings
        for parameter in classifier.model.parameters(recurse=False):
            parameter.requires_grad_(False)
