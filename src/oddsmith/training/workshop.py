"""Examples made ready for boosting: binned once, and then set out for any fold."""

from functools import cached_property

import numpy as np

from oddsmith import odds
from oddsmith.bins.binner import Binner
from oddsmith.bins.binning import Binning
from oddsmith.bins.categories import Evidence, Plan, rated_classes
from oddsmith.boosting.booster import Problem
from oddsmith.boosting.losses import SOFTMAX, start_scores
from oddsmith.inputs import Array, Floats
from oddsmith.model.ensemble import Ensemble
from oddsmith.runtime.chance import derive_all
from oddsmith.runtime.threads import Pool
from oddsmith.splits import Fold
from oddsmith.training.constraints import Constraints
from oddsmith.training.examples import Examples
from oddsmith.trees.forest import Forest
from oddsmith.trees.layout import Features

_BLOCKS = 16  # for class rates, see `bins.categories`


class Workshop:
    def __init__(
        self,
        examples: Examples,
        factors: Floats,
        constraints: Constraints,
        plan: Plan,
        pool: Pool,
        earlier: Binning | None = None,
    ) -> None:
        """`factors` are the class weights; `earlier`, the binning of a fit that is carried on."""
        self.examples, self.factors, self.pool = examples, factors, pool
        self._rated = rated_classes(examples.labels)
        self.binner = binner = Binner(examples.schema, examples.table, len(self._rated), plan, pool, earlier)
        self.features = Features(binner.bins, binner.ordered, *constraints.by_feature(binner.sources))
        self.paired = np.array([len(columns) == 2 for columns in binner.sources])

    @cached_property
    def everything(self) -> Fold:
        """All the training rows, holding out only what the user gave as validation."""
        return self.examples.given_split or Fold(np.arange(self.examples.table.rows), np.arange(0))

    def problem(self, fold: Fold, start: Floats, seed: int) -> Problem:
        examples, weights = self.examples, self._signed_weights(fold)
        codes = self.binner.codes(self._evidence(fold, seed))
        start = start[:, None] if examples.offset is None else start[:, None] + examples.offset
        return Problem(codes, self.features, examples.labels, weights, start)

    def start(self, loss: int) -> Floats:
        """The constant scores that, with any offset, predict the weighted base rates."""
        examples, train = self.examples, slice(len(self.everything.train))
        weights = None if examples.weights is None else examples.weights[train]
        totals = np.maximum(np.bincount(examples.labels[train], weights, len(self.factors)), 1e-9)
        start = wanted = start_scores(loss, totals * self.factors)
        if examples.offset is None:
            return start
        offset, weights = examples.offset[:, train], self._signed_weights(self.everything)[train]
        start = start - offset.mean(axis=1)
        for _ in range(20):
            scores = start + offset.T
            p = odds.softmax(scores) if loss == SOFTMAX else odds.to_probability(scores)
            mean = np.clip(np.average(p, axis=0, weights=weights), 1e-12, 1 - 1e-12)
            start = start + wanted - (np.log(mean) if loss == SOFTMAX else odds.to_score(mean))
        return start

    def ensemble(self, forest: Forest, start: Floats) -> Ensemble:
        binning = self.binner.freeze(self._evidence(self.everything, 0))
        return Ensemble.of(binning, forest, start, self.examples.table, self.examples.weights)

    def _signed_weights(self, fold: Fold) -> Array:
        weights = np.zeros(self.examples.table.rows, np.float32)
        weights[fold.train], weights[fold.test] = 1, -1
        if self.examples.weights is not None:
            weights *= self.examples.weights
        if (self.factors != 1).any():
            weights *= self.factors[self.examples.labels]
        return weights

    def _evidence(self, fold: Fold, seed: int) -> Evidence | None:
        examples, rows = self.examples, self.examples.table.rows
        if not self.binner.has_categories:
            return None
        if examples.time is not None:
            earlier = np.concatenate([[0], np.cumsum(np.bincount(examples.time))])[examples.time]
            blocks = earlier * (4 * _BLOCKS) // rows
        else:
            blocks = random_blocks(seed, np.arange(rows) if examples.groups is None else examples.groups)
        weights = np.zeros(rows)  # class weights steer the trees; a class rate is a count, and goes without
        weights[fold.train] = 1 if examples.weights is None else examples.weights[fold.train]
        return Evidence.of(examples.labels, self._rated, weights, blocks)


def random_blocks(seed: int, units: Array) -> Array:
    return (derive_all(seed, units) % _BLOCKS).astype(np.intp)
