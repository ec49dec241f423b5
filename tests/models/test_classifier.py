import copy

import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torchvision import transforms

from fairattn import alignment_loss
from fairattn.cost.flops import flop_counter
from fairattn.models.build import _freeze, _head_name
from fairattn.models.classifier import Classifier, call
from fairattn.models.config import ModelConfig
from fairattn.models.preprocessing import ImagePreprocessing
from tests import tiny
from tests.attention.dense import gradients
from tests.tiny import debias

pytestmark = pytest.mark.filterwarnings("ignore:The alignment term was not added")


def classifier(family, placement, frozen):
    model = tiny.model(family)
    model = debias(model, placement=placement) if placement else model
    made = Classifier(model, _head_name(model, tiny.inputs(family, 2), 3), frozen_layers=frozen)
    if family == "dinov2":
        made.head_width = 16
        made.head.weight.data[:, 16:] = 0
    _freeze(made, ModelConfig(freeze=frozen is not None))
    return made.train()


@pytest.mark.parametrize(
    ("placement", "frozen"), [("last", None), ("last", 1), ("append", 2), ("append", 0), (None, 1), (None, 2)]
)
@pytest.mark.parametrize("family", [*tiny.FAMILIES, "gpt2", "qwen3"])
def test_cut_and_shortcut_equal_the_librarys_own_forward_pass(family, placement, frozen):
    fast, inputs, labels = classifier(family, placement, frozen), tiny.inputs(family), tiny.labels()
    plain = copy.deepcopy(fast.model)
    cached = (
        inputs if frozen is None else {"tokens": fast.encode(inputs)} | {k: v for k, v in inputs.items() if "mask" in k}
    )
    found = []
    for model, logits in ((fast.model, fast(cached).logits), (plain, call(plain, inputs))):
        loss = F.cross_entropy(logits, labels) + (alignment_loss(model, labels) if placement else 0)
        parts = list(gradients(loss, model))
        # DINOv2's head also has weights for the mean patch, which the trainer holds at 0.
        found.append((logits, loss, [part[:, :16] if part.shape == (3, 32) else part for part in parts]))
    torch.testing.assert_close(found[0], found[1], atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(fast.eval()(cached).logits, call(fast.model, inputs), atol=1e-5, rtol=0)


@pytest.mark.parametrize("placement", ["last", "append"])
@pytest.mark.parametrize("family", ["timm-vit", "vit", "dinov2", "bert", "distilbert"])
def test_the_shortcut_is_taken(family, placement):
    model, counts = classifier(family, placement, 1 if placement == "last" else 2), []
    inputs = {"tokens": model.encode(tiny.inputs(family))}
    for model.class_token_only in (True, False):
        with flop_counter() as counter:
            model(inputs)
        counts.append(counter.get_total_flops())
    assert counts[0] < counts[1] / 2


@pytest.mark.parametrize("size", [(178, 218), (300, 120), (40, 40)])
def test_pictures_are_prepared_as_torchvision_does(size):
    image = Image.fromarray(torch.randint(0, 256, (*size[::-1], 3), dtype=torch.uint8).numpy())
    mean, std = (0.4, 0.5, 0.6), (0.2, 0.3, 0.4)
    steps = [
        transforms.Resize(98, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(98),
        transforms.ToTensor(),
    ]
    wanted = transforms.Compose([*steps, transforms.Normalize(mean, std)])(image)
    found = ImagePreprocessing(98, mean, std)([image])["pixel_values"][0]
    torch.testing.assert_close(found, wanted, atol=2.1 / 255 / 0.2, rtol=0)
    assert (found - wanted).abs().mean() < 1e-3
