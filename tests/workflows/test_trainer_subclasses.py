"""What works under Trainer works under FairTrainer, and the audit is that of the model's own answers."""

import datasets
import numpy as np
import peft
import pytest
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file
from torch.utils.data import DataLoader

import fairattn
from fairattn.workflows.trainer.decoding import as_pictures
from tests import tiny

SIZES = {"train_dataset": 240, "eval_dataset": 120, "test_dataset": 61}


def points(count, seed, label=int, classes=2, **columns):
    random = np.random.default_rng(seed)
    codes = random.integers(classes, size=count)
    values = torch.tensor(1.5 * np.eye(4)[codes] + random.normal(size=(count, 4)), dtype=torch.float32)
    return [
        {"x": x, "labels": label(code), "side": "ab"[int(x[3] > 0)], **columns}
        for x, code in zip(values, codes.tolist(), strict=True)
    ]


class Net(torch.nn.Module):
    def __init__(self, width=2):
        super().__init__()
        self.body, self.head = torch.nn.Linear(4, 8), torch.nn.Linear(8, width)
        self.other = torch.nn.Linear(8, width)  # a second task's, which runs last

    def forward(self, x, labels=None, **_):
        hidden = self.body(x).tanh()
        logits, other = self.head(hidden), self.other(hidden)
        loss = {} if labels is None else {"loss": F.cross_entropy(logits, labels)}
        return loss | {"other": other, "logits": logits}


def arguments(folder, **settings):
    usual = {"num_train_epochs": 2, "learning_rate": 0.03, "per_device_train_batch_size": 30, "save_strategy": "no"}
    usual |= {"per_device_eval_batch_size": 50, "use_cpu": True, "disable_tqdm": True, "dataloader_pin_memory": False}
    return transformers.TrainingArguments(str(folder), **usual | settings)


def made(folder, mixin=None, settings=None, rows=points, model=Net, base=None, **options):
    data = {name: rows(count, seed) for seed, (name, count) in enumerate(SIZES.items())} | {"sensitive": "side"}
    if base:
        data = {name: [row | {"side": None} for row in data[name]] for name in ("train_dataset", "eval_dataset")}
    kind = type("Mine", (*filter(None, [mixin]), base or fairattn.FairTrainer), {})
    torch.manual_seed(0)
    settings = {"remove_unused_columns": False} | (settings or {})
    return kind(model and model(), arguments(folder, **settings), **data | options)


def check_audit(trainer, inputs=lambda x: x, classes=2):
    """Against the test rows' answers, worked out without any Trainer."""
    rows = points(SIZES["test_dataset"], 2, classes=classes)
    with torch.no_grad():
        logits = trainer.model.eval()(inputs(torch.stack([row["x"] for row in rows])))["logits"]
    answers = logits.argmax(1) if logits.shape[1] > 1 else logits[:, 0] > 0
    is_right = answers.numpy() == [row["labels"] for row in rows]
    cells = np.array([f"{row['side']}{row['labels']}" for row in rows])
    assert trainer.record["test"]["accuracy"] == trainer.record["accuracy"]["shipped"] == pytest.approx(is_right.mean())
    assert is_right.mean() > 1 / classes + 0.2
    worst = min(is_right[cells == cell].mean() for cell in set(cells))
    assert trainer.record["test"]["worst_group_accuracy"] == pytest.approx(worst)


class Weighted:
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.class_weights, self.calls = torch.tensor([1.0, 2.0]), 0

    def compute_loss(self, model, inputs, return_outputs=False, **_):
        labels, weights = inputs.pop("labels"), inputs.pop("weight")
        self.calls += 1
        outputs, share = model(**inputs), self.state.global_step / self.state.max_steps
        self.log({"share": share})
        loss = (F.cross_entropy(outputs["logits"], labels, self.class_weights, reduction="none") * weights).mean()
        loss = loss + share * outputs["logits"].square().mean() / self.calls
        return (loss, outputs) if return_outputs else loss


class Preparing:
    def _prepare_inputs(self, inputs):
        inputs["x"].neg_()
        return super()._prepare_inputs(inputs)


class NeverEvaluating:
    def compute_loss(self, model, inputs, num_items_in_batch=None):
        return F.cross_entropy(model(-inputs["x"])["logits"], inputs["labels"])


