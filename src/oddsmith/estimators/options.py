"""The options that all the boosted estimators treat alike: the seed, the time limit, and what is saved."""

from collections.abc import Set
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from oddsmith.core.inputs import check_number
from oddsmith.core.progress import report
from oddsmith.training.progress import FitMonitor

Seed = int | np.random.RandomState | np.random.Generator | None


def start_monitor(time_limit: float | None) -> FitMonitor:
    if time_limit is not None:
        check_number("time_limit", time_limit, 0, above=True)
    return FitMonitor(time_limit, report, can_finish_early=True)


def draw_seed(random_state: Seed) -> int:
    if random_state is None:
        return int(np.random.randint(2**32, dtype=np.int64))  # noqa: NPY002 (as scikit-learn does)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    check_number("random_state", random_state, 0, 2**63, whole=True)
    return int(random_state)


def accept_tables(tags: Tags) -> Tags:
    """scikit-learn's tags, saying that X may be sparse, and may hold text and missing values."""
    return replace(tags, input_tags=replace(tags.input_tags, allow_nan=True, sparse=True, string=True))


def record_options(estimator: BaseEstimator) -> dict[str, Any]:
    """The options as a model file keeps them. Threads and random generators do not outlive the fit."""
    seed = estimator.random_state if isinstance(estimator.random_state, Integral) else None
    options = estimator.get_params(deep=False) | {"n_jobs": None, "random_state": seed}
    return {name: _make_storable(value) for name, value in options.items()}


def _make_storable(option: Any) -> Any:
    if hasattr(option, "items"):
        return {key: _make_storable(value) for key, value in option.items()}
    if isinstance(option, str | BaseEstimator) or not np.iterable(option):
        return option
    parts = sorted(option, key=repr) if isinstance(option, Set) else option  # a set's order varies by run
    return [_make_storable(part) for part in parts]
