"""The recipe of `AdditiveClassifier`: choose steps, boost the columns, add pairs, calibrate and merge."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oddsmith.calibration.scored import design_effect
from oddsmith.core.arrays import Array, Floats, Int64s
from oddsmith.core.progress import Progress
from oddsmith.core.rows import RowMetadata
from oddsmith.core.splits import Fold
from oddsmith.data.table import Table
from oddsmith.engine.boosting.losses import LOGISTIC, SOFTMAX
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.errors import InputError
from oddsmith.model.components.additive import AdditiveTerms
from oddsmith.odds import softmax
from oddsmith.training.additive.bases import make_basis
from oddsmith.training.additive.booster import ALL_LANES, FULL, MAX_FOLDS, AdditiveBooster, Losses, TermDesign
from oddsmith.training.additive.interactions import Interactions, read_interactions
from oddsmith.training.additive.pairs import add_best_pairs, add_named_pairs
from oddsmith.training.additive.rounds import boost
from oddsmith.training.additive.steps import ColumnSteps, People, choose_steps
from oddsmith.training.additive.tables import make_terms
from oddsmith.training.constraints import Constraints
from oddsmith.training.dataset import Dataset
from oddsmith.training.folds import get_split_keys, split_rows
from oddsmith.training.in_memory import InMemoryDataset
from oddsmith.training.profiling import OutOfFold
from oddsmith.training.progress import FitMonitor
from oddsmith.training.stacking_weights import choose_stacking_prior, fit_stacking_weights, scale_to_evidence
from oddsmith.training.train import Recipe, RecipeFit

_N_TIME_FOLDS = 8  # the latest of `MAX_FOLDS`. Earlier ones learn from too few rows to stand for the model
_INTERCEPT_ITERATIONS = 20
MAX_STEPS = 32


class _Calibration(NamedTuple):
    slope: float  # it multiplies the terms
    base_score: Floats
    out_of_fold: OutOfFold


@dataclass(frozen=True, kw_only=True)
class AdditiveRecipe(Recipe):
    estimator = "additive"
    interactions: Interactions
    is_linear: bool
    max_steps: int = MAX_STEPS  # of a column, beside those for special and missing values
    seed: int

    def prepare(self, dataset: Dataset) -> Dataset:
        reasons = dict.fromkeys(dataset.schema.text_positions, "free text, which no table can show")
        return dataset.with_schema(dataset.schema.drop(reasons)) if reasons else dataset

    def fit_rows(
        self,
        dataset: Dataset,
        constraints: Constraints,
        class_weights: Floats,
        pool: ThreadPool,
        monitor: FitMonitor,
    ) -> RecipeFit:
        assert isinstance(dataset, InMemoryDataset)  # `AdditiveRows` sees to that
        directions = constraints.directions
        pairs = read_interactions(self.interactions, dataset.schema, directions)
        metadata = dataset.metadata
        training = metadata.take(slice(dataset.n_training_rows))
        people = People.from_rows(training)
        positions = [k for k, column in enumerate(dataset.schema.columns) if not column.dropped]
        if not positions:
            raise InputError("every column of X is dropped, as free text or for another reason; add others")
        monitor.begin("binning")
        designs = self._design_columns(dataset, positions, directions, people, pool)

        # Shrinkage follows from the evidence, which uneven weights and copied rows would overstate.
        evidence = scale_to_evidence(training).sum() / people.weights.sum() / dataset.copy_factor
        rows = replace(metadata, weights=evidence * metadata.weights_or_ones())
        loss = LOGISTIC if dataset.n_outputs == 1 else SOFTMAX
        base_score = dataset.compute_base_score(loss, class_weights)
        make_booster = partial(
            AdditiveBooster, rows=rows, n_training_rows=training.n_rows, base_score=base_score, pool=pool
        )
        booster = make_booster(designs, folds=self._make_folds(dataset))
        curve = boost(booster, "columns", monitor.narrow(0, 0.5 if pairs else 1))
        n_column_rounds = len(curve)
        if pairs and isinstance(pairs, list):
            named = [(positions.index(first), positions.index(second)) for first, second in pairs]
            curve += add_named_pairs(booster, named, people, monitor.narrow(0.5, 1))
        elif pairs and isinstance(pairs, int):
            is_free = directions[positions] == 0  # a pair could act against a monotone constraint
            curve += add_best_pairs(booster, is_free, pairs, people, monitor.narrow(0.5, 1))

        monitor.report(Progress("tables", 1.0))
        calibration = _calibrate(dataset, booster, base_score)
        total_loss = curve[-1].validation * booster.training_weight
        if dataset.given & {"time", "validation"}:
            # These folds do not each leave out one part of the rows, as the standard errors need.
            chosen = [term.design for term in booster.state.terms[len(designs) :] if term.design.lanes[FULL]]
            booster = make_booster(designs, folds=_make_jackknife_folds(training, self.seed))
            for k in range(len(curve)):
                if k == n_column_rounds:
                    booster.add_terms([design._replace(lanes=ALL_LANES) for design in chosen])
                booster.advance()
        shift, terms = make_terms(
            booster.state, people, len(booster.folds), total_loss, calibration.slope, self.max_steps
        )
        component = AdditiveTerms(calibration.base_score + shift, terms)
        return RecipeFit((component,), _make_learning_curve(curve), calibration.out_of_fold)

    def _design_columns(
        self,
        dataset: InMemoryDataset,
        positions: list[int],
        directions: Int64s,
        people: People,
        pool: ThreadPool,
    ) -> list[TermDesign]:
        training = dataset.metadata.take(slice(dataset.n_training_rows))
        table = dataset.table
        if table.sparse:
            table = Table(table.n_rows, table.matrix.tocsc())

        def design(position: int) -> TermDesign:
            steps = choose_steps(dataset.schema.columns[position], position, table.column(position), people)
            basis = make_basis(steps, directions[position], self.is_linear)
            group_factor = _measure_design_effect(steps, training) / dataset.copy_factor
            return TermDesign((steps,), steps.rows, basis, group_factor)

        return pool.map(design, positions)

    def _make_folds(self, dataset: InMemoryDataset) -> list[Fold]:
        if dataset.validation:
            return [dataset.full_split]
        folds = split_rows(dataset.metadata, dataset.classes, MAX_FOLDS, self.seed)
        return folds[-_N_TIME_FOLDS:] if "time" in dataset.given else folds


def _measure_design_effect(steps: ColumnSteps, training: RowMetadata) -> float:
    """A column that is the same throughout a group has less evidence than one that varies within it."""
    if training.groups is None:
        return 1.0
    weights = training.weights_or_ones()
    places = steps.rows[: training.n_rows]
    is_common = training.labels == np.bincount(training.labels).argmax()
    rates = np.bincount(places, weights * is_common) / np.maximum(np.bincount(places, weights), 1e-300)
    centred = places - np.average(places, weights=weights)
    gradients = centred * (is_common - rates[places])
    return design_effect(gradients, training) / design_effect(gradients, replace(training, groups=None))


def _make_jackknife_folds(training: RowMetadata, seed: int) -> list[Fold]:
    keys, groups = np.unique(get_split_keys(training, 0), return_inverse=True)
    parts = (np.random.default_rng(seed).permutation(len(keys)) % MAX_FOLDS)[groups]
    return [Fold(np.flatnonzero(parts != k), np.flatnonzero(parts == k)) for k in range(parts.max() + 1)]


def _calibrate(dataset: InMemoryDataset, booster: AdditiveBooster, base_score: Floats) -> _Calibration:
    """Fit a slope and an intercept to the out-of-fold scores. No other map keeps a sum of tables."""
    rows = np.concatenate([fold.test for fold in booster.folds])
    scored = dataset.metadata.take(rows)
    base_scores = base_score + (np.zeros((len(rows), 1)) if scored.offset is None else scored.offset)
    added = booster.get_out_of_fold_scores() - base_scores
    prior = choose_stacking_prior(np.ones(1, bool), dataset.n_people)
    (slope,), shared = fit_stacking_weights(base_scores, added[None], scored, dataset.copy_factor, prior)
    scores = base_scores + slope * added
    intercepts = np.full(dataset.n_outputs, shared)
    if dataset.validation and dataset.n_outputs > 1:  # the probabilities are for that population
        for _ in range(_INTERCEPT_ITERATIONS):
            means = np.average(softmax(scores + intercepts), axis=0, weights=scored.weights)
            intercepts += np.log(dataset.validation_prevalence / np.maximum(means, 1e-12))
    scores += intercepts
    out_of_fold = OutOfFold(dataset.sample(), rows, scores[:, 0] if dataset.n_outputs == 1 else scores)
    return _Calibration(float(slope), base_score + intercepts, out_of_fold)


def _make_learning_curve(curve: list[Losses]) -> dict[str, Array]:
    training, validation = np.transpose(curve).copy()
    return {"round": np.arange(len(curve)) + 1, "training_loss": training, "held_out_loss": validation}
