import copy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from transformers import Trainer, TrainerCallback, TrainingArguments

import fairattn
from fairattn.models.classifier import call
from tests import tiny

pytestmark = pytest.mark.filterwarnings("ignore:The alignment term was not added", "ignore:from_pretrained would")
# A Trainer's checkpoint of release a2b48fc, which had no fade, and the logits that it gave.
EARLIER = Path(__file__).parents[1] / "stored" / "checkpoint-1"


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


def assert_gives_the_earlier_logits(model):
    rows = load_file(EARLIER / "rows.safetensors")
    torch.testing.assert_close(model.eval()(rows["input_ids"]).logits, rows["logits"], atol=1e-5, rtol=0)


def test_the_state_of_an_earlier_release_gives_its_logits_also_when_saved_again(tmp_path):
    model = fairattn.debias(tiny.model("bert"))
    model.load_state_dict(load_file(EARLIER / "checkpoint-3" / "model.safetensors"))
    assert_gives_the_earlier_logits(model)
    again = fairattn.debias(tiny.model("bert"))
    again.load_state_dict(model.state_dict())
    assert_gives_the_earlier_logits(again)
    fairattn.save(model, tmp_path / "saved")
    model.save_pretrained(tmp_path / "pretrained")
    for folder in ("saved", "pretrained"):
        assert_gives_the_earlier_logits(fairattn.load(tmp_path / folder))


def test_trainer_resumes_the_checkpoint_of_an_earlier_release_with_the_whole_change(tmp_path):
    checked = []

    class Check(TrainerCallback):
        def on_train_begin(self, args, state, control, model, **kwargs):
            assert_gives_the_earlier_logits(model)
            checked.append(state.global_step)

    rows = [{"input_ids": [2, 5 + n % 20], "labels": n % 3} for n in range(48)]
    args = TrainingArguments(tmp_path, max_steps=4, save_strategy="no", use_cpu=True)
    trainer = Trainer(fairattn.debias(tiny.model("bert")), args, train_dataset=rows, callbacks=[Check()])
    trainer.train(resume_from_checkpoint=str(EARLIER / "checkpoint-3"))
    assert checked == [3]


@pytest.mark.parametrize(
    ("options", "as_stored"),
    [
        ({"normalize": False}, dict),  # which drops the metadata, as safetensors does
        ({"placement": "append"}, dict),
        ({"placement": "append", "normalize": False, "alignment_weight": 0}, dict),
        ({"normalize": False, "alignment_weight": 0}, copy.copy),
    ],
)
def test_a_state_without_a_count_has_the_whole_change(options, as_stored):
    whole = fairattn.debias(tiny.model("timm-vit"), warmup_steps=0, **options).eval()
    model, inputs = fairattn.debias(tiny.model("timm-vit"), **options).eval(), tiny.inputs("timm-vit")
    model.load_state_dict(as_stored(whole.state_dict()))
    torch.testing.assert_close(call(model, inputs), call(whole, inputs), atol=1e-5, rtol=0)


@pytest.mark.parametrize("placement", ["last", "append"])
def test_a_plain_models_weights_leave_the_fade_at_its_start(placement):
    plain, inputs = tiny.model("bert").eval(), tiny.inputs("bert")
    model = fairattn.debias(tiny.model("bert"), placement=placement).eval()
    model.load_state_dict(plain.state_dict(), strict=False)
    torch.testing.assert_close(call(model, inputs), call(plain, inputs), atol=1e-5, rtol=0)
