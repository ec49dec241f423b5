import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch import nn

from fairattn.models.classifier import call, find_last_layer
from tests import tiny


def head_of(family, model):
    return find_last_layer(model, lambda: call(model.eval(), tiny.inputs(family)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("family", "name"), [("bert", "classifier"), ("gpt2", "score"), ("timm-vit", "head")])
def test_the_logits_are_the_last_layers_in_any_precision(family, name, dtype):
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        head = head_of(family, tiny.model(family))
    assert (head.name, head.gives_the_logits(0)) == (name, True)


@pytest.mark.parametrize(("targets", "is_exact"), [(["query"], True), (["classifier"], False)])
def test_under_peft_only_an_adapter_on_the_head_comes_after_it(targets, is_exact):
    model = get_peft_model(tiny.model("bert"), LoraConfig(target_modules=targets))
    assert head_of("bert", model).gives_the_logits(0.02) == is_exact


def test_two_heads_and_a_change_in_place_are_seen_and_a_convolution_is_no_last_layer():
    assert not head_of("timm-deit", tiny.model("timm-deit")).gives_the_logits(0.02)
    layer, convolution = nn.Linear(4, 3), nn.Conv1d(4, 3, 1)
    assert not find_last_layer(layer, lambda: layer(torch.ones(2, 4)).mul_(2)).gives_the_logits(0.02)
    assert find_last_layer(convolution, lambda: convolution(torch.ones(2, 4, 1))[..., 0]) is None
