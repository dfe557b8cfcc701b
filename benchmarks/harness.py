"""What the benchmarks share: a stopwatch, simulated tables, and the real ones."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np


def fastest(call: Callable[[], object], budget: float = 1.0, most: int = 200) -> float:
    """The least time of as many calls as fit in `budget` seconds; at least one."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        times.append(_seconds(call, time.perf_counter))
    return min(times)


def fastest_in_turn(
    calls: Sequence[Callable[[], object]], runs: int, clock: Callable[[], float] = time.perf_counter
) -> np.ndarray:
    """Each call's least time in `runs` rounds. They take turns, so that a busy moment slows all alike."""
    return np.min([[_seconds(call, clock) for call in calls] for _ in range(runs)], axis=0)


def _seconds(call: Callable[[], object], clock: Callable[[], float]) -> float:
    start = clock()
    call()
    return clock() - start


def simulate(rows: int, columns: int, classes: int = 2, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Normal float32 columns, and labels drawn from sums of waves, steps and products of them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    best, y = rng.gumbel(size=rows), np.zeros(rows, np.int32)
    for label in range(1, classes):
        utility = rng.gumbel(size=rows)
        for _ in range(12 if classes < 20 else 3):
            a, b, c = (X[:, k] for k in rng.integers(columns, size=3))
            wave, step, product = rng.normal(0, 0.4, 3)
            utility += (
                wave * np.sin(a + rng.normal()) + step * np.sign(b - rng.normal()) + product * a * np.tanh(c)
            )
        y[utility > best] = label
        best = np.maximum(best, utility)
    return X, y


def tables_folder() -> Path:
    if "ODDSMITH_DATA" not in os.environ:
        raise SystemExit("set ODDSMITH_DATA to a folder that has Parquet files under tables/")
    return Path(os.environ["ODDSMITH_DATA"]) / "tables"


def table_paths() -> list[Path]:
    return sorted(tables_folder().glob("*.parquet"))


def log_loss(y: np.ndarray, p: np.ndarray) -> float:
    return float(-np.log(np.clip(p[np.arange(len(y)), y], 1e-15, 1)).mean())
