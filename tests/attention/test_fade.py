import copy

import pytest
import torch
import torch.nn.functional as F
from transformers import Trainer, TrainerCallback, TrainingArguments

import fairattn
from fairattn.models.classifier import call
from tests import tiny

pytestmark = pytest.mark.filterwarnings("ignore:The alignment term was not added", "ignore:from_pretrained would")


@pytest.mark.parametrize("placement", ["last", "append"])
@pytest.mark.parametrize("family", [*tiny.FAMILIES, *tiny.DECODERS])
def test_a_wrapped_model_starts_as_it_was_and_ends_as_the_paper_s(family, placement):
    plain, inputs = tiny.model(family).eval(), tiny.inputs(family)
    model = fairattn.debias(copy.deepcopy(plain), placement=placement)
    torch.testing.assert_close(call(model, inputs), call(plain, inputs), atol=1e-5, rtol=0)
    outcomes = []
    for steps in (2, 0):
        torch.manual_seed(0)
        model = fairattn.debias(copy.deepcopy(plain), placement=placement, warmup_steps=steps).train()
        outcomes.append([(call(model, inputs), fairattn.alignment_loss(model, tiny.labels())) for _ in range(3)])
    faded, at_once = outcomes
    torch.testing.assert_close(faded[1:], at_once[1:], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(faded[0][0], at_once[0][0], atol=1e-6)


def test_the_term_grows_evenly_and_only_training_counts():
    layers = []
    for steps in (4, 0):
        torch.manual_seed(0)
        layers.append(fairattn.DebiasedAttention(8, 2, normalize=False, absolute=False, warmup_steps=steps))
    tokens, shares = torch.randn(6, 5, 8), []
    for _ in range(5):
        terms = [
            (layer.eval()(tokens), layer.train()(tokens), fairattn.alignment_loss(layer, tiny.labels()))
            for layer in layers
        ]
        shares.append(float((terms[0][2] / terms[1][2]).detach()))
    assert shares == pytest.approx([0.25, 0.5, 0.75, 1, 1])


def test_gradient_checkpointing_counts_a_pass_once():
    gradients = []
    for is_on in (False, True):
        torch.manual_seed(0)
        model = fairattn.debias(tiny.model("timm-vit"), warmup_steps=4)
        model.set_grad_checkpointing(is_on)
        for _ in range(2):
            F.cross_entropy(call(model, tiny.inputs("timm-vit")), tiny.labels()).backward()
        gradients.append(model.cls_token.grad)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("placement", ["last", "append"])
def test_a_run_killed_during_the_fade_resumes_and_saves_whole(placement, tmp_path):
    rows = [{"input_ids": [2, 5 + n % 20, 5 + n % 7], "labels": n % 3} for n in range(48)]

    class Kill(TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            if state.global_step == 4:
                raise KeyboardInterrupt

    def trainer(folder, *callbacks):
        torch.manual_seed(0)
        model = fairattn.debias(tiny.model("bert"), placement=placement, warmup_steps=10)
        args = TrainingArguments(tmp_path / folder, num_train_epochs=1, save_steps=3, learning_rate=1e-2, use_cpu=True)
        return Trainer(model, args, train_dataset=rows, callbacks=list(callbacks))

    (whole := trainer("whole")).train()
    with pytest.raises(KeyboardInterrupt):
        trainer("killed", Kill()).train()
    (resumed := trainer("killed")).train(resume_from_checkpoint=True)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    fairattn.save(whole.model, tmp_path / "saved")
    inputs = tiny.inputs("bert")
    torch.testing.assert_close(call(fairattn.load(tmp_path / "saved"), inputs), call(whole.model.eval(), inputs))
