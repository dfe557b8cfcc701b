"""The recipe of `GradientBoostingClassifier`: one ensemble, boosted exactly as told."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.core.arrays import Array, Floats
from oddsmith.engine.boosting.base import BaseBooster
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.trees.arrays import Trees
from oddsmith.engine.trees.rebin import rebin
from oddsmith.training.dataset import BinnedDataset
from oddsmith.training.progress import FitMonitor
from oddsmith.training.stopping import StoppingRule, WatchedStopping, run_boosters
from oddsmith.training.train import BinnedRecipe, RecipeFit

Curve = dict[str, Array]
CurveSource = Callable[[], Curve]


@dataclass(frozen=True, kw_only=True)
class PlainRecipe(BinnedRecipe):
    estimator = "plain"
    params: BoosterParams
    stopping: StoppingRule  # the rounds of a warm start count toward its `max_rounds`
    validation_fraction: float | None = None  # the rows to hold out for the stopping rule
    starts_at_zero: bool = False  # and not at the log odds of the prevalence
    watcher: Callable[[int, CurveSource], bool] | None = None  # told of each round; True ends the boosting

    @property
    def groups_duplicates(self) -> bool:
        return self.validation_fraction is not None

    def fit(self, binned: BinnedDataset, monitor: FitMonitor) -> RecipeFit:
        earlier = self.warm_start
        if earlier:
            base_score = earlier.ensemble.base_score
        elif self.starts_at_zero:
            base_score = np.zeros(binned.dataset.n_outputs)
        else:
            base_score = binned.dataset.compute_base_score(self.params.loss, binned.encoder.class_weights)
        trees, curve = self._boost(binned, base_score, monitor)
        is_one_vs_rest = binned.dataset.n_outputs > 1 and self.params.loss.is_one_vs_rest
        return RecipeFit(binned.make_components(trees, base_score), curve, is_one_vs_rest=is_one_vs_rest)

    def _boost(self, binned: BinnedDataset, base_score: Floats, monitor: FitMonitor) -> tuple[Trees, Curve]:
        if self.validation_fraction is None:
            fold = binned.make_full_fold(base_score, self.params.seed)
        else:
            (fold,) = binned.make_folds(1, self.validation_fraction, base_score, self.params.seed)

        monitor.begin("trees")
        booster = fold.make_booster(binned.features, self.params, binned.pool)
        if earlier := self.warm_start:
            old = earlier.ensemble.binning
            new = binned.encoder.binner
            trees = rebin(earlier.ensemble.trees, old.numbers, new.numbers)
            booster.resume(rebin(trees, old.derived_bins, new.derived_bins, new.first_derived))
        make_curve = partial(self._make_curve, booster, booster.n_rounds)
        stopping = self.stopping
        if watch := self.watcher:
            stopping = WatchedStopping(
                stopping.max_rounds, stopping, lambda: watch(booster.n_rounds, make_curve)
            )
        training_losses, _ = run_boosters([booster], stopping, "trees", monitor, binned.pool)
        curve = make_curve(len(training_losses) - 1)
        return booster.get_trees(len(curve["round"])), curve

    def _make_curve(self, booster: BaseBooster, n_earlier: int, n_new: int | None = None) -> Curve:
        """The learning curve of any earlier fit, and then of `n_new` rounds, or of all so far."""
        n_new = booster.n_rounds - n_earlier if n_new is None else n_new
        training_losses, validation_losses = np.transpose(booster.losses[: n_new + 1])[:, 1:]
        curve = {"round": n_earlier + 1 + np.arange(n_new), "training_loss": training_losses}
        if booster.validation_weight:
            curve["held_out_loss"] = validation_losses
        if self.params.scores_out_of_bag:
            before, after = booster.compute_out_of_bag_losses(0, n_new)
            curve |= {"oob_loss": after, "oob_improvement": before - after}
        if self.warm_start is None:
            return curve
        earlier = self.warm_start.history.learning_curve
        unknown = np.full(n_earlier, np.nan)
        return {name: np.append(earlier.get(name, unknown), values) for name, values in curve.items()}
