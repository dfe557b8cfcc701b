import numpy as np
import pytest

from oddsmith import InputError
from oddsmith.core.follow_up import as_follow_up
from oddsmith.metrics.concordance import compute_concordance


@pytest.mark.parametrize("seed", range(12))
def test_every_pair_is_counted_with_ties_weights_causes_and_late_entry(seed):
    rng = np.random.default_rng(seed)
    events = rng.integers(3, size=120)
    durations = rng.integers(8, size=120)
    entries = rng.integers(np.maximum(durations, 1)) * (seed % 2)
    risks = rng.random((120, 2)).round(seed % 3)
    weights = rng.lognormal(size=120)
    concordant = total = 0
    for case in np.flatnonzero(events):
        time = durations[case]
        for other in range(120):
            outlasts = durations[other] > time or (durations[other] == time and not events[other])
            if outlasts and (entries[other] < time or not entries[other]):
                sign = np.sign(risks[case] - risks[other])[events[case] - 1]
                concordant += weights[case] * weights[other] * (1 + sign) / 2
                total += weights[case] * weights[other]
    follow_up = as_follow_up({"event": events, "duration": durations, "entry": entries})
    assert compute_concordance(follow_up, risks, weights) == pytest.approx(concordant / total)


def test_subjects_who_were_never_at_risk_together_are_refused():
    follow_up = as_follow_up({"event": [1, 0, 0], "duration": [1, 5, 6], "entry": [0, 2, 3]})
    with pytest.raises(InputError, match="nobody in y outlasted"):
        compute_concordance(follow_up, np.array([[0.3], [0.2], [0.1]]), np.array([1.0, 0.1, 0.2]))
