import numpy as np
import pytest
from scipy.stats import fisher_exact

from benchmarks.audit import drift as benchmark
from benchmarks.record import stored
from fairattn.metrics.audit import audit_quietly
from fairattn.metrics.drift import changes, groups_in


def audit(cells, copies=1):
    """`cells` has the right and the wrong rows of each (group, class). A row's copies are one person's."""
    rows = [(*cell, is_right) for cell, (right, wrong) in cells.items() for is_right in [1] * right + [0] * wrong]
    groups, labels, is_right = (np.repeat(column, copies) for column in zip(*rows, strict=True))
    units = np.arange(len(labels)) // copies
    return {None: audit_quietly(labels, labels ^ 1 ^ is_right, sensitive=groups, units=units).to_dict()}


BEFORE = {("a", 0): (90, 10), ("a", 1): (45, 5), ("b", 0): (80, 20), ("b", 1): (40, 10)}
NOW = {("a", 0): (180, 20), ("a", 1): (20, 20), ("b", 0): (70, 30), ("b", 1): (45, 5)}


def by_cell(before, now):
    return {(change.group, change.of_class): change for change in changes(before, now)}


def test_each_p_value_is_fishers_with_its_share_of_the_false_alarms():
    compared = by_cell(audit(BEFORE), audit(NOW))
    assert len(compared) == 9
    for key, table, share in (
        (("a", 1), [(20, 20), (45, 5)], 0.25 / 6),
        (("a", None), [(200, 40), (135, 15)], 0.75 / 3),
        ((None, None), [(315, 75), (255, 45)], 0.75 / 3),
    ):
        assert compared[key].p_value == pytest.approx(fisher_exact(table, alternative="less").pvalue / share)
    assert [key for key, change in compared.items() if change.is_worse] == [("a", 1)]  # its group hides that class
    low, high = compared["a", 1].interval
    assert -0.62 < low < -0.55 < -0.25 < high < -0.17  # Newcombe's, from Wilson's intervals, is -0.56 to -0.21
    assert not any(change.is_worse for change in changes(audit(NOW), audit(BEFORE)) if change.group == "a")


def test_copies_of_a_row_are_no_more_evidence_than_the_row():
    once, copied = by_cell(audit(BEFORE), audit(NOW)), by_cell(audit(BEFORE, 5), audit(NOW, 5))
    assert copied["a", 1].rows == 200
    assert {key: change.p_value for key, change in copied.items()} == pytest.approx(
        {key: change.p_value for key, change in once.items()}
    )


def test_groups_are_matched_across_spellings():
    renamed = audit({({"a": "A", "b": "c"}[group], label): counts for (group, label), counts in NOW.items()})
    assert {change.group for change in changes(audit(BEFORE), renamed)} == {None, "A"}


def test_an_estimated_group_is_compared_as_the_fewer_rows_that_its_interval_stands_for():
    before = audit(BEFORE)
    assert [group["name"] for group in before[None]["groups"]] == list(groups_in(before).values())
    for cell in before[None]["groups"][0]["classes"]:
        cell["n"] *= 10  # as if the group were ten times as large, and these rows a sample of it
    estimated, counted = by_cell(before, audit(NOW)), by_cell(audit(BEFORE), audit(NOW))
    assert estimated["a", 1].is_worse
    assert {key: change.p_value for key, change in estimated.items()} == pytest.approx(
        {key: change.p_value for key, change in counted.items()}
    )


def test_chance_is_seldom_called_a_fall_and_a_fall_is_found():
    measured = benchmark.measure(benchmark.Setting(), draws=40, seed=99)
    assert measured["false_alarms"] <= 0.05
    assert measured["found"] >= 0.9
    assert list(stored("drift")) == list(benchmark.SETTINGS)