class Doubling:
    def compute_loss(self, model, inputs, return_outputs=False, **_):
        outputs = model(inputs["x"].repeat(2, 1), inputs["labels"].repeat(2))
        return (outputs["loss"], outputs) if return_outputs else outputs["loss"]


class OwnStep:
    """Only it knows which column holds the labels."""

    def compute_loss(self, model, inputs, **_):
        return model(inputs["x"], inputs["stars"] - 1)["loss"]

    def prediction_step(self, model, inputs, prediction_loss_only, ignore_keys=None):
        return None, model(inputs["x"])["logits"], inputs["stars"] - 1


def negated(rows):
    return {"x": -torch.stack([row["x"] for row in rows]), "labels": torch.tensor([row["labels"] for row in rows])}


class OwnTrainLoader:
    def get_train_dataloader(self):
        return DataLoader(self.train_dataset, 30, shuffle=True, collate_fn=negated)


class OwnLoaders(OwnTrainLoader):
    def get_eval_dataloader(self, eval_dataset=None):
        return DataLoader(self.eval_dataset, 7, shuffle=True, drop_last=True, collate_fn=negated)


class ListOfBatches(OwnTrainLoader):
    def get_eval_dataloader(self, eval_dataset=None):
        return [negated(eval_dataset[start : start + 9]) for start in range(0, len(eval_dataset), 9)]


def with_stars(count, seed):
    return [{"x": row["x"], "stars": row["labels"] + 1, "side": row["side"]} for row in points(count, seed)]


@pytest.mark.parametrize(
    ("mixin", "options", "inputs"),
    [
        (Weighted, {"rows": lambda *given: points(*given, weight=0.5)}, torch.clone),
        (Preparing, {}, torch.neg),
        (NeverEvaluating, {}, torch.neg),
        (Doubling, {}, torch.clone),
        (OwnStep, {"rows": with_stars}, torch.clone),
        (OwnLoaders, {}, torch.neg),
        (ListOfBatches, {}, torch.neg),
        (None, {"settings": {"dataloader_drop_last": True, "remove_unused_columns": True}}, torch.clone),
        (None, {"settings": {"fp16_full_eval": True, "eval_strategy": "epoch"}}, torch.clone),
    ],
)
def test_a_subclass_trains_as_under_trainer_and_is_audited_on_its_own_answers(mixin, options, inputs, tmp_path):
    (plain := made(tmp_path, mixin, base=transformers.Trainer, **options)).train()
    (fair := made(tmp_path, mixin, **options)).train()
    torch.testing.assert_close(fair.model.body.state_dict(), plain.model.body.state_dict(), atol=0, rtol=0)
    assert [list(entry) for entry in fair.state.log_history] == [list(entry) for entry in plain.state.log_history]
    check_audit(fair, inputs)


def test_a_script_without_evaluation_is_read_through_its_training_loader(tmp_path):
    (fair := made(tmp_path, OwnTrainLoader, eval_dataset=None)).train()
    check_audit(fair, torch.neg)


def test_the_loaders_workers_read_the_rows_and_persistent_ones_keep_their_data_set(tmp_path):
    def collate(rows):
        assert len(rows) == 1 or len(rows) == 50 or torch.utils.data.get_worker_info()
        return transformers.default_data_collator(rows)

    settings = {"dataloader_num_workers": 1, "dataloader_persistent_workers": True, "num_train_epochs": 1}
    fair = made(tmp_path, settings=settings, data_collator=collate, compute_metrics=lambda p: {"n": len(p.label_ids)})
    fair.evaluate()
    fair.train()
    assert fair.evaluate()["eval_n"] == SIZES["eval_dataset"]
    check_audit(fair)


def with_loss(function):
    class OwnLoss:
        def compute_loss(self, model, inputs, return_outputs=False, **_):
            labels = inputs.pop("labels")
            outputs = model(**inputs)
            loss = function(outputs["logits"], labels)
            return (loss, outputs) if return_outputs else loss

    return OwnLoss


def sigmoids(logits, labels):
    return F.binary_cross_entropy_with_logits(logits, labels.float().view_as(logits))


def one_hot(code):
    return np.eye(3)[code].tolist()


