import json
import subprocess
from pathlib import Path

import datasets
import pandas as pd
import peft
import pytest
import torch
import transformers

import fairattn
from fairattn.workflows.trainer.correction import summary_lines
from tests import tiny
from tests.workflows.test_protect import SeesColours, comments, texts  # noqa: F401
from tests.workflows.trainer_script import pictures, trainer

TEST = pictures(401, 0.5, 2)
opened = transformers.AutoModelForImageClassification.from_pretrained


def worst_group(model):
    with torch.no_grad():
        answers = model.eval()(torch.stack([row["pixel_values"] for row in TEST])).logits.argmax(1)
    rows = pd.DataFrame(TEST).assign(answer=answers.numpy())
    return (rows.answer == rows.labels).groupby([rows.labels, rows.shade]).mean().min()


def test_it_trains_as_trainer_does_and_then_saves_a_fairer_ordinary_model(tmp_path):
    settings = {"eval_strategy": "steps", "eval_steps": 10, "save_steps": 10, "load_best_model_at_end": True}
    options = {"settings": settings, "compute_metrics": lambda found: {"rows": len(found.label_ids)}}
    (plain := trainer(tmp_path / "plain", transformers.Trainer, **options)).train()
    (fair := trainer(tmp_path / "fair", **options)).train()
    last = [opened(tmp_path / name / "checkpoint-20").state_dict() for name in ("plain", "fair")]
    torch.testing.assert_close(*last, atol=0, rtol=0)
    pairs = zip(plain.model.named_parameters(), fair.model.parameters(), strict=True)
    assert [name for (name, own), other in pairs if not own.equal(other)] == ["classifier.weight", "classifier.bias"]
    fair.save_model()
    shipped = worst_group(opened(tmp_path / "fair"))
    assert (fair.verdict["outcome"], fair.evaluate()["eval_rows"]) == ("fairer", 601)
    assert fair.record["test"]["worst_group_accuracy"] == pytest.approx(shipped)
    assert fair.record["plain"]["worst_group_accuracy"] == pytest.approx(worst_group(plain.model))
    assert shipped > fair.record["matched"]["worst_group_accuracy"] + 0.2
    (resumed := trainer(tmp_path / "fair", **options)).train(str(tmp_path / "fair/checkpoint-10"))
    torch.testing.assert_close(resumed.model.state_dict(), fair.model.state_dict(), atol=1e-5, rtol=0)


def test_groups_reach_only_the_audit_and_without_them_nothing_is_called_fairer(tmp_path, capsys):
    def collate(rows):
        assert "shade" not in rows[0]
        return transformers.default_data_collator(rows)

    keeps_all = {"settings": {"remove_unused_columns": False, "bf16": True}, "data_collator": collate}
    (told := trainer(tmp_path, eval_dataset=None, **keeps_all)).train()
    assert ("200 of the 1,000 training rows are held out" in capsys.readouterr().err, len(told.train_dataset)) == (
        True,
        800,
    )
    (blind := trainer(tmp_path, settings={"bf16": True}, eval_dataset=None, test_dataset=None, sensitive=None)).train()
    assert (told.record["shipped"], blind.verdict["outcome"]) == ("candidate", "unverified")
    torch.testing.assert_close(told.model.state_dict(), blind.model.state_dict(), atol=0, rtol=0)


def test_two_processes_end_with_one_model_and_one_verdict(tmp_path):
    command, environment = tiny.two_processes()
    command += ["-m", "tests.workflows.trainer_script", tmp_path]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, cwd=Path(__file__).parents[2]
    )
    assert done.returncode == 0, done.stderr[-3000:]
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert (first == second, first["processes"], first["record"]["verdict"]["outcome"]) == (True, 2, "fairer")
    saved = opened(tmp_path)
    assert first["record"]["test"]["worst_group_accuracy"] == pytest.approx(worst_group(saved))


def test_a_failure_after_training_keeps_and_saves_the_trained_model(tmp_path, monkeypatch):
    monkeypatch.setattr("fairattn.pipeline.correct.fairer_head", lambda *_, **__: 1 / 0)
    with pytest.warns(fairattn.FairattnWarning, match="correction failed.*division by zero"):
        (fair := trainer(tmp_path)).train()
    torch.testing.assert_close(opened(tmp_path).state_dict(), opened(tmp_path / "checkpoint-20").state_dict())
    assert (fair.verdict["outcome"], fair.record["shipped"]) == ("unverified", "plain")


def test_named_attributes_of_pictures_become_directions(tmp_path, monkeypatch):
    monkeypatch.setattr("fairattn.workflows.trainer.decoding.ImageTextModel", SeesColours)
    rows = pictures(1000, 0.93, 0)
    for row in rows:  # as photographs have
        row["pixel_values"][:, 0, :2] = torch.tensor([-2.0, 2.0])
    (fair := trainer(tmp_path, train_dataset=rows, protect="colour: red | blue")).train()
    assert (fair.record["protected"], fair.verdict["outcome"]) == (["colour"], "fairer")


