"""Minimal cost-complexity pruning (Breiman et al., 1984), in two steps.

While a tree is added to the scores, its rows are still sorted into the leaves that it grew. So `prune` only
gives all leaves of a pruned branch one value, and `drop_pruned_splits` removes the branch after the fit.
"""

import numpy as np

from oddsmith.core.arrays import Float32s
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.trees.arrays import FIRST_SPLIT, LEAF, LEFT, N_SPLITS, Trees
from oddsmith.engine.trees.grow import Grower

_PRUNED = -1.0  # in place of a split's gain, and of its node's `decrease`


@helper
def prune(grower: Grower, gains: Float32s, ccp_alpha: float) -> None:
    """Keep the subtree for which the impurity, plus `ccp_alpha` for each leaf, is least."""
    nodes = grower.nodes
    n_splits = grower.state.n_leaves - 1
    for leaf in range(n_splits + 1):
        nodes[grower.leaf_nodes[leaf]].decrease = 0
    # From the leaves up, `decrease` becomes what the best branch under a node saves of that sum.
    for k in range(n_splits):
        node = nodes[grower.split_nodes[n_splits - 1 - k]]
        below = nodes[node.left].decrease + nodes[node.left + 1].decrease
        node.decrease = max(0.0, node.decrease - ccp_alpha + below)
    for number in range(n_splits):
        node = nodes[grower.split_nodes[number]]
        if node.decrease <= 0:
            gains[number] = _PRUNED
            for side in range(2):
                child = nodes[node.left + side]
                child.decrease = _PRUNED
                child.grad_hess = node.grad_hess
                child.lower = node.lower
                child.upper = node.upper


def drop_pruned_splits(trees: Trees) -> Trees:
    """The same sum of trees, without the splits that `prune` marked. Each tree must add to one score."""
    is_kept = trees.gains != _PRUNED
    if is_kept.all():
        return trees
    first_splits = trees.packed.trees[:, FIRST_SPLIT]
    owners = np.repeat(np.arange(len(trees)), trees.table[:, N_SPLITS])[is_kept]
    table = trees.table.copy()
    table[:, N_SPLITS] = np.bincount(owners, minlength=len(trees))

    # Split k made leaf k + 1, so a leaf's new number is the count of the splits that are kept before it.
    n_kept_before = np.append(0, np.cumsum(is_kept))
    splits = trees.splits[is_kept]
    starts = first_splits[owners]
    splits[:, LEAF] = n_kept_before[starts + splits[:, LEAF]] - n_kept_before[starts]
    values = trees.values[np.insert(is_kept, first_splits, True)]
    return Trees.from_file(table, tuple(splits[:, :LEFT].T), gains=trees.gains[is_kept], values=values)
