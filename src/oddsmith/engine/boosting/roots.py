"""The root histograms of a round that has a tree for each of several classes.

A histogram's time goes to its writes to memory. All roots have the same rows, so one write of a vector
serves eight classes, in about the time of three single ones.
"""

from functools import partial

import numpy as np

from oddsmith.core.arrays import Int64s
from oddsmith.engine.boosting import shard as shards
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.boosting.shard import Round, Shard
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.jit.simd import load, store
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees.layout import LANE, PANEL, Layout

_CLASSES = 8  # in a vector
_N_CODES = 256
_ROWS = 4096  # whose vectors stay in the cache between passes
_LANES = 4  # in a pass
# With fewer of either, or with a small sample of the rows, each tree is quicker to build its own.
_MIN_CLASSES = 6
_MIN_ROWS_PER_THREAD = 10_000


def is_worth_building(shard: Shard, params: BoosterParams, n_threads: int) -> bool:
    has_classes = (
        not params.shared_trees and min(len(shard.scores), _CLASSES) * params.subsample >= _MIN_CLASSES
    )
    return has_classes and not shard.by_row.is_sparse and shard.stop >= _MIN_ROWS_PER_THREAD * n_threads


def build_roots(roots: Int64s, parts: list[Shard], this_round: Round, pool: ThreadPool) -> None:
    """Write the histogram of each class's root into the (n_outputs, size) `roots`."""

    def sum_part(outputs: Int64s, part: Shard) -> Int64s:
        sums = aligned((part.layout.lanes.shape[1], _N_CODES, _CLASSES), np.int64)
        _add_rows(sums, aligned((_ROWS, _CLASSES), np.int64), part, this_round, outputs)
        return sums

    for first in range(0, len(roots), _CLASSES):
        outputs = np.arange(first, min(first + _CLASSES, len(roots)))
        roots[outputs] = 0
        for sums in pool.map(partial(sum_part, outputs), parts):
            _add_to_roots(roots[first : first + _CLASSES], sums, parts[0].layout)


@kernel
def _add_rows(sums: Int64s, addends: Int64s, shard: Shard, this_round: Round, outputs: Int64s) -> None:
    """Add the rows' `grad_hess` for some scores to `sums`, by lane, code and score."""
    tiles = shard.by_row.tiles
    width = tiles.shape[2]
    for start in range(shard.start, shard.stop, _ROWS):
        n_rows = min(_ROWS, shard.stop - start)
        for k in range(len(outputs)):
            shards.quantize(Shard(start, start + n_rows, *shard[2:]), this_round, outputs[k : k + 1], False)
            for row in range(n_rows):
                poke(addends, row * _CLASSES + k, peek(shard.grad_hess, start + row))
        for first in range(0, shard.layout.n_features, _LANES):  # the last lanes may be padding
            tile = tiles[first // width]
            for row in range(n_rows):
                addend = load(addends, row * _CLASSES, _CLASSES)
                first_code = (start + row) * width + first % width
                for k in range(_LANES):
                    at = ((first + k) * _N_CODES + peek(tile, first_code + k)) * _CLASSES
                    store(sums, at, load(sums, at, _CLASSES) + addend)


@kernel
def _add_to_roots(roots: Int64s, sums: Int64s, layout: Layout) -> None:
    for lane in range(layout.n_features):
        for k in range(len(roots)):
            for code in range(layout.lanes[LANE.n_bins, lane]):
                roots[k, layout.lanes[LANE.offset, lane] + PANEL * code] += sums[lane, code, k]
