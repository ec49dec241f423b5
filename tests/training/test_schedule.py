import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairattn.training.batches import batch_ends, epoch_batches
from fairattn.training.config import TrainConfig
from fairattn.training.optimization import lr_factor


@given(st.integers(1, 700), st.integers(1, 40), st.booleans())
def test_an_epoch_holds_each_row_once_and_no_tiny_last_batch(count, size, by_length):
    rows, lengths = np.arange(count), np.random.default_rng(0).integers(3, 99, count)
    batches = epoch_batches(rows, batch_ends(count, size), 0, lengths=lengths if by_length else None)
    assert sorted(np.concatenate(batches)) == rows.tolist()
    assert min(4, size, count) <= min(map(len, batches)) <= max(map(len, batches)) < size + 4


def test_batches_of_similar_length_waste_little_padding():
    lengths = np.random.default_rng(0).integers(5, 128, 5000)
    batches = epoch_batches(np.arange(5000), batch_ends(5000, 32), 0, lengths=lengths)
    assert sum(len(batch) * lengths[batch].max() for batch in batches) < 1.05 * lengths.sum()
    assert abs(np.corrcoef(np.arange(50), [lengths[batch].mean() for batch in batches[:50]])[0, 1]) < 0.4


def test_rows_are_drawn_by_their_weights():
    drawn = np.concatenate(epoch_batches(np.arange(9000), batch_ends(9000, 50), 0, weights=np.arange(9000) % 3))
    assert np.bincount(drawn % 3) / 9000 == pytest.approx([0, 1 / 3, 2 / 3], abs=0.02)


@pytest.mark.parametrize(("decay", "late"), [("linear", 0.25), ("cosine", 0.1464), ("none", 1)])
def test_the_rate_warms_up_and_decays(decay, late):
    factors = [lr_factor(step / 10, (step + 1) / 10, TrainConfig(warmup=0.2, decay=decay)) for step in range(10)]
    assert factors[:3] == [0.5, 1, 1]
    assert factors[8] == pytest.approx(late, abs=1e-4)
    assert factors[9] > 0
