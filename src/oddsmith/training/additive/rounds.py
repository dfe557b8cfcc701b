"""When boosting stops."""

from oddsmith.core.progress import Progress
from oddsmith.training.additive.booster import AdditiveBooster, Losses
from oddsmith.training.progress import FitMonitor

_MAX_ROUNDS = 60
_TYPICAL_ROUNDS = 10
_PATIENCE = 5
_TOLERANCE = 2e-4  # the least fall in the validation loss that counts, as a fraction of it


def boost(booster: AdditiveBooster, stage: str, monitor: FitMonitor) -> list[Losses]:
    """Boost while the validation loss falls, and go back to its best round. Return the losses until then."""
    monitor.begin(stage)
    curve = [booster.advance()]
    best_state = booster.state
    n_kept = 1
    while len(curve) < min(_MAX_ROUNDS, n_kept + _PATIENCE) and monitor.measure_time_used() < monitor.end:
        curve.append(booster.advance())
        if curve[-1].validation < curve[n_kept - 1].validation * (1 - _TOLERANCE):
            best_state = booster.state
            n_kept = len(curve)
        monitor.report(Progress(stage, len(curve) / (len(curve) + _TYPICAL_ROUNDS), len(curve), *curve[-1]))
    booster.restore(best_state)
    return curve[:n_kept]
