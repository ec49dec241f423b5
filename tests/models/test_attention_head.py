import pytest
import torch
import torch.nn.functional as F

import fairattn
from fairattn.attention.inspection import looking
from fairattn.models.attention_head import can_take_attention_head, with_attention_head
from fairattn.models.classifier import call
from tests import tiny
from tests.models.test_classifier import classifier

WITHOUT_ONE_CLASS_TOKEN = ("timm-deit", "timm-siglip")


@pytest.mark.parametrize("family", [family for family in tiny.FAMILIES if family not in WITHOUT_ONE_CLASS_TOKEN])
def test_the_head_trains_on_cached_tokens_and_is_saved_as_an_ordinary_model(family, tmp_path):
    template, inputs, labels = classifier(family, None, 2).eval(), tiny.inputs(family), tiny.labels()
    template.head_width = None
    before = template(inputs).logits
    cached = {"tokens": template.encode(inputs)} | {name: part for name, part in inputs.items() if "mask" in name}
    assert can_take_attention_head(template)
    model = with_attention_head(template).train()
    assert not can_take_attention_head(model)
    assert model.frozen_fingerprint() == template.frozen_fingerprint()
    optimizer, losses = torch.optim.AdamW([part for part in model.parameters() if part.requires_grad], 1e-2), []
    for _ in range(8):
        losses.append(F.cross_entropy(model(cached).logits, labels))
        optimizer.zero_grad()
        (losses[-1] + fairattn.alignment_loss(model, labels)).backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    assert template(inputs).logits.equal(before)

    fairattn.save(model.model, tmp_path / "saved")
    loaded = fairattn.load(tmp_path / "saved")
    with looking(loaded) as looks:
        torch.testing.assert_close(call(loaded, inputs), model.eval()(cached).logits, atol=1e-5, rtol=0)
    assert looks[0].by_stage.popitem()[1].shape == (6, 6, cached["tokens"].shape[1])


@pytest.mark.parametrize(("family", "frozen"), [("bert", 1), ("bert", None), ("timm-deit", 2), ("timm-siglip", 2)])
def test_a_model_that_trains_layers_or_reads_more_than_a_class_token_takes_none(family, frozen):
    assert not can_take_attention_head(classifier(family, None, frozen))
