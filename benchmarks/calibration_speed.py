"""Fit time and peak memory of Platt, temperature and isotonic calibration, beside scikit-learn.

    python benchmarks/calibration_speed.py [ROWS ...]

scikit-learn is timed on its bare calibrators, without the cost of `CalibratedClassifierCV` around them.
Memory is the peak of what the fit allocates, over the bytes of the scores and labels.
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
from harness import fastest_in_turn
from scipy.special import expit
from sklearn.calibration import _SigmoidCalibration, _TemperatureScaling
from sklearn.isotonic import IsotonicRegression

from oddsmith import Calibrator

PEERS = {"platt": _SigmoidCalibration, "temperature": _TemperatureScaling, "isotonic": IsotonicRegression}


def peak_bytes(fit):
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main(sizes):
    rng = np.random.default_rng(0)
    for rows in sizes:
        scores = rng.normal(0, 2, rows)
        y = (rng.random(rows) < expit(0.7 * scores - 0.3)).astype(np.int64)
        for method, peer in PEERS.items():
            fits = [partial(fitter.fit, scores, y) for fitter in (Calibrator("log_odds", method), peer())]
            ours, theirs = fastest_in_turn(fits, 200 if rows < 100_000 else 2)
            memory = peak_bytes(fits[0]) / (scores.nbytes + y.nbytes)
            print(
                f"{rows:>10,} {method:12} {1e3 * ours:9.2f} ms, scikit-learn {1e3 * theirs:9.2f} ms: "
                f"{theirs / ours:4.1f}x as fast, in {memory:.1f}x the input's memory",
                flush=True,
            )


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [1_000, 10_000_000])
