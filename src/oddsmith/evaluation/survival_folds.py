"""Cross-validation at a horizon, of a survival model or of a calibrator."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing

from oddsmith.calibration.calibrator import Calibrator
from oddsmith.core.arrays import Floats, Integers, RowIndex
from oddsmith.core.censoring.subjects import INDEPENDENT
from oddsmith.core.follow_up import FollowUpLike, find_fields
from oddsmith.core.inputs import as_vector
from oddsmith.core.rows import RowMetadata
from oddsmith.core.splits import Fold
from oddsmith.data.duplicates import Duplicates
from oddsmith.errors import InputError
from oddsmith.estimators import third_party
from oddsmith.estimators.third_party import FitRows
from oddsmith.evaluation import survival_models
from oddsmith.evaluation.cross_validation import CalibratorCrossValidation, CrossValidation
from oddsmith.evaluation.followed import FollowedSample
from oddsmith.evaluation.inputs import Classifier, ModelInput
from oddsmith.evaluation.target import CLASSES, Target
from oddsmith.metrics.sample import as_sample
from oddsmith.model.survival import SurvivalMethods


class _HorizonCrossValidation(CrossValidation):
    """The labels of `given` say who was seen to have the event. They serve to balance the folds."""

    target: Target

    def __init__(
        self,
        model: Classifier,
        X: ModelInput,
        y: FollowUpLike,
        given: FitRows,
        target: Target,
        duplicates: Duplicates,
    ) -> None:
        target.check_has_events(needs_two=given.counts is None)
        super().__init__(model, X, given, None, duplicates)
        self.fields = {name: as_vector(values, name) for name, values in find_fields(y).items()}
        self.target = target

    def split(self, folds: Any, y: ArrayLike, seed: int) -> None:
        """Also refuse, before the slow fits, folds whose follow-up ends too soon."""
        super().split(folds, y, seed)
        self._follow(slice(None))
        parts = {f"the training rows of fold {number}": fold.train for number, fold in enumerate(self.folds)}
        for name, rows in {"the test rows": self.test_rows, **parts}.items():
            try:
                self._follow(rows)
            except InputError as error:
                raise InputError(f"in {name}, {error}") from None

    def _follow(self, rows: RowIndex) -> FollowedSample:
        """Some rows with their follow-up, but no predictions."""
        part = self.metadata.take(rows)
        p = np.zeros(part.n_rows)
        sample = as_sample(part.y, p, part.unit_weights, None, None, CLASSES, part.counts, needs_size=False)
        return self.target.follow(replace(sample, groups=part.groups, kept=part.rows), risks={})

    def _weigh_training_rows(self, fold: Fold) -> tuple[RowMetadata, Fold]:
        known = self._follow(fold.train).subjects.known
        rows = fold.train[known.rows]
        weights = np.bincount(rows, known.weights, self.metadata.n_rows).astype(np.float64)
        # The latest rows are known only if they had an event, so they cannot choose a penalty.
        return replace(self.metadata, weights=weights, time=None), Fold(rows, fold.test)

    def _compute_base_rates(self, rows: RowIndex) -> Floats:
        known = self._follow(rows).subjects.known
        return np.bincount(known.labels, known.weights, len(CLASSES)) / known.weights.sum()

    def _take_follow_up(self, rows: Integers) -> FollowUpLike:
        return {name: values[rows] for name, values in self.fields.items()}


class SurvivalCrossValidation(_HorizonCrossValidation):
    """Its `models` are each fold's classifier for the horizon."""

    def fit(self) -> None:
        self.survival_models: list[SurvivalMethods] = []
        if self.given.counts is not None:  # each person has a row, so equal rows are not copies
            self.model.set_params(duplicates="independent")
        super().fit()
        covariates = survival_models.list_model_covariates(self.models[0], self.X)
        self.target = self.target.add_covariates(covariates)

    def predict_labels(self) -> None:
        """A survival model makes no decisions of its own."""

    def predict_curves(self, positions: Integers, times: Floats) -> Floats:
        """The out-of-fold risks by each time, at some positions among `test_rows`."""
        curves = np.empty((len(positions), len(times)))
        rows = self.given.rows[self.test_rows]
        for model, tested in zip(self.survival_models, self.positions_by_fold, strict=True):
            if (is_tested := np.isin(positions, tested)).any():
                predict = partial(survival_models.predict_curves, model, self.target.cause, self.X, rows)
                curves[is_tested] = predict(positions[is_tested], times)
        return curves

    def describe(self) -> str:
        if self.metadata.time is None:
            return super().describe()
        return f"{super().describe()} Training used the earlier rows' whole follow-up, even what came later."

    def _fit_fold(self, fold: Fold) -> Classifier:
        train = self.given.take(fold.train)
        follow_up = self._take_follow_up(train.rows)
        model = third_party.fit_clone(self.model, self.X, replace(train, y=follow_up))
        self.survival_models.append(model)
        return model.at(self.target.horizon, self.target.cause)


class HorizonCalibratorCrossValidation(_HorizonCrossValidation, CalibratorCrossValidation):
    def _fit_fold(self, fold: Fold) -> Calibrator:
        train = self.given.take(fold.train)
        covariates = self.target.covariates
        return Calibrator(**self.model.get_params()).fit(
            _safe_indexing(self.X, train.rows),
            self._take_follow_up(train.rows),
            train.unit_weights,
            train.groups,
            counts=train.counts,
            horizon=self.target.horizon,
            cause=self.target.cause,
            censoring=INDEPENDENT if covariates is None else [each.take(train.rows) for each in covariates],
        )