@pytest.mark.parametrize(
    ("label", "loss"),
    [
        (one_hot, F.cross_entropy),
        (lambda code: (0.1 + 0.7 * np.eye(3)[code]).tolist(), F.cross_entropy),
        (lambda code: np.eye(3, dtype=int)[code].tolist(), lambda z, y: F.cross_entropy(z, y.argmax(1))),
        (float, lambda z, y: F.cross_entropy(z, y.long())),
    ],
    ids=["one-hot", "soft", "integers", "floats"],
)
def test_rows_under_a_softmax_have_one_class_however_it_is_written(label, loss, tmp_path):
    fair = made(tmp_path, with_loss(loss), rows=lambda *given: points(*given, label, 3), model=lambda: Net(3))
    fair.train()
    assert "labels" not in fair.record
    check_audit(fair, classes=3)


def test_the_same_rows_under_sigmoids_have_labels(tmp_path):
    fair = made(tmp_path, with_loss(sigmoids), rows=lambda *given: points(*given, one_hot, 3), model=lambda: Net(3))
    fair.train()
    assert list(fair.record["labels"]) == ["0", "1", "2"]


def test_a_single_logit_is_two_classes_under_a_sigmoid_and_refused_in_regression(tmp_path):
    (fair := made(tmp_path, with_loss(sigmoids), model=lambda: Net(1))).train()
    check_audit(fair)
    with pytest.raises(fairattn.FairattnError, match="regression"):
        made(tmp_path, with_loss(lambda z, y: F.mse_loss(z[:, 0], y.float())), model=lambda: Net(1)).train()


def test_rows_that_the_loss_leaves_out_are_named_and_left_out(tmp_path):
    rows = points(240, 0) + [row | {"labels": -100} for row in points(30, 5)]
    with pytest.warns(fairattn.FairattnWarning, match="30 of the 270 rows of train_dataset have no label"):
        (fair := made(tmp_path, train_dataset=rows)).train()
    check_audit(fair)


def test_a_loss_that_asks_for_the_groups_and_test_rows_that_lack_a_column_are_told_before_training(tmp_path):
    options = {"rows": lambda *given: points(*given, weight=0.5)}
    with pytest.raises(fairattn.FairattnError, match="reads the column 'weight', which `sensitive`"):
        made(tmp_path, Weighted, sensitive=["side", "weight"], **options).train()
    fair = made(tmp_path, Weighted, test_dataset=points(61, 2), **options)
    with pytest.raises(fairattn.FairattnError, match="rows of test_dataset, with KeyError: 'weight'"):
        fair.train()
    assert fair.state.global_step == 0


def test_a_model_that_runs_only_under_autocast(tmp_path):
    def mixed():
        model = Net()
        model.body.bfloat16()
        return model

    (fair := made(tmp_path, settings={"bf16": True}, model=mixed)).train()
    check_audit(fair)


def test_a_compiled_model(tmp_path):
    (fair := made(tmp_path, model=lambda: torch.compile(Net(), backend="eager"))).train()
    with torch.compiler.set_stance("force_eager"):
        check_audit(fair)
    fair.save_model()
    assert load_file(tmp_path / "model.safetensors")["head.weight"].equal(fair.model.head.weight)


class Trials(transformers.hyperparameter_search.HyperParamSearchBackendBase):
    """Does to a trainer what `run_hp_search_optuna` does, for given trials."""

    def ensure_available(self):
        pass

    def run(self, trainer, n_trials, direction, **_):
        objectives = []
        for rate in (1e-4, 0.03):
            trainer.train(resume_from_checkpoint=None, trial={"learning_rate": rate})
            objectives.append(trainer.compute_objective(trainer.evaluate()))
            trainer.model_wrapped = trainer.model = None
        return objectives


