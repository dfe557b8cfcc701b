"""Probabilities that people can act on.

A *score* is a real number, a *probability* comes from a score, and a *decision* comes from a
probability and costs. Names load on first use, because scikit-learn and Numba are slow to import.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = ("decision", "drift", "fairness", "metrics", "odds", "planning", "shift")
_HOMES = {
    "CalibratedClassifier": "estimators.wrapper",
    "train_calibrate_test_split": "estimators.three_way",
    "Calibrator": "calibration.calibrator",
    "CalibratedBoostingClassifier": "estimators.calibrated",
    "GradientBoostingClassifier": "estimators.plain",
    "ParquetTable": "distributed.parquet",
    "load": "estimators.loading",
    "Evaluation": "evaluation",
    "cross_evaluate": "evaluation",
    "evaluate": "evaluation",
    "evaluate_model": "evaluation",
    "reliability_diagram": "report",
    "InputError": "errors",
    "DataLostError": "errors",
    "ModelFileError": "errors",
    "OddsmithWarning": "errors",
    "Policy": "decision",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"oddsmith.{name}")
    if name in _HOMES:
        return getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
