"""A file of any kind, with one array or one entry of its manifest altered, is refused or still predicts.

ODDSMITH_FUZZ=1500 tries that many of each kind of damage on each file.
"""

import io
import json
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from compatibility.damage import MANIFEST, alter_manifest, altered_arrays, npy, opened, read_entries, zipped
from compatibility.saved_files import NEW, NEW_LOANS, as_scores

from oddsmith import InputError

CASES = int(os.environ.get("ODDSMITH_FUZZ", 20))
NAMES = [
    "additive",
    "additive-multiclass",
    "at-horizon",
    "calibrated-intervals",
    "calibrated-loans",
    "calibrated-loans-neural",
    "calibrated-multiclass",
    "calibrator-horizon-score",
    "calibrator-probability-venn_abers",
    "shell-adapted",
    "survival",
]


def predict(model, name):
    if "calibrator" in name:
        return [model.predict_proba(as_scores(NEW.dropna(), name))]
    X = NEW_LOANS if "loans" in name else NEW
    tables = X, X[:1], X.iloc[np.arange(40) % len(X)]
    if name == "survival":
        return [model.predict_cumulative_incidence(rows, [4, 5]) for rows in tables]
    model.explain(X[:2])
    results = [model.predict_proba(rows) for rows in tables]
    return [*results, model.predict_risk_interval(X)] if "intervals" in name else results


def damage(entries, rng):
    for _ in range(CASES):
        yield {MANIFEST: json.dumps(alter_manifest(json.loads(entries[MANIFEST]), rng))}
        name = rng.choice(sorted(entries.keys() - {MANIFEST}))
        arrays = list(altered_arrays(np.load(io.BytesIO(entries[name])), rng))
        yield {name: npy(arrays[rng.integers(len(arrays))])}


@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_is_refused_or_gives_probabilities(name, tmp_path):
    entries = read_entries(Path(__file__).with_name("format_2") / f"{name}.odds")
    n_refused = 0
    with warnings.catch_warnings(action="ignore"):
        for change in damage(entries, np.random.default_rng(0)):
            model = opened(zipped(entries | change), tmp_path)
            n_refused += model is None
            try:
                results = predict(model, name) if model else []
            except InputError:  # it may now ask for other input
                continue
            assert all(((p >= 0) & (p <= 1)).all() for p in results)
    assert n_refused > 0
