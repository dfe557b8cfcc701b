"""The share of the progress and of the time limit that each part of a fit has."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Self

from oddsmith.core.progress import Progress, ProgressFunction, must_finish_early

_MAX_EXTRAPOLATION = 4  # the pace of some rounds is trusted for at most this many times as many


@dataclass(frozen=True)
class FitMonitor:
    """The time limit and the callback, for the part of a fit between the fractions `start` and `end`."""

    time_limit: float | None = None  # seconds for the whole fit
    callback: ProgressFunction | None = None
    can_finish_early: bool = False  # whether the time is also up once the user's function says so
    started_at: float = field(default_factory=time.monotonic)
    start: float = 0.0
    end: float = 1.0

    def narrow(self, start: float, end: float) -> Self:
        """The monitor for the part between two fractions of this one's."""
        return replace(self, start=self._to_whole(start), end=self._to_whole(end))

    def without_limit(self) -> Self:
        return replace(self, time_limit=None, can_finish_early=False)

    def begin(self, stage: str) -> None:
        self.report(Progress(stage, 0.0))

    def report(self, event: Progress) -> None:
        """Pass on an event whose `done` is a fraction of this part."""
        if self.callback is not None:
            self.callback(replace(event, done=self._to_whole(event.done)))

    def measure_time_used(self) -> float:
        """The fraction of the whole time limit that has passed."""
        if self._must_finish:
            return math.inf
        return 0.0 if self.time_limit is None else (time.monotonic() - self.started_at) / self.time_limit

    def estimate_rounds_left(self, n_rounds: int, time_used_before: float) -> float:
        """How many more rounds this part has time for, after `n_rounds` that began at `time_used_before`."""
        if self._must_finish:
            return 0 if n_rounds else 1
        if self.time_limit is None:
            return math.inf
        if n_rounds == 0:
            return 1
        time_used = self.measure_time_used()
        rounds_left = math.ceil((self.end - time_used) * n_rounds / (time_used - time_used_before + 1e-12))
        return max(0, min(rounds_left, _MAX_EXTRAPOLATION * n_rounds))

    @property
    def _must_finish(self) -> bool:
        return self.can_finish_early and must_finish_early()

    def _to_whole(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)
