import copy
import pickle

import pytest
import timm
import torch
import torch.nn.functional as F
import transformers

import fairattn
from fairattn import FairattnError, FairattnWarning, alignment_loss
from fairattn.attention.debiaser import debiasers
from fairattn.models.classifier import call
from tests import tiny
from tests.attention import dense
from tests.tiny import debias

pytestmark = pytest.mark.filterwarnings("ignore:The alignment term was not added", "ignore:Batches keep")
PLACEMENTS = ["last", "append", [0, 1]]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_with_both_steps_off_the_model_is_unchanged(family):
    model, inputs = tiny.model(family).eval(), tiny.inputs(family)
    before = call(model, inputs)
    assert debias(model, placement=[0, 1], normalize=False, absolute=False) is model
    torch.testing.assert_close(call(model, inputs), before, atol=1e-5, rtol=0)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_it_trains_and_then_predicts_each_example_on_its_own(family, placement):
    plain, inputs = tiny.model(family), tiny.inputs(family)
    model = debias(copy.deepcopy(plain), placement=placement)
    (F.cross_entropy(call(model, inputs), tiny.labels()) + alignment_loss(model, tiny.labels())).backward()
    added = [p for name, p in model.named_parameters() if "fairattn" in name and name.endswith("weight")]
    assert added
    assert all(parameter.grad.any() for parameter in added)
    assert all(debiaser.key_norm.mean.any() for debiaser in debiasers(model))

    together = call(model.eval(), inputs)
    assert not torch.allclose(together, call(plain.eval(), inputs), atol=1e-6)
    for row in range(len(together)):
        length = int(inputs["attention_mask"][row].sum()) if "attention_mask" in inputs else None
        alone = {name: tensor[row : row + 1, :length] for name, tensor in inputs.items()}
        torch.testing.assert_close(call(model, alone)[0], together[row], atol=1e-5, rtol=0)
    assert call(pickle.loads(pickle.dumps(copy.deepcopy(model))), inputs).equal(together)


@pytest.mark.parametrize("placement", ["last", "append"])
@pytest.mark.parametrize("implementation", ["sdpa", "eager"])
@pytest.mark.parametrize("family", tiny.TEXT)
def test_padding_changes_nothing_in_training(family, implementation, placement):
    model = tiny.model(family)
    model.set_attn_implementation(implementation)
    debias(model, placement=placement, top_k=4)
    inputs = tiny.inputs(family)
    longer = {
        "input_ids": F.pad(inputs["input_ids"], (0, 5), value=7),
        "attention_mask": F.pad(inputs["attention_mask"], (0, 5)),
    }
    short, long = (model(**batch, labels=tiny.labels()) for batch in (inputs, longer))
    torch.testing.assert_close((short.logits, short.loss), (long.logits, long.loss), atol=1e-5, rtol=1e-5)


def test_berts_layer_equals_the_dense_definition():
    model, inputs, seen = debias(tiny.model("bert")), tiny.inputs("bert"), []
    layer = model.bert.encoder.layer[-1].attention.self
    layer.register_forward_hook(lambda _, args, output: seen.extend([args[0], output[0]]))
    output = model(**inputs, labels=tiny.labels())
    (x, attended), real = seen, inputs["attention_mask"].bool()
    wanted, weights = dense.attention(layer.query(x), layer.key(x), layer.value(x), 2, real, per_position=False)
    term = dense.alignment(weights, layer.value(x), real, layer.fairattn.alignment.project, tiny.labels())
    torch.testing.assert_close(attended[real], wanted[real], atol=1e-5, rtol=0)
    torch.testing.assert_close(output.loss, F.cross_entropy(output.logits, tiny.labels()) + term)
    torch.testing.assert_close(model(**inputs, output_attentions=True).attentions[-1], weights)
    evaluated = model.eval()(**inputs, labels=tiny.labels())
    torch.testing.assert_close(evaluated.loss, F.cross_entropy(evaluated.logits, tiny.labels()))


def test_timms_layer_equals_the_dense_definition_and_skips_registers():
    model, seen = debias(tiny.model("timm-dinov2"), top_k=6), []
    layer = model.blocks[-1].attn
    layer.register_forward_hook(lambda _, args, output: seen.extend([args[0], output]))
    model(tiny.inputs("vit")["pixel_values"])
    (q, k, v), real = layer.qkv(seen[0]).chunk(3, -1), torch.ones(6, 21, dtype=torch.bool)
    wanted, weights = dense.attention(q, k, v, 2, real, per_position=True)
    torch.testing.assert_close(seen[1], layer.proj(wanted), atol=1e-5, rtol=0)
    term = dense.alignment(weights, v, real, layer.fairattn.alignment.project, tiny.labels(), 6, registers=range(1, 5))
    torch.testing.assert_close(alignment_loss(model, tiny.labels()), term)


@pytest.mark.parametrize("family", ["vit", "bert"])
def test_the_term_is_scaled_like_the_heads_loss_under_accumulation(family):
    model, inputs = debias(tiny.model(family)), tiny.inputs(family) | {"labels": tiny.labels()}
    plain = tiny.model(family)
    ratio = plain(**inputs, num_items_in_batch=torch.tensor(24)).loss / plain(**inputs).loss
    torch.testing.assert_close(model(**inputs, num_items_in_batch=torch.tensor(24)).loss, ratio * model(**inputs).loss)
    torch.testing.assert_close(model(**inputs, return_dict=False)[0], model(**inputs).loss)


