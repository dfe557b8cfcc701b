"""A shard is a range of rows, with their codes, labels and scores. Here are a round's steps on rows.

Whatever a shard adds up is an integer, so a sum over shards is the same however the rows are divided.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Float32s, Int16s, Int32s, Int64s, UInt8s, UInt32s
from oddsmith.engine.bins.codes import BLOCK_ROWS
from oddsmith.engine.boosting.fold_data import FoldData
from oddsmith.engine.boosting.losses import LANES, compute_hessians, update_gradients
from oddsmith.engine.boosting.params import RoundParams
from oddsmith.engine.jit import simd
from oddsmith.engine.jit.compress import compress
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.intrinsics import count_ones, peek, poke
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.processor import N_LANES
from oddsmith.engine.jit.random import Key, hash_key, random_below, random_uniforms
from oddsmith.engine.jit.simd import Vector, absolute, cast, full, load, reduce_sum, store, view, where
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees import layout as layouts
from oddsmith.engine.trees.arrays import FEATURE, PackedTrees, get_tree
from oddsmith.engine.trees.grow import Grower
from oddsmith.engine.trees.layout import FeatureCodes, Layout, RowCodes
from oddsmith.engine.trees.partition import get_node_rows
from oddsmith.engine.trees.records import FIXED_POINT_SCALE
from oddsmith.engine.trees.route import add_tree, make_leaf_buffer

# The entries of a shard's `loss_sums`, all weighted. From GRADIENT_SIZES, each score has its Σ|gradient|.
# The OOB entries are of the training rows that the last round did not sample, or that the next will not.
TRAINING_LOSS, VALIDATION_LOSS, OOB_LOSS, OOB_WEIGHT, NEXT_OOB_LOSS, GRADIENT_SIZES = range(6)

_MAX_SCALE = 2.0**40
_SPARE_ROWS = 40  # room in the sums for a sample that happens to be large
_ROWS_IN_CACHE = 1 << 15  # whose scores stay there while each leaf adds to them


class Shard(NamedTuple):
    """The arrays cover all rows of a `FoldData`, and are shared. The shard owns rows `start` to `stop`."""

    start: int
    stop: int
    origin: int  # the number of row 0 in the whole table. Random draws go by those numbers
    layout: Layout
    by_row: RowCodes
    by_feature: FeatureCodes
    labels: Int16s
    weights: Float32s
    is_validation: UInt8s
    scores: Float32s  # (n_outputs, padded rows)
    gradients: Float32s  # the same shape, unweighted; valid until the next tree's first split
    grad_hess: Int64s  # of each row, for the tree that is growing
    row_indices: UInt32s  # (2, padded rows), see `trees.partition`
    leaves: Int32s  # the shard's own scratch for `add_tree`


def make_shard(data: FoldData, layout: Layout, max_splits: int, pool: ThreadPool, origin: int = 0) -> Shard:
    """One shard of all the rows."""
    by_row = layouts.arrange_by_row(data.codes, layout, pool)
    by_feature = layouts.arrange_by_feature(data.codes, max_splits)
    scores = data.make_scores()
    grad_hess = aligned(scores.shape[1], np.int64)
    row_indices = aligned((2, scores.shape[1]), np.uint32)
    # With one score, the gradients share the memory of the second list of rows, which saves four bytes a
    # row. That is safe because a round then has one tree: `quantize` reads the gradients for the last time
    # before the root's partition first writes that list, and `update_and_sum` rewrites them after the tree.
    gradients = row_indices[1:].view(np.float32) if len(scores) == 1 else aligned(scores.shape, np.float32)
    stop = round_up(data.n_rows, BLOCK_ROWS)
    inputs = 0, stop, origin, layout, by_row, by_feature, data.labels, data.weights
    is_validation = data.is_validation.view(np.uint8)
    return Shard(*inputs, is_validation, scores, gradients, grad_hess, row_indices, make_leaf_buffer())


def divide(shard: Shard, n_parts: int) -> list[Shard]:
    """Cut the result of `make_shard` into about equal parts, between blocks of rows."""
    cuts = [shard.stop // BLOCK_ROWS * k // n_parts * BLOCK_ROWS for k in range(n_parts + 1)]
    return [shard._replace(start=low, stop=high, leaves=make_leaf_buffer()) for low, high in pairwise(cuts)]


def count_rows_and_weights(data: FoldData) -> Int64s:
    """The count of training rows, the training weight and the validation weight in fixed point."""
    weights = data.weights * np.float32(FIXED_POINT_SCALE)
    np.ceil(weights, out=weights)
    validation = weights[data.is_validation]
    n_training_rows = np.count_nonzero(weights) - np.count_nonzero(validation)
    validation_weight = validation.sum(dtype=np.int64)
    return np.array([n_training_rows, weights.sum(dtype=np.int64) - validation_weight, validation_weight])


@helper
def _load_training_weights(weights: Float32s, is_validation: UInt8s, row: int) -> Vector:
    return where(load(is_validation, row, N_LANES) > 0, 0, load(weights, row, N_LANES))


@kernel
def update_and_sum(shard: Shard, params: RoundParams, n_rounds: int, loss_sums: Int64s) -> None:
    """Bring the gradients up to date after `n_rounds`, and add the shard's part to `loss_sums`."""
    weights, is_validation = shard.weights, shard.is_validation
    total = validation = full(np.int64(0), LANES)
    for row in range(shard.start, shard.stop, LANES):
        losses = update_gradients(params.loss_code, shard.gradients, shard.scores, shard.labels, row)
        weighted = cast(losses * load(weights, row, LANES) * FIXED_POINT_SCALE, np.int64)
        total += weighted
        validation += where(load(is_validation, row, LANES) > 0, weighted, 0)
        if params.scores_out_of_bag:
            weight = where(load(is_validation, row, LANES) > 0, 0, load(weights, row, LANES))
            rows = simd.arange(LANES) + row + shard.origin
            _add_out_of_bag(loss_sums, losses, weight, rows, params, n_rounds)
    loss_sums[TRAINING_LOSS] += reduce_sum(total - validation)
    loss_sums[VALIDATION_LOSS] += reduce_sum(validation)
    for output in range(len(shard.gradients)):
        gradients = shard.gradients[output]
        total = full(np.int64(0), N_LANES)
        for row in range(shard.start, shard.stop, N_LANES):
            weight = _load_training_weights(weights, is_validation, row)
            size = absolute(load(gradients, row, N_LANES)) * weight * FIXED_POINT_SCALE
            total += cast(where(size > 0, size + 1, 0), np.int64)  # rounded up, to be an upper bound
        loss_sums[GRADIENT_SIZES + output] += reduce_sum(total)


