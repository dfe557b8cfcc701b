"""Stacking (Wolpert, 1992): members are fitted on folds, and weighted by their out-of-fold scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.core.arrays import Array, Floats
from oddsmith.core.progress import Progress
from oddsmith.core.rows import RowMetadata
from oddsmith.engine.boosting.losses import Loss
from oddsmith.engine.trees.arrays import Trees
from oddsmith.metrics.scoring import log_loss
from oddsmith.model.components.base import Component
from oddsmith.model.link import to_probabilities
from oddsmith.training.dataset import BinnedDataset
from oddsmith.training.folds import BinnedFold, combine_weights
from oddsmith.training.members import FoldModels, Member, MemberFit, StandaloneModel
from oddsmith.training.profiling import OutOfFold
from oddsmith.training.progress import FitMonitor
from oddsmith.training.rounding import round_ensemble
from oddsmith.training.schedule import Schedule, count_members_at_once
from oddsmith.training.shortlist import shortlist_features
from oddsmith.training.stacking_weights import choose_stacking_prior, fit_stacking_weights
from oddsmith.training.train import BinnedRecipe, RecipeFit


@dataclass(frozen=True, kw_only=True)
class StackedRecipe(BinnedRecipe):
    estimator = "calibrated"
    loss: Loss
    members: tuple[Member, ...]
    n_folds: int
    validation_fraction: float  # where there is one fold
    n_refits: int  # further fits on all rows. If there are any, they predict in place of the folds' models
    seed: int

    def fit(self, binned: BinnedDataset, monitor: FitMonitor) -> RecipeFit:
        dataset = binned.dataset
        monitor.begin("folds")
        base_score = dataset.compute_base_score(self.loss, binned.encoder.class_weights)
        folds = binned.make_folds(self.n_folds, self.validation_fraction, base_score, self.seed)
        refits = [binned.make_full_fold(base_score, self.seed + len(folds) + k) for k in range(self.n_refits)]
        shortlist = partial(shortlist_features, binned, loss=self.loss, seed=self.seed)
        folds = binned.pool.map(shortlist, folds)
        refits = binned.pool.map(shortlist, refits)
        validation_rows = np.concatenate([fold.validation_rows for fold in folds])
        sample, positions = dataset.sample_including(validation_rows)
        metadata = sample.metadata.take(positions)
        offset = np.zeros((metadata.n_rows, 1)) if metadata.offset is None else metadata.offset
        measure_loss = partial(_measure_loss, metadata, binned.encoder.class_weights, base_score + offset)
        fits = self._fit_members(binned, folds, refits, monitor, measure_loss)
        predicting = slice(len(folds), None) if refits else slice(None)
        del folds, refits  # free their memory
        monitor.report(Progress("stacking", 1.0))

        # Class weights steer the trees, but must not move the probabilities.
        shifts = np.log(binned.encoder.class_weights)
        base_score = base_score - (shifts[1] - shifts[0] if dataset.n_outputs == 1 else shifts)

        base_scores = base_score + offset
        member_scores = np.array([fit.out_of_fold for fit in fits.values()])
        fitted = [member for member in self.members if member.name in fits]
        prior = choose_stacking_prior(np.array([member.is_linear for member in fitted]), dataset.n_people)
        is_optional = np.array([member.is_optional for member in fitted])
        weights, intercept = fit_stacking_weights(
            base_scores, member_scores, metadata, dataset.copy_factor, prior, is_optional
        )
        scores = base_scores + intercept + np.einsum("m,mrk->rk", weights, member_scores)
        out_of_fold = OutOfFold(sample, positions, scores[:, 0] if dataset.n_outputs == 1 else scores)

        models = [fit.models[predicting] for fit in fits.values()]
        components = _make_components(binned, models, weights, base_score + intercept)
        grows_trees = [member.grows_trees for member in fitted]
        tree_share = min(1.0, weights[grows_trees].sum() / weights.sum()) if weights.any() else 1.0
        curve = _make_learning_curve(fits, weights)
        return RecipeFit(components, curve, out_of_fold, tree_share=float(tree_share))

    def _fit_members(
        self,
        binned: BinnedDataset,
        folds: list[BinnedFold],
        refits: list[BinnedFold],
        monitor: FitMonitor,
        measure_loss: Callable[[Floats], float],
    ) -> dict[str, MemberFit]:
        def fit(member: Member, own_monitor: FitMonitor) -> MemberFit | None:
            return member.fit(binned, folds, refits, own_monitor)

        max_at_once = count_members_at_once(binned, len(folds), monitor)
        return Schedule(self.members, fit, measure_loss, monitor).run(binned.pool, max_at_once)


def _measure_loss(rows: RowMetadata, class_weights: Floats, base_scores: Floats, added: Floats) -> float:
    """The mean log loss of a member's out-of-fold scores, weighted as the folds' validation losses are."""
    scores = base_scores + added
    p = to_probabilities(scores[:, 0] if scores.shape[1] == 1 else scores)
    weights = combine_weights(rows, class_weights)
    return log_loss(rows.labels, p, sample_weight=weights, classes=np.arange(len(class_weights)))


def _make_components(
    binned: BinnedDataset, models_by_member: list[FoldModels], weights: Floats, base_score: Floats
) -> tuple[Component, ...]:
    """The weighted sum over the members of the mean of each one's models.

    All trees make one component, which comes first.
    """
    trees = []
    standalone = []
    for models, weight in zip(models_by_member, weights, strict=True):
        if weight == 0:
            continue
        trees += [model.scale(weight / len(models)) for model in models if isinstance(model, Trees)]
        if others := [model for model in models if isinstance(model, StandaloneModel)]:
            standalone.append(others[0].make_component(others, float(weight), binned))
    ensemble, *rest = binned.make_components(Trees.concatenate(trees), base_score, standalone)
    return round_ensemble(ensemble), *rest


def _make_learning_curve(fits: dict[str, MemberFit], weights: Floats) -> dict[str, Array]:
    rounds = [len(fit.training_losses) for fit in fits.values()]
    return {
        "member": np.repeat(list(fits), rounds),
        "weight": np.repeat(weights, rounds),
        "round": np.concatenate([np.arange(n_rounds) + 1 for n_rounds in rounds]),
        "training_loss": np.concatenate([fit.training_losses for fit in fits.values()]),
        "held_out_loss": np.concatenate([fit.validation_losses for fit in fits.values()]),
    }
