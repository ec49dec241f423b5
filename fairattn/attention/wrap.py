"""`debias`: change a timm or Hugging Face model in place."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, TypeVar

from torch import Tensor, nn

from fairattn.attention import peft_adapter
from fairattn.attention.anatomy import Anatomy, anatomy_of, is_peft_model, without_peft
from fairattn.attention.config import DebiasConfig, Statistics
from fairattn.attention.debiaser import Debiaser, debiasers, real_tokens
from fairattn.attention.decoders import reads_last_token
from fairattn.attention.module import EncoderBlock
from fairattn.errors import FairattnError

Model = TypeVar("Model", bound=nn.Module)


def debias(
    model: Model,
    *,
    placement: Literal["last", "append"] | Sequence[int] = "last",
    top_k: int = 2,
    normalize: bool = True,
    statistics: Statistics = "position",
    absolute: bool = True,
    alignment_weight: float = 1.0,
    temperature: float = 0.07,
    queue_size: int = 0,
    block_heads: int | None = None,
    block_head_size: int | None = None,
    block_mlp_ratio: float = 4.0,
    warmup_steps: int = 1000,
) -> Model:
    """Give the model debiased attention and return it. Create the optimiser afterwards: this adds parameters.

    A changed layer standardises each channel of its queries and keys, and takes the absolute value::

        q' = |(q - mean) / sqrt(variance + 1e-5)|, and k' likewise
        output = softmax(q' k'^T / sqrt(d)) v

    Training uses the batch's statistics, and evaluation running ones. `alignment_loss` is the method's second step.

    Parameters
    ----------
    model : torch.nn.Module
        A timm or Hugging Face model, which may have a peft adapter or get one later. It is changed in place.
    placement : "last", "append" or list of int
        "last" changes the last layer, and a list changes those layers, of which the last listed feeds the alignment.
        "append" puts a new block before the head.
    top_k : int
        How many of the most attended tokens have their values aligned.
    normalize : bool
        Standardise queries and keys.
    statistics : "position" or "shared"
        For pictures: a mean and variance for each patch's position, or one for all patches, as text has for words.
    absolute : bool
        Take the absolute value of queries and keys.
    alignment_weight : float
        The weight of the contrastive term. 0 removes it.
    temperature : float
        Of the contrastive term.
    queue_size : int
        Past embeddings that give small batches more pairs to contrast.
    block_heads : int, optional
        Heads of an appended block. By default, as many as the model's layers have.
    block_head_size : int, optional
        The width of each of those heads. By default they divide the model's width.
    block_mlp_ratio : float
        The width of an appended block's MLP, as a multiple of the model's. 0 leaves it out.
    warmup_steps : int
        The training batches over which the change fades in, from the model's own outputs. 0 gives the paper's form.

    References
    ----------
    Lu, Wang and Wang, "Debiasing Attention Mechanism in Transformer without Demographics", ICLR 2024.

    Examples
    --------
    >>> import timm, torch, fairattn
    >>> model = timm.create_model("vit_tiny_patch16_224", img_size=32, depth=1, num_classes=2)
    >>> model = fairattn.debias(model, statistics="shared")
    >>> model(torch.randn(8, 3, 32, 32)).shape
    torch.Size([8, 2])
    """
    return apply_config(model, DebiasConfig.of_arguments(locals()))


def apply_config(model: Model, config: DebiasConfig) -> Model:
    wrapper: Any = model if is_peft_model(model) else None
    if wrapper is not None and wrapper.active_peft_config.is_prompt_learning:
        raise FairattnError(peft_adapter.NO_PROMPTS)
    _change(without_peft(model), config)
    peft_adapter.watch_for_peft()
    if wrapper is not None:
        peft_adapter.connect(wrapper, without_peft(model))
    return model


def _change(model: nn.Module, config: DebiasConfig) -> None:
    # Every check comes before the first change, so a refused model is left as it was.
    anatomy = anatomy_of(model)
    if anatomy.is_decoder and not reads_last_token(model):
        raise FairattnError(
            f"Cannot debias {type(model).__name__}: statistics over all tokens would let a decoder see later ones, "
            "which is sound only where it classifies whole texts. Load it with AutoModelForSequenceClassification."
        )
    if debiasers(model):
        raise FairattnError(
            f"This {type(model).__name__} is already debiased. To change options, start from a fresh one."
        )
    if anatomy.family == "timm":
        if config.normalize and not isinstance(anatomy.encoder.patch_drop, nn.Identity):
            raise FairattnError(
                "Patch dropout moves patches away from their positions' statistics. Use patch_drop_rate=0."
            )
        from fairattn.attention.timm_adapter import switch_attention
    else:
        from fairattn.attention import transformers_adapter
        from fairattn.attention.transformers_adapter import switch_attention

        transformers_adapter.check_masks_are_readable(model)
    numbers = layer_numbers(config.placement, len(anatomy.layers))

    if config.placement == "append":
        _append_block(anatomy, config)
    for number in numbers:
        attention = anatomy.attentions[number]
        width = anatomy.heads * getattr(attention, "head_dim", anatomy.width // anatomy.heads)
        attention.fairattn = _like(attention, Debiaser(width, anatomy.layout, config, aligns=number == numbers[-1]))
        switch_attention(attention)
    if anatomy.patch_projection is not None:
        anatomy.patch_projection.register_forward_hook(partial(_report_grid, debiasers(model)))
    if anatomy.family != "timm":
        transformers_adapter.connect(model, config)
        for number in numbers:
            anatomy.layers[number].register_forward_pre_hook(transformers_adapter.skip_checkpointing)
    anatomy.layers[0].register_forward_pre_hook(_refuse_data_parallel)
    anatomy.layers[-1].register_forward_pre_hook(partial(peft_adapter.refuse_frozen, model))
    anatomy.encoder.fairattn_config = config


def _refuse_data_parallel(layer: nn.Module, args: Any) -> None:
    if getattr(layer, "_is_replica", False):
        raise FairattnError(
            "Debiased attention cannot run under nn.DataParallel, which Trainer uses on several GPUs: the copies' "
            "statistics would be lost. Start the script with `accelerate launch`, or set CUDA_VISIBLE_DEVICES=0."
        )


def layer_numbers(placement: str | Sequence[int], depth: int) -> list[int]:
    """The layers that change in place, counted from 0."""
    if isinstance(placement, str):
        return [] if placement == "append" else [depth - 1]
    numbers = [number % depth for number in placement if -depth <= number < depth]
    if not placement or len(set(numbers)) != len(placement):
        raise FairattnError(
            f"placement={list(placement)} does not fit a model of {depth} layers. "
            f"List different layers from 0 to {depth - 1}, or from the end with negative numbers."
        )
    return numbers


def _like(neighbour: nn.Module, module: Model) -> Model:
    weight = next(parameter for parameter in neighbour.parameters() if parameter.is_floating_point())
    return module.to(weight.device, weight.dtype).train(neighbour.training)


def layer_mask(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor | None:
    """The attention mask among an encoder layer's arguments."""
    given = next((value for value in args[1:3] if isinstance(value, Tensor)), None)  # GPT-2's follows its cache
    return kwargs.get("attention_mask", kwargs.get("attn_mask", given))


