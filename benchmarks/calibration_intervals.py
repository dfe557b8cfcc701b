"""How often the 95% intervals of Platt's slope and intercept cover the truth, in simulation.

    python benchmarks/calibration_intervals.py

The rows of a group share most of their score and all of their luck, which keeps the true line known.
"""

import warnings

import numpy as np
from scipy.special import expit

from oddsmith import Calibrator

RUNS, SLOPE = 4000, 0.7
DESIGNS = {
    "200 rows": {"rows": 200},
    "2,000 rows": {"rows": 2000},
    "2,000 rows, rare events": {"rows": 2000, "intercept": -4.5},
    "1,000 rows, lognormal weights": {"rows": 1000, "spread": 0.75},
    "200 groups of 5": {"rows": 1000, "size": 5},
    "40 groups of 25": {"rows": 1000, "size": 25},
}


def covers(rng, rows, intercept=-0.5, spread=0.0, size=1):
    groups = np.arange(rows) // size
    scores = rng.normal(0, 2, rows)[groups] + rng.normal(size=rows)
    y = rng.random(rows)[groups] < expit(SLOPE * scores + intercept)
    fitted = Calibrator("score", "platt").fit(
        scores, y, rng.lognormal(0, spread, rows), groups if size > 1 else None
    )
    pairs = (fitted.slope_interval_, SLOPE), (fitted.intercept_interval_, intercept)
    return [interval.low <= truth <= interval.high for interval, truth in pairs]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, design in DESIGNS.items():
        rng = np.random.default_rng(0)
        slope, intercept = np.mean([covers(rng, **design) for _ in range(RUNS)], axis=0)
        print(f"{name:32} slope {slope:.1%}  intercept {intercept:.1%}", flush=True)
