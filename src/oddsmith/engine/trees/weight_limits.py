"""The limits on a split that need each node's weight: a leaf's least weight, and a least fall in impurity.

The *impurity* of a tree is the weighted mean squared error of the gradients around their leaves' means.

Kernels take `WeightLimits` as an argument of its own, which is None in most fits. Numba then drops the code
under `if limits is not None` before compiling, so these limits cost those fits nothing.
"""

import numpy as np

from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.trees import grow
from oddsmith.engine.trees.grow import LARGE_NODE, LARGE_NODE_LENIENCE, Grower
from oddsmith.engine.trees.layout import Layout
from oddsmith.engine.trees.records import FIXED_POINT_SCALE, Node, WeightLimits, get_gradient, get_hessian


@helper
def set_weight(grower: Grower, index: int, weight: float, limits: WeightLimits) -> None:
    """Weigh a new node. The search takes the limit as a fraction of the hessian, like `min_rows`."""
    node = grower.nodes[index]
    node.weight = weight
    share = limits.min_fraction * grower.nodes[0].weight / max(1.0, node.weight)
    fraction = share - 1 / max(1, node.n_rows)
    if share * LARGE_NODE < 1:
        fraction *= LARGE_NODE_LENIENCE
    node.min_hessian = max(node.min_hessian, min(1.0, fraction) * get_hessian(node.grad_hess))


@helper
def make_children(
    grower: Grower, node: Node, n_left: int, left_weight: int, layout: Layout, limits: WeightLimits
) -> bool:
    """As `grow.make_children`, but these limits may refuse the split too."""
    if not grow.make_children(grower, node, n_left, layout):
        return False
    left = grower.nodes[node.left]
    right = grower.nodes[node.left + 1]
    set_weight(grower, node.left, float(left_weight), limits)
    set_weight(grower, node.left + 1, node.weight - left_weight, limits)
    root_weight = grower.nodes[0].weight
    min_weight = limits.min_fraction * root_weight
    lighter = left if left.weight < right.weight else right
    if lighter.weight < min_weight:
        hessian = get_hessian(lighter.grad_hess)
        enough = hessian * (min_weight - node.weight / node.n_rows / 2) / lighter.weight
        node.next_min_hessian = max(hessian + 1.0, enough)
        return False

    difference = get_gradient(left.grad_hess) / left.weight - get_gradient(right.grad_hess) / right.weight
    difference *= FIXED_POINT_SCALE / grower.state.scale
    node.decrease = difference * difference * left.weight * right.weight / (node.weight * root_weight)
    if node.decrease < limits.min_decrease:
        node.next_min_hessian = np.inf  # this split was the best, so no other is tried
        return False
    return True