class AppendedBlock(nn.Module):
    """Runs a block on the encoder's output, with the padding that the encoder's last layer saw."""

    def __init__(self, block: EncoderBlock) -> None:
        super().__init__()
        self.block = block
        self._mask: Tensor | None = None

    def note_mask(self, layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        mask = layer_mask(args, kwargs)
        self._mask = mask[(None,) * (4 - mask.ndim)] if "attn_mask" in kwargs and mask is not None else mask

    def extend(self, encoder_exit: nn.Module, args: Any, output: Any) -> Any:
        tokens = output if isinstance(output, Tensor) else output.last_hidden_state
        mask, self._mask = self._mask, None
        extended = self.block(tokens, real_tokens(mask, tokens.shape[0]))
        if isinstance(output, Tensor):
            return extended
        output["last_hidden_state"] = extended
        return output


def _append_block(anatomy: Anatomy, config: DebiasConfig) -> None:
    block = EncoderBlock(anatomy.width, config.block_heads or anatomy.heads, anatomy.layout, config)
    appended = anatomy.encoder.fairattn_appended = _like(anatomy.layers[-1], AppendedBlock(block))
    anatomy.layers[-1].register_forward_pre_hook(appended.note_mask, with_kwargs=True)
    anatomy.exit.register_forward_hook(appended.extend)


def _report_grid(listeners: list[Debiaser], projection: nn.Module, args: Any, patches: Tensor) -> None:
    """Tells the debiased layers how many rows and columns of patches the current images have."""
    for debiaser in listeners:
        debiaser.expect_grid((int(patches.shape[-2]), int(patches.shape[-1])))
