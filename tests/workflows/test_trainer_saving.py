"""What FairTrainer says, saves and uploads is about the model that ships."""

import re
from types import SimpleNamespace
from unittest import mock

import numpy as np
import peft
import pytest
import torch
import torch.nn.functional as F
import transformers
from huggingface_hub import HfApi
from safetensors.torch import load_file

import fairattn
from tests import tiny
from tests.workflows.test_trainer_subclasses import made, points, reviews, sigmoids, with_loss
from tests.workflows.trainer_script import pictures, trainer


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr("transformers.modelcard.is_offline_mode", lambda: True)  # a card looks up its base's licence


def test_the_cost_in_accuracy_is_said_and_the_upload_is_the_saved_model_with_its_own_figures(tmp_path, capsys):
    def with_few_positives(count, seed):
        return [row | {"labels": row["labels"] * (n % 4 == 0)} for n, row in enumerate(pictures(count, 0.9, seed))]

    def accuracy(model):
        with torch.no_grad():
            logits = model.eval()(torch.stack([row["pixel_values"] for row in held_out])).logits
        return float((logits.argmax(1).numpy() == [row["labels"] for row in held_out]).mean())

    held_out = with_few_positives(600, 1)
    settings = {"eval_strategy": "epoch", "learning_rate": 1e-2}
    options = {"train_dataset": with_few_positives(600, 0), "eval_dataset": held_out, "test_dataset": None}
    options["compute_metrics"] = lambda p: {"accuracy": (p.predictions.argmax(1) == p.label_ids).mean()}
    (fair := trainer(tmp_path, settings=settings, sensitive=None, **options)).train()
    fair.hub_model_id = "nobody/model"  # so that no repository is created
    with mock.patch.object(HfApi, "upload_folder", return_value=SimpleNamespace()) as upload:
        fair.push_to_hub()
    assert upload.call_args.kwargs["folder_path"] == str(tmp_path)

    opened = transformers.AutoModelForImageClassification.from_pretrained
    before, after = accuracy(opened(next(tmp_path.glob("checkpoint-*")))), accuracy(opened(tmp_path))
    card, said = (tmp_path / "README.md").read_text(), f"from {before:.1%} as trained to {after:.1%}"
    assert after < before - 0.02
    assert float(re.search(r"- Accuracy: (\S+)", card)[1]) == pytest.approx(after, abs=1e-4)
    assert [said in text for text in (card, fair.verdict["text"], capsys.readouterr().err)] == [True] * 3
    assert "train_loss" in fair.state.log_history[-1]  # where scripts look for it
    fair.model.save_pretrained(tmp_path / "usual")
    assert load_file(tmp_path / "model.safetensors").keys() == load_file(tmp_path / "usual/model.safetensors").keys()


@pytest.mark.parametrize("has_adapter", [False, True])
def test_several_labels_are_saved_as_such_though_the_model_never_saw_them(has_adapter, bert_folder, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert_folder)

    def rows(*given):
        return [row | {"labels": [row["labels"], int(row["side"] == "north")]} for row in reviews(tokenizer, *given)]

    def model():
        tiny.model("bert", 2).save_pretrained(tmp_path / "base")
        plain = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "base")
        return peft.get_peft_model(plain, peft.LoraConfig(task_type="SEQ_CLS")) if has_adapter else plain

    (fair := made(tmp_path / "out", with_loss(sigmoids), rows=rows, model=model, processing_class=tokenizer)).train()
    fair.save_model()
    texts = ["so good north", "the plot was poor south"]
    with torch.no_grad():
        wanted = fair.model.eval()(**tokenizer(texts, padding=True, return_tensors="pt")).logits.sigmoid()
    np.testing.assert_allclose(fairattn.predict(tmp_path / "out", texts).filter(like="probability"), wanted, atol=1e-4)


def test_one_hot_rows_under_a_softmax_are_not_saved_as_labels_though_the_model_took_them_so(bert_folder, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert_folder)

    class Softmax:
        def compute_loss(self, model, inputs, return_outputs=False, **_):
            outputs = model(**inputs)
            loss = F.cross_entropy(outputs.logits, inputs["labels"])
            return (loss, outputs) if return_outputs else loss

    def rows(*given):
        return [row | {"labels": np.eye(2)[row["labels"]].tolist()} for row in reviews(tokenizer, *given)]

    (
        fair := made(tmp_path, Softmax, rows=rows, model=lambda: tiny.model("bert", 2), processing_class=tokenizer)
    ).train()
    fair.evaluate()
    fair.save_model()
    assert ("labels" in fair.record, transformers.AutoConfig.from_pretrained(tmp_path).problem_type) == (False, None)


def test_the_rate_is_that_of_the_named_class(tmp_path):
    model = tiny.model("vit", 2, image_size=8, num_hidden_layers=1, id2label={0: "ill", 1: "well"})
    with pytest.raises(fairattn.FairattnError, match="positive"):
        trainer(tmp_path, model=model, operating_point="recall=0.98").train()
    (fair := trainer(tmp_path, model=model, operating_point="recall=0.98", positive="ill")).train()
    logits, labels, _ = fair.predict(fair.eval_dataset)
    assert (logits.argmax(1)[labels == 0] == 0).mean() == pytest.approx(0.98, abs=0.011)


def test_several_labels_without_test_rows_are_saved_and_an_untrained_model_takes_those_documents_away(tmp_path):
    def rows(*given):
        return [row | {"labels": [row["labels"], int(row["side"] == "a")]} for row in points(*given)]

    options = {"rows": rows, "test_dataset": None, "sensitive": None, "settings": {"learning_rate": 0.05}}
    (fair := made(tmp_path, with_loss(sigmoids), **options)).train()
    fair.save_model()
    card, documents = tmp_path / "README.md", ("result.json", "report.html", "fairattn_run.json")
    assert "for each label that the correction changed" in card.read_text()
    assert all((tmp_path / name).is_file() for name in documents)
    assert "learning_rate: 0.05" in (tmp_path / "report.html").read_text()
    card.write_text(card.read_text() + "My own words.")
    made(tmp_path, with_loss(sigmoids), **options).save_model()
    assert not any((tmp_path / name).exists() for name in documents)
    assert [words in card.read_text() for words in ("Verdict", "no audit", "My own words.")] == [False, True, True]
