"""A simulated table of any length, made a partition at a time."""

import numpy as np
import pandas as pd

COLUMNS = [f"x{k}" for k in range(28)]
ROWS = 250_000  # in a partition


def partition(number: int) -> pd.DataFrame:
    """Normal float32 columns, and labels drawn from the same 40 smooth effects in every partition."""
    rng, effects = np.random.default_rng([1, number]), np.random.default_rng(0)
    X = rng.standard_normal((len(COLUMNS), ROWS), dtype=np.float32)
    score = rng.logistic(size=ROWS)
    for term in range(40):
        a, b, c = X[effects.integers(len(X), size=3)]
        effect = np.tanh(a + effects.normal()) * (1 if term < 15 else b) * (1 if term < 30 else c > 0)
        score += 0.5 * effects.normal() * effect
    return pd.DataFrame(X.T, columns=COLUMNS).assign(y=(score > 0).astype(np.int8))
