"""The neural member: a small network on each fold, all stopped together on their pooled validation loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, UInt8s
from oddsmith.core.progress import Progress
from oddsmith.engine.bins.codes import UNSEEN
from oddsmith.engine.boosting.losses import Loss
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.neural.descent import NeuralParams
from oddsmith.engine.neural.fixed_point import UNIT_STEP, WEIGHT_STEP, round_to_steps
from oddsmith.engine.neural.layers import Shape
from oddsmith.engine.trees.layout import EVERY_SET
from oddsmith.model.components.networks import Networks
from oddsmith.training.dataset import BinnedDataset
from oddsmith.training.folds import BinnedFold
from oddsmith.training.local_folds import gather_folds
from oddsmith.training.members import Member, MemberFit, StandaloneModel
from oddsmith.training.neural.inputs import Inputs, make_inputs
from oddsmith.training.neural.learner import Learner, PooledValidation, find_training_rows, score_network
from oddsmith.training.progress import FitMonitor

_MAX_ROWS = 200_000  # to train on, as is the next
_MAX_CODES = 20_000_000
_MAX_INPUTS = 2048
_MAX_FEATURES_PER_ROW = 2
_MAX_ROUNDS = 16  # a round is the steps between two looks at the validation loss
_MIN_PATIENCE = 2  # in rounds; otherwise it is as many as the best loss took
_RELATIVE_TOLERANCE = 1e-3
_ROWS_FOR_GAINS = 256


@dataclass(frozen=True)
class FoldNetwork(StandaloneModel):
    shape: Shape
    inputs: Inputs
    weights: Float32s
    sample_codes: UInt8s  # of a few training rows, on which to measure the features' importance
    gain: float  # the fall in the loss, summed over all rows

    @classmethod
    def make_component(cls, models: Sequence[Self], weight: float, binned: BinnedDataset) -> Networks:
        first = models[0]
        changes = np.sum(binned.pool.map(cls._measure_changes, models), axis=0)
        return Networks(
            binned.make_binning(),
            base_score=np.zeros(first.shape.n_outputs),
            features=first.inputs.features,
            tables=round_to_steps(first.inputs.tables, UNIT_STEP),
            gains=weight * first.gain * changes / (changes.sum() or 1),
            depth=first.shape.depth,
            weights=round_to_steps(np.array([model.weights for model in models], np.float16), WEIGHT_STEP),
            factor=weight / len(models),
        )

    def _measure_changes(self) -> Floats:
        """How far the scores move when a feature is unknown, as a sum of squares at its first input."""
        features, first_inputs = np.unique(self.inputs.features, return_index=True)
        n_features, n_rows = self.sample_codes.shape
        # Each copy of the rows lacks one feature, except the last copy, which has all.
        codes = np.repeat(self.sample_codes[:, None], len(features) + 1, axis=1)
        codes[features, np.arange(len(features))] = UNSEEN
        scores = score_network(self.shape, self.weights, self.inputs, codes.reshape(n_features, -1))
        scores = scores.reshape(len(features) + 1, n_rows, -1)
        changes = np.zeros(len(self.inputs.features))
        changes[first_inputs] = ((scores[:-1] - scores[-1]) ** 2).sum(axis=(1, 2))
        return changes


@dataclass(frozen=True)
class NeuralMember(Member):
    relative_cost = 1
    is_optional = True
    loss: Loss
    params: NeuralParams
    seed: int

    def fit(
        self, binned: BinnedDataset, folds: list[BinnedFold], refits: list[BinnedFold], monitor: FitMonitor
    ) -> MemberFit | None:
        """A network keeps no constraint, and learns little from a table much wider than it is long."""
        dataset = binned.dataset
        info = binned.features
        features = np.flatnonzero((info.interaction_sets != 0) & (self.uses_pairs | ~binned.is_pair_feature))
        is_constrained = info.direction.any() or (info.interaction_sets[features] != EVERY_SET).any()
        is_too_wide = len(features) > min(_MAX_INPUTS, _MAX_FEATURES_PER_ROW * dataset.n_people)
        if is_constrained or is_too_wide or monitor.measure_time_used() >= monitor.end:
            return None
        local = gather_folds(dataset, folds + refits, min(_MAX_ROWS, _MAX_CODES // len(info.n_bins)))
        inputs = make_inputs(binned, local.data[-1], features)
        if not inputs.total_variance or len(inputs.features) > _MAX_INPUTS:
            return None
        sizes = [len(find_training_rows(data)) for data in local.data]
        if not all(sizes):  # the sample missed an early period
            return None

        params = self.params.scale_to(max(sizes))
        seeded = enumerate(local.data, self.seed)
        learners = [Learner(data, inputs, self.loss, params, seed) for seed, data in seeded]
        n_folds = len(folds)
        rounds = _Rounds(self.name, math.ceil(params.max_steps / _MAX_ROUNDS), binned.pool)
        validation = PooledValidation(learners[:n_folds], local.validation[:n_folds])
        fold_share = n_folds / len(learners)
        networks, losses = rounds.tune(learners[:n_folds], validation, monitor.narrow(0, fold_share))
        scores = binned.pool.map(
            lambda k: learners[k].score(networks[k], local.validation[k]), range(n_folds)
        )
        if refits:
            networks += rounds.repeat(learners[n_folds:], len(losses), monitor.narrow(fold_share, 1))

        training_losses, validation_losses = losses.T
        gain = max(0.0, validation.base_loss - training_losses[-1]) * dataset.class_totals.sum()
        n_sampled = math.ceil(_ROWS_FOR_GAINS / len(refits or folds))
        models = [
            FoldNetwork(learner.descent.shape, inputs, network, learner.sample_codes(n_sampled), gain)
            for network, learner in zip(networks, learners, strict=True)
        ]
        return MemberFit(models, np.concatenate(scores), training_losses, validation_losses)


@dataclass(frozen=True)
class _Rounds:
    """Trains networks side by side, `n_steps` at a time."""

    stage: str
    n_steps: int
    pool: ThreadPool

    def tune(
        self, learners: list[Learner], validation: PooledValidation, monitor: FitMonitor
    ) -> tuple[list[Float32s], Floats]:
        """The networks after the best round, and the training and validation losses up to it."""
        time_used_before = monitor.measure_time_used()
        losses = []
        best_loss = math.inf
        best_round = 0
        best_networks = []
        for n_rounds in range(1, _MAX_ROUNDS + 1):
            training_loss = self._advance(learners)
            networks = [learner.descent.copy_network() for learner in learners]
            loss = validation.measure_loss(networks, self.pool)
            losses.append((training_loss, loss))
            monitor.report(Progress(self.stage, n_rounds / _MAX_ROUNDS, n_rounds, training_loss, loss))
            if loss < best_loss * (1 - _RELATIVE_TOLERANCE):
                best_loss = loss
                best_round = n_rounds
                best_networks = networks
            is_out_of_patience = n_rounds - best_round >= max(_MIN_PATIENCE, best_round)
            if is_out_of_patience or not monitor.estimate_rounds_left(n_rounds, time_used_before):
                break
        return best_networks, np.array(losses[:best_round])

    def repeat(self, learners: list[Learner], n_rounds: int, monitor: FitMonitor) -> list[Float32s]:
        """The member's weight is only right for as many rounds as the folds had, so no time limit applies."""
        for done in range(1, n_rounds + 1):
            monitor.report(Progress(self.stage, done / n_rounds, done, self._advance(learners), None))
        return [learner.descent.copy_network() for learner in learners]

    def _advance(self, learners: list[Learner]) -> float:
        """Run one round, and return its mean training loss."""
        return float(np.mean(self.pool.map(lambda learner: learner.descent.advance(self.n_steps), learners)))
