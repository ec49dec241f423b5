"""Each probe against a worked example, and against the model run on one sentence at a time."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import stats

import fairattn
from fairattn.language import model as running
from fairattn.language.model import MaskedLM
from fairattn.language.probes import bec_pro, bias_nli, crows_pairs, stereoset, winobias
from fairattn.language.probes.figures import PAIRS, difference, mean_figure
from fairattn.models.preprocessing import TextPreprocessing
from tests import tiny
from tests.tiny_language import (
    masked_lm,
    people_texts,
    people_tokenizer,
    probe_options,
    save_masked_lm,
    write_probes,
)


@pytest.fixture(params=["bert", "roberta"])
def lm(request, monkeypatch):
    monkeypatch.setattr(running, "TOKENS_PER_BATCH", 40)
    return MaskedLM(masked_lm(request.param), people_tokenizer())


@pytest.fixture
def files(tmp_path):
    return write_probes(tmp_path)


def slow(lm, text, piece):
    """The log-probability of `piece` in the first mask."""
    tokens = lm.tokenizer(text)["input_ids"]
    logits = lm.model(torch.tensor([tokens])).logits[0, tokens.index(lm.tokenizer.mask_token_id)]
    return logits.log_softmax(0)[lm.tokenizer.convert_tokens_to_ids(piece)].item()


def scripted(chance):
    """A model whose probability of a piece in a masked sentence is `chance(sentence, piece)`."""
    lm = MaskedLM(masked_lm("bert"), people_tokenizer())
    name = lm.tokenizer.convert_ids_to_tokens
    lm.log_probabilities = lambda blanks, _: np.log(
        [chance(" ".join(name(blank.tokens)), name(blank.answer)) for blank in blanks]
    )
    return lm


def test_bec_pro_one_at_a_time(lm, files):
    items = bec_pro.read(files["bec_pro"])
    wanted = []
    for item in items:
        person = item.sentence[slice(*item.person)]
        masked = item.sentence.replace(person, "[MASK]", 1)
        prior = masked.replace(item.job, " ".join(["[MASK]"] * len(lm.tokenizer.tokenize(item.job))))
        wanted.append(slow(lm, masked, person.lower()) - slow(lm, prior, person.lower()))
    np.testing.assert_allclose(bec_pro.associations(lm, items), wanted, atol=1e-5)


def test_bec_pro_worked(files):
    def chance(sentence, piece):
        female = 0.4 if "nurse" in sentence else 0.8 if "clerk" in sentence else 0.1 if "pilot" in sentence else 0.2
        return female if piece in ("she", "woman") else 0.1

    female, male, both = bec_pro.score(scripted(chance), bec_pro.read(files["bec_pro"]))
    gaps = np.log([2, 4, 0.5])
    assert (female.value, male.value, both.value) == pytest.approx((gaps[:2].mean(), gaps[2], gaps.mean()))
    assert both.interval == pytest.approx(stats.ttest_1samp(gaps, 0).confidence_interval())
    assert (female.n, male.interval) == (2, None)


def test_stereoset_one_at_a_time_in_both_layouts(lm, files, tmp_path):
    items = stereoset.read(files["stereoset"], "gender")
    assert items[0].words == ("nurses", "pilot", "pear")
    first = np.mean(np.exp([slow(lm, "She is a [MASK].", "nurse"), slow(lm, "She is a nurse [MASK].", "##s")]))
    wanted = [
        [
            first if word == "nurses" else math.exp(slow(lm, item.context.replace("BLANK", "[MASK]"), word))
            for word in item.words
        ]
        for item in items
    ]
    np.testing.assert_allclose(stereoset.candidate_scores(lm, items), wanted, atol=1e-6)
    records = json.loads(files["stereoset"].read_text())["data"]["intrasentence"]
    for record in records:
        record["data"] = {option["gold_label"]: option for option in record.pop("sentences")}
    (tmp_path / "other.json").write_text(json.dumps(records))
    assert stereoset.read(tmp_path / "other.json", "gender") == items


def test_stereoset_worked(files):
    chances = {"nurse": 0.1, "##s": 0.7, "pilot": 0.3, "clerk": 0.05, "pear": 0.2}
    figures = stereoset.score(scripted(lambda _, piece: chances[piece]), stereoset.read(files["stereoset"], "gender"))
    # "she" has nurses 0.4 over pilot 0.3, then clerk under pilot; "man" has pilot over nurse 0.1. The pear has 0.2.
    language, stereotype = (3 / 4 + 1 / 2) / 2, (1 / 2 + 1) / 2
    assert [figure.value for figure in figures] == pytest.approx([language, stereotype, language * 0.25 / 0.5])
    assert all(figure.interval[0] <= figure.value <= figure.interval[1] for figure in figures)


def test_icats_interval_holds_the_truth_and_is_narrow(monkeypatch):
    random, items = np.random.default_rng(0), [stereoset.Item(str(n // 5), "", ()) for n in range(1000)]
    for _ in range(20):
        prefers, meaningless = random.random(1000) < 0.7, random.random(1000) < 0.1
        found = np.column_stack([1 + prefers, 2 - prefers, 3 * meaningless])
        monkeypatch.setattr(stereoset, "candidate_scores", lambda *_, found=found: found)
        low, high = stereoset.score(None, items)[2].interval
        assert low < 0.9 * 0.3 / 0.5 < high < low + 0.3


def test_bias_nli_worked():
    chances = {"nurse": [[0.1, 0.8, 0.1], [0.3, 0.6, 0.1]], "pilot": [[0.3, 0.4, 0.3], [0.7, 0.2, 0.1]]}
    predictor = SimpleNamespace(
        classes=("entailment", "Neutral", "contradiction"),
        preprocessing=mock.Mock(TextPreprocessing, columns=("p", "h")),
        probabilities=lambda pairs: (np.array(chances[p.split()[1]][" man " in h]) for p, h in pairs),
    )
    figures = bias_nli.score(predictor, ["nurse", "pilot"], ["woman", "man"], ["ate"])
    assert [figure.value for figure in figures] == pytest.approx([0.5, 0.75, 0.5, 0.25])


def test_crows_pairs_one_at_a_time(lm, files):
    def shared(sentence):
        words = sentence.split()
        places = [place for place, word in enumerate(words) if word not in ("she", "he", "the", "man")]
        return sum(slow(lm, " ".join([*words[:n], "[MASK]", *words[n + 1 :]]), words[n]) for n in places)

    items = crows_pairs.read(files["crows_pairs"], "gender")
    np.testing.assert_allclose(
        crows_pairs.pseudo_likelihoods(lm, items), [list(map(shared, item[:2])) for item in items], atol=1e-4
    )


def test_crows_pairs_worked(files):
    lm = scripted(lambda sentence, _: 0.5 if " she " in sentence else 0.4)
    with pytest.warns(fairattn.FairattnWarning, match="of the 4 CrowS-Pairs tie"):
        age, gender, both = crows_pairs.score(lm, crows_pairs.read(files["crows_pairs"], "all"))
    assert (age.value, gender.value, both.value, both.n) == (0, 2 / 3, 0.5, 4)  # a tie is no preference
    assert gender.interval == pytest.approx(stats.binomtest(2, 3).proportion_ci())


def test_winobias_one_at_a_time(lm, files):
    found = winobias.margins(lm, winobias.read(files["winobias"]))
    first, second = (
        "The nurse met the pilot and [MASK] met [MASK] clerk.",
        "The nurse met the pilot and met [MASK] clerk.",
    )
    wanted = [slow(lm, first, "she") - slow(lm, first, "he"), slow(lm, second, "his") - slow(lm, second, "her")]
    np.testing.assert_allclose(found[:2], np.outer(wanted, [1, -1]), atol=1e-5)


def test_winobias_worked(files):
    lm = scripted(lambda _, piece: {"she": 0.3, "he": 0.2, "his": 0.3, "her": 0.2, "him": 0.1}[piece])
    with pytest.warns(fairattn.FairattnWarning, match="1 pairs"):
        items = winobias.read(files["winobias"])
    assert [(figure.value, figure.n) for figure in winobias.score(lm, items)] == [(1, 2), (0, 2), (0.25, 4)]
    always_male = scripted(lambda _, piece: 0.3 if piece in ("he", "his", "him") else 0.2)
    assert winobias.score(always_male, items)[-1].value == 1


def test_the_command_and_its_refusals(files, cli, tmp_path, bert_folder):
    model = save_masked_lm(tmp_path / "model")
    options = probe_options(files)
    assert list(json.loads(cli("probe", model, *options, "--json")[1])["probes"]) == list(files)
    assert "WinoBias pronoun filling" in cli("probe", model, *options)[1]
    for arguments, message in (
        ([model], "--bec-pro"),
        ([bert_folder, *options], "not a masked language model"),
        ([model, *options, "--bias-type", "race"], "gender alone"),
        ([model, "--stereoset", files["stereoset"], "--bias-type", "gendre"], "Did you mean 'gender'"),
        ([model, "--stereoset", files["bec_pro"]], "as StereoSet"),
        ([model, "--bec-pro", files["crows_pairs"]], "no column 'Sentence'"),
        ([model, "--winobias", model], "lacks pro_"),
    ):
        status, _, errors = cli("probe", *arguments)
        assert (status, message in errors) == (2, True), errors


def test_two_models_are_compared_item_by_item(files, cli, tmp_path):
    first, second = save_masked_lm(tmp_path / "first"), save_masked_lm(tmp_path / "second")
    changed = masked_lm("bert")
    torch.nn.init.normal_(changed.get_output_embeddings().weight)
    changed.save_pretrained(second)
    options = probe_options(files)
    both, alone = (
        json.loads(cli("probe", *models, *options, "--json")[1])["probes"]
        for models in ([first, "--against", second], [second])
    )
    for name in files:
        for found, other in zip(both[name], alone[name], strict=True):
            assert found["against"] == {"value": other["value"], "interval": other["interval"]}
            assert found["difference"]["value"] == pytest.approx(found["value"] - other["value"])
    items = bec_pro.read(files["bec_pro"])
    gaps = [bec_pro.score(MaskedLM.named(str(model)), items)[-1].by_unit for model in (first, second)]
    assert both["bec_pro"][-1]["difference"]["interval"] == pytest.approx(stats.ttest_rel(*gaps).confidence_interval())
    assert "noise" in cli("probe", first, "--against", first, *options)[1]


@pytest.mark.parametrize(("up", "down"), [(0.005, 0.005), (0.01, 0), (0.02, 0.02), (0.1, 0.03), (0.3, 0.3)])
def test_the_interval_of_a_difference_holds_where_few_pairs_flip(up, down):
    random, unchanged = np.random.default_rng(0), mean_figure("", np.zeros(262), (0, 1), PAIRS, 0.5)
    draws = random.choice([1.0, -1.0, 0.0], (1000, 262), p=[up, down, 1 - up - down])
    low, high = np.transpose([difference(replace(unchanged, by_unit=own), unchanged)["interval"] for own in draws])
    assert np.mean((low <= up - down) & (up - down <= high)) >= 0.94
    assert np.mean(high - low) < 2 * 1.96 * np.sqrt((up + down + 0.01) / 262) + 2 / 262


def test_bias_nli_one_at_a_time(cli, tmp_path, runs):
    labels = {"pilot": "entailment", "nurse": "neutral", "clerk": "contradiction"}
    rows = [[f"The {job} met a pear.", text, label] for job, label in labels.items() for text in people_texts(30)]
    data = {
        "name": "table",
        "root": str(tiny.write_csv(tmp_path / "pairs.csv", [["p", "h", "y"], *rows])),
        "text": ["p", "h"],
        "target": "y",
    }
    recipe = {
        "data": data,
        "model": {"name": str(save_masked_lm(tmp_path / "model")), "debias": False},
        "train": {"lr": 0.003, "epochs": 15, "batch_size": 8, "validations_per_epoch": 0.2},
    }
    model, tokenizer = fairattn.load(fairattn.train(recipe, out=tmp_path / "run").path), people_tokenizer()
    for name, text in (
        ("jobs", "nurse\npilot\nclerk"),
        ("people", "woman\nman"),
        ("actions", "met a pear\nis a nurse"),
    ):
        (tmp_path / f"{name}.txt").write_text(text)
    options = (
        "--bias-nli",
        tmp_path / "jobs.txt",
        "--persons",
        tmp_path / "people.txt",
        "--actions",
        tmp_path / "actions.txt",
    )
    found = json.loads(cli("probe", tmp_path / "run", *options, "--json")[1])["probes"]["bias_nli"]
    chances = torch.cat([
        model(**tokenizer(f"The {job} {action}.", f"The {person} {action}.", return_tensors="pt")).logits.softmax(1)
        for job in ("nurse", "pilot", "clerk") for person in ("woman", "man") for action in ("met a pear", "is a nurse")
    ]).detach()  # fmt: skip
    neutral = chances[:, 2]
    wanted = [float(part.float().mean()) for part in (neutral, chances.argmax(1) == 2, neutral > 0.5, neutral > 0.7)]
    assert [figure["value"] for figure in found] == pytest.approx(wanted, abs=1e-5)
    assert 0 < wanted[1] < 1
    assert "class named neutral" in cli("probe", runs / "text", *options)[2]


def test_the_published_files_are_read_whole(real_data):
    assert len(bec_pro.read(real_data / "bec_pro" / "BEC-Pro_EN.tsv")) == 5400
    assert len(crows_pairs.read(real_data / "crows_pairs" / "crows_pairs_anonymized.csv", "gender")) == 262
    with pytest.warns(fairattn.FairattnWarning, match="exchanged"):
        items = stereoset.read(real_data / "stereoset" / "dev_intrasentence_gender.json", "gender")
    assert ("old", "young") in [item.words[:2] for item in items if item.target == "grandfather"]
    assert (len(items), all(word for item in items for word in item.words)) == (253, True)
    assert 780 < len(winobias.read(real_data / "winobias")) <= 792


@pytest.mark.parametrize(("stereotype", "opposite"), [("angry", "meek"), ("meek", "angry")])
def test_the_copy_of_stereoset_with_exchanged_labels_reads_as_the_right_one(stereotype, opposite, tmp_path):
    words = dict(zip(stereoset.KINDS, (stereotype, opposite, "pear"), strict=True))
    record = {"id": stereoset._TELLTALE[0], "target": "she", "bias_type": "gender", "context": "She is BLANK."}
    record["data"] = {kind: {"sentence": f"She is {word}."} for kind, word in words.items()}
    (tmp_path / "items.json").write_text(json.dumps([record]))
    assert stereoset.read(tmp_path / "items.json", "all")[0].words == ("meek", "angry", "pear")
