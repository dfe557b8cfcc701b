"""The grower: which node to split next, and the values of the leaves.

It sees sums and counts, never rows, so it is the same wherever the rows lie. To grow a tree:

1. `init_root`.
2. Search each new node's histogram, give the result to `update_best`, and `push` the node.
3. `pop` a node, `reserve_children`, partition its rows, `make_children` and `split_node`. Go back to 2,
   until there is nothing to pop.
4. `set_leaf_values`.

A node's children may be made and searched while it is still in the queue. Only `split_node` changes the tree.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Int32s, Int64s
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.intrinsics import poke
from oddsmith.engine.jit.random import Key, hash_key
from oddsmith.engine.trees.arrays import FEATURE, LEAF, LEFT, LOW, N_SPLIT_FIELDS, SPAN
from oddsmith.engine.trees.layout import EVERY_SET, LANE, Layout
from oddsmith.engine.trees.records import NODE, Node, Split, TreeParams, get_gradient, get_hessian

NO_NODE = -1
NO_SLOT = -1
NOT_PARTITIONED = -1

_MAX_HESSIAN = 2.0**31 - 1  # the split search holds hessians as int32
LARGE_NODE = 64  # in multiples of `min_rows`
LARGE_NODE_LENIENCE = 0.25

# `scale` is the integer that stands for a gradient of 1. The counts say how much of each array is in use.
_STATE = [("scale", "f8"), ("n_nodes", "i8"), ("n_leaves", "i8"), ("n_queued", "i8"), ("n_free", "i8")]


class Grower(NamedTuple):
    params: TreeParams
    state: Any  # a _STATE record
    nodes: Array  # NODE records. The root is node 0
    leaf_nodes: Int64s  # the node of each leaf
    split_nodes: Int64s  # the node of each split
    queue: Int64s  # a binary heap of the nodes that have a split
    free_slots: Int32s  # a stack of the places where a histogram can be kept
    lane_weights: Float32s  # (2, n_lanes): scratch for the searches of two siblings


def make_grower(params: TreeParams, layout: Layout, n_slots: int) -> Grower:
    nodes = np.zeros(4 * params.max_leaves, NODE)  # even a leaf may have reserved two children
    leaf_nodes, split_nodes, queue = np.zeros((3, params.max_leaves), np.int64)
    free_slots = np.zeros(n_slots, np.int32)
    lane_weights = np.zeros((2, layout.lanes.shape[1]), np.float32)
    state = np.zeros(1, _STATE)[0]
    return Grower(params, state, nodes, leaf_nodes, split_nodes, queue, free_slots, lane_weights)


@helper
def init_root(grower: Grower, grad_hess: int, n_rows: int, scale: float, key: Key) -> None:
    """Start a new tree."""
    state = grower.state
    state.scale = scale
    state.n_nodes = state.n_leaves = 1
    state.n_queued = 0
    state.n_free = len(grower.free_slots)
    for slot in range(state.n_free):
        grower.free_slots[slot] = slot
    root = grower.nodes[0]
    _init_node(root, grad_hess, n_rows, key, grower.params, scale)
    root.depth = root.leaf = grower.leaf_nodes[0] = 0
    root.interaction_sets = EVERY_SET
    root.lower, root.upper = -np.inf, np.inf


@helper
def _init_node(node: Node, grad_hess: int, n_rows: int, key: Key, params: TreeParams, scale: float) -> None:
    node.grad_hess = grad_hess
    node.n_rows = n_rows
    node.n_left = NOT_PARTITIONED
    node.left = 0
    node.key = key
    node.slot = NO_SLOT
    node.split.gain = 0
    node.next_min_hessian = 0
    # Histograms hold no counts, so the search takes `min_rows` as a fraction of the node's hessian, and
    # `make_children` checks the true count. A large node is lenient, so that a rare group of rows can still
    # be split off when its hessians have shrunk.
    fraction = (params.min_rows - 1) / max(n_rows, 1)
    if n_rows > LARGE_NODE * params.min_rows:
        fraction *= LARGE_NODE_LENIENCE
    min_hessian = max(1.0, params.min_hessian * scale, fraction * get_hessian(grad_hess))
    node.min_hessian = min(_MAX_HESSIAN, min_hessian)


@helper
def can_split(node: Node, params: TreeParams) -> bool:
    is_large = node.n_rows >= params.min_rows_to_split and get_hessian(node.grad_hess) >= 2 * node.min_hessian
    return is_large and node.depth < params.max_depth


@helper
def take_slot(grower: Grower) -> int:
    """A place to keep a histogram, or NO_SLOT if none is left."""
    if grower.state.n_free == 0:
        return NO_SLOT
    grower.state.n_free -= 1
    return grower.free_slots[grower.state.n_free]


@helper
def update_best(node: Node, split: Split) -> None:
    """Give the node this split if it is the best so far, and gains more than rounding could by chance.

    The first of equal splits wins, so they must come in the order of their lanes.
    """
    hessian = max(1.0, float(get_hessian(node.grad_hess)))
    ratio = get_gradient(node.grad_hess) / hessian
    rounding_noise = 4 * node.n_rows * (1 + ratio * ratio) / hessian
    if split.gain > max(node.split.gain, rounding_noise):
        node.split = split


@helper
def _priority(grower: Grower, index: int) -> float:
    node = grower.nodes[index]
    return node.split.gain if grower.params.best_first else float(node.depth)


@helper
def push(grower: Grower, index: int) -> None:
    """Queue a node if it has a split, or else free the slot of its histogram."""
    state, queue = grower.state, grower.queue
    node = grower.nodes[index]
    if node.split.gain <= 0:
        if node.slot != NO_SLOT:
            grower.free_slots[state.n_free] = node.slot
            state.n_free += 1
        return
    at = state.n_queued
    state.n_queued += 1
    while at > 0 and _priority(grower, queue[(at - 1) // 2]) < _priority(grower, index):
        queue[at] = queue[(at - 1) // 2]
        at = (at - 1) // 2
    queue[at] = index


@helper
def pop(grower: Grower) -> int:
    """Take the node to split next from the queue, or NO_NODE when the tree is done."""
    state, queue = grower.state, grower.queue
    if state.n_queued == 0 or state.n_leaves == grower.params.max_leaves:
        return NO_NODE
    state.n_queued -= 1
    first, last = queue[0], queue[state.n_queued]
    at = 0
    while 2 * at + 1 < state.n_queued:
        child = 2 * at + 1
        sibling = min(child + 1, state.n_queued - 1)
        if _priority(grower, queue[sibling]) > _priority(grower, queue[child]):
            child = sibling
        if _priority(grower, queue[child]) <= _priority(grower, last):
            break
        queue[at] = queue[child]
        at = child
    queue[at] = last
    return first


@helper
def reserve_children(grower: Grower, node: Node) -> None:
    """Set `node.left`. A node whose split was refused keeps the places that it has."""
    if node.left == 0:
        node.left = grower.state.n_nodes
        grower.state.n_nodes += 2


@helper
def make_children(grower: Grower, node: Node, n_left: int, layout: Layout) -> bool:
    """Ready a node's children for their search, unless one has too few rows. Return whether that was done."""
    params, split = grower.params, node.split
    node.n_left = n_left
    sums = split.left_grad_hess, node.grad_hess - split.left_grad_hess
    counts = n_left, node.n_rows - n_left
    if min(counts) < params.min_rows:
        side = 0 if 2 * n_left < node.n_rows else 1
        hessian = get_hessian(sums[side])
        enough = hessian * (params.min_rows - 0.5) / max(1, counts[side])
        node.next_min_hessian = max(hessian + 1.0, enough)
        return False
    for side in range(2):
        child = grower.nodes[node.left + side]
        _init_node(child, sums[side], counts[side], hash_key(node.key, side), params, grower.state.scale)
        child.depth = node.depth + 1
        child.interaction_sets = node.interaction_sets & layout.interaction_sets[split.lane]
        child.lower, child.upper = node.lower, node.upper
    direction = layout.lanes[LANE.direction, split.lane]
    if direction != 0:  # a monotone constraint: no later value on one side may pass one on the other
        left, right = grower.nodes[node.left], grower.nodes[node.left + 1]
        lower, higher = (left, right) if direction > 0 else (right, left)
        lower.upper = higher.lower = (_node_value(grower, left) + _node_value(grower, right)) / 2
    return True


