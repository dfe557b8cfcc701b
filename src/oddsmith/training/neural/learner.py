"""One fold's network while it is trained, and the validation loss of the folds' networks."""

import math

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Integers, UInt8s
from oddsmith.engine.bins.codes import Codes, SparseCodes
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.boosting.fold_data import FoldData
from oddsmith.engine.boosting.losses import Loss
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.neural.descent import Descent, NeuralParams
from oddsmith.engine.neural.gradients import TrainingRows
from oddsmith.engine.neural.layers import Shape, sum_scores, widen
from oddsmith.training.neural.inputs import Inputs

_SCORE_FACTORS = (0.6, 0.8, 1.0, 1.25)  # stacking will scale the scores, so they are judged at their best
_MAX_JUDGED_SCORES = 200_000  # validation rows times outputs


class Learner:
    """One fold's rows, and the descent on them."""

    def __init__(self, data: FoldData, inputs: Inputs, loss: Loss, params: NeuralParams, seed: int) -> None:
        self.data = data
        self._training_rows = find_training_rows(data)
        self._inputs = inputs
        self._codes = _make_dense(data.codes)
        n_outputs = len(data.base_scores)
        weights = data.weights[self._training_rows]
        class_totals = np.bincount(data.labels[self._training_rows], weights, max(2, n_outputs))
        total = class_totals.sum()
        rows = TrainingRows(
            self._codes,
            data.labels,
            (data.weights * (len(weights) / total)).astype(np.float32),
            np.ascontiguousarray(data.base_scores),
            loss.code,
            prevalence=(class_totals[-n_outputs:] / total).astype(np.float32),
            features=inputs.features,
            tables=inputs.tables / (1 - inputs.dropout[:, None]),
            dropout=inputs.dropout,
        )
        self.descent = Descent(rows, self._training_rows, inputs.total_variance, params, seed)

    def score(self, network: Float32s, rows: Integers) -> Floats:
        """(n_rows, n_outputs): what the network adds to the base scores."""
        return score_network(self.descent.shape, network, self._inputs, self._codes.take(rows, axis=1))

    def sample_codes(self, n_rows: int) -> UInt8s:
        return self._codes[:, self._training_rows[sample_rows_evenly(len(self._training_rows), n_rows)]]


class PooledValidation:
    """The validation rows of all folds, or a sample of them."""

    def __init__(self, learners: list[Learner], rows_by_fold: list[Integers]) -> None:
        n_outputs = len(learners[0].data.base_scores)
        max_rows = math.ceil(_MAX_JUDGED_SCORES / n_outputs / len(learners))
        self._learners = learners
        self._rows = [rows[sample_rows_evenly(len(rows), max_rows)] for rows in rows_by_fold]
        folds = [(learner.data, rows) for learner, rows in zip(learners, self._rows, strict=True)]
        self._labels = np.concatenate([data.labels[rows] for data, rows in folds])
        self._weights = np.concatenate([data.weights[rows] for data, rows in folds])
        base_scores = [data.base_scores.take(rows, axis=1, mode="clip") for data, rows in folds]
        self._base_scores = np.hstack(base_scores, dtype=float)
        self.base_loss = self._measure(self._base_scores)

    def measure_loss(self, networks: list[Float32s], pool: ThreadPool) -> float:
        by_fold = pool.map(
            lambda k: self._learners[k].score(networks[k], self._rows[k]), range(len(networks))
        )
        scores = np.concatenate(by_fold)
        by_output = np.ascontiguousarray(scores.T)
        return min(self._measure(self._base_scores + factor * by_output) for factor in _SCORE_FACTORS)

    def _measure(self, scores: Floats) -> float:
        """The mean log loss of (n_outputs, n_rows) scores."""
        logits = np.vstack([np.zeros_like(scores), scores]) if len(scores) == 1 else scores
        logits = logits - logits.max(axis=0)
        losses = np.log(np.exp(logits).sum(axis=0)) - logits[self._labels, np.arange(len(self._labels))]
        return float(np.average(losses, weights=self._weights))


def find_training_rows(data: FoldData) -> Integers:
    return np.flatnonzero((data.weights > 0) & ~data.is_validation)


def score_network(shape: Shape, network: Float32s, inputs: Inputs, codes: UInt8s) -> Floats:
    """The (n_rows, n_outputs) scores of (n_features, n_rows) codes."""
    return sum_scores(shape, widen(network[None]), inputs.features, inputs.tables, codes, codes.shape[1]).T


def _make_dense(codes: Codes) -> UInt8s:
    if not isinstance(codes, SparseCodes):
        return codes
    dense = np.repeat(codes.zero_codes[:, None], codes.shape[1], axis=1)
    entries = codes.entries.tocoo()
    dense[entries.col, entries.row] = entries.data
    return dense
