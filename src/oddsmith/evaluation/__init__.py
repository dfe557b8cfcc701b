"""The evidence that probabilities hold, gathered into data. Nothing here draws."""

from oddsmith.evaluation.gather import evaluate
from oddsmith.evaluation.models import cross_evaluate, evaluate_model
from oddsmith.evaluation.record import Evaluation

__all__ = ["Evaluation", "cross_evaluate", "evaluate", "evaluate_model"]
