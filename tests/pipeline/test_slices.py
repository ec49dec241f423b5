"""Where a model fails, on arrays."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import fisher_exact

from fairattn.pipeline.slices import Rows, clusters_of, measured, worst_slices

ROLES = ("candidate", "matched", "plain")


def rows(count, seed, failing=0.6, each=1):
    """A fifth of the people lie apart. In class 1, the plain model fails them, and the corrected one does not."""
    random = np.random.default_rng(seed)
    labels, is_apart = random.integers(2, size=count), random.random(count) < 0.2
    factors = random.normal(size=(count, 3)) + np.outer(is_apart, [12, 0, 0])
    plain = labels ^ (random.random(count) < np.where(is_apart & (labels == 1), failing, 0.15))
    corrected = labels ^ (random.random(count) < 0.15)
    people = np.arange(count).repeat(each)
    predictions = {"candidate": corrected[people], "matched": plain[people], "plain": plain[people]}
    return Rows(factors[people], labels[people], people if each > 1 else None, predictions)


def found(train, validation, test):
    return measured(worst_slices(clusters_of(train, validation), validation), test)


def test_the_top_slice_is_the_failed_group_with_its_true_errors():
    test = rows(1000, 2)
    (top, figures), *others = found(rows(1000, 0), rows(500, 1), test).items()
    inside, rest = top.sides(test)
    assert (top.of.code, (test.factors[inside, 0] > 6).all(), len(others) <= 2) == (1, True, True)
    assert sorted([*inside, *rest]) == np.flatnonzero(test.labels == 1).tolist()
    for role, each in figures["models"].items():
        wrong = [int((test.predictions[role][side] != 1).sum()) for side in (inside, rest)]
        assert [each["error"], each["error_elsewhere"]] == pytest.approx([wrong[0] / len(inside), wrong[1] / len(rest)])
        table = [[wrong[0], len(inside) - wrong[0]], [wrong[1], len(rest) - wrong[1]]]
        assert each["is_confirmed"] == (fisher_exact(table, "greater").pvalue <= 0.05 / 9) == (role != "candidate")
    assert figures["error"] == figures["models"]["plain"]["error"]


def test_rows_of_one_person_are_no_evidence_of_each_other():
    train, validation = rows(300, 0, 0.15, each=10), rows(300, 1, 0.15, each=10)
    chosen = worst_slices(clusters_of(train, validation), validation)

    def alarms(change):
        runs = (measured(chosen, change(rows(200, seed, 0.15, each=10))).values() for seed in range(2, 62))
        return sum(any(model["is_confirmed"] for each in run for model in each["models"].values()) for run in runs)

    assert alarms(lambda test: test) <= 3
    assert alarms(lambda test: replace(test, units=None)) > 20
    real = found(train, rows(500, 1, each=5), rows(1000, 2, each=5))
    assert next(iter(real.values()))["is_confirmed"]


def test_the_order_of_rows_and_classes_has_no_say():
    def turned(each):
        predictions = {role: 1 - said[::-1] for role, said in each.predictions.items()}
        return Rows(-each.factors[::-1], 1 - each.labels[::-1], None, predictions)

    splits = [rows(600, seed) for seed in range(3)]
    assert list(found(*splits).values()) == list(found(*map(turned, splits)).values())


def test_of_several_labels_the_slice_is_of_the_failed_one_and_unknown_rows_are_left_out():
    def with_labels(each):
        easy, known = np.arange(len(each.labels)) % 2, np.where(np.arange(len(each.labels)) % 5, each.labels, -1)
        predictions = {role: np.c_[easy, said] for role, said in each.predictions.items()}
        return Rows(each.factors, np.c_[easy, known], None, predictions)

    *others, test = (with_labels(rows(1000, seed)) for seed in range(3))
    (top, figures), *_ = found(*others, test).items()
    assert (top.of.target.label, top.of.code, figures["is_confirmed"]) == (1, 1, True)
    assert figures["rows"] + figures["rows_elsewhere"] == (test.labels[:, 1] == 1).sum()


def test_few_rows_no_errors_and_equal_rows_give_no_slice():
    usual = rows(300, 0)
    right = replace(usual, predictions=dict.fromkeys(ROLES, usual.labels))
    for each in (
        rows(25, 0),
        right,
        replace(usual, factors=0 * usual.factors),
        replace(usual, factors=np.zeros((300, 0))),
    ):
        assert found(each, each, each) == {}