@pytest.mark.filterwarnings("ignore:.*leaves them out there")
@pytest.mark.parametrize("kind", ["bert", "gpt2"])
def test_lora_on_texts_saves_an_adapter_that_peft_opens_with_the_audited_answers(kind, texts, tmp_path):  # noqa: F811
    tokenizer = transformers.AutoTokenizer.from_pretrained(texts / "bert")

    def base():
        torch.manual_seed(0)
        return tiny.model(kind, 2, vocab_size=len(tokenizer), hidden_size=64, initializer_range=0.02)

    def rows(count, seed):
        frame = comments(count, seed).rename(columns={"toxic": "label"})
        return datasets.Dataset.from_pandas(frame).map(lambda row: tokenizer(row["text"], return_token_type_ids=False))

    lora = peft.LoraConfig(task_type="SEQ_CLS", target_modules=["value", "c_attn"], fan_in_fan_out=kind == "gpt2")
    data = {
        "train_dataset": rows(900, 0),
        "eval_dataset": rows(400, 1),
        "test_dataset": rows(200, 2),
        "sensitive": None,
    }
    options = {"processing_class": tokenizer, "protect": "mine: gay", "operating_point": "fpr=0.1"}
    settings = {"learning_rate": 1e-2, "per_device_train_batch_size": 16}
    (fair := trainer(tmp_path, settings=settings, model=peft.get_peft_model(base(), lora), **data, **options)).train()
    fair.save_model()
    adapted = peft.PeftModel.from_pretrained(base(), tmp_path).eval()

    def answers(given):
        return adapted(
            **tokenizer(given, padding=True, return_tensors="pt", return_token_type_ids=False)
        ).logits.argmax(1)

    test = comments(200, 2)
    assert fair.record["test"]["accuracy"] == pytest.approx(
        (answers(list(test.text)).numpy() == test.toxic).mean(), abs=0.006
    )
    assert (fair.record["engine"]["word_strength"] > 0, len(fair.record["mentions"]) >= 4) == (True, True)
    assert (fair.record["engine"]["factors"], fair.record["engine"]["factor_strength"]) == (0, 0)
    said = "\n".join(summary_lines(fair.record))  # one attribute has all the mentions, so its line comes once
    assert [words in said for words in ("with a word for mine", "with any listed word", "|")] == [True, False, False]
    harmless = test.text[test.toxic == 0]
    flagged, usual = (answers([f"{word} {text}" for text in harmless]).float().mean() for word in ("gay", "doctor"))
    assert (flagged < usual + 0.15, fair.record["identity_check"]["left_out"]) == (True, None)


@pytest.mark.filterwarnings("error:The alignment term", "ignore:from_pretrained would")
def test_a_debiased_model_gets_its_term_once_even_where_trainer_withholds_the_labels(tmp_path):
    losses = []
    for smoothing in (0.0, 1e-6):
        torch.manual_seed(0)
        model = fairattn.debias(tiny.model("vit", 2, image_size=8), warmup_steps=0)
        settings = {"label_smoothing_factor": smoothing, "max_steps": 2, "gradient_accumulation_steps": 2}
        losses.append(trainer(tmp_path, settings=settings, model=model).train().training_loss)
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


class TwoHeads(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(192, 2), torch.nn.Linear(192, 2)

    def forward(self, pixel_values, labels=None):
        logits = self.first(pixel_values.flatten(1)) + self.second(pixel_values.flatten(1))
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"model": TwoHeads()}, "cannot find a last layer"),
        (lambda: {"model": tiny.model("vit", 1, image_size=8)}, "regression"),
        (
            lambda: {"train_dataset": [row | {"labels": [0, 1, 1]} for row in TEST]},
            "evaluation fails on rows of train_dataset",
        ),
        (lambda: {"train_dataset": datasets.Dataset.from_dict({"labels": [0]}).to_iterable_dataset()}, "iterable only"),
        (lambda: {"eval_dataset": TEST[:12], "test_dataset": TEST[12:]}, "too few"),
        (lambda: {"eval_dataset": TEST}, "All 401 of the 401 rows of test_dataset"),
        (lambda: {"test_dataset": None}, "Pass test_dataset"),
        (lambda: {"test_dataset": [row | {"labels": -1} for row in TEST]}, "label -1"),
        (lambda: {"sensitive": "sex"}, "no column 'sex'"),
        (lambda: {"operating_point": "fpr=0.001"}, "3,000 held-out rows.*operating_point="),
    ],
)
def test_what_cannot_work_is_refused_before_training(options, message, tmp_path):
    with pytest.raises(fairattn.FairattnError, match=message):
        trainer(tmp_path, **options()).train()
    assert not list(tmp_path.glob("checkpoint-*"))
