import numpy as np
import pytest
from scipy.optimize import differential_evolution
from scipy.special import expit

from fairattn.groups.heads import weighted_head
from fairattn.groups.linear import ridge_regression
from fairattn.groups.steering import steer
from tests.groups.planted import planted


def biased(classes):
    """A plain head, a score of the shortcut, and held-out rows."""
    x, y, _ = planted(2000, 0, classes=classes, width=6)
    cue = np.outer(x[:, 1], 2 * (np.arange(classes) % 2) - 1)
    return (
        weighted_head(x, y, np.ones(len(y)), classes),
        ridge_regression(x, cue, 0.1),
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