@helper
def _add_out_of_bag(
    loss_sums: Int64s, losses: Vector, weights: Vector, rows: Vector, params: RoundParams, n_rounds: int
) -> None:
    """The draws are those of `quantize`."""
    for k in range(2):
        is_sampled = random_uniforms(hash_key(params.seed, n_rounds + k), rows) < params.subsample
        units = where(is_sampled, 0, weights * FIXED_POINT_SCALE)
        loss_sums[NEXT_OOB_LOSS if k else OOB_LOSS] += reduce_sum(cast(losses * units, np.int64))
        if k == 0:
            loss_sums[OOB_WEIGHT] += reduce_sum(cast(units, np.int64))


class Round(NamedTuple):
    """What is known when a round starts. It is the same on every thread and machine."""

    params: RoundParams
    shard_sums: Int64s  # (n_shards, n_entries), from `update_and_sum`
    # Its counters from 0 are for rounding, from n_outputs for the trees, and from twice that for classes.
    key: Key


@helper
def plan_tree(this_round: Round, output: int, outputs: Int64s) -> tuple[int, float, Key]:
    """Put the scores whose gradients a tree is fitted to first in `outputs`, which has room for all.

    Return their count, the scale of the gradients, and the tree's key. A tree is fitted to score `output`.
    A shared tree is fitted to a random half of the classes, which it learns to tell from the other half.
    """
    n_outputs = len(outputs)
    if this_round.params.shared_trees:
        n_chosen = 0
        for k in range(n_outputs):  # selection sampling
            key = hash_key(this_round.key, 2 * n_outputs + k)
            if random_below(key, n_outputs - k) < n_outputs // 2 - n_chosen:
                outputs[n_chosen] = k
                n_chosen += 1
    else:
        outputs[0] = output
        n_chosen = 1
    scale, _ = choose_scale(this_round, outputs[:n_chosen])
    return n_chosen, scale, hash_key(this_round.key, n_outputs + output)


@helper
def choose_scale(this_round: Round, outputs: Int64s) -> tuple[float, float]:
    """The integer that stands for a gradient of 1, and the threshold for sampling by gradient.

    The scale is as fine as lets the sum of all gradients fit 31 bits, so rare events keep their digits.
    A row whose weighted gradient is above the threshold is always sampled.
    """
    params, shard_sums, _ = this_round
    units = 1
    for loss_sums in shard_sums:
        for output in outputs:
            units += loss_sums[GRADIENT_SIZES + output]
    total = units / FIXED_POINT_SCALE
    threshold = total / (params.subsample * params.n_training_rows) if params.by_gradient else 0.0
    return min(_MAX_SCALE, 2.0**30 / (total + _SPARE_ROWS * threshold)), threshold


