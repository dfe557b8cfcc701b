"""Probabilities that people can act on.

A *score* is a real number, a *probability* comes from a score, and a *decision* comes from a
probability and costs. Names load on first use, because scikit-learn and Numba are slow to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers, which do not run `__getattr__`
    from oddsmith import credit as credit
    from oddsmith import decision as decision
    from oddsmith import drift as drift
    from oddsmith import fairness as fairness
    from oddsmith import metrics as metrics
    from oddsmith import mlflow as mlflow
    from oddsmith import odds as odds
    from oddsmith import planning as planning
    from oddsmith import shift as shift
    from oddsmith.calibration.calibrator import Calibrator as Calibrator
    from oddsmith.core.progress import Progress as Progress
    from oddsmith.decision import Policy as Policy
    from oddsmith.decision import PredictionSets as PredictionSets
    from oddsmith.errors import DataLostError as DataLostError
    from oddsmith.errors import InputError as InputError
    from oddsmith.errors import ModelFileError as ModelFileError
    from oddsmith.errors import OddsmithWarning as OddsmithWarning
    from oddsmith.estimators.additive import AdditiveClassifier as AdditiveClassifier
    from oddsmith.estimators.calibrated import CalibratedBoostingClassifier as CalibratedBoostingClassifier
    from oddsmith.estimators.loading import load as load
    from oddsmith.estimators.plain import GradientBoostingClassifier as GradientBoostingClassifier
    from oddsmith.estimators.splitting import train_calibrate_test_split as train_calibrate_test_split
    from oddsmith.estimators.survival import CalibratedBoostingSurvival as CalibratedBoostingSurvival
    from oddsmith.estimators.warming import warm_up as warm_up
    from oddsmith.estimators.wrapper import CalibratedClassifier as CalibratedClassifier
    from oddsmith.evaluation.comparison import ModelComparison as ModelComparison
    from oddsmith.evaluation.comparison import compare_models as compare_models
    from oddsmith.evaluation.models import cross_evaluate as cross_evaluate
    from oddsmith.evaluation.models import evaluate_model as evaluate_model
    from oddsmith.evaluation.probabilities import evaluate as evaluate
    from oddsmith.evaluation.report import reliability_diagram as reliability_diagram
    from oddsmith.evaluation.result import Evaluation as Evaluation
    from oddsmith.model.files import open_saved as open_saved
    from oddsmith.training.partitioned.parquet import ParquetTable as ParquetTable

__version__ = "0.2.0"

_MODULES = ("credit", "decision", "drift", "fairness", "metrics", "mlflow", "odds", "planning", "shift")
_HOMES = {
    "AdditiveClassifier": "estimators.additive",
    "CalibratedClassifier": "estimators.wrapper",
    "train_calibrate_test_split": "estimators.splitting",
    "Calibrator": "calibration.calibrator",
    "CalibratedBoostingClassifier": "estimators.calibrated",
    "CalibratedBoostingSurvival": "estimators.survival",
    "GradientBoostingClassifier": "estimators.plain",
    "ParquetTable": "training.partitioned.parquet",
    "load": "estimators.loading",
    "open_saved": "model.files",
    "warm_up": "estimators.warming",
    "Evaluation": "evaluation.result",
    "compare_models": "evaluation.comparison",
    "ModelComparison": "evaluation.comparison",
    "cross_evaluate": "evaluation.models",
    "evaluate": "evaluation.probabilities",
    "evaluate_model": "evaluation.models",
    "reliability_diagram": "evaluation.report",
    "InputError": "errors",
    "DataLostError": "errors",
    "ModelFileError": "errors",
    "OddsmithWarning": "errors",
    "Progress": "core.progress",
    "Policy": "decision",
    "PredictionSets": "decision",
}
__all__ = [*_HOMES, *(name for name in _MODULES if name != "mlflow")]  # `import *` must not hide MLflow


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"oddsmith.{name}")
    if name in _HOMES:
        return getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES])
