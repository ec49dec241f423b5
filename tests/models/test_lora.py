import copy
import json
import shutil
import warnings
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import transformers
from peft import LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file

import fairattn
from fairattn import FairattnError, FairattnWarning, alignment_loss
from fairattn.attention.anatomy import added_modules
from fairattn.experiments.recipes import load_recipe
from fairattn.models.classifier import call
from tests import tiny
from tests.tiny import debias

CLOSE = {"atol": 2e-5, "rtol": 1e-4}
TARGETS = {"bert": ["query", "value"], "llama": "all-linear", "timm-vit": ["qkv"]}


def adapted(model, family="bert", **options):
    head = {"modules_to_save": ["head"]} if family in tiny.TIMM else {"task_type": "SEQ_CLS"}
    return get_peft_model(model, LoraConfig(r=2, target_modules=TARGETS[family], **head | options))


def wrapped(model, order, family="bert", **options):
    if order == "peft first":
        return debias(adapted(model, family), **options)
    return adapted(debias(model, **options), family)


def logits(model, family="bert"):
    inputs = tiny.inputs(family)
    return model(inputs["pixel_values"]) if family in tiny.TIMM else model(**inputs).logits


def train(model, family="bert"):
    optimizer = torch.optim.SGD([weight for weight in model.parameters() if weight.requires_grad], lr=0.05)
    for _ in range(3):
        optimizer.zero_grad()
        (
            F.cross_entropy(logits(model.train(), family), tiny.labels()) + alignment_loss(model, tiny.labels())
        ).backward()
        optimizer.step()
    return model.eval()


def pretrained(folder, classes=3):
    return transformers.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=classes)


@pytest.mark.parametrize("order", ["peft first", "peft last"])
@pytest.mark.parametrize(
    ("family", "placement"), [("bert", "last"), ("bert", "append"), ("llama", "append"), ("timm-vit", "last")]
)
def test_either_order_trains_the_adapter_and_the_new_weights_and_nothing_else(family, placement, order, tmp_path):
    model = wrapped(tiny.model(family), order, family, placement=placement)
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    wanted = logits(train(model, family), family)
    changed = {name for name, weight in model.named_parameters() if not weight.equal(before[name])}
    assert all(any(word in name for word in ("lora_", "fairattn", "modules_to_save")) for name in changed)
    assert {name for name in before if "fairattn" in name and name.endswith("weight")} <= changed
    assert any("lora_B" in name for name in changed)
    assert not any("lora_" in name and "fairattn" in name for name in before)

    fairattn.save(model, tmp_path / "saved")
    assert logits(model, family).equal(wanted)
    for same in (fairattn.load(tmp_path / "saved"), model.merge_and_unload()):
        assert not any("lora_" in name for name in same.state_dict())
        torch.testing.assert_close(call(same, tiny.inputs(family)), wanted, **CLOSE)


def test_the_term_is_in_the_loss_of_a_wrapped_model():
    model = wrapped(tiny.model("bert"), "peft last").train()
    other = copy.deepcopy(model)
    wanted = F.cross_entropy(logits(other), tiny.labels()) + alignment_loss(other, tiny.labels())
    torch.testing.assert_close(model(**tiny.inputs("bert"), labels=tiny.labels()).loss, wanted)


def test_an_adapters_own_folder_warns_and_keeps_the_debiasing(bert_folder, tmp_path):
    model = wrapped(pretrained(bert_folder), "peft last", placement="append")
    model.config.id2label = dict(enumerate("abc"))
    wanted = logits(train(model))
    with pytest.warns(FairattnWarning, match="fairattn.load"):
        model.save_pretrained(tmp_path)
    loaded = fairattn.load(tmp_path)
    by_peft = PeftModel.from_pretrained(debias(pretrained(bert_folder), placement="append"), tmp_path)
    torch.testing.assert_close((logits(loaded), logits(by_peft)), (wanted, wanted), **CLOSE)
    assert loaded.config.id2label == dict(enumerate("abc"))
    assert not any(weight.requires_grad for weight in by_peft.parameters())


def test_a_plain_adapter_opens_unless_weights_that_it_needs_are_nowhere(bert_folder, tmp_path):
    model = adapted(pretrained(bert_folder), init_lora_weights=False).eval()
    model.save_pretrained(tmp_path / "whole")
    torch.testing.assert_close(logits(fairattn.load(tmp_path / "whole")), logits(model), **CLOSE)
    adapted(pretrained(bert_folder), task_type=None).save_pretrained(tmp_path / "headless")
    with pytest.raises(FairattnError, match=r"classifier.*modules_to_save"):
        fairattn.load(tmp_path / "headless")


