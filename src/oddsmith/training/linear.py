"""The linear member: ridge logistic regression, for smooth effects that trees can only approach in steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Integers
from oddsmith.engine.boosting.fold_data import FoldData
from oddsmith.engine.boosting.losses import Loss
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.linear.design import Design, make_design
from oddsmith.engine.linear.solver import RegressionRows, score_rows
from oddsmith.model.components.linear import LinearTerms
from oddsmith.training.dataset import BinnedDataset
from oddsmith.training.folds import BinnedFold
from oddsmith.training.linear_search import PenaltySearch
from oddsmith.training.linear_terms import Terms
from oddsmith.training.local_folds import LocalFolds, gather_folds
from oddsmith.training.members import Member, MemberFit, StandaloneModel
from oddsmith.training.progress import FitMonitor

_MAX_ROWS = 100_000  # to train on, unless the next allows more
_ROWS_PER_FEATURE = 20


@dataclass(frozen=True)
class FoldRegression(StandaloneModel):
    terms: Terms
    coefficients: Float32s  # as `engine.linear.solver` has them

    @classmethod
    def make_component(cls, models: Sequence[Self], weight: float, binned: BinnedDataset) -> LinearTerms:
        terms = models[0].terms
        summed = weight * np.mean([model.coefficients for model in models], axis=0, dtype=float).T
        order = np.argsort(terms.features, kind="stable")
        coefficients = summed[order]
        units = terms.units[order, None]
        means = terms.means[order, None]
        # The stored terms are centred, so their means join the intercept.
        tables = (terms.tables[order] - means) * units
        base_score = summed[-1] + (coefficients * means).sum(axis=0)
        # A term's gain is what the loss would rise by without it, were the terms uncorrelated.
        hessian = float(np.mean(binned.dataset.class_totals * (1 - binned.dataset.prevalence)))
        gains = hessian * terms.variances[order] * (coefficients**2).sum(axis=1) / weight
        features = terms.features[order]
        binning = binned.make_binning()
        return LinearTerms.from_terms(binning, base_score, features, tables, coefficients / units, gains)


@dataclass(frozen=True)
class LinearMember(Member):
    relative_cost = 0  # it is quick beside the trees
    is_linear = True
    loss: Loss

    def fit(
        self, binned: BinnedDataset, folds: list[BinnedFold], refits: list[BinnedFold], monitor: FitMonitor
    ) -> MemberFit | None:
        dataset = binned.dataset
        max_rows = max(_MAX_ROWS, _ROWS_PER_FEATURE * len(binned.features.n_bins))
        local = gather_folds(dataset, folds + refits, max_rows)
        # Each row's weight in the folds that train on it, without the class weights.
        weighted = np.stack([_get_training_weights(data) for data in local.data]).max(axis=0)
        weights = weighted / binned.encoder.class_weights[local.data[0].labels]
        # With more classes, the features of pairs would cost more time than they are worth.
        terms = Terms.from_codes(binned, local.data[0].codes, weights, with_pairs=dataset.n_outputs == 1)
        if not len(terms.features):
            return None

        training, validation = _prepare_rows(terms, local, np.flatnonzero(weights), binned.pool)
        search = PenaltySearch(terms, self.loss, training, validation, dataset.n_people, binned.pool, monitor)
        coefficients = search.run(sampling_factor=max(1, dataset.n_rows / max_rows))
        scores = [
            self._compute_added_scores(validation[k], coefficients[k])[: len(fold.validation_rows)]
            for k, fold in enumerate(folds)
        ]
        models = [FoldRegression(terms, each) for each in coefficients]
        return MemberFit(models, np.concatenate(scores))

    def _compute_added_scores(self, rows: RegressionRows, coefficients: Float32s) -> Floats:
        """(padded rows, n_outputs): what the coefficients add to the base scores."""
        scores, _ = score_rows(self.loss, rows, coefficients)
        return np.subtract(scores, rows.base_scores, dtype=float).T


def _get_training_weights(data: FoldData) -> Float32s:
    return np.where(data.is_validation, 0, data.weights)


def _prepare_rows(
    terms: Terms, local: LocalFolds, training_rows: Integers, pool: ThreadPool
) -> tuple[list[RegressionRows], list[RegressionRows]]:
    """Each fold's training rows, and each one's validation rows. All folds share one design to train on."""
    shared_terms = slice(0, terms.n_shared)
    own_terms = slice(terms.n_shared, None)

    def make(data: FoldData, rows: Integers, part: slice) -> Design:
        return make_design(data.codes, rows, terms.features[part], terms.tables[part], part.start)

    shared = make(local.data[0], training_rows, shared_terms)

    def prepare(data: FoldData, validation_rows: Integers) -> tuple[RegressionRows, RegressionRows]:
        own = make(data, training_rows, own_terms)
        training = RegressionRows.from_fold(data, training_rows, _get_training_weights(data), shared, own)
        designs = [make(data, validation_rows, part) for part in (shared_terms, own_terms)]
        return training, RegressionRows.from_fold(data, validation_rows, data.weights, *designs)

    by_fold = pool.map(lambda k: prepare(local.data[k], local.validation[k]), range(len(local.data)))
    return [training for training, _ in by_fold], [validation for _, validation in by_fold]
