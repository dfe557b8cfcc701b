"""The sum of trees, in ONNX.

ONNX's `TreeEnsemble` operator holds one number in a leaf, and sends a row one way. So here it only finds the
leaves, whose values may be vectors. Rows with an unseen value are then scored again, down both sides.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from oddsmith.core.arrays import Integers
from oddsmith.core.onnx.graph import DOUBLE, INT64, ML_DOMAIN, Graph, Value
from oddsmith.model.components.description import TreesDescription
from oddsmith.model.export.onnx.features import find_unseen

# The operator's `nodes_modes`
_AT_MOST = 0
_BELOW = 1
_EQUAL = 4


class TreeScorer:
    """Adds the nodes that score one ensemble."""

    def __init__(self, graph: Graph, trees: TreesDescription) -> None:
        self._graph = graph
        self._trees = trees
        self._groups = [(group, graph.Cast(group.values, to=DOUBLE)) for group in trees.groups]

    def add_scores(self, features: Value) -> Value:
        """Add the nodes from (n_rows, n_features) values to (n_rows, n_outputs) scores, without the base."""
        graph = self._graph
        n_outputs = len(self._trees.base_score)
        values_per_row = sum(len(group.trees) * group.values.shape[1] for group in self._trees.groups)
        scores = graph.map_batches(self._score_one_way, features, values_per_row, n_outputs)
        has_unseen = graph.ReduceMax(find_unseen(graph, self._trees.features, features), [1], keepdims=0)
        rows = graph.Reshape(graph.NonZero(has_unseen), [-1])
        with_unseen = graph.Gather(features, rows)
        rescored = graph.map_batches(self._score_both_ways, with_unseen, self._trees.children.size, n_outputs)
        return graph.ScatterND(scores, graph.Unsqueeze(rows, [1]), rescored)

    def _score_one_way(self, features: Value) -> Value:
        graph = self._graph
        leaves = graph.Cast(self._find_leaves(features), to=INT64)
        sums = []
        for group, values in self._groups:
            group_leaves = graph.Gather(leaves, group.trees, axis=1) if len(self._groups) > 1 else leaves
            sums.append(graph.ReduceSum(graph.Gather(values, group_leaves), [1], keepdims=0))
        return self._add_to_outputs(sums)

    def _find_leaves(self, features: Value) -> Value:
        """Give (n_rows, n_trees) places in the groups' values. Each tree is a target of the operator."""
        trees = self._trees
        is_leaf = trees.children < 0
        places = np.zeros(trees.n_leaves)
        for group in trees.groups:
            places[group.leaves] = np.arange(len(group.leaves))
        leaf_trees = np.zeros(trees.n_leaves, np.int64)
        leaf_trees[~trees.children[is_leaf]] = np.searchsorted(trees.roots, is_leaf.nonzero()[0], "right") - 1
        # onnxruntime 1.21 misreads a tree whose root leads to a split and a leaf of the same number, so the
        # leaves' numbers start after those of the largest tree's splits.
        n_skipped = np.diff(trees.roots, append=len(trees.children)).max()
        children = np.where(is_leaf, ~trees.children + n_skipped, trees.children)

        conditions = trees.conditions
        by_split = trees.split_conditions
        is_empty = conditions.low > conditions.high  # no value is below −inf, so only missing ones go left
        modes = np.select([is_empty, conditions.low == conditions.high], [_BELOW, _EQUAL], _AT_MOST)
        return self._graph.TreeEnsemble(
            features,
            domain=ML_DOMAIN,
            n_targets=len(trees.roots),
            tree_roots=trees.roots.tolist(),
            nodes_featureids=conditions.feature[by_split].tolist(),
            nodes_modes=modes[by_split].astype(np.uint8),
            nodes_splits=conditions.high[by_split],
            nodes_missing_value_tracks_true=conditions.missing_goes_left[by_split].astype(int).tolist(),
            nodes_truenodeids=children[:, 0].tolist(),
            nodes_trueleafs=is_leaf[:, 0].astype(int).tolist(),
            nodes_falsenodeids=children[:, 1].tolist(),
            nodes_falseleafs=is_leaf[:, 1].astype(int).tolist(),
            leaf_targetids=np.pad(leaf_trees, (n_skipped, 0)).tolist(),
            leaf_weights=np.pad(places, (n_skipped, 0)),
        )

    def _score_both_ways(self, features: Value) -> Value:
        """Send a weight of 1 down from every root, and add up the leaves by the weight that reaches them.

        A branch is one side of a split. Each depth has a (branches, n_rows) matrix of weights.
        """
        graph = self._graph
        trees = self._trees
        directions = self._find_directions(features)
        weights: list[Value] = []
        children: list[Integers] = []
        for splits in self._list_splits_by_depth():
            arriving: Value | float = 1.0
            if weights:  # below the roots: the weights of the branches that lead to a split
                arriving = graph.Gather(weights[-1], np.int32(np.flatnonzero(children[-1] >= 0)))
            direction = graph.Gather(directions, np.int32(trees.split_conditions[splits]))
            # After clipping, this is 1 for left, 0 for right, and the training fraction for an unseen value.
            fraction = direction + graph.Cast(trees.left_fractions[splits, None], to=DOUBLE)
            left = graph.Clip(fraction, 0.0, 1.0) * arriving
            weights.append(graph.Concat(left, graph.Sub(arriving, left), axis=0))
            children.append(trees.children[splits].T.ravel())

        all_weights = graph.Concat(*weights, axis=0)
        all_children = np.concatenate(children)
        leaf_branches = np.zeros(trees.n_leaves, np.int32)
        leaf_branches[~all_children[all_children < 0]] = np.flatnonzero(all_children < 0)
        sums = [
            graph.Gemm(graph.Gather(all_weights, leaf_branches[group.leaves]), values, transA=1)
            for group, values in self._groups
        ]
        return self._add_to_outputs(sums)

    def _find_directions(self, features: Value) -> Value:
        """Give (conditions, n_rows) numbers: 1 for left, −1 for right, and 0 for an unseen value."""
        graph = self._graph
        conditions = self._trees.conditions
        values = graph.Gather(graph.Transpose(features), conditions.feature)
        is_inside = (values >= conditions.low[:, None]) & (values <= conditions.high[:, None])
        goes_left = is_inside | (graph.IsNaN(values) & conditions.missing_goes_left[:, None])
        is_seen = graph.Cast(graph.Not(find_unseen(graph, self._trees.features, features)), to=DOUBLE)
        signs = graph.Cast(goes_left, to=DOUBLE) * 2.0 - 1.0
        return signs * graph.Gather(graph.Transpose(is_seen), conditions.feature)

    def _add_to_outputs(self, sums: Sequence[Value]) -> Value:
        """Add each group's sum to its own outputs, by multiplying with rows of the identity matrix."""
        identity = np.eye(len(self._trees.base_score))
        rows = [identity[group.first_output :][: group.values.shape[1]] for group in self._trees.groups]
        return self._graph.MatMul(self._graph.Concat(*sums, axis=1), np.concatenate(rows))

    def _list_splits_by_depth(self) -> Iterator[Integers]:
        """Yield the roots, then their left children and their right ones, and so on, without the leaves."""
        splits = self._trees.roots
        while len(splits):
            yield splits
            children = self._trees.children[splits].T.ravel()
            splits = children[children >= 0]
