"""The records of a growing tree: its parameters, its splits and its nodes.

A `grad_hess` is a gradient and a hessian, scaled to integers and packed in one int64: the gradient in the
upper 32 bits and the hessian in the lower. One addition then sums both, and no sum depends on its order.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from oddsmith.engine.jit.decorators import helper

FIXED_POINT_SCALE = 2.0**24  # the integer that stands for 1 in sums of weights and of losses

Split: TypeAlias = Any  # an element of a SPLIT array. Kernels read and write its fields as attributes
Node: TypeAlias = Any  # an element of a NODE array


class TreeParams(NamedTuple):
    """The limits on a tree, as kernels take them. `BoosterParams` describes the fields that it shares."""

    max_leaves: int
    max_depth: int
    best_first: bool  # else depth first, which keeps fewer histograms alive when leaves have no limit
    min_rows: int
    min_rows_to_split: int
    min_hessian: float
    l2: float
    learning_rate: float
    coupling: float  # see `grow.compute_step`
    n_features_per_node: int
    threshold_noise: float
    feature_noise: float
    stride: int


class WeightLimits(NamedTuple):
    """The limits that need each node's weight. `weight_limits` applies them."""

    min_fraction: float = 0.0  # of the root's weight, in a leaf
    min_decrease: float = 0.0  # of the impurity, by a split
    ccp_alpha: float = 0.0  # the same for the splits of a branch on average, or the branch is pruned


# Codes from `low` to `low + span` go left. That covers a threshold with missing values (code 0) on either
# side, and one category against the rest. `lane` is the feature's place in the `Layout`.
_SPLIT_FIELDS = [("gain", "f8"), ("left_grad_hess", "i8"), ("lane", "i4"), ("low", "i4"), ("span", "i4")]
SPLIT = np.dtype(_SPLIT_FIELDS, align=True)

_NODE_FIELDS = [
    ("split", SPLIT),  # the best so far; none if its gain is 0
    ("grad_hess", "i8"),
    ("n_rows", "i8"),
    ("n_left", "i8"),  # the rows that its split sends left, once they are partitioned
    ("key", "u8"),  # hashed from the path, so that random draws do not depend on the order of growth
    ("interaction_sets", "i8"),  # a bit for each set that holds every feature on the path
    ("min_hessian", "f8"),  # of each child, in integer units
    ("next_min_hessian", "f8"),  # 0, or if a limit refuses its split, one that bars it from the next search
    ("weight", "f8"),  # of its rows. This and the next are only for `weight_limits`
    ("decrease", "f8"),  # of the impurity, by its split
    ("lower", "f8"),  # the bounds that monotone constraints put on its value
    ("upper", "f8"),
    ("depth", "i4"),
    ("left", "i4"),  # its left child, which the right one follows; 0 until their places are reserved
    ("slot", "i4"),  # where its histogram is kept
    ("leaf", "i4"),  # its number among the leaves
    ("link", "i4"),  # the flat offset, in the tree's table of splits, of its parent's link to it
]
NODE = np.dtype(_NODE_FIELDS, align=True)


@helper
def get_gradient(grad_hess: int) -> int:
    return grad_hess >> 32


@helper
def get_hessian(grad_hess: int) -> int:
    return grad_hess & 0xFFFFFFFF
