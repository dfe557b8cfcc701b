"""The trees of the plain model one by one, under scikit-learn's names."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.core.arrays import Array, Bools, Floats, Integers
from oddsmith.data.frame import TableLike
from oddsmith.engine.bins.codes import MISSING
from oddsmith.engine.trees import arrays
from oddsmith.engine.trees.nodes import find_leaf_nodes, link_nodes
from oddsmith.model.components.base import ScoringBatch
from oddsmith.model.components.trees import TreeEnsemble
from oddsmith.model.state import ModelState

_NO_CHILD = -1  # scikit-learn's marks for a leaf
_NO_SPLIT = -2


@dataclass(frozen=True)
class Nodes:
    """The nodes of one tree. Node 0 is the root.

    Attributes
    ----------
    children_left, children_right : ndarray of shape (node_count,)
        Each node's children, or -1 for a leaf.
    feature : ndarray of shape (node_count,)
        The position of the column that is split, or -2 for a leaf. Of a pair of columns it is the first.
    threshold : ndarray of shape (node_count,)
        Values up to this go left. It is NaN if the split is on categories or on a derived feature.
    missing_go_to_left : ndarray of shape (node_count,)
        Whether a missing value goes left.
    value : ndarray of shape (node_count, 1, 1)
        Each leaf's step before the learning rate shrinks it, and NaN for the other nodes.
    node_count, n_leaves, max_depth : int
        The size of the tree.
    """

    children_left: Integers
    children_right: Integers
    feature: Integers
    threshold: Floats
    missing_go_to_left: Bools
    value: Floats
    node_count: int
    n_leaves: int
    max_depth: int


class SingleTree:
    """One of the `estimators_` of a `GradientBoostingClassifier`.

    Attributes
    ----------
    tree_ : Nodes
        Its splits and values.
    """

    def __init__(self, model: ModelState, index: int) -> None:
        self._model = model
        self._index = index

    def __repr__(self) -> str:
        return f"SingleTree(n_leaves={self.get_n_leaves()}, depth={self.get_depth()})"

    def apply(self, X: TableLike) -> Integers:
        """Find the node that each row ends in."""
        return apply_trees(self._model, self._ensemble, X)[:, 0]

    def predict(self, X: TableLike) -> Floats:
        """Give the `value` of the node that each row ends in."""
        return self.tree_.value[self.apply(X), 0, 0]

    def get_depth(self) -> int:
        """Count the splits on the longest path."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Count the leaves."""
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> Floats:
        """Each column's fraction of the gain of this tree's splits."""
        gains = self._ensemble.compute_gains(len(self._model.schema.columns))
        return gains / (gains.sum() or 1)

    @cached_property
    def tree_(self) -> Nodes:
        trees = self._ensemble.trees
        links = link_nodes(trees.splits)
        is_split = links >= 0

        def by_node(by_split: Array, for_leaves: float) -> Array:
            return np.append(by_split, for_leaves)[np.where(is_split, links, -1)]

        depths = np.zeros(len(links), int)
        for node in np.flatnonzero(is_split):  # a parent comes before its children
            depths[2 * links[node] + 1 : 2 * links[node] + 3] = depths[node] + 1
        features, lows, spans = trees.splits[:, : arrays.LEAF].T
        sources = self._ensemble.binning.sources
        value = np.where(is_split, np.nan, trees.values[np.where(is_split, 0, ~links)])
        return Nodes(
            children_left=np.where(is_split, 2 * links + 1, _NO_CHILD),
            children_right=np.where(is_split, 2 * links + 2, _NO_CHILD),
            feature=by_node(np.array([sources[each][0] for each in features], int), _NO_SPLIT),
            threshold=by_node(np.array(list(map(self._find_threshold, features, lows + spans))), _NO_SPLIT),
            missing_go_to_left=by_node(lows == MISSING, False),
            value=value.reshape(-1, 1, 1) * _undo_shrinkage(self._model),
            node_count=len(links),
            n_leaves=len(trees.values),
            max_depth=int(depths.max()),
        )

    @cached_property
    def _ensemble(self) -> TreeEnsemble:
        return self._model.ensemble.slice_trees(self._index, self._index + 1)

    def _find_threshold(self, feature: int, last_code: int) -> float:
        is_number = feature < len(self._ensemble.binning.numbers.columns)
        return self._ensemble.list_upper_bounds(feature)[last_code] if is_number else np.nan


def list_trees(model: ModelState) -> Array:
    """The trees, as an array of the shape (n_rounds, n_outputs)."""
    trees = [SingleTree(model, index) for index in range(len(model.ensemble.trees))]
    return np.array(trees, object).reshape(-1, model.n_outputs)


def apply_trees(model: ModelState, ensemble: TreeEnsemble, X: TableLike) -> Integers:
    """The (n_rows, n_trees) nodes that the rows end in."""
    table = model.missing_codes.read(model.read(X))
    nodes = np.zeros((table.n_rows, len(ensemble.trees)), np.int32)
    for rows in model.component_sum.split_rows(table.n_rows):
        codes = ensemble.bin_rows(ScoringBatch(table.take(rows), ensemble.used_columns)).codes
        find_leaf_nodes(nodes[rows], ensemble.trees.packed, ensemble.left_fractions, codes)
    return nodes


def _undo_shrinkage(model: ModelState) -> float:
    """The factor from a stored value to a step on the scale of `decision_function`."""
    options = model.history.parameters
    factor = (-1 if model.is_event_first else 1) / (2 if options["loss"] == "exponential" else 1)
    return factor / (options["learning_rate"] or 1)
