"""The partitions of one machine, and the few things that a partitioned booster asks of them.

Every answer is an array to be summed: over a thread's shards, over the threads, and over the machines.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith.core.arrays import Array, Floats, Int64s, Integers
from oddsmith.engine.boosting import shard as shards
from oddsmith.engine.boosting.fold_data import FoldData
from oddsmith.engine.boosting.params import RoundParams
from oddsmith.engine.boosting.shard import Round, Shard
from oddsmith.engine.boosting.speculative import GRAD_HESS, HISTOGRAM, N_ROWS, WEIGHT
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees.arrays import PackedTrees
from oddsmith.engine.trees.histogram import accumulate
from oddsmith.engine.trees.layout import LANE, Layout
from oddsmith.engine.trees.partition import get_node_rows, partition
from oddsmith.engine.trees.records import WeightLimits

# From a partition to the number of its first row, and its data.
BuildFoldData = Callable[[Any], tuple[int, FoldData]]

_MIN_CODES_PER_THREAD = 1_000_000  # with less to do, handing out the work costs more than it saves


class ShardWorker:
    """Every thread has a shard of every partition, so all have equal work."""

    def __init__(self, build: BuildFoldData, layout: Layout, partitions: list[Any], n_threads: int) -> None:
        self._pool = ThreadPool(n_threads)
        self._partitions: list[tuple[FoldData, Shard]] = []
        for origin, data in map(build, partitions):
            self._partitions.append((data, shards.make_shard(data, layout, 0, self._pool, origin)))
        n_codes = sum(shard.stop for _, shard in self._partitions) * layout.n_features
        n_threads = max(1, min(n_threads, n_codes // _MIN_CODES_PER_THREAD))
        by_partition = [shards.divide(shard, n_threads) for _, shard in self._partitions]
        self._shards_by_thread = list(zip(*by_partition, strict=True))
        self._node_ranges = np.zeros((n_threads, len(partitions), 256, 2), np.int64)  # grows with the trees
        self._n_outputs = len(data.base_scores)
        self._summary_size = HISTOGRAM + int(layout.panel_starts[-1])

    def count_rows_and_weights(self) -> Int64s:
        return np.sum([shards.count_rows_and_weights(data) for data, _ in self._partitions], axis=0)

    def add_trees(self, params: RoundParams, n_rounds: int, packed: PackedTrees) -> Int64s:
        """Add the trees that complete `n_rounds` to the scores, and return the shard's `loss_sums`."""
        shape = (shards.GRADIENT_SIZES + self._n_outputs,)
        return self._reduce_sum(_add_trees, shape, params, n_rounds, packed)

    def start_tree(self, this_round: Round, outputs: Int64s, limits: WeightLimits | None) -> Int64s:
        """Sample the rows for a new tree, and return the root's summary."""
        return self._reduce_sum(_start_tree, (self._summary_size,), this_round, outputs, limits)

    def expand(self, limits: WeightLimits | None, nodes: Array) -> Int64s:
        """Split some cached nodes. Each gets a summary: its left child's rows, and one child's histogram."""
        n_needed = nodes["left_child"].max() + 2
        if n_needed > self._node_ranges.shape[2]:
            self._node_ranges = np.pad(self._node_ranges, [(0, 0), (0, 0), (0, n_needed), (0, 0)])
        return self._reduce_sum(_expand, (len(nodes), self._summary_size), nodes, limits)

    def sum_nodes(self, this_round: Round, nodes: Int64s) -> Int64s:
        """The (n_outputs, n_nodes) sums of each class's own `grad_hess`, for some (id, depth) `nodes`."""
        outputs = np.arange(self._n_outputs)
        return self._reduce_sum(_sum_nodes, (len(outputs), len(nodes)), this_round, outputs, nodes)

    def get_tree_scores(self, rows: Integers) -> Floats:
        """What the trees add to those of the sorted `rows` that are here, and zero for the others."""
        scores = np.zeros((len(rows), self._n_outputs))
        for data, shard in self._partitions:
            here = slice(*np.searchsorted(rows, [shard.origin, shard.origin + data.n_rows]))
            scores[here] = data.subtract_base_scores(shard.scores, rows[here] - shard.origin)
        return scores

    def _reduce_sum(self, add: Callable[..., None], shape: tuple[int, ...], *arguments: object) -> Int64s:
        """Call `add(total, shard, node_ranges, *arguments)` for every shard, and sum the threads' totals."""

        def run_thread(rank: int) -> Int64s:
            total = aligned(shape, np.int64)
            for shard, node_ranges in zip(self._shards_by_thread[rank], self._node_ranges[rank], strict=True):
                add(total, shard, node_ranges, *arguments)
            return total

        total, *others = self._pool.map(run_thread, range(len(self._shards_by_thread)))
        for other in others:
            total += other
        return total


def _add_trees(
    loss_sums: Int64s, shard: Shard, _: Int64s, params: RoundParams, n_rounds: int, packed: PackedTrees
) -> None:
    shards.apply_trees(shard, packed)
    shards.update_and_sum(shard, params, n_rounds, loss_sums)


@helper
def _add_histogram(summary: Int64s, shard: Shard, ranges: Int64s, node: int, depth: int) -> None:
    rows = get_node_rows(shard.row_indices, ranges, node, depth)
    all_panels = range(len(shard.layout.panel_starts) - 1)
    accumulate(summary[HISTOGRAM:], shard.by_row, shard.layout, rows, shard.grad_hess, all_panels)


@kernel
def _start_tree(
    summary: Int64s,
    shard: Shard,
    ranges: Int64s,
    this_round: Round,
    outputs: Int64s,
    limits: WeightLimits | None,
) -> None:
    grad_hess, n_rows = shards.quantize(shard, this_round, outputs, True)
    summary[GRAD_HESS] += grad_hess
    summary[N_ROWS] += n_rows
    ranges[0, 0], ranges[0, 1] = shard.start, shard.start + n_rows
    if limits is not None:
        summary[WEIGHT] += shards.weigh_node(shard.weights, shard.row_indices, ranges, 0, 0)
    _add_histogram(summary, shard, ranges, 0, 0)


@kernel
def _expand(
    summaries: Int64s, shard: Shard, ranges: Int64s, nodes: Array, limits: WeightLimits | None
) -> None:
    for k in range(len(nodes)):
        node = nodes[k]
        codes = shard.by_feature.codes[shard.layout.lanes[LANE.feature, node.split.lane]]
        partition(shard.row_indices, ranges, node.id, node.left_child, node.depth, node.split, codes)
        summaries[k, N_ROWS] += ranges[node.left_child, 1] - ranges[node.left_child, 0]
        if limits is not None:
            weight = shards.weigh_node(
                shard.weights, shard.row_indices, ranges, node.left_child, node.depth + 1
            )
            summaries[k, WEIGHT] += weight
        if not node.is_last:
            _add_histogram(summaries[k], shard, ranges, node.left_child + node.built_side, node.depth + 1)


@kernel
def _sum_nodes(
    sums: Int64s, shard: Shard, ranges: Int64s, this_round: Round, outputs: Int64s, nodes: Int64s
) -> None:
    for output in outputs:
        shards.quantize(shard, this_round, outputs[output : output + 1], False)
        for k in range(len(nodes)):
            node, depth = nodes[k, 0], nodes[k, 1]
            sums[output, k] += shards.sum_node(shard.grad_hess, shard.row_indices, ranges, node, depth)
