"""How long to boost: until the held-out loss stops falling, or the time is up."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Progress:
    """What `fit` tells its `progress` callback, several times a second."""

    stage: str
    done: float  # the share of the whole fit, at a guess that never falls
    rounds: int  # in this stage
    training_loss: float
    held_out_loss: float | None


@dataclass
class Watch:
    """The user's hold on a running fit."""

    time_limit: float | None = None
    progress: Callable[[Progress], object] | None = None
    started: float = field(default_factory=time.monotonic)

    def spent(self) -> float:
        """The share of the time limit that has passed."""
        return 0.0 if self.time_limit is None else (time.monotonic() - self.started) / self.time_limit

    def tell(self, event: Progress) -> None:
        if self.progress is not None:
            self.progress(event)

    def rounds_within(self, share: float, rounds_done: int, since: float) -> float:
        """How many more rounds fit in a share of the limit, at the pace kept since `spent()` was `since`."""
        if self.time_limit is None:
            return math.inf
        spent = self.spent()
        return max(0, math.ceil((share - spent) * rounds_done / (spent - since))) if rounds_done else 1


def best_round(losses: Sequence[float], tolerance: float, patience: int) -> tuple[int, bool]:
    """The last round to better the best loss by `tolerance`, and whether `patience` has run out since."""
    best = 0
    for current, loss in enumerate(losses):
        if loss < losses[best] - tolerance:
            best = current
        elif current - best >= patience:
            return best, True
    return best, False
