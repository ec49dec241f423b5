import copy

import numpy as np
import pytest
import torch
import transformers

import fairattn
from fairattn import FairattnError, alignment_loss
from fairattn.attention.inspection import looking
from fairattn.groups.linear import Linear, without_bias
from fairattn.models.classifier import Classifier
from tests import tiny
from tests.attention import dense
from tests.tiny import debias

pytestmark = pytest.mark.filterwarnings("ignore:The alignment term was not added")
CLOSE = {"atol": 2e-5, "rtol": 1e-4}


def padded(side, extra=0):
    inputs = tiny.inputs("gpt2")
    mask = torch.nn.functional.pad(inputs["attention_mask"], (0, extra))
    ids = torch.nn.functional.pad(inputs["input_ids"], (0, extra)) * mask
    if side == "left":
        ids = torch.stack([row.roll(int((real == 0).sum())) for row, real in zip(ids, mask, strict=True)])
        mask = mask.flip(1)
    return {"input_ids": ids, "attention_mask": mask}


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("placement", ["last", "append", [0, 1]])
@pytest.mark.parametrize("family", tiny.DECODERS)
def test_neither_padding_nor_the_batch_changes_a_prediction(family, placement, attention):
    model = tiny.model(family)
    model.set_attn_implementation(attention)
    model = debias(model, placement=placement).train()
    other = copy.deepcopy(model)
    losses = [
        part(**inputs, labels=tiny.labels()).loss
        for part, inputs in ((model, padded("right")), (other, padded("left", 2)))
    ]
    torch.testing.assert_close(*losses, **CLOSE)
    torch.testing.assert_close(model.state_dict(), other.state_dict(), **CLOSE)
    torch.testing.assert_close(
        dense.gradients(losses[0], model), dense.gradients(losses[1], other), atol=1e-3, rtol=1e-2
    )

    alone = torch.cat([model.eval()(ids[ids > 0][None]).logits for ids in padded("right")["input_ids"]])
    for inputs in (
        padded("right"),
        padded("left", 3),
        tiny.inputs(family),
        {"input_ids": padded("right")["input_ids"]},
    ):
        torch.testing.assert_close(model(**inputs).logits, alone, **CLOSE)


@pytest.mark.parametrize("family", tiny.DECODERS)
def test_with_both_steps_off_a_decoder_computes_what_it_did(family):
    plain = tiny.model(family).eval()
    changed = debias(copy.deepcopy(plain), placement=[0, 1], normalize=False, absolute=False)
    for inputs in (padded("right"), {"input_ids": tiny.inputs(family)["input_ids"]}):
        torch.testing.assert_close(changed(**inputs).logits, plain(**inputs).logits, **CLOSE)


@pytest.mark.parametrize("side", ["left", "right"])
def test_the_last_real_token_is_the_class_token(side):
    model, inputs, seen = debias(tiny.model("gpt2")).train(), padded(side), []
    attention = model.transformer.h[-1].attn
    attention.c_attn.register_forward_hook(lambda *args: seen.append(args[-1]))
    attention.c_proj.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    model(**inputs)
    term = alignment_loss(model, tiny.labels())
    # Read backwards and padded on the right, a text has its class token first, which sees all the others.
    real = padded("right")["attention_mask"].bool()
    backwards = [
        part[mask.bool()].flip(0) for parts in seen for part, mask in zip(parts, inputs["attention_mask"], strict=True)
    ]
    q, k, v = torch.nn.utils.rnn.pad_sequence(backwards[:6], batch_first=True).chunk(3, dim=-1)
    output, weights = dense.attention(q, k, v, 2, real, per_position=False)
    torch.testing.assert_close(torch.stack([rows[0] for rows in backwards[6:]]), output[:, 0], **CLOSE)
    wanted = dense.alignment(weights, v, real, attention.fairattn.alignment.project, tiny.labels())
    torch.testing.assert_close(term, wanted, **CLOSE)


def test_what_is_shown_is_the_last_tokens_own_attention():
    model, inputs = tiny.model("llama").eval(), padded("left")
    model.set_attn_implementation("eager")
    wanted = model(**inputs, output_attentions=True).attentions[-1][:, :, -1]
    with looking(model) as looks:
        model(**inputs)
    torch.testing.assert_close(looks[0].by_stage["plain attention"], wanted, **CLOSE)
    assert looks[0].real.equal(inputs["attention_mask"].bool())


@pytest.mark.parametrize("task", ["AutoModel", "AutoModelForCausalLM", "AutoModelForTokenClassification"])
def test_a_decoder_that_predicts_at_every_token_is_refused(task):
    model = getattr(transformers, task).from_config(tiny.model("llama").config)
    with pytest.raises(FairattnError, match=f"{type(model).__name__}.*AutoModelForSequenceClassification"):
        debias(model)


def test_a_decoder_of_another_family_is_refused_by_name_and_still_runs_plain():
    model, inputs = tiny.model("gpt_neox", pad_token_id=0).eval(), padded("right")
    with pytest.raises(FairattnError, match="gpt_neox"):
        debias(model)
    logits, features = Classifier(model, "score", frozen_layers=None)(inputs)
    torch.testing.assert_close((logits, model.score(features)), (model(**inputs).logits,) * 2)


@pytest.mark.parametrize(
    ("family", "side", "settings"),
    [
        ("gpt2", "left", ["model.freeze=all"]),
        ("gpt2", "right", ["model.debias=true", "model.freeze=true"]),
        ("llama", "left", ["model.debias=true", "model.placement=append"]),
    ],
)
def test_the_trainer_needs_no_padding_token(family, side, settings, text_recipe, tmp_path):
    folder = tiny.save_decoder(tmp_path / "decoder", family, side)
    fairattn.train(tiny.changed(text_recipe, f"model.name={folder}", *settings), out=tmp_path / "run")
    predictor = tiny.predictor(tmp_path / "run")
    texts = [("the film was good",), ("",), ("bad",), ("so poor <end>",), ("<end> fine <end> plot",)]
    together = np.stack(list(predictor.probabilities(texts)))
    np.testing.assert_allclose(together, [next(predictor.probabilities([text])) for text in texts], atol=1e-5)
    inputs = predictor.inputs(texts)
    assert inputs["attention_mask"].sum(1).tolist() == predictor.preprocessing.lengths(texts) == [4, 1, 1, 2, 4]
    stored = np.loadtxt(tmp_path / "run" / "predictions.csv", str, delimiter=",")
    rows = np.loadtxt(tmp_path / "reviews" / "test.csv", str, delimiter=",")[1:, :1]
    found = np.stack(list(predictor.probabilities(map(tuple, rows))))[:, 1]
    np.testing.assert_allclose(found, stored[1:, stored[0].tolist().index("probability_1")].astype(float), atol=2e-3)
    if "model.debias=true" not in settings:
        pipeline = transformers.pipeline("text-classification", str(tmp_path / "run" / "model"), batch_size=3)
        scores = [row["score"] for row in pipeline([text for (text,) in texts if text])]
        np.testing.assert_allclose(scores, np.delete(together, 1, 0).max(1), atol=1e-5)


def test_a_head_without_a_bias_gives_the_same_logits_on_new_rows_of_uneven_features():
    random = np.random.default_rng(0)
    spread = np.where(np.arange(200) < 60, 10, 0.1)
    features = random.normal(size=(140, 200)) * spread + random.normal(size=200)
    head = Linear(random.normal(size=(2, 200)), np.array([1.0, -1.0]))
    carried = without_bias(head, features[:40])
    assert not carried.bias.any()
    np.testing.assert_allclose(carried(features[40:]), head(features[40:]), atol=0.05)
