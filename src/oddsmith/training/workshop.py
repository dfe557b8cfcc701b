"""Examples made ready for boosting: binned once, and then set out for any fold."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from oddsmith import odds
from oddsmith.bins.binner import Binner
from oddsmith.bins.binning import Binning
from oddsmith.bins.categories import Evidence, Plan, rated_classes
from oddsmith.boosting.booster import Booster
from oddsmith.boosting.ledger import Boosting
from oddsmith.boosting.losses import SOFTMAX, start_scores
from oddsmith.boosting.problem import Problem
from oddsmith.boosting.settings import Settings
from oddsmith.inputs import Array, Floats
from oddsmith.model.ensemble import Ensemble
from oddsmith.runtime.chance import derive_all
from oddsmith.runtime.threads import Pool
from oddsmith.splits import Fold, hold_out, make_folds
from oddsmith.training.constraints import Constraints
from oddsmith.training.examples import Examples, Material
from oddsmith.trees.forest import Forest
from oddsmith.trees.layout import Features

RANDOM_BLOCKS, TIME_BLOCKS = 16, 64  # for class rates, see `bins.categories`


class Shop(ABC):
    """What a fit asks of its rows, wherever they lie.

    Each kind of shop has its own folds and problems. A fold's `test` numbers the rows whose held-out scores
    are wanted, and a problem is a dataclass with `features`.
    """

    def __init__(
        self,
        examples: Material,
        factors: Floats,
        constraints: Constraints,
        plan: Plan,
        pool: Pool,
        earlier: Binning | None = None,
    ) -> None:
        """`factors` are the class weights; `earlier`, the binning of a fit that is carried on."""
        self.examples, self.factors, self.pool = examples, factors, pool
        self._rated = rated_classes(examples.counts)
        self.binner = binner = Binner(
            examples.schema, examples.table, examples.count_levels, len(self._rated), plan, pool, earlier
        )
        self.features = Features(binner.bins, binner.ordered, *constraints.by_feature(binner.sources))
        self.paired = np.array([len(columns) == 2 for columns in binner.sources])

    @property
    @abstractmethod
    def everything(self) -> Any:
        """The fold of all training rows, which holds out only what the user gave as validation."""

    @abstractmethod
    def split(self, count: int, share: float, seed: int) -> list[Any]:
        """Up to `count` folds. If that is one, it holds out `share` of the rows."""

    @abstractmethod
    def problem(self, fold: Any, start: Floats, seed: int) -> Any: ...

    @abstractmethod
    def booster(self, problem: Any, settings: Settings, pool: Pool) -> Boosting: ...

    @abstractmethod
    def ensemble(self, forest: Forest, start: Floats) -> Ensemble: ...

    def start(self, loss: int) -> Floats:
        """The constant scores that, with any offset, predict the weighted base rates."""
        return start_scores(loss, np.maximum(self.examples.totals, 1e-9) * self.factors)


class Workshop(Shop):
    """For a table in memory."""

    examples: Examples

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._coded = self.binner.code(self.examples.table, self.pool)

    @property
    def everything(self) -> Fold:
        return self.examples.given_split or Fold(np.arange(self.examples.table.rows), np.arange(0))

    def split(self, count: int, share: float, seed: int) -> list[Fold]:
        rows = self.examples
        if rows.given_split:
            return [rows.given_split]
        return split_rows(
            rows.labels, count, share, groups=rows.groups, time=rows.time, seed=seed, classes=rows.classes
        )

    def problem(self, fold: Fold, start: Floats, seed: int) -> Problem:
        examples, signs, codes = self.examples, signs_of(fold, self.examples.table.rows), self._coded.codes
        if self.binner.encoders:
            codes = self.binner.complete(self._coded, self._evidence(signs, seed), self.pool)
        start = start[:, None] if examples.offset is None else start[:, None] + examples.offset
        weights = signed_weights(signs, examples.labels, examples.weights, self.factors)
        return Problem.of(codes, self.features, examples.labels, weights, start)

    def booster(self, problem: Problem, settings: Settings, pool: Pool) -> Booster:
        return Booster(problem, settings, pool)

    def ensemble(self, forest: Forest, start: Floats) -> Ensemble:
        examples = self.examples
        sums: Iterable[Floats] = ()
        if self.binner.encoders:
            evidence = self._evidence(signs_of(self.everything, examples.table.rows), 0)
            sums = self.binner.sums(self._coded, evidence.as_one_block())
        binning = self.binner.freeze(self._coded.missing, sums)
        return Ensemble.of(binning, forest, start, examples.table, examples.weights)

    def start(self, loss: int) -> Floats:
        examples, wanted = self.examples, super().start(loss)
        if examples.offset is None:
            return wanted
        signs, train = signs_of(self.everything, examples.table.rows), slice(len(self.everything.train))
        weights = signed_weights(signs, examples.labels, examples.weights, self.factors)[train]
        offset = examples.offset[:, train]
        start = wanted - offset.mean(axis=1)
        for _ in range(20):
            scores = start + offset.T
            p = odds.softmax(scores) if loss == SOFTMAX else odds.to_probability(scores)
            mean = np.clip(np.average(p, axis=0, weights=weights), 1e-12, 1 - 1e-12)
            start = start + wanted - (np.log(mean) if loss == SOFTMAX else odds.to_score(mean))
        return start

    def _evidence(self, signs: Array, seed: int) -> Evidence:
        examples, rows = self.examples, self.examples.table.rows
        if examples.time is not None:
            earlier = np.concatenate([[0], np.cumsum(np.bincount(examples.time))])[examples.time]
            blocks = earlier * TIME_BLOCKS // rows
        else:
            blocks = random_blocks(seed, np.arange(rows) if examples.groups is None else examples.groups)
        known = examples.labels, examples.weights, signs > 0
        return Evidence.of(*known, self._rated, blocks, int(blocks.max()) + 1)


def split_rows(labels: Array, count: int, share: float, **rules: Any) -> list[Fold]:
    return [hold_out(labels, share, **rules)] if count == 1 else make_folds(labels, count, **rules)


def signs_of(fold: Fold, rows: int) -> Array:
    """1 for a row to train on, -1 for one held out, and 0 for one to ignore."""
    signs = np.zeros(rows, np.int8)
    signs[fold.train], signs[fold.test] = 1, -1
    return signs


def signed_weights(signs: Array, labels: Array, weights: Floats | None, factors: Floats) -> Array:
    signed = signs.astype(np.float32)
    if weights is not None:
        signed *= weights
    if (factors != 1).any():
        signed *= factors[labels]
    return signed


def random_blocks(seed: int, units: Array) -> Array:
    return (derive_all(seed, units) % RANDOM_BLOCKS).astype(np.intp)
