"""The main job: fold models, and a calibration that sees only their out-of-fold scores."""

from dataclasses import dataclass

import numpy as np

from oddsmith.boosting.stopping import Watch
from oddsmith.calibration.fitting import fit_map
from oddsmith.calibration.record import Calibration
from oddsmith.inputs import Array, Floats
from oddsmith.model.ensemble import Ensemble
from oddsmith.splits import make_folds
from oddsmith.training.folds import fit_member
from oddsmith.training.recipe import Recipe
from oddsmith.training.workshop import Workshop
from oddsmith.trees.forest import Forest


@dataclass(frozen=True)
class Outcome:
    ensemble: Ensemble
    calibration: Calibration
    tested: Array  # the rows that have an out-of-fold score
    scores: Floats  # those scores, before calibration
    curve: dict[str, Array]


def fit_calibrated(shop: Workshop, recipe: Recipe, method: str, seed: int, watch: Watch) -> Outcome:
    rows = shop.examples
    folds = make_folds(
        rows.labels, recipe.folds, groups=rows.groups, time=rows.time, seed=seed, classes=rows.classes
    )
    start = shop.start(recipe.members[0].settings.loss)
    problems = [shop.problem(fold, start, seed + k) for k, fold in enumerate(folds)]
    fitted = fit_member(recipe.members[0], problems, folds, shop.pool, watch, (0, 1))
    tested = np.concatenate([fold.test for fold in folds])
    scores = fitted.held_out + start
    scores = scores[:, 0] if rows.outputs == 1 else scores
    weights = None if rows.weights is None else rows.weights[tested]
    calibration = fit_map(scores, rows.labels[tested], weights, kind="log_odds", method=method, seed=seed)
    ensemble = shop.ensemble(Forest.joined(fitted.forests).scaled(1 / len(folds)), start)
    curve = {"round": np.arange(1, len(fitted.losses)), "held_out_loss": fitted.losses[1:, 1]}
    return Outcome(ensemble, calibration, tested, scores, curve)
