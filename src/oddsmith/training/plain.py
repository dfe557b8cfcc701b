"""The recipe of `GradientBoostingClassifier`: one ensemble, boosted exactly as told."""

from dataclasses import dataclass

import numpy as np

from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.trees.rebin import rebin
from oddsmith.training.dataset import BinnedDataset
from oddsmith.training.progress import FitMonitor
from oddsmith.training.stopping import StoppingRule, run_boosters
from oddsmith.training.train import BinnedRecipe, RecipeFit


@dataclass(frozen=True, kw_only=True)
class PlainRecipe(BinnedRecipe):
    estimator = "plain"
    params: BoosterParams
    stopping: StoppingRule  # the rounds of a warm start count toward its `max_rounds`
    validation_fraction: float | None = None  # the rows to hold out for the stopping rule

    @property
    def groups_duplicates(self) -> bool:
        return self.validation_fraction is not None

    def fit(self, binned: BinnedDataset, monitor: FitMonitor) -> RecipeFit:
        earlier = self.warm_start
        if earlier:
            base_score = earlier.ensemble.base_score
        else:
            base_score = binned.dataset.compute_base_score(self.params.loss, binned.encoder.class_weights)
        if self.validation_fraction is None:
            fold = binned.make_full_fold(base_score, self.params.seed)
        else:
            (fold,) = binned.make_folds(1, self.validation_fraction, base_score, self.params.seed)

        monitor.begin("trees")
        booster = fold.make_booster(binned.features, self.params, binned.pool)
        if earlier:
            old = earlier.ensemble.binning
            new = binned.encoder.binner
            trees = rebin(earlier.ensemble.trees, old.numbers, new.numbers)
            booster.resume(rebin(trees, old.derived_bins, new.derived_bins, new.first_derived))
        n_earlier_rounds = booster.n_rounds
        training_losses, validation_losses = run_boosters(
            [booster], self.stopping, "trees", monitor, binned.pool
        )
        n_rounds = n_earlier_rounds + len(training_losses) - 1

        curve = {"round": np.arange(n_earlier_rounds, n_rounds) + 1, "training_loss": training_losses[1:]}
        if len(fold.validation_rows):
            curve["held_out_loss"] = validation_losses[1:]
        if earlier:
            unknown = np.full(n_earlier_rounds, np.nan)
            for name, values in curve.items():
                curve[name] = np.append(earlier.history.learning_curve.get(name, unknown), values)
        trees = booster.get_trees(n_rounds)
        del booster, fold  # free their memory before the last step
        is_one_vs_rest = binned.dataset.n_outputs > 1 and self.params.loss.is_one_vs_rest
        return RecipeFit(binned.make_components(trees, base_score), curve, is_one_vs_rest=is_one_vs_rest)
