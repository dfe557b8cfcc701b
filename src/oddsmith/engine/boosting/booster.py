"""The booster for rows in memory. It allocates what the kernel in `rounds` needs, and runs it on threads."""

from functools import partial

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int64s, Integers
from oddsmith.engine.bins.codes import BLOCK_ROWS, SparseCodes
from oddsmith.engine.boosting import shard as shards
from oddsmith.engine.boosting.base import BaseBooster
from oddsmith.engine.boosting.fold_data import FoldData
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.boosting.roots import build_roots, is_worth_building
from oddsmith.engine.boosting.rounds import boost
from oddsmith.engine.boosting.team import N_SPARE_SLOTS, make_team, make_thread_state
from oddsmith.engine.jit.lookup import LOOKUP_PADDING
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.random import hash_keys
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees import arrays
from oddsmith.engine.trees.arrays import PackedTrees, TreeArrays, Trees
from oddsmith.engine.trees.grow import make_grower
from oddsmith.engine.trees.layout import FeatureInfo, arrange_by_feature, make_layout

_MAX_HISTOGRAM_BYTES = 256 << 20  # past this, a node keeps no histogram, and both its children's are built
_MIN_CODES_PER_THREAD = 400_000  # with less to do, threads mostly wait for each other


class ThreadedBooster(BaseBooster):
    def __init__(
        self, data: FoldData, features: FeatureInfo, params: BoosterParams, pool: ThreadPool
    ) -> None:
        layout = make_layout(features, data.codes)
        n_rows = round_up(data.n_rows, BLOCK_ROWS)
        n_entries = data.codes.entries.nnz if isinstance(data.codes, SparseCodes) else 0
        n_codes = n_entries or layout.n_features * n_rows
        super().__init__(params, layout, len(data.base_scores), shards.count_rows_and_weights(data), n_codes)
        max_leaves = self._tree_params.max_leaves
        self._data = data
        self._pool = pool
        self._shard = shards.make_shard(data, layout, max_leaves - 1, pool)

        # A thread that has a panel to itself is worth starting for a tenth of the codes.
        n_by_panels = min(len(layout.panel_starts) - 1, 10 * n_codes // _MIN_CODES_PER_THREAD)
        n_useful = max(1, n_by_panels, n_codes // _MIN_CODES_PER_THREAD)
        self._max_threads = min(pool.size, n_useful, n_rows // BLOCK_ROWS)
        histogram_size = int(layout.panel_starts[-1])
        n_slots = min(max_leaves, _MAX_HISTOGRAM_BYTES // max(1, 8 * histogram_size))
        self._histograms = aligned((n_slots + N_SPARE_SLOTS + self._max_threads, histogram_size), np.int64)
        n_outputs = len(data.base_scores)
        has_room = (
            n_slots and 8 * histogram_size * max(n_outputs, 8 * self._max_threads) <= _MAX_HISTOGRAM_BYTES
        )
        has_roots = has_room and is_worth_building(self._shard, params, self._max_threads)
        self._roots = aligned((n_outputs if has_roots else 0, histogram_size), np.int64)
        self._growers = [make_grower(self._tree_params, layout, n_slots) for _ in range(self._max_threads)]
        self._loss_sums = self._update_and_sum()

    def get_tree_scores(self, rows: Integers) -> Floats:
        return self._data.subtract_base_scores(self._shard.scores, rows)

    def resume(self, trees: Trees) -> None:
        # The earlier trees may be larger than the new ones, and need more room to unpack sparse features.
        max_splits = int(trees.table[:, arrays.N_SPLITS].max(initial=0))
        shard = self._shard._replace(by_feature=arrange_by_feature(self._data.codes, max_splits))
        parts = shards.divide(shard, self._max_threads)
        self._pool.map(lambda part: shards.apply_trees(part, trees.packed), parts)
        self._trees = [trees]
        self.n_rounds = len(trees) // self._n_trees_per_round
        self.losses = []
        self._loss_totals = []
        self._loss_sums = self._update_and_sum()

    def advance(self, n_rounds: int) -> None:
        goal = self.n_rounds + n_rounds
        while self.n_rounds < goal:
            step = self.max_rounds_per_call
            if self._max_threads > 1:  # short calls at first, so that the pool soon notices a busy machine
                step = max(1, step // 8, min(step, self.n_rounds // 2))
            self._run_rounds(1 if len(self._roots) else min(step, goal - self.n_rounds))

    def _update_and_sum(self) -> Int64s:
        """Compute the gradients and record the losses for a first round. Return the total `loss_sums`."""
        parts = shards.divide(self._shard, self._max_threads)
        shard_sums = np.zeros((len(parts), shards.GRADIENT_SIZES + len(self._shard.scores)), np.int64)
        self._pool.map(
            lambda k: shards.update_and_sum(parts[k], self._round_params, self.n_rounds, shard_sums[k]),
            range(len(parts)),
        )
        self._record_losses(shard_sums[None])
        return shard_sums.sum(axis=0)

    def _run_rounds(self, n_rounds: int) -> None:
        n_threads = self._pool.choose_n_threads(self._max_threads)
        team = make_team(self._growers[0], self._histograms, self._roots, n_threads, self._width)
        shard_sums = np.zeros((n_rounds + 1, n_threads, len(self._loss_sums)), np.int64)
        shard_sums[0, 0] = self._loss_sums
        run = partial(
            boost, self.n_rounds + 1, self._data.n_rows, shard_sums, self._round_params, self._limits, team
        )
        parts = shards.divide(self._shard, n_threads)
        if len(self._roots):
            key = np.uint64(hash_keys(self._round_params.seed, self.n_rounds + 1))
            build_roots(self._roots, parts, shards.Round(self._round_params, shard_sums[0], key), self._pool)
        tasks = []
        for rank, shard in enumerate(parts):
            thread = make_thread_state(rank, shard, self._growers[rank], team)
            packed, gains = self._allocate_trees(n_rounds * self._n_trees_per_round)
            tasks.append(partial(run, thread, packed, gains))
        self._pool.run_parallel(tasks)
        self._trees.append(self._trim_trees(packed, gains))  # every thread has grown the same trees
        self._loss_sums = shard_sums[-1].sum(axis=0)
        self._record_losses(shard_sums[1:])
        self.n_rounds += n_rounds

    def _allocate_trees(self, n_trees: int) -> tuple[PackedTrees, Float32s]:
        """Room for trees of the largest size, and for their gains."""
        max_leaves = self._tree_params.max_leaves
        trees = np.zeros((n_trees, arrays.N_TREE_FIELDS), np.int64)
        trees[:, arrays.OUTPUT] = np.arange(n_trees) % self._n_trees_per_round
        trees[:, arrays.WIDTH] = self._width
        trees[:, arrays.FIRST_SPLIT] = np.arange(n_trees) * max_leaves
        trees[:, arrays.FIRST_VALUE] = np.arange(n_trees) * max_leaves * self._width
        splits = np.zeros((n_trees * max_leaves, arrays.N_SPLIT_FIELDS), np.int32)
        values = np.zeros(n_trees * max_leaves * self._width + LOOKUP_PADDING, np.float32)
        return PackedTrees(trees, splits, values), np.zeros(len(splits), np.float32)

    def _trim_trees(self, packed: PackedTrees, gains: Float32s) -> TreeArrays:
        """The trees of `_allocate_trees`, without the room that they did not use."""
        max_leaves = self._tree_params.max_leaves
        n_splits = packed.trees[:, arrays.N_SPLITS, None]
        is_split = (np.arange(max_leaves) < n_splits).ravel()
        is_value = (np.arange(max_leaves * self._width) < (n_splits + 1) * self._width).ravel()
        trees = packed.trees[:, : arrays.FIRST_SPLIT].astype(np.int32)
        values = packed.values[:-LOOKUP_PADDING]
        return TreeArrays(trees, packed.splits[is_split], gains[is_split], values[is_value])
