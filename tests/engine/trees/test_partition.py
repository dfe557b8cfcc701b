"""The partition of a node's rows."""

import numpy as np
import pytest
from engine import reference
from numpy.testing import assert_array_equal

from oddsmith.engine.trees.partition import partition
from oddsmith.engine.trees.records import SPLIT


@reference.uncached_kernel
def partition_root(row_indices, node_ranges, depth, split, codes):
    partition(row_indices, node_ranges, 0, 1, depth, split, codes)


@pytest.mark.parametrize(("low", "span"), [(0, 0), (0, 100), (1, 100), (7, 0), (1, 253), (0, 254)])
@pytest.mark.parametrize(("start", "stop", "depth"), [(0, 500, 0), (40, 303, 1), (9, 10, 2), (9, 9, 3)])
def test_rows_go_to_their_sides_and_nothing_else_changes(low, span, start, stop, depth):
    rng = np.random.default_rng(0)
    codes = rng.integers(255, size=500, dtype=np.uint8)
    row_indices = np.uint32([rng.permutation(500), rng.permutation(500)])
    before = row_indices.copy()
    node_ranges = np.int64([(start, stop), (0, 0), (0, 0)])
    split = np.zeros(1, SPLIT)[0]
    split["low"], split["span"] = low, span
    partition_root(row_indices, node_ranges, depth, split, codes)
    rows = before[depth % 2, start:stop]
    left = (low <= codes[rows]) & (codes[rows] <= low + span)
    target = row_indices[1 - depth % 2]
    assert [list(target[a:b]) for a, b in node_ranges[1:]] == [list(rows[left]), list(rows[~left][::-1])]
    target[start:stop] = before[1 - depth % 2, start:stop]
    assert_array_equal(row_indices, before)
