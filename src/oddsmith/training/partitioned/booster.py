"""The booster for a table in partitions. Trees grow in this process, and the rows stay with the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from oddsmith.core.arrays import Floats, Int64s, Integers
from oddsmith.engine.boosting.base import BaseBooster
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.boosting.shard import Round, choose_scale, plan_tree
from oddsmith.engine.boosting.shard_worker import BuildFoldData, ShardWorker
from oddsmith.engine.boosting.speculative import SpeculativeGrower
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.random import hash_keys
from oddsmith.engine.trees import grow
from oddsmith.engine.trees.arrays import TreeArrays, Trees
from oddsmith.engine.trees.layout import FeatureInfo, make_layout
from oddsmith.errors import DataLostError
from oddsmith.training.partitioned.partitions import Partitions, Result, WorkerGroup, WorkerLostError

_MAX_ATTEMPTS = 5  # at one step, each ended by the loss of a worker
_MAX_ROUNDS_PER_CALL = 5  # on a cluster, messages make a round slow however few the rows are

# The helpers of a fit in memory, compiled so that Python can call them.
_plan_tree = kernel(plan_tree)
_choose_scale = kernel(choose_scale)
_set_leaf_values = kernel(grow.set_leaf_values)
_compute_step = kernel(grow.compute_step)


@dataclass(frozen=True)
class PartitionedFoldData:
    """A fold's partitions, and how a worker makes a `FoldData` of each."""

    partitions: Partitions
    starts: Integers  # each partition's first row, and then the count of rows
    build: BuildFoldData
    n_outputs: int


class PartitionedBooster(BaseBooster):
    def __init__(self, data: PartitionedFoldData, features: FeatureInfo, params: BoosterParams) -> None:
        self._data = data
        self._layout = make_layout(features)
        # The base class needs the totals from the workers, and starting those needs these five.
        self._round_params = params.make_round_params(0)
        self.n_rounds = 0
        self._trees = []
        self._workers: WorkerGroup | None = None
        self._shard_sums = np.zeros((0, 0), np.int64)  # once they have started, one row: the total
        totals = self._with_retries(lambda workers: workers.reduce_sum(ShardWorker.count_rows_and_weights))
        n_codes = self._layout.n_features * int(data.starts[-1])
        super().__init__(params, self._layout, data.n_outputs, totals, n_codes)
        self.max_rounds_per_call = min(self.max_rounds_per_call, _MAX_ROUNDS_PER_CALL)
        self._grower = SpeculativeGrower(self._tree_params, self._layout, self._limits)
        self._record_losses(self._shard_sums[None])

    def advance(self, n_rounds: int) -> None:
        for _ in range(n_rounds):
            trees, self._shard_sums = self._with_retries(self._run_round)
            self._trees += trees
            self.n_rounds += 1
            self._record_losses(self._shard_sums[None])

    def get_tree_scores(self, rows: Integers) -> Floats:
        return self._with_retries(lambda workers: workers.reduce_sum(ShardWorker.get_tree_scores, rows))

    def _with_retries(self, step: Callable[[WorkerGroup], Result]) -> Result:
        """Take a step. If a worker is lost, start new workers and take it again."""
        for _ in range(_MAX_ATTEMPTS):
            try:
                self._workers = self._workers or self._start_workers()
                return step(self._workers)
            except WorkerLostError:
                self._workers = None
        raise DataLostError(
            f"workers were lost {_MAX_ATTEMPTS} times in a row; if they run out of memory, add more of them"
        )

    def _start_workers(self) -> WorkerGroup:
        """Workers whose scores are those of the trees so far."""
        make_worker = partial(ShardWorker, self._data.build, self._layout)
        workers = self._data.partitions.start_workers(make_worker, np.diff(self._data.starts))
        shard_sums = self._add_trees(workers, Trees.concatenate(self._trees), self.n_rounds)
        if len(self._shard_sums) and not np.array_equal(shard_sums, self._shard_sums):
            raise DataLostError(
                "a worker was lost, and its rows came out differently when Dask made them again; "
                "write the table to files, and fit on those"
            )
        self._shard_sums = shard_sums
        return workers

    def _add_trees(self, workers: WorkerGroup, trees: Trees, n_rounds: int) -> Int64s:
        """Add the trees that complete `n_rounds` to the workers' scores, and return the new `_shard_sums`."""
        return np.array(
            [workers.reduce_sum(ShardWorker.add_trees, self._round_params, n_rounds, trees.packed)]
        )

    def _run_round(self, workers: WorkerGroup) -> tuple[list[TreeArrays], Int64s]:
        trees = [self._grow_tree(workers, output) for output in range(self._n_trees_per_round)]
        return trees, self._add_trees(workers, Trees.concatenate(trees), self.n_rounds + 1)

    def _grow_tree(self, workers: WorkerGroup, output: int) -> TreeArrays:
        params = self._round_params
        this_round = Round(params, self._shard_sums, hash_keys(int(params.seed), self.n_rounds + 1))
        outputs = np.zeros(self._data.n_outputs, np.int64)
        n_chosen, scale, key = _plan_tree(this_round, output, outputs)
        root = workers.reduce_sum(ShardWorker.start_tree, this_round, outputs[:n_chosen], self._limits)
        expand = partial(workers.reduce_sum, ShardWorker.expand, self._limits)
        splits, gains = self._grower.grow(root, scale, np.uint64(key), expand)
        values = np.zeros((self._width, len(splits) + 1), np.float32)
        if params.shared_trees:
            nodes, leaves = self._grower.find_leaf_parts()
            node_sums = workers.reduce_sum(ShardWorker.sum_nodes, this_round, nodes)
            leaf_sums = np.zeros(values.shape, np.int64)
            np.add.at(leaf_sums.T, leaves, node_sums.T)
            for k, sums in enumerate(leaf_sums.tolist()):  # each class takes its own step in every leaf
                scale, _ = _choose_scale(this_round, np.array([k]))
                values[k] = [_compute_step(grad_hess, self._tree_params, scale) for grad_hess in sums]
        else:
            _set_leaf_values(self._grower.grower, values[0])
        tree = np.array([[len(splits), output, self._width]], np.int32)
        return TreeArrays(tree, splits, gains, values.ravel())
