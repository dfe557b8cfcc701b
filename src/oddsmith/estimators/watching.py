"""scikit-learn's two ways to watch a fit round by round: `verbose`, and the `monitor` function."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from oddsmith.core.arrays import Array
from oddsmith.training.plain import CurveSource

Monitor = Callable[[int, Any, dict[str, Any]], object]

_HEADINGS = {"training_loss": "Train Loss", "oob_improvement": "OOB Improve"}  # scikit-learn's


class RoundWatcher:
    """Is called after each round, and tells whether to stop."""

    def __init__(self, estimator: Any, monitor: Monitor | None, arguments: dict[str, Any]) -> None:
        self._estimator = estimator
        self._monitor = monitor
        self._arguments = arguments
        self._n_rounds_seen = 0
        self._first_round_ended_at = 0.0
        self.get_curve: CurveSource | None = None

    def __call__(self, n_rounds: int, get_curve: CurveSource) -> bool:
        self.get_curve = get_curve
        self._n_rounds_seen += 1
        # With verbose=1 the rounds are 1 to 10, then 20 to 100, and so on: those with one digit but zeros.
        is_round_number = len(str(self._n_rounds_seen).rstrip("0")) == 1
        if self._estimator.verbose > (0 if is_round_number else 1):
            self._print(n_rounds, get_curve())
        return bool(self._monitor and self._monitor(n_rounds - 1, self._estimator, self._arguments))

    def _print(self, n_rounds: int, curve: Mapping[str, Array]) -> None:
        names = [name for name in _HEADINGS if name in curve]
        if self._n_rounds_seen == 1:
            self._first_round_ended_at = time.monotonic()
            _print_line("Iter", *(_HEADINGS[name] for name in names), "Remaining Time")
        seconds_per_round = (time.monotonic() - self._first_round_ended_at) / max(1, self._n_rounds_seen - 1)
        seconds_left = seconds_per_round * (self._estimator.n_estimators - n_rounds)
        _print_line(str(n_rounds), *(f"{curve[name][-1]:.4f}" for name in names), f"{seconds_left:.2f}s")


def _print_line(first: str, *others: str) -> None:
    print(first.rjust(10), *(cell.rjust(16) for cell in others), flush=True)