def test_a_search_is_trainers_own_and_reads_no_test_row_and_the_training_after_it_is_corrected(tmp_path, monkeypatch):
    class Counting(list):
        reads = 0

        def __getitem__(self, place):
            self.reads += 1
            return super().__getitem__(place)

    backends = transformers.hyperparameter_search.ALL_HYPERPARAMETER_SEARCH_BACKENDS
    monkeypatch.setitem(backends, transformers.trainer_utils.HPSearchBackend.WANDB, Trials)
    monkeypatch.setattr(transformers.Trainer, "_get_output_dir", lambda *_: str(tmp_path))  # these two need wandb
    monkeypatch.setattr("transformers.integrations.hp_params", dict)
    test, options = Counting(points(61, 2)), {"model": None, "model_init": lambda: Net()}
    fair, plain = made(tmp_path, test_dataset=test, **options), made(tmp_path, base=transformers.Trainer, **options)
    searched, wanted = (each.hyperparameter_search(lambda _: {}, backend="wandb") for each in (fair, plain))
    assert (searched, test.reads, fair.verdict) == (wanted, 0, None)
    for _ in range(2):  # each has a new model
        fair.train()
        check_audit(fair)


def reviews(tokenizer, count, seed, **options):
    return [
        {**tokenizer(text, **options), "labels": liked, "side": region}
        for text, liked, region in tiny.review_rows(count, 0.8, seed)
    ]


def check_text_audit(trainer):
    test = trainer._corrector._test  # without the copies of other rows
    rows = [test.dataset[place] for place in test.places.tolist()]
    with torch.no_grad():
        answers = [trainer.model.eval()(torch.tensor([row["input_ids"]])).logits.argmax() for row in rows]
    accuracy = np.mean([answer == row["labels"] for answer, row in zip(answers, rows, strict=True)])
    assert trainer.record["test"]["accuracy"] == pytest.approx(accuracy)


@pytest.mark.parametrize("pads", [True, False], ids=["only the tokenizer pads", "nothing pads"])
def test_a_decoder_without_a_padding_token(pads, tmp_path):
    folder = tiny.save_decoder(tmp_path / "decoder")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, pad_token="<end>" if pads else None)
    fair = made(
        tmp_path,
        settings={"per_device_train_batch_size": 30 if pads else 1, "max_steps": 4},
        rows=lambda count, seed: reviews(tokenizer, 61, seed, return_token_type_ids=False),
        model=lambda: transformers.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=2),
        processing_class=tokenizer if pads else None,
    )
    fair.train()
    check_text_audit(fair)


@pytest.mark.parametrize(
    "config",
    [peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=3), peft.IA3Config(task_type="SEQ_CLS")],
    ids=["prompts", "ia3"],
)
def test_adapters_on_rows_that_the_loader_sorts_by_length(config, bert_folder, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bert_folder)
    fair = made(
        tmp_path,
        settings={"train_sampling_strategy": "group_by_length", "remove_unused_columns": True},
        rows=lambda *given: datasets.Dataset.from_list(reviews(tokenizer, *given)),
        model=lambda: peft.get_peft_model(tiny.model("bert", 2), config),
        processing_class=tokenizer,
    )
    fair.train()
    check_text_audit(fair)


def test_protect_keeps_a_pair_of_texts_apart_and_passes_through_the_subclass(bert_folder, tmp_path):
    tokenizer, seen = transformers.AutoTokenizer.from_pretrained(bert_folder), []

    def rows(count, seed):
        return [
            {**tokenizer("the plot", text), "labels": liked, "side": region, "weight": 1.0}
            for text, liked, region in tiny.review_rows(count, 0.8, seed)
        ]

    model = tiny.model("bert", 2)
    model.bert.register_forward_pre_hook(
        lambda _, args, kwargs: seen.append(kwargs["token_type_ids"]), with_kwargs=True
    )
    options = {"processing_class": tokenizer, "protect": "region: north | south"}
    (fair := made(tmp_path, Weighted, rows=rows, model=lambda: model, **options)).train()
    assert fair.record["protected"] == ["region"] and "identity_check" in fair.record
    assert {tuple(row[:5].tolist()) for batch in seen for row in batch} == {(0, 0, 0, 0, 1)}


@pytest.mark.parametrize(
    ("mean", "deviation", "is_named"),
    [
        (0, 1, False),
        (0.5, 0.5, False),
        ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], False),
        ([0.1, 0.5, 0.3], 0.2, True),
    ],
)
def test_protect_sees_pictures_in_their_own_colours(mean, deviation, is_named):
    originals = np.random.default_rng(0).integers([150, 90, 10], [220, 130, 40], (5, 6, 7, 3))  # all are orange
    pixels = ((originals / 255 - mean) / deviation).astype(np.float32).transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(as_pictures(list(pixels), [(mean, deviation)] * is_named), originals)
