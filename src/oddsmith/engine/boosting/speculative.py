"""The grower for rows on other machines, where a round trip for each split would cost more than the split.

A tree is *replayed* from its root with the ordinary grower, on the histograms that the workers have sent so
far. A node whose children are not yet known is skipped, and all skipped nodes are then split in one round
trip. The replay that skips none makes the very calls of a fit in memory, and so grows the same tree.

For example, a tree of depth 3 takes three trips, to split 1, 2 and 4 nodes. A tree that is limited by its
leaves may split nodes that it then has no room for, which is why this is speculative.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Int32s, Int64s
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.jit.random import Key
from oddsmith.engine.trees import grow, weight_limits
from oddsmith.engine.trees.arrays import N_SPLIT_FIELDS
from oddsmith.engine.trees.grow import NO_NODE, Grower
from oddsmith.engine.trees.histogram import combine
from oddsmith.engine.trees.layout import Layout
from oddsmith.engine.trees.pruning import prune
from oddsmith.engine.trees.records import SPLIT, TreeParams, WeightLimits, get_hessian
from oddsmith.engine.trees.split import search_panels, start_search

# The entries of a node's *summary*, as workers send it. Its histogram starts on the second cache line.
N_ROWS, GRAD_HESS, WEIGHT, HISTOGRAM = 0, 1, 2, 8

_MAX_BYTES_PER_TRIP = 16 << 20
_LEAVES_PER_SKIPPED_NODE = 2  # a guess at how many of the remaining leaves its subtree will take

# The states of a cached node. It is searched, sent to the workers to be split, and then that split is either
# accepted or refused (by a limit such as `min_rows`). A refusal discards one of the two children.
_NEW, _SEARCHED, _SENT, _ACCEPTED, _REFUSED, _DISCARDED = range(6)

# A node that the workers know of. The same record tells them to split it.
_CACHED_FIELDS = [
    ("split", SPLIT),
    ("n_left", "i8"),  # the rows that the split sends left
    ("left_weight", "i8"),
    ("state", "i4"),
    ("id", "i4"),  # where the workers' `node_ranges` have its rows
    ("depth", "i4"),
    ("slot", "i4"),  # of its histogram
    ("left_child", "i4"),  # which the right child follows
    ("built_side", "i4"),  # the child whose histogram the workers build. The other's comes by subtraction
    ("is_last", "?"),  # whether its children are too deep to need histograms
]
_CACHED_NODE = np.dtype(_CACHED_FIELDS, align=True)

_init_root = kernel(grow.init_root)
_set_weight = kernel(weight_limits.set_weight)
_prune = kernel(prune)


class NodeCache(NamedTuple):
    """What the workers have sent of the growing tree. It lasts from one replay to the next."""

    nodes: Array  # _CACHED_NODE records
    histograms: Int64s
    indices: Int64s  # for each of the grower's nodes, its index in `nodes`
    skipped: Int64s  # the indices that the latest replay skipped


class SpeculativeGrower:
    def __init__(self, params: TreeParams, layout: Layout, limits: WeightLimits | None) -> None:
        self._limits = limits
        self.grower = grow.make_grower(params, layout, n_slots=0)
        self._layout = layout
        size = int(layout.panel_starts[-1])
        indices = np.zeros(len(self.grower.nodes), np.int64)
        skipped = np.zeros(max(1, _MAX_BYTES_PER_TRIP // max(1, 8 * size)), np.int64)
        self._cache = NodeCache(np.zeros(1, _CACHED_NODE), aligned((1, size), np.int64), indices, skipped)
        self._n_cached = 0

    def grow(
        self, root: Int64s, scale: float, key: Key, expand: Callable[[Array], Int64s]
    ) -> tuple[Int32s, Float32s]:
        """A tree's splits and gains, from the root's summary and a way to call `ShardWorker.expand`."""
        self._n_cached = 1
        self._cache.nodes[:] = 0
        self._cache.histograms[0] = root[HISTOGRAM:]
        splits = np.zeros((self.grower.params.max_leaves, N_SPLIT_FIELDS), np.int32)
        gains = np.zeros(len(splits), np.float32)
        while True:
            _init_root(self.grower, root[GRAD_HESS], root[N_ROWS], scale, key)
            if self._limits:
                _set_weight(self.grower, 0, float(root[WEIGHT]), self._limits)
            n_skipped = _replay(self._cache, self.grower, self._layout, splits, gains, self._limits)
            if n_skipped == 0:
                if self._limits and self._limits.ccp_alpha:
                    _prune(self.grower, gains, self._limits.ccp_alpha)
                n_splits = self.grower.state["n_leaves"] - 1
                return splits[:n_splits].copy(), gains[:n_splits].copy()
            self._fetch_children(self._cache.skipped[:n_skipped], expand)

    def find_leaf_parts(self) -> tuple[Int64s, Int64s]:
        """The (id, depth) of the nodes whose rows the workers still list, and the leaf that each is part of.

        If a leaf was split speculatively, its grandchildren have overwritten its list of rows.
        """
        leaf_nodes = self.grower.leaf_nodes[: self.grower.state["n_leaves"]]
        pending = list(enumerate(self._cache.indices[leaf_nodes].tolist()))
        parts = []
        for leaf, index in pending:  # the list grows as it is read
            node = self._cache.nodes[index]
            if node["state"] in (_ACCEPTED, _REFUSED):
                pending += [(leaf, node["left_child"]), (leaf, node["left_child"] + 1)]
            elif node["state"] != _DISCARDED:
                parts.append((node["id"], node["depth"], leaf))
        table = np.array(parts, np.int64)
        return table[:, :2].copy(), table[:, 2]

    def _fetch_children(self, parents: Int64s, expand: Callable[[Array], Int64s]) -> None:
        """Have the workers split some nodes, in one round trip."""
        slots = self._make_room(len(parents))
        nodes = self._cache.nodes
        left_children = self._n_cached + 2 * np.arange(len(parents))
        nodes["left_child"][parents] = left_children
        nodes["state"][parents] = _SENT
        sent = nodes[parents]
        summaries = expand(sent)
        nodes["n_left"][parents] = summaries[:, N_ROWS]
        nodes["left_weight"][parents] = summaries[:, WEIGHT]
        self._cache.histograms[slots] = summaries[:, HISTOGRAM:]
        for side in range(2):
            children = left_children + side
            nodes["id"][children] = children
            nodes["depth"][children] = sent["depth"] + 1
            nodes["slot"][children] = np.where(sent["built_side"] == side, slots, sent["slot"])
        self._n_cached += 2 * len(parents)

    def _make_room(self, n_parents: int) -> Int64s:
        """Make room for the children of some nodes, and return a free slot for each pair."""
        nodes, histograms = self._cache.nodes, self._cache.histograms
        cached = nodes[: self._n_cached]
        has_split = (cached["state"] == _SEARCHED) & (cached["split"]["gain"] > 0)
        used_slots = np.unique(cached["slot"][has_split | (cached["state"] == _NEW)])
        if len(nodes) < self._n_cached + 2 * n_parents:
            nodes = np.zeros(2 * (len(nodes) + n_parents), _CACHED_NODE)
            nodes[: len(cached)] = cached
        if len(histograms) < len(used_slots) + n_parents:
            histograms = aligned((2 * len(histograms) + n_parents, histograms.shape[1]), np.int64)
            histograms[: len(self._cache.histograms)] = self._cache.histograms
        self._cache = self._cache._replace(nodes=nodes, histograms=histograms)
        return np.delete(np.arange(len(histograms)), used_slots)[:n_parents]


@kernel
def _replay(
    cache: NodeCache,
    grower: Grower,
    layout: Layout,
    splits: Int32s,
    gains: Float32s,
    limits: WeightLimits | None,
) -> int:
    """Grow from the root as far as the cache allows. List the skipped nodes, and return their count."""
    params, state = grower.params, grower.state
    leaves_per_skip = _LEAVES_PER_SKIPPED_NODE if params.best_first else 1
    n_skipped = 0
    _visit(0, 0, cache, grower, layout)
    while n_skipped < len(cache.skipped) and state.n_leaves + leaves_per_skip * n_skipped < params.max_leaves:
        index = grow.pop(grower)
        if index == NO_NODE:
            break
        cached = cache.nodes[cache.indices[index]]
        if cached.state == _SEARCHED:
            cache.skipped[n_skipped] = cache.indices[index]
            n_skipped += 1
            continue
        node = grower.nodes[index]
        grow.reserve_children(grower, node)
        if limits is None:
            grow.make_children(grower, node, cached.n_left, layout)
        else:
            weight_limits.make_children(grower, node, cached.n_left, cached.left_weight, layout, limits)
        if grow.split_node(grower, node, layout, splits, gains):
            _resolve(cached, _ACCEPTED, cache)
            for child in grow.order_by_size(grower, node.left):  # in the order of a fit in memory
                _visit(child, cached.left_child + child - node.left, cache, grower, layout)
        else:
            _resolve(cached, _REFUSED, cache)
            _visit(index, cached.left_child + 1 - cached.built_side, cache, grower, layout)
    return n_skipped


@helper
def _visit(index: int, cache_index: int, cache: NodeCache, grower: Grower, layout: Layout) -> None:
    """Give one of the grower's nodes its best split, which is searched for only once, and queue it."""
    node, cached = grower.nodes[index], cache.nodes[cache_index]
    cache.indices[index] = cache_index
    if cached.state == _NEW:
        all_panels = range(len(layout.panel_starts) - 1)
        weights = grower.lane_weights[0]
        start_search(cached.split, node, weights, grower.params, layout)
        search_panels(cached.split, node, cache.histograms[cached.slot], weights, grower, layout, all_panels)
    grow.update_best(node, cached.split)
    if cached.state == _NEW:
        cached.state = _SEARCHED
        cached.split.gain = node.split.gain  # 0 if the grower found it too small
        cached.is_last = node.depth + 1 >= grower.params.max_depth
        is_left_larger = 2 * get_hessian(cached.split.left_grad_hess) > get_hessian(node.grad_hess)
        cached.built_side = 1 if is_left_larger else 0
    grow.push(grower, index)


@helper
def _resolve(cached: Any, state: int, cache: NodeCache) -> None:
    """The first time that a split is accepted or refused, finish the child that has its parent's histogram.

    After a refusal, that child stands for the parent itself, which is then searched again.
    """
    if cached.state != _SENT:
        return
    cached.state = state
    built = cache.nodes[cached.left_child + cached.built_side]
    other = cache.nodes[cached.left_child + 1 - cached.built_side]
    if state == _ACCEPTED:
        combine(cache.histograms[other.slot], cache.histograms[built.slot], -1, 0, cache.histograms.shape[1])
    else:
        other.id = cached.id
        other.depth = cached.depth
        built.state = _DISCARDED
