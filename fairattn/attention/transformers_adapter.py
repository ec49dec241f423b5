"""Debiased attention in Hugging Face models: the attention function, the loss term and saving."""

import copy
import inspect
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AttentionInterface

from fairattn.attention.anatomy import save_added_weights
from fairattn.attention.config import DebiasConfig
from fairattn.attention.debiaser import alignment_loss
from fairattn.attention.decoders import free_of_padding, reads_last_token
from fairattn.errors import FairattnError, warn

NAME = "fairattn"
FORMAT = 1


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    **kwargs: Any,
) -> tuple[Tensor, Tensor | None]:
    if not hasattr(module, "fairattn"):
        raise FairattnError(f'Do not set attn_implementation="{NAME}". Call fairattn.debias(model) instead.')
    module.fairattn_ran = True
    if (groups := query.shape[1] // key.shape[1]) > 1:  # several query heads share a key head
        key, value = key.repeat_interleave(groups, 1), value.repeat_interleave(groups, 1)
    if attention_mask is None and module.fairattn.layout.class_token_last:  # without padding the mask is implied
        attention_mask = torch.ones(1, 1, key.shape[2], key.shape[2], dtype=torch.bool, device=key.device).tril()
    need_weights = kwargs.get("output_attentions") or module.fairattn_model_config.output_attentions
    output, weights = module.fairattn(
        query, key, value, attention_mask, dropout=dropout, scale=scaling, need_weights=need_weights
    )
    return output.transpose(1, 2).contiguous(), weights


AttentionInterface.register(NAME, _attend)


def switch_attention(attention: Any) -> None:
    """Send one layer through `_attend`. The model keeps its own setting, which decides the form of the masks."""
    attention.fairattn_model_config = attention.config
    attention.config = copy.deepcopy(attention.config)
    attention.config._attn_implementation = NAME
    attention.fairattn_ran = False
    attention.register_forward_hook(_check_that_it_ran)


def _check_that_it_ran(attention: Any, args: Any, output: Any) -> None:
    if not attention.fairattn_ran:
        raise FairattnError(
            f"{type(attention).__name__} ran without debiased attention: its config or its forward was replaced "
            "after fairattn.debias. Make such changes first, and debias last."
        )
    attention.fairattn_ran = False


def check_masks_are_readable(model: Any, args: Any = ()) -> None:
    implementation = model.config._attn_implementation
    if implementation not in ("sdpa", "eager", None):
        raise FairattnError(
            f"With attn_implementation={implementation!r} the padding mask does not reach debiased attention. "
            'Load the model with attn_implementation="sdpa" or "eager".'
        )


def skip_checkpointing(layer: Any, args: Any) -> None:
    # Reentrant checkpointing would cut the alignment term's gradient, and it may be switched on at any time.
    layer.gradient_checkpointing = False


def connect(model: Any, config: DebiasConfig) -> None:
    """Mark the model's config, add the alignment term to its loss, and make saving keep the debiasing."""
    model.config.fairattn = {"format": FORMAT, **config.model_dump(mode="json")}
    model.base_model.register_forward_pre_hook(check_masks_are_readable)
    if reads_last_token(model):
        model.register_forward_pre_hook(_ignore_padding, with_kwargs=True)
    if config.alignment_weight > 0:
        model.register_forward_hook(_add_alignment, with_kwargs=True)
    for part in {model, model.base_model}:
        part.save_pretrained = partial(_save_pretrained, part)


def _ignore_padding(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[()], dict[str, Any]]:
    named = dict(zip(inspect.signature(model.forward).parameters, args, strict=False))
    return (), free_of_padding(named | kwargs, model.config.pad_token_id)


def _add_alignment(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
    if not model.training:
        return None
    labels = kwargs.get("labels")
    if labels is None and len(args) > 1:
        labels = dict(zip(inspect.signature(model.forward).parameters, args, strict=False)).get("labels")
    if labels is None:
        return None
    loss, logits = output[0], output[1]
    term = alignment_loss(model, labels)
    if (items := kwargs.get("num_items_in_batch")) is not None:
        # Under gradient accumulation some heads divide by the whole step's size. The term follows the head.
        share = (labels >= 0).sum() / items
        mean = F.cross_entropy(logits.detach().float(), labels.reshape(-1))
        term = term * torch.where((loss - share * mean).abs() < (loss - mean).abs(), share, 1.0)
    if isinstance(output, tuple):
        return (loss + term, *output[1:])
    output["loss"] = loss + term
    return output


def _save_pretrained(model: Any, save_directory: str | Path, is_main_process: bool = True, **kwargs: Any) -> None:
    warn("from_pretrained would open this folder without the debiasing. Open it with fairattn.load(folder).")
    if is_main_process:  # first, so that push_to_hub=True uploads it
        save_added_weights(model, Path(save_directory))
    # Trainer resumes with load_state_dict, which knows only the names that the model has in memory.
    kwargs.setdefault("save_original_format", False)
    type(model).save_pretrained(model, save_directory, is_main_process, **kwargs)