@helper
def quantize(shard: Shard, this_round: Round, outputs: Int64s, list_rows: bool) -> tuple[int, int]:
    """Sample the training rows, and set each row's `grad_hess`. Return its sum, and the count of rows listed.

    The gradient is that of all `outputs` moving as one. Sampling by gradient weights each row by the inverse
    of its chance, and rounding is at random, so every sum is right on average. With `list_rows`, the
    sampled rows become the root's in `row_indices`.
    """
    params, _, round_key = this_round
    scale, threshold = choose_scale(this_round, outputs)
    rounding_key = hash_key(round_key, outputs[0])
    n_rows = shard.gradients.shape[1]
    total = full(np.int64(0), N_LANES)
    end = shard.start
    for row in range(shard.start, shard.stop, N_LANES):
        gradient = load(shard.gradients, outputs[0] * n_rows + row, N_LANES)
        for k in range(1, len(outputs)):
            gradient += load(shard.gradients, outputs[k] * n_rows + row, N_LANES)
        rows = simd.arange(N_LANES) + row
        weight = _load_training_weights(shard.weights, shard.is_validation, row)
        is_sampled = weight > 0
        if params.by_gradient:
            chance = absolute(gradient) * weight * (1 / threshold)
            is_sampled &= random_uniforms(round_key, rows + shard.origin) < chance
            weight = where(chance < 1, weight / chance, weight)
        elif params.subsample < 1:
            is_sampled &= random_uniforms(round_key, rows + shard.origin) < params.subsample
        weight = where(is_sampled, weight * scale, 0)
        rounding = random_uniforms(rounding_key, rows + shard.origin)
        hessian = cast(compute_hessians(params.loss_code, absolute(gradient)) * weight + rounding, np.int32)
        rounded = cast(simd.floor(gradient * weight + rounding), np.int32)
        grad_hess = view(simd.interleave(hessian, rounded), np.int64)
        store(shard.grad_hess, row, grad_hess)
        total += grad_hess
        if list_rows:
            store(shard.row_indices, end, compress(view(rows, np.uint32), simd.bits(is_sampled)))
            end += count_ones(simd.bits(is_sampled))
    return reduce_sum(total), end - shard.start


@helper
def sum_node(grad_hess: Int64s, row_indices: UInt32s, node_ranges: Int64s, node: int, depth: int) -> int:
    total = 0
    for row in get_node_rows(row_indices, node_ranges, node, depth):
        total += peek(grad_hess, row)
    return total


@helper
def weigh_node(weights: Float32s, row_indices: UInt32s, node_ranges: Int64s, node: int, depth: int) -> int:
    """The weight of a node's rows in fixed point, each rounded up."""
    total = 0
    for row in get_node_rows(row_indices, node_ranges, node, depth):
        total += math.ceil(peek(weights, row) * FIXED_POINT_SCALE)
    return total


@helper
def add_to_leaves(shard: Shard, output: int, grower: Grower, node_ranges: Int64s, values: Float32s) -> None:
    """Add a new tree's values to one score of the rows that it was grown on, which needs no routing."""
    scores = shard.scores[output]
    n_parts = (shard.stop - shard.start) // max(_ROWS_IN_CACHE, 100 * grower.state.n_leaves) + 1
    for part in range(n_parts):
        for leaf in range(grower.state.n_leaves):
            node = grower.leaf_nodes[leaf]
            rows = get_node_rows(shard.row_indices, node_ranges, node, grower.nodes[node].depth)
            n_rows, value = len(rows), values[leaf]
            k = n_parts - 1 - part if n_rows and peek(rows, 0) > peek(rows, n_rows - 1) else part
            for position in range(k * n_rows // n_parts, (k + 1) * n_rows // n_parts):
                row = peek(rows, position)
                poke(scores, row, peek(scores, row) + value)


@helper
def apply_new_tree(shard: Shard, packed: PackedTrees, index: int) -> None:
    """Add a tree to the scores of all the shard's rows. Its sparse features must still be unpacked."""
    codes, is_sparse = shard.by_feature.codes, shard.by_feature.is_sparse
    for start in range(shard.start, shard.stop, BLOCK_ROWS):
        add_tree(shard.scores, packed, index, codes, start, is_sparse, shard.leaves)


@kernel
def apply_trees(shard: Shard, packed: PackedTrees) -> None:
    """Add trees that were grown elsewhere to the shard's scores."""
    for index in range(len(packed.trees)):
        tree = get_tree(packed, index)
        for split in range(tree.n_splits):  # this only unpacks the sparse features
            feature = packed.splits[tree.first_split + split, FEATURE]
            layouts.get_feature_codes(shard.by_feature, feature, split, shard.start, shard.stop)
        apply_new_tree(shard, packed, index)
