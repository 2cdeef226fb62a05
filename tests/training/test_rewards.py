import pytest

from folioscope.evaluation.metrics.coverage import compute_compactness, compute_coverage
from folioscope.training.grpo.rewards import compute_advantages, compute_reward


@pytest.mark.parametrize(
    ("ledger", "gold", "correct", "expected"),
    [
        ({1, 2}, {1, 2}, True, 2.2),
        ({1, 2}, {1, 2}, False, 1.2),
        ({1, 2, 3, 4}, {1, 2}, True, 2.1),
        ({1, 2, 3, 4}, {1}, False, 1.05),
        ({1}, {1, 2}, True, -0.5),
        ({1, 9}, {1, 2, 3, 4}, False, -0.75),
        (set(), {1}, True, -1),
        ({1}, set(), True, 2),
        (set(), set(), False, 1),
    ],
)
def test_reward_matches_hand_computed_values(ledger, gold, correct, expected):
    assert compute_reward(
        compute_coverage(ledger, gold), compute_compactness(ledger, gold), correct=correct
    ) == pytest.approx(expected)


def test_advantages_are_standardized_within_the_group():
    assert compute_advantages([2.2, 1.2, 0.2]) == pytest.approx([1, 0, -1], abs=1e-3)
    assert compute_advantages([2.2, 2.2, 2.2]) == [0, 0, 0]
    assert compute_advantages([2.2]) == [0]
