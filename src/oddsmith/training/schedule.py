"""Fit the members side by side, with the result that fitting them in order would give.

A boosted member gives up if it is far behind the best member before it, and is skipped if the boosted members
before it were. Those may not have finished when it starts. So its fit is *accepted* only once theirs are, and
is repeated with fewer rounds if it should have given up sooner.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Floats
from oddsmith.core.progress import Progress
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.training.dataset import BinnedDataset
from oddsmith.training.members import Member, MemberFit
from oddsmith.training.progress import FitMonitor
from oddsmith.training.stopping import MAX_LOSS_RATIO

_MAX_BYTES_AT_ONCE = 128 << 20  # for the boosters of all members, unless the cores need more
_THREADS_PER_BOOSTER = 8  # with more, another member is started, since a team's threads wait for each other
_BYTES_PER_ROW = 16  # of a booster, besides the codes and the scores
_BYTES_PER_OUTPUT = 8
_BYTES_PER_BIN = 256  # in the histograms of a tree's nodes


def count_members_at_once(binned: BinnedDataset, n_folds: int, monitor: FitMonitor) -> int:
    """Each member needs its own memory. A time limit gives each its own part of the time."""
    dataset = binned.dataset
    if monitor.time_limit is not None or not dataset.is_local:
        return 1
    n_bins = binned.features.n_bins
    bytes_per_row = _BYTES_PER_ROW + len(n_bins) + _BYTES_PER_OUTPUT * dataset.n_outputs
    bytes_per_member = n_folds * (dataset.n_rows * bytes_per_row + _BYTES_PER_BIN * int(n_bins.sum()))
    n_for_cores = 1 + binned.pool.size // (_THREADS_PER_BOOSTER * n_folds)
    return max(n_for_cores, _MAX_BYTES_AT_ONCE // bytes_per_member)


class _Finished(NamedTuple):
    fit: MemberFit | None
    loss: float  # out of fold; infinite without a fit


class Schedule:
    """One fit of all members. `measure_loss` takes a member's out-of-fold scores."""

    def __init__(
        self,
        members: Sequence[Member],
        fit: Callable[[Member, FitMonitor], MemberFit | None],
        measure_loss: Callable[[Floats], float],
        monitor: FitMonitor,
    ) -> None:
        self._members = list(members)
        self._fit = fit
        self._measure_loss = measure_loss
        self._progress = _JointProgress(monitor, members)
        self._lock = threading.Lock()
        self._finished: dict[int, _Finished] = {}
        self._accepted: list[_Finished] = []  # for the first members. One that was skipped has no fit

    def run(self, pool: ThreadPool, max_at_once: int) -> dict[str, MemberFit]:
        pool.map(self._fit_member, range(len(self._members)), max_at_once)
        by_member = zip(self._members, self._accepted, strict=True)
        return {member.name: each.fit for member, each in by_member if each.fit}

    def _fit_member(self, k: int) -> None:
        if k < len(self._accepted):
            return
        member = self._members[k].with_rival(partial(self._get_rival_loss, k))
        fit = self._fit(member, self._progress.begin(k))
        self._progress.finish(k)
        finished = _Finished(fit, self._measure_loss(fit.out_of_fold) if fit else math.inf)
        with self._lock:
            self._finished[k] = finished
            to_repeat = self._accept_in_order()
        if to_repeat is not None:
            self._fit_member(to_repeat)

    def _get_rival_loss(self, k: int) -> float:
        """The best loss before member k, among the fits that are sure to be accepted."""
        with self._lock:
            if k < len(self._accepted):  # it has been skipped since it started
                return 0.0
            sure = [each for j, each in self._finished.items() if j < k and not self._members[j].grows_trees]
            return _find_best_loss(self._accepted + sure)

    def _accept_in_order(self) -> int | None:
        """Accept as many fits as possible. Return the number of a member that must be fitted again."""
        while (k := len(self._accepted)) < len(self._members):
            if self._is_skipped(k):
                self._accepted.append(_Finished(None, math.inf))
                continue
            finished = self._finished.pop(k, None)
            if finished is None:
                break
            rival_loss = _find_best_loss(self._accepted)
            if finished.fit and (shorter := self._members[k].cut_short(finished.fit, rival_loss)):
                self._members[k] = shorter
                return k
            self._accepted.append(finished)
        return None

    def _is_skipped(self, k: int) -> bool:
        """Whether member k grows trees, and those before it have shown that trees do not suit the table."""
        earlier = zip(self._members, self._accepted, strict=False)
        of_trees = [each for member, each in earlier if member.grows_trees and each.fit]
        if not (self._members[k].grows_trees and of_trees):
            return False
        return _find_best_loss(of_trees) > MAX_LOSS_RATIO * _find_best_loss(self._accepted)


def _find_best_loss(fits: list[_Finished]) -> float:
    return min((each.loss for each in fits), default=math.inf)


class _JointProgress:
    """Adds up the progress of members that are fitted at the same time."""

    def __init__(self, monitor: FitMonitor, members: Sequence[Member]) -> None:
        costs = [member.relative_cost for member in members]
        bounds = (np.cumsum([0, *costs]) / sum(costs)).tolist()
        self._monitors = [monitor.narrow(bounds[k], bounds[k + 1]) for k in range(len(costs))]
        self._names = [member.name for member in members]
        self._callback = monitor.callback
        self._done = [each.start for each in self._monitors]  # by member, as fractions of the whole fit
        self._is_running = [False] * len(members)

    def begin(self, k: int) -> FitMonitor:
        self._is_running[k] = True
        monitor = replace(self._monitors[k], callback=partial(self._receive, k))
        monitor.begin(self._names[k])
        return monitor

    def finish(self, k: int) -> None:
        self._is_running[k] = False
        self._done[k] = self._monitors[k].end
        # The last event names the stage until the next, so it must be of a member that is still at work.
        running = next((j for j, is_running in enumerate(self._is_running) if is_running), None)
        if running is not None:
            self._send(Progress(self._names[running], 0.0))

    def _receive(self, k: int, event: Progress) -> None:
        self._done[k] = event.done
        self._send(event)

    def _send(self, event: Progress) -> None:
        left = sum(monitor.end - done for monitor, done in zip(self._monitors, self._done, strict=True))
        if self._callback:
            self._callback(replace(event, done=self._monitors[-1].end - left))
