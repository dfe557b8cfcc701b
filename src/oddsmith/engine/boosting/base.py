"""What every booster keeps, wherever its rows are: its parameters, and the trees and losses so far."""

from abc import ABC, abstractmethod

import numpy as np

from oddsmith.core.arrays import Floats, Int64s, Integers
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.boosting.shard import NEXT_OOB_LOSS, OOB_LOSS, OOB_WEIGHT
from oddsmith.engine.trees.arrays import TreeArrays, Trees
from oddsmith.engine.trees.layout import Layout
from oddsmith.engine.trees.pruning import drop_pruned_splits
from oddsmith.engine.trees.records import FIXED_POINT_SCALE

_CODES_PER_CALL = 300_000_000  # about a third of a second, after which Python can notice Ctrl-C
_CODES_PER_BIN = 4  # a bin of a node's histogram costs about as much time as so many codes


class BaseBooster(ABC):
    """Grows trees a few rounds at a time.

    `losses` has the mean (training, validation) loss before the first round and after each one.
    """

    def __init__(
        self, params: BoosterParams, layout: Layout, n_outputs: int, totals: Int64s, n_codes: int
    ) -> None:
        """`totals` is `shard.count_rows_and_weights` of all rows, and `n_codes` the count of their codes."""
        self._round_params = params.make_round_params(int(totals[0]))
        self._tree_params = params.make_tree_params(int(totals[0]), layout.n_features)
        self._limits = params.weight_limits
        self._total_weights = totals[1:]
        self._width = n_outputs if params.shared_trees else 1  # the scores that one tree adds to
        self._n_trees_per_round = n_outputs // self._width
        self._trees: list[Trees | TreeArrays] = []
        self.n_rounds = 0
        self.losses: list[Floats] = []
        self._loss_totals: list[Int64s] = []  # the sums behind each of the `losses`
        self.validation_weight = totals[2] / FIXED_POINT_SCALE
        work_per_tree = n_codes + _CODES_PER_BIN * self._tree_params.max_leaves * int(layout.panel_starts[-1])
        self.max_rounds_per_call = max(1, _CODES_PER_CALL // max(1, work_per_tree * self._n_trees_per_round))

    @abstractmethod
    def advance(self, n_rounds: int) -> None:
        """Run so many more rounds."""

    @abstractmethod
    def get_tree_scores(self, rows: Integers) -> Floats:
        """(len(rows), n_outputs): what the trees so far add to some training or validation rows' scores."""

    def resume(self, trees: Trees) -> None:
        """Continue from the trees of an earlier fit, as though they had just been grown."""
        raise NotImplementedError("only a booster with its rows in memory can continue a fit")

    def get_trees(self, n_rounds: int | None = None) -> Trees:
        """The trees of the first `n_rounds` rounds, or of all."""
        trees = Trees.concatenate(self._trees)
        if self._limits:
            trees = drop_pruned_splits(trees)
        if n_rounds is None or n_rounds == self.n_rounds:
            return trees
        return trees.slice(0, n_rounds * self._n_trees_per_round)

    def compute_out_of_bag_losses(self, start: int, stop: int) -> tuple[Floats, Floats]:
        """For some new rounds, the mean loss on the rows that each left out: before it, and after it.

        It needs `scores_out_of_bag`. Both are NaN for a round that sampled every row.
        """
        totals = np.array(self._loss_totals[start : stop + 1])
        weights = np.where(totals[1:, OOB_WEIGHT] > 0, totals[1:, OOB_WEIGHT], np.nan)
        return totals[:-1, NEXT_OOB_LOSS] / weights, totals[1:, OOB_LOSS] / weights

    def _record_losses(self, shard_sums: Int64s) -> None:
        """From the shards' sums, of the shape (n_rounds, n_shards, n_entries)."""
        totals = shard_sums.sum(axis=1)
        self._loss_totals.extend(totals)
        self.losses.extend(totals[:, :OOB_LOSS] / np.maximum(self._total_weights, 1))
