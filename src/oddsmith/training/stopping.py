"""Rules for when to stop boosting, and `run_boosters`, the one loop that boosts until they say so.

The rules take `losses`: the validation loss before the first new round, and after each round since.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from oddsmith.core.arrays import Floats
from oddsmith.core.progress import Progress
from oddsmith.engine.boosting.base import BaseBooster
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.training.progress import FitMonitor

_MIN_EXTRA_ROUNDS = 8
_RELATIVE_TOLERANCE = 3e-4  # a loss this close to the lowest is as good
_ABSOLUTE_TOLERANCE = 1e-6
_TYPICAL_ROUNDS = 100
_ROUNDS_PER_EVENT = 10
MAX_LOSS_RATIO = 2  # a member with more than so many times the best loss adds little to the stack
_FIRST_RACE_ROUND = 32
_RACE_INTERVAL = 16
_LATE_ROUND = 160
_MAX_LATE_LOSS_RATIO = 10


@dataclass(frozen=True)
class StoppingRule:
    """Boost for `max_rounds`. Subclasses may stop sooner."""

    max_rounds: int

    def count_rounds_to_add(self, losses: Floats) -> float:
        """How many more rounds to run before asking again. With 0 or less, boosting stops."""
        return math.inf

    def count_rounds_to_keep(self, losses: Floats) -> int:
        return len(losses) - 1

    def estimate_fraction_done(self, n_rounds: int) -> float:
        return n_rounds / self.max_rounds


@dataclass(frozen=True)
class EarlyStopping(StoppingRule):
    """Stop after `patience` rounds without a gain of `tolerance`, and go back to the best round."""

    patience: int
    tolerance: float

    def count_rounds_to_add(self, losses: Floats) -> float:
        best_round, _ = find_best_round(losses.tolist(), self.tolerance, self.patience)
        return best_round + self.patience - (len(losses) - 1)

    def count_rounds_to_keep(self, losses: Floats) -> int:
        best_round, out_of_patience = find_best_round(losses.tolist(), self.tolerance, self.patience)
        return best_round if out_of_patience else len(losses) - 1


@dataclass(frozen=True)
class WatchedStopping(StoppingRule):
    """Follow `rule` one round at a time, and also stop when `must_stop` says so."""

    rule: StoppingRule
    must_stop: Callable[[], bool]

    def count_rounds_to_add(self, losses: Floats) -> float:
        return 0 if len(losses) > 1 and self.must_stop() else min(1, self.rule.count_rounds_to_add(losses))

    def count_rounds_to_keep(self, losses: Floats) -> int:
        return self.rule.count_rounds_to_keep(losses)


@dataclass(frozen=True)
class OverrunStopping(StoppingRule):
    """Run `overrun` times the rounds that the loss needed to level off, and keep them all.

    This is for bagging: the mean of the folds' models overfits later than any one of them.
    """

    overrun: float
    # The loss of the best member so far. One that cannot come near it gives up.
    get_rival_loss: Callable[[], float] = lambda: math.inf

    def count_rounds_to_add(self, losses: Floats) -> float:
        n_to_add = self._count_rounds_to_level_off(losses)
        rival_loss = self.get_rival_loss()
        if losses[-1] <= MAX_LOSS_RATIO * rival_loss:
            return n_to_add
        if find_hopeless_round(losses[1:], rival_loss) is not None:
            return 0
        return min(n_to_add, _RACE_INTERVAL - (len(losses) - 1) % _RACE_INTERVAL)

    def _count_rounds_to_level_off(self, losses: Floats) -> float:
        near_lowest = losses <= losses.min() * (1 + _RELATIVE_TOLERANCE) + _ABSOLUTE_TOLERANCE
        levelled_at = int(np.argmax(near_lowest))
        return math.ceil(levelled_at * self.overrun) + _MIN_EXTRA_ROUNDS - (len(losses) - 1)

    def estimate_fraction_done(self, n_rounds: int) -> float:
        return max(n_rounds / self.max_rounds, n_rounds / (_TYPICAL_ROUNDS + n_rounds))


def find_hopeless_round(losses: Floats, rival_loss: float) -> int | None:
    """The first round at which the loss is very far behind, or would be far behind at four times the rounds.

    Here `losses` starts after the first round. Only fixed rounds are judged, so that it does not matter how
    often this is asked.
    """
    rounds = np.arange(_FIRST_RACE_ROUND, len(losses) + 1, _RACE_INTERVAL)
    early, middle, last = (losses[rounds // divisor - 1] for divisor in (4, 2, 1))
    is_far_behind = (rounds >= _LATE_ROUND) & (last > _MAX_LATE_LOSS_RATIO * rival_loss)
    earlier_gain = early - middle
    last_gain = middle - last
    is_slowing = (last_gain > 0) & (last_gain < earlier_gain)
    decay = last_gain / np.where(is_slowing, earlier_gain, 1)  # each doubling gains this much of the last
    stays_behind = is_slowing & (last - last_gain * (decay + decay**2) > MAX_LOSS_RATIO * rival_loss)
    return min(rounds[is_far_behind | stays_behind].tolist(), default=None)


def find_best_round(losses: Sequence[float], tolerance: float, patience: int) -> tuple[int, bool]:
    """The last round to beat the best loss by `tolerance`, and whether `patience` has run out since."""
    best = 0
    for current, loss in enumerate(losses):
        if loss < losses[best] - tolerance:
            best = current
        elif current - best >= patience:
            return best, True
    return best, False


def run_boosters(
    boosters: Sequence[BaseBooster],
    stopping: StoppingRule,
    stage: str,
    monitor: FitMonitor,
    pool: ThreadPool,
    loss_weights: Sequence[float] | None = None,
) -> tuple[Floats, Floats]:
    """Advance boosters in step, until their mean validation loss meets `stopping` or the time is up.

    Return the mean training and validation losses, before the first new round and after each that is
    worth keeping. `loss_weights` weight that mean.
    """
    first = boosters[0]
    time_used_before = monitor.measure_time_used()
    losses = np.average([booster.losses for booster in boosters], axis=0, weights=loss_weights)
    while True:
        step = min(
            stopping.max_rounds - first.n_rounds,
            stopping.count_rounds_to_add(losses[:, 1]),
            monitor.estimate_rounds_left(len(losses) - 1, time_used_before),
            first.max_rounds_per_call,
        )
        if step <= 0:
            break
        pool.map(methodcaller("advance", int(step)), boosters)
        new_losses = [booster.losses[len(losses) :] for booster in boosters]
        losses = np.vstack([losses, np.average(new_losses, axis=0, weights=loss_weights)])
        for n_rounds in _choose_reported_rounds(first.n_rounds - int(step), first.n_rounds):
            training_loss, validation_loss = losses[n_rounds - first.n_rounds - 1].tolist()
            validation_loss = validation_loss if first.validation_weight else None
            done = stopping.estimate_fraction_done(n_rounds)
            monitor.report(Progress(stage, done, n_rounds, training_loss, validation_loss))
    kept = losses[: stopping.count_rounds_to_keep(losses[:, 1]) + 1]
    return kept[:, 0], kept[:, 1]


def _choose_reported_rounds(before: int, last: int) -> list[int]:
    """Every fit reports each tenth round, so that a search can compare its trials there."""
    first = (before // _ROUNDS_PER_EVENT + 1) * _ROUNDS_PER_EVENT
    return [*range(first, last, _ROUNDS_PER_EVENT), last]