@pytest.mark.parametrize(("family", "options"), [("timm-vit", {"dynamic_img_size": True}), ("dinov2", {})])
def test_another_image_size_works(family, options):
    model = debias(tiny.model(family, **options))
    call(model, tiny.inputs(family))
    assert call(model.eval(), {"pixel_values": torch.randn(2, 3, 24, 32)}).isfinite().all()
    assert debiasers(model)[0].key_norm.running_statistics()[0].shape == (1 + 6 * 8, 16)


@pytest.mark.parametrize("batch", [6, 3])
@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize(("family", "reentrant"), [("timm-vit", False), ("bert", False), ("bert", True)])
def test_checkpointing_changes_neither_statistics_nor_gradients(family, reentrant, placement, batch):
    plain = debias(tiny.model(family), placement=placement)
    saving, labels = copy.deepcopy(plain), torch.tensor([0, 0, 1, 1, 2, 0])[:batch]
    if family == "bert":
        saving.activation_checkpointing_enable({"use_reentrant": reentrant})
    else:
        saving.set_grad_checkpointing()
    for model in (plain, saving):
        (F.cross_entropy(call(model, tiny.inputs(family, batch)), labels) + alignment_loss(model, labels)).backward()
    torch.testing.assert_close(saving.state_dict(), plain.state_dict())
    torch.testing.assert_close([p.grad for p in saving.parameters()], [p.grad for p in plain.parameters()])


def test_a_pass_without_gradients_is_not_scored_silently():
    model = debias(tiny.model("timm-vit"))
    with torch.no_grad():  # as timm's reentrant checkpointing runs it
        call(model, tiny.inputs("vit"))
    with pytest.raises(FairattnError, match="use_reentrant=False"):
        alignment_loss(model, tiny.labels())


@pytest.mark.parametrize(
    "make",
    [
        lambda: tiny.model("albert", embedding_size=8),
        lambda: tiny.model("mpnet"),
        lambda: tiny.model("bert", is_decoder=True),
        lambda: timm.create_model("test_resnet"),
        lambda: timm.create_model("beit_base_patch16_224", depth=1, embed_dim=24),
        lambda: timm.create_model("eva02_tiny_patch14_224", depth=1),
        lambda: torch.nn.Linear(2, 2),
    ],
)
def test_an_unsupported_model_is_named_and_left_alone(make):
    model = make()
    keys = list(model.state_dict())
    with pytest.raises(FairattnError, match=f"{type(model).__name__}.*DebiasedAttention"):
        debias(model)
    assert list(model.state_dict()) == keys


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"placement": [2]}, "2 layers"),
        ({"placement": [1, -1]}, "different layers"),
        ({"placement": "first"}, "append"),
        ({"top_k": 0}, "top_k"),
        ({"placement": "append", "block_heads": 5}, "divisor"),
    ],
)
def test_bad_options_are_named(options, message):
    model = tiny.model("bert")
    with pytest.raises(FairattnError, match=message):
        debias(model, **options)
    assert not debiasers(model)


def test_no_later_change_undoes_the_debiasing_silently():
    model = debias(tiny.model("bert"))
    with pytest.raises(FairattnError, match="already debiased"):
        debias(model)
    model.bert.encoder.layer[-1].attention.self.config = model.config
    with pytest.raises(FairattnError, match="ran without debiased attention"):
        model(**tiny.inputs("bert"))
    model.config._attn_implementation = "fairattn"
    with pytest.raises(FairattnError, match="padding mask"):
        model(**tiny.inputs("bert"))


def make_trainer(family, folder, **arguments):
    torch.manual_seed(0)
    inputs = tiny.inputs(family, 8) | {"labels": tiny.labels(8)}
    rows = [{name: tensor[row] for name, tensor in inputs.items()} for row in range(8)]
    settings = {"per_device_train_batch_size": 8, "max_steps": 4, "save_steps": 2, "use_cpu": True, "report_to": []}
    settings = transformers.TrainingArguments(folder, learning_rate=1e-2, disable_tqdm=True, **settings, **arguments)
    return transformers.Trainer(debias(tiny.model(family)), settings, train_dataset=rows)


@pytest.mark.parametrize("family", ["bert", "vit"])
def test_an_unchanged_trainer_script_trains_saves_and_resumes(family, tmp_path):
    trainer = make_trainer(family, tmp_path)
    head = debiasers(trainer.model)[0].alignment.project[0].weight
    before = head.clone()
    with pytest.warns(FairattnWarning, match="from_pretrained would"):
        trainer.train()
        resumed = make_trainer(family, tmp_path / "again")
        resumed.train(resume_from_checkpoint=str(tmp_path / "checkpoint-2"))
    assert not head.equal(before)
    torch.testing.assert_close(resumed.model.state_dict(), trainer.model.state_dict(), atol=1e-4, rtol=0)
    loaded = fairattn.load(tmp_path / "checkpoint-4")
    assert call(loaded, tiny.inputs(family)).equal(call(trainer.model.eval(), tiny.inputs(family)))


def test_trainer_withholding_labels_is_noticed(tmp_path):
    with pytest.warns(FairattnWarning, match="label smoothing"):
        make_trainer("bert", tmp_path, label_smoothing_factor=0.1, save_strategy="no").train()


def test_a_copy_made_by_data_parallel_is_refused():
    model = tiny.debias(tiny.model("bert", 2))
    layers = model.bert.encoder.layer
    layers[0] = layers[0]._replicate_for_data_parallel()
    with pytest.raises(FairattnError, match="accelerate launch"):
        model(torch.ones(2, 5, dtype=torch.long))
