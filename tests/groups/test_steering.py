import numpy as np
import pytest
from scipy.optimize import differential_evolution
from scipy.special import expit

from fairattn.groups.candidates import Candidate, linear_candidates, steered, winner_and_plain
from fairattn.groups.heads import weighted_head
from fairattn.groups.linear import Linear
from fairattn.groups.steering import shortcut_reader, steer
from fairattn.groups.weights import group_weights
from tests.groups.planted import planted, worst_group


def biased(classes):
    """A plain head, a score of the shortcut, and held-out rows."""
    x, y, _ = planted(2000, 0, classes=classes, width=6)
    cue = np.outer(x[:, 1], 2 * (np.arange(classes) % 2) - 1)
    return (
        weighted_head(x, y, np.ones(len(y)), classes),
        shortcut_reader(x, cue),
        planted(1500, 1, 0.7, 2, 0.7, classes, 6),
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_no_other_strength_and_offsets_do_better(classes):
    head, shortcut, (x, y, a) = biased(classes)
    logits, cues, own = head(x), shortcut(x), np.eye(classes, dtype=bool)[y]
    unit = np.sqrt(np.mean([np.var(logits[:, i] - logits[:, j]) for i in range(classes) for j in range(i)]))
    cells = np.array([(y == label) & (a == value) for label in range(classes) for value in (0, 1)])

    def aim(scores):
        rates = cells @ expit((scores[own] - np.where(own, -np.inf, scores).max(1)) / unit / 0.1) / cells.sum(1)
        return 0.7 * rates.min() + 0.3 * rates.mean()

    search = differential_evolution(
        lambda p: -aim(logits - p[0] * cues + [0, *p[1:]]), [(-3, 3)] * classes, seed=0, popsize=10, tol=1e-3
    )
    steering = steer(logits, cues, y, classes * a + y)
    assert aim(steering(logits, cues)) > -search.fun - 0.004
    assert aim(logits) < -search.fun - 0.15
    np.testing.assert_allclose(steering.folded(head, shortcut)(x), steering(logits, cues), atol=1e-9)
    other = steer(logits * 40, cues / 7, y, a)
    assert (other(logits * 40, cues / 7).argmax(1) == steering(logits, cues).argmax(1)).mean() > 0.998


def test_without_a_shortcut_score_only_the_offsets_move():
    y = np.repeat([0, 1], 200)
    logits = np.c_[np.zeros(400), 2 * y + np.tile(np.linspace(-1.5, 1.5, 200), 2) + 5]
    steering = steer(logits, np.zeros((400, 2)), y, y)
    assert (steering.strength, -np.diff(steering.offsets)[0]) == (0, pytest.approx(6, abs=0.05))


def test_a_class_without_held_out_rows_is_still_predicted():
    head, shortcut, (x, y, a) = biased(3)
    logits, cues, kept = head(x), shortcut(x), y < 2
    predictions = steer(logits[kept], cues[kept], y[kept], a[kept])(logits, cues).argmax(1)
    assert (predictions[~kept] == 2).mean() > 0.75
    np.testing.assert_array_equal(steer(logits[y == 0], cues[y == 0], y[y == 0], a[y == 0])(logits, cues), logits)


def test_a_steered_head_is_fairer_on_new_rows():
    head, shortcut, (x, y, a) = biased(2)
    candidate, (new, *truth) = steered(head, shortcut, (x, y), 2 * y + a, 0), planted(5000, 2, 0.5, width=6)
    assert worst_group(head(new).argmax(1), *truth) < 0.3
    assert worst_group(candidate.head(new).argmax(1), *truth) > 0.68


def test_a_steered_head_is_not_judged_on_the_rows_that_steered_it():
    head, shortcut, fitted, judged = Linear(np.eye(4)[:2], np.zeros(2)), Linear(np.eye(4)[2:], np.zeros(2)), [], []
    for seed in range(12):
        x, y = np.random.default_rng(seed).normal(size=(24, 4)), np.arange(24) % 2
        candidate = steered(head, shortcut, (x, y), y, 0)
        fitted.append((candidate.head(x).argmax(1) == y).mean())
        judged.append((candidate.predictions == y).mean())
    assert np.mean(judged) < 0.55 < np.mean(fitted)


def test_the_winner_is_fair_and_the_plain_one_accurate():
    (x, y, a), (new, labels, attribute) = planted(2000, 0, 0.9, width=6), planted(2000, 1, 0.9, width=6)
    candidates = linear_candidates((x, y), (new, labels), 2, group_weights(a, y), [a])
    candidates["always 0"] = Candidate.of(Linear(np.zeros((2, 6)), np.array([1.0, 0])), new, is_plain=True)
    found = {name: candidate.scores(labels, 2 * labels + attribute) for name, candidate in candidates.items()}
    winner, plain = winner_and_plain(candidates, found, 2)
    assert (winner in ("weighted groups", "gap penalty"), plain) == (True, "plain")
