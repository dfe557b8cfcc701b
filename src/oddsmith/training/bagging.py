"""The boosted member: one booster on each fold, all stopped together on their pooled validation loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddsmith.engine.boosting.base import BaseBooster
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.training.dataset import BinnedDataset
from oddsmith.training.folds import BinnedFold
from oddsmith.training.members import Member, MemberFit
from oddsmith.training.progress import FitMonitor
from oddsmith.training.stopping import OverrunStopping, StoppingRule, find_hopeless_round, run_boosters


@dataclass(frozen=True)
class BoostedMember(Member):
    relative_cost = 1
    grows_trees = True
    params: BoosterParams
    stopping: OverrunStopping

    def with_rival(self, get_loss: Callable[[], float]) -> Self:
        return replace(self, stopping=replace(self.stopping, get_rival_loss=get_loss))

    def cut_short(self, fit: MemberFit, rival_loss: float) -> Self | None:
        n_rounds = find_hopeless_round(fit.validation_losses[:-1], rival_loss)
        return replace(self, stopping=replace(self.stopping, max_rounds=n_rounds)) if n_rounds else None

    def fit(
        self, binned: BinnedDataset, folds: list[BinnedFold], refits: list[BinnedFold], monitor: FitMonitor
    ) -> MemberFit:
        features = binned.features if self.uses_pairs else binned.features.without(binned.is_pair_feature)
        all_folds = folds + refits
        n_folds = len(folds)
        pool = binned.pool

        def make_booster(k: int) -> BaseBooster:
            return all_folds[k].make_booster(features, replace(self.params, seed=self.params.seed + k), pool)

        # Each fold is a task. Threads that are left over join the teams inside the boosters.
        boosters = pool.map(make_booster, range(n_folds))
        loss_weights = [booster.validation_weight for booster in boosters]
        fold_monitor = monitor.narrow(0, n_folds / len(all_folds))
        training_losses, validation_losses = run_boosters(
            boosters, self.stopping, self.name, fold_monitor, pool, loss_weights
        )
        scores = [boosters[k].get_tree_scores(fold.validation_rows) for k, fold in enumerate(folds)]
        models = [booster.get_trees() for booster in boosters]
        del boosters  # the refits need the memory, and take no more of it at once

        # The member's weight is only right for as many rounds as the folds had, so no time limit applies.
        same_rounds = StoppingRule(len(training_losses) - 1)
        unlimited = monitor.without_limit()
        for start in range(n_folds, len(all_folds), n_folds):
            stop = min(start + n_folds, len(all_folds))
            boosters = pool.map(make_booster, range(start, stop))
            refit_monitor = unlimited.narrow(start / len(all_folds), stop / len(all_folds))
            run_boosters(boosters, same_rounds, self.name, refit_monitor, pool)
            models += [booster.get_trees() for booster in boosters]
            del boosters
        return MemberFit(models, np.concatenate(scores), training_losses[1:], validation_losses[1:])