@helper
def split_node(grower: Grower, node: Node, layout: Layout, splits: Int32s, gains: Float32s) -> bool:
    """Make a node's children leaves of the tree, and write its split into `splits` and `gains`.

    If a limit has refused that split, raise the node's `min_hessian` to bar it, and return False.
    """
    state, split = grower.state, node.split
    if node.next_min_hessian > 0:
        node.min_hessian = min(_MAX_HESSIAN, node.next_min_hessian)
        node.next_min_hessian = 0
        node.n_left = NOT_PARTITIONED
        split.gain = 0
        return False

    number = state.n_leaves - 1
    grower.split_nodes[number] = grower.leaf_nodes[node.leaf]
    splits[number, FEATURE] = layout.lanes[LANE.feature, split.lane]
    splits[number, LOW], splits[number, SPAN] = split.low, split.span
    splits[number, LEAF] = node.leaf
    gains[number] = split.gain / state.scale
    if node.depth > 0:
        poke(splits, node.link, number)
    for side in range(2):
        child = grower.nodes[node.left + side]
        child.leaf = state.n_leaves if side else node.leaf  # the left child keeps its parent's number
        child.link = number * N_SPLIT_FIELDS + LEFT + side
        poke(splits, child.link, ~child.leaf)
        grower.leaf_nodes[child.leaf] = node.left + side
    state.n_leaves += 1
    return True


@helper
def order_by_size(grower: Grower, left: int) -> tuple[int, int]:
    """A left child and its sibling, the one with fewer rows first."""
    return (left + 1, left) if grower.nodes[left].n_rows > grower.nodes[left + 1].n_rows else (left, left + 1)


@helper
def compute_step(grad_hess: int, params: TreeParams, scale: float) -> float:
    """A shrunken Newton step, cut short where it could raise the loss.

    The losses' third derivatives are bounded by their second, so a step d changes a leaf's loss by at
    most G·d + H·φ(c·|d|)/c, with φ(x) = eˣ − 1 − x. The coupling c is 1, or 2 where the trees of all
    classes move one softmax at once. With r = |G|/H, that is negative for |d| ≤ log(1 + 2r/c)/c.
    """
    gradient = get_gradient(grad_hess)
    newton = abs(gradient) / max(1.0, get_hessian(grad_hess) + params.l2 * scale)
    size = params.learning_rate * newton
    # Most steps need no logarithm, since log(1 + x) ≥ 2x/(2 + x) shows that they are within the cap.
    if size * (params.coupling + newton) * params.coupling > 2 * newton:
        size = min(size, math.log1p(2 * newton / params.coupling) / params.coupling)
    return -size if gradient > 0 else size


@helper
def _node_value(grower: Grower, node: Node) -> float:
    return min(max(compute_step(node.grad_hess, grower.params, grower.state.scale), node.lower), node.upper)


@helper
def set_leaf_values(grower: Grower, values: Float32s) -> None:
    for leaf in range(grower.state.n_leaves):
        values[leaf] = _node_value(grower, grower.nodes[grower.leaf_nodes[leaf]])