def test_trainer_resumes_the_new_weights_and_statistics(bert_folder, tmp_path):
    inputs = tiny.inputs("bert", 8)
    rows = [{name: part[n] for name, part in inputs.items()} | {"labels": n % 3} for n in range(8)]

    def run(resume=None):
        torch.manual_seed(0)
        model = wrapped(pretrained(bert_folder), "peft last")
        steps = {"max_steps": 4, "save_steps": 2, "per_device_train_batch_size": 8, "learning_rate": 1e-2}
        arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, disable_tqdm=True, **steps)
        transformers.Trainer(model, arguments, train_dataset=rows).train(resume)
        return model.eval()

    whole = run()
    torch.testing.assert_close(logits(fairattn.load(tmp_path / "checkpoint-4")), logits(whole), **CLOSE)
    resumed = run(str(tmp_path / "checkpoint-2"))
    torch.testing.assert_close(added_modules(resumed).state_dict(), added_modules(whole).state_dict(), **CLOSE)
    torch.testing.assert_close(logits(resumed), logits(whole), **CLOSE)


def test_an_adapter_added_without_a_wrapper_is_refused_with_a_line_that_mends_it(tmp_path):
    model = debias(tiny.model("bert"))
    model.add_adapter(LoraConfig(r=2, modules_to_save=["classifier"]))
    with pytest.raises(FairattnError, match="peft has frozen") as refusal:
        train(model)
    exec(str(refusal.value).split("optimiser: ")[1], {"model": model})
    wanted = logits(train(model))
    fairattn.save(model, tmp_path / "saved")
    torch.testing.assert_close(logits(fairattn.load(tmp_path / "saved")), wanted, **CLOSE)


def test_virtual_tokens_are_refused_in_either_order():
    prompts = PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)
    with pytest.raises(FairattnError, match="virtual tokens"):
        debias(get_peft_model(tiny.model("bert"), prompts))
    with pytest.raises(FairattnError, match="virtual tokens"):
        get_peft_model(debias(tiny.model("bert")), prompts)


@pytest.mark.parametrize(
    ("settings", "layers"),
    [(["model.lora=2"], (0, 1)), (["model.lora.rank=2", "model.debias=true", "model.freeze=true"], (1,))],
)
def test_a_recipe_changes_queries_and_values_by_their_rank(settings, layers, text_recipe, bert_folder, tmp_path):
    record = fairattn.train(tiny.changed(text_recipe, *settings, "train.selection=last"), out=tmp_path / "run").record
    model, before = fairattn.load(tmp_path / "run"), load_file(bert_folder / "model.safetensors")
    changes = {name: model.bert.state_dict()[name] - weight for name, weight in before.items() if "pooler" not in name}
    ranks = {name: int(torch.linalg.matrix_rank(change, atol=1e-6)) for name, change in changes.items() if change.any()}
    assert ranks == {
        f"encoder.layer.{n}.attention.self.{part}.weight": 2 for n in layers for part in ("query", "value")
    }
    assert record["model"]["forward"]["thop_macs"] > 0
    assert record["model"]["trained_parameters"] < record["model"]["parameters"]


def test_a_run_with_lora_resumes_to_the_same_weights(text_recipe, tmp_path):
    folder = tiny.save_decoder(tmp_path / "decoder")
    recipe = tiny.changed(text_recipe, f"model.name={folder}", "model.lora=true", "model.debias=true")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="peft")
        fairattn.train(recipe, out=tmp_path / "whole")
    with tiny.stopping_at("train", 2):
        fairattn.train(recipe, out=tmp_path / "resumed")
    fairattn.train(recipe, out=tmp_path / "resumed")
    tiny.assert_same_weights(tmp_path / "whole", tmp_path / "resumed")


def test_the_trainer_takes_a_wrapped_model(text_recipe, bert_folder, tmp_path):
    given = adapted(pretrained(bert_folder, 2))
    record = fairattn.train(text_recipe, model=given, out=tmp_path / "run").record
    assert record["model"]["trained_parameters"] == given.get_nb_trainable_parameters()[0]
    assert type(fairattn.load(tmp_path / "run")) is transformers.BertForSequenceClassification


@pytest.mark.parametrize(
    ("setting", "message"),
    [("model.freeze=all", "Lower model.freeze"), ("model.lora.modules=[quary]", "named 'quary'.*'query'")],
)
def test_lora_with_nothing_to_adapt_is_refused(setting, message, text_recipe, tmp_path):
    with pytest.raises(FairattnError, match=message):
        fairattn.train(tiny.changed(text_recipe, "model.lora.rank=2", setting), out=tmp_path / "run")


@pytest.mark.parametrize(("given", "rank"), [("true", 8), ("4", 4), ("false", None), ("0", None), ("{rank: 3}", 3)])
def test_the_key_is_a_switch_a_rank_or_a_section(given, rank):
    assert getattr(load_recipe("digits/erm", [f"model.lora={given}"]).model.lora, "rank", None) == rank


def test_the_stored_adapter_gives_the_logits_it_gave_and_a_newer_format_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored" / "adapter-1", tmp_path / "copy"))
    stored = load_file("logits.safetensors")
    wanted = stored.pop("logits")
    torch.testing.assert_close(call(fairattn.load("adapter"), stored), wanted, **CLOSE)
    file = Path("adapter/fairattn_adapter.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(FairattnError, match="has format 99"):
        fairattn.load("adapter")
