import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import fairattn
from fairattn.attention import drift
from fairattn.attention.inspection import looking
from fairattn.groups.description import by_person, telling_words
from fairattn.metrics.attention_gap import attention_gap, text_profile
from fairattn.models.classifier import call
from tests import tiny


@pytest.mark.parametrize("is_debiased", [False, True])
@pytest.mark.parametrize("family", ["bert", "distilbert", "vit"])
def test_the_attention_shown_is_what_transformers_reports(family, is_debiased):
    model, inputs = tiny.model(family), tiny.inputs(family)
    model.set_attn_implementation("eager")
    if is_debiased:
        call(tiny.debias(model).train(), inputs)  # moves the statistics
    wanted = model.eval()(**inputs, output_attentions=True)
    with looking(model) as looks:
        torch.testing.assert_close(call(model, inputs), wanted.logits)
    row = wanted.attentions[-1][:, :, 0].mean(1)
    torch.testing.assert_close(looks[0].weights, row)
    assert looks[0].top(1) == row[1].topk(2).indices.tolist()
    assert len(looks[0].by_stage) == (3 if is_debiased else 1)


def test_drift_holds_the_norms_of_the_keys_that_a_layer_sees():
    model, inputs = tiny.debias(tiny.model("bert")).eval(), tiny.inputs("bert")
    attention, seen = model.bert.encoder.layer[-1].attention.self, []
    attention.key.register_forward_hook(lambda module, args, keys: seen.append(keys))
    with drift.measuring(drift.normalizers(model)[0]) as moments, torch.no_grad():
        call(model, inputs)
    slots = [seen[0][:, 0], seen[0][:, 1:][inputs["attention_mask"][:, 1:].bool()]]
    mean, deviation = torch.stack([s.mean(0) for s in slots]), torch.stack([s.std(0, correction=0) for s in slots])
    found = drift.Drift.of("keys", moments["keys"])
    assert found.means == pytest.approx((0, mean.norm().item(), mean.norm().item()), rel=1e-4)
    assert found.deviations == pytest.approx(
        (32**0.5, deviation.norm().item(), (deviation - 1).norm().item()), rel=1e-3
    )


def test_shifted_data_are_warned_of_and_recalibration_mends_it(runs, cli, tmp_path):
    (tmp_path / "new").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(60, 16, 16, 3), dtype=np.uint8)):
        Image.fromarray(pixels * np.uint8([1, 0, 0])).save(tmp_path / "new" / f"{number}.png")
    assert "recalibrate" not in cli("diagnose", runs / "timm", runs / "pictures")[2]
    assert "recalibrate" in cli("diagnose", runs / "timm", tmp_path / "new", "--unlabelled")[2]

    assert cli("recalibrate", runs / "timm", tmp_path / "new", "--out", tmp_path / "model")[0] == 0
    _, output, errors = cli("diagnose", tmp_path / "model", tmp_path / "new", "--unlabelled", "--json")
    assert errors == ""
    assert max(part[kind][2] for part in json.loads(output)["drift"] for kind in ("means", "deviations")) < 1e-4
    before, after = (fairattn.load(path).state_dict() for path in (runs / "timm", tmp_path / "model"))
    assert {name.split(".")[-1] for name in before if not before[name].equal(after[name])} == {"mean", "var"}


def test_the_gap_is_the_attention_that_must_move_and_chance_is_told_apart():
    random, groups = np.random.default_rng(0), np.arange(200) % 2
    planted = attention_gap(np.array([[0.5, 0.5, 0], [0.2, 0.5, 0.3]])[groups], groups)
    assert planted["gap"] == pytest.approx(0.3)
    assert planted["by_chance"] < 0.1
    chance = [attention_gap(random.dirichlet(np.ones(5), 200), groups) for _ in range(40)]
    assert sum(found["gap"] > found["by_chance"] for found in chance) <= 5
    assert text_profile(np.array([0.4, 0.5, 0.1])) == pytest.approx([0.4, *[0.1] * 5, *[0.02] * 5])


def test_inferred_groups_are_described_by_their_own_rows(runs, cli):
    found = json.loads(cli("diagnose", runs / "text", "--json")[1])
    rows = pd.read_csv(runs / "reviews" / "val.csv")
    groups = pd.read_csv(runs / "text" / "inferred-groups.csv").query("split == 'validation'")
    rows = rows.iloc[groups.id.str.removeprefix("val.csv:").astype(int) - 1].assign(group=groups.group.to_numpy())
    assert [group["rows"] for group in found["inferred_groups"]] == rows.groupby("group").size().tolist()
    for group in found["inferred_groups"]:
        members = rows[rows.group == group["number"]]
        assert set(group["typical"]) <= set(members.text)
        assert max(group["true_groups"].values()) == pytest.approx(members.region.value_counts(normalize=True).max())
    assert 0 < found["attention_gap"]["gap"] < 1
    assert "none can arise" in cli("diagnose", runs / "plain-text")[1]


def test_telling_words_name_a_planted_shortcut():
    texts = [text for text, *_ in tiny.review_rows(40, 0.5, 0)]
    inside, outside = (by_person([(text, last) for text in texts], None) for last in ("Never!", "so"))
    assert telling_words(inside, outside) == ["never"]
