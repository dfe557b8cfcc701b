"""The rules for when to stop boosting."""

import numpy as np
import pytest

from oddsmith.training.stopping import OverrunStopping, find_best_round


@pytest.mark.parametrize(
    ("losses", "tolerance", "expected"),
    [([5, 4, 4.5, 3], 0, (3, False)), ([5, 4, 4, 4, 1], 0, (1, True)), ([5, 4.95, 4.92, 4], 0.1, (0, True))],
)
def test_patience(losses, tolerance, expected):
    assert find_best_round(losses, tolerance, patience=2) == expected


def count_rounds(curve, rival_loss, rounds_per_call):
    rule = OverrunStopping(len(curve) - 1, overrun=1.3, get_rival_loss=lambda: rival_loss)
    n_rounds = 0
    while (step := min(rule.count_rounds_to_add(curve[: n_rounds + 1]), rule.max_rounds - n_rounds)) > 0:
        n_rounds += min(step, rounds_per_call)
    return n_rounds


def test_only_a_member_that_cannot_catch_up_gives_up():
    rounds = np.arange(1001)
    stalling = 0.4 + 0.3 / (1 + rounds / 10)
    slow_starter = 0.05 + 0.65 / (1 + rounds / 150)
    assert count_rounds(stalling, 0.05, 1) == count_rounds(stalling, 0.05, 100) < 100
    assert count_rounds(stalling, 0.25, 7) == 1000
    assert count_rounds(slow_starter, 0.05, 7) == 1000
    assert count_rounds(slow_starter, 0.01, 7) < 200
