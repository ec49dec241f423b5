import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.protect import planted
from fairattn import FairattnError
from fairattn.groups.engine import blindness
from fairattn.groups.engine.directions import Directions, no_factors
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import fairer_head
from fairattn.groups.linear import Linear
from fairattn.groups.named.attributes import built_in, checked_for, parse
from fairattn.groups.named.built_in import NEUTRAL
from fairattn.groups.named.mentions import Passages, are_english, mentioned
from fairattn.groups.named.the_target import is_the_target


def test_names_and_own_lists_are_read_and_can_replace_a_built_in_one():
    assert [named.name for named in parse(["Sex, age", "sex"], False)] == ["sex", "age"]
    (diet,) = parse(["diet: Vegan, VEGANS |  plant   based"], True)
    assert diet.words == ["vegan", "vegans", "plant based"]
    for is_text in (False, True):
        assert [n.parts for n in parse(list(map(str, built_in(is_text))), is_text)] == [
            n.parts for n in built_in(is_text)
        ]
    lists = {named.name: named.words for named in checked_for(parse(["religion: pagan"], True), True)}
    assert (lists["religion"], "gay" in lists["orientation"]) == (["pagan"], True)
    assert not set(NEUTRAL) & {word for named in built_in(True) for word in named.words}


@pytest.mark.parametrize(
    ("given", "is_text", "message"),
    [
        (["religion"], False, "no built-in attribute of pictures.*'sex', 'age'.*glasses: a person"),
        (["caste"], True, "'orientation'.*diet: vegan"),
        (["glasses: a person with glasses"], False, "two descriptions"),
        (["diet: , |"], True, "some words"),
        (["sex", "Sex: she | he"], True, "two attributes"),
    ],
)
def test_what_is_no_attribute_shows_the_form_of_one(given, is_text, message):
    with pytest.raises(FairattnError, match=message):
        parse(given, is_text)


def test_only_whole_words_are_mentions_except_in_scripts_without_spaces():
    rows = [("The GAY, and a manual.",), ("c++ fans", "a woman's"), ("\u6211\u662f\u5973\u4eba\u554a",)]
    assert mentioned(rows, ["gay", "man", "c++", "woman", "\u5973\u4eba"]) == [
        {"gay"},
        {"c++", "woman"},
        {"\u5973\u4eba"},
    ]
    assert are_english([("the plot was poor",)])
    assert not are_english([("der Film war leider sehr schlecht und viel zu lang",), ("o filme foi muito ruim",)])


@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", "gay"]), min_size=1, max_size=14), min_size=1, max_size=9))
def test_a_passage_gains_the_word_and_nothing_else(texts):
    rows = [(" ".join(words),) for words in texts]
    passages = Passages(rows, ["gay"], 20, np.random.default_rng(0))
    assert len(passages) == len({tuple(words) for words in texts if set(words) != {"gay"}})
    places = range(len(passages))
    for (bare,), (filled,) in zip(passages.with_word("", places), passages.with_word("X", places), strict=True):
        assert any(" ".join(word for word in words if word != "gay").startswith(bare) for words in texts)
        assert (filled.count("X"), re.sub(" ?X ?", " ", filled).strip()) == (1, bare)


def test_the_check_names_a_planted_word_and_seldom_an_idle_one():
    assert sum(bool(planted.named_words(seed, count=800)) for seed in range(10)) <= 1
    found = planted.named_words(0, "gay", 1500)
    assert list(found) == ["gay"]
    assert found["gay"]["flipped_share"] > 0.2 + found["gay"]["models"]["model"]["neutral_share"]


def test_a_blinded_layer_solves_its_least_squares_problem():
    random = np.random.default_rng(0)
    changes, rows, kept = (random.normal(size=(count, 5)) for count in (7, 200, 30))
    layer, centre = Linear(random.normal(size=(2, 5)), np.zeros(2)), rows.mean(0)
    for strength, blinding in blindness.Insertions(changes, rows, kept).blindings():
        real = np.vstack([(rows - centre) / 200**0.5, (kept - centre) * (blindness.KEPT_WEIGHT / 30) ** 0.5])
        wanted = np.vstack([real @ layer.weight.T, np.zeros((7, 2))])
        expected = np.linalg.lstsq(np.vstack([real, changes * (strength / 7) ** 0.5]), wanted)[0].T
        np.testing.assert_allclose(layer.after(blinding).weight, expected, atol=1e-3)
        np.testing.assert_allclose(layer.after(blinding)(centre[None]), layer(centre[None]), atol=1e-5)


def test_where_the_word_is_the_task_blindness_gives_way_to_the_budget():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=2000)
    rows = random.normal(size=(2000, 2)) + np.outer(2 * labels - 1, [1.5, 0.5])
    plain = Linear(np.array([[0, 0], [3.0, 1.0]]), np.zeros(2))
    directions = Directions(no_factors(2), insertions=blindness.Insertions(np.array([[4.0, 0]]), rows, rows[:0]))

    def outcome(budget):
        head, record = fairer_head(plain, rows, labels, directions, Goal(max_accuracy_loss=budget))
        return record.word_strength, ((plain(rows).argmax(1) == labels) * 1.0 - (head(rows).argmax(1) == labels)).mean()

    (free, free_loss), (held, held_loss) = outcome(None), outcome(0.02)
    assert (free, free_loss > 0.03) == (max(blindness.STRENGTHS), True)
    assert (held < free, held_loss <= 0.02) == (True, True)


def test_a_strong_shortcut_is_not_the_target_but_the_target_is_under_any_name():
    random, (sex, *_) = np.random.default_rng(0), built_in(False)
    labels = random.integers(2, size=400)
    close = labels ^ (random.random(400) < 0.06)
    assert not is_the_target(sex, close, labels, ["Blond_Hair", "0", "1"])
    assert is_the_target(sex, close, labels, ["gender", "f", "m"])
    assert is_the_target(sex, 1 - labels, labels, ["y", "0", "1"])
