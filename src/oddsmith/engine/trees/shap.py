"""TreeSHAP: exact Shapley values of trees, for a vector of rows at a time.

The game is the path-dependent one of Lundberg et al. (2020): a split on an absent player sends a row both
ways, by the fractions of training rows. A *player* is a group of features. Along the path to a leaf of
value v, let z be the product of a player's fractions, and o the same product when it is present: 1 or 0,
or between for an unseen value. Then

    φ(j) = v · ∫₀¹ (o(j) − z(j)) / f(j) · ∏ₖ f(k) dt,   where f = z + t · (o − z).

The integrand is a polynomial, so Gauss-Legendre quadrature is exact with a point for every two players on
the path. At each point, one pass down a tree builds the products and one pass up sums the leaves, so the
work is leaves × depth, not leaves × depth².

A *branch* is one side of a split. Split k has branches 2k + 1 and 2k + 2, and branch 0 is above the root.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from oddsmith.core.arrays import Float32s, Floats, Int32s, Int64s, Integers, UInt8s
from oddsmith.engine.bins.codes import UNSEEN
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.intrinsics import INT64, Definition, Type, operation, peek
from oddsmith.engine.jit.memory import aligned
from oddsmith.engine.jit.simd import Vector, full, load, store, where
from oddsmith.engine.trees import arrays
from oddsmith.engine.trees.arrays import FEATURE, LEFT, PackedTrees, Tree, Trees, get_field, get_tree
from oddsmith.engine.trees.route import goes_right

LANES = 16
_FEW_ROWS = 4  # up to here, each row gets a vector to itself, whose lanes are the quadrature points
_POINT_LANES = 4  # of such a vector; few trees need more points
_MIN_FRACTION = 1e-100  # if z were zero, f could be zero too

# The columns of `TreeShap.links`: a split's player, the branch just above it, the nearest branch above it
# that has the same player, and the count of distinct players down to it.
_N_LINKS = 4
_PLAYER, _PARENT, _SAME_PLAYER, _N_PLAYERS = range(_N_LINKS)
# The vectors that are kept for each branch: o, ∏ f, 1 / f, (o − z) / f, and its leaves' sum of v · ∏ f.
_N_VECTORS = 5
_PRESENT, _PRODUCT, _INVERSE, _RATIO, _SUM = range(_N_VECTORS)

Lanes = tuple[int, ...]  # an item for each lane, so that a kernel is compiled for their number


class Quadrature(NamedTuple):
    """The Gauss-Legendre points of each tree, as passes over it."""

    ranges: Int64s  # (n_trees, 2): each tree's first pass, and the end of its passes
    points: Floats  # (n_passes, 2, n_lanes): t and its weight


def _make_quadrature(n_points: Int64s, n_points_per_pass: int, n_lanes: int) -> Quadrature:
    """From the points that each tree needs. A pass has one point in all lanes, or one in each."""
    distinct, which = np.unique(n_points, return_inverse=True)
    ends = np.cumsum([0, *(math.ceil(n / n_points_per_pass) for n in distinct)])
    rules = [np.zeros((2, 0))]
    for n in distinct[distinct > 0].tolist():  # padded to whole passes with points of no weight
        rules.append(np.pad(np.polynomial.legendre.leggauss(n), [(0, 0), (0, -n % n_points_per_pass)]))
    on_unit_interval = np.hstack(rules) / 2 + [[0.5], [0]]
    points = np.repeat(on_unit_interval, n_lanes // n_points_per_pass, axis=1).reshape(2, -1, n_lanes)
    return Quadrature(np.column_stack([ends[which], ends[which + 1]]), points.swapaxes(0, 1).copy())


class TreeShap(NamedTuple):
    """Trees, with their features grouped into players."""

    packed: PackedTrees
    links: Int32s  # (n_splits, _N_LINKS)
    left_fractions: Float32s  # by split
    absent: Floats  # (n_splits, 2): z of each branch
    rows_in_lanes: Quadrature
    points_in_lanes: Quadrature
    max_splits: int  # of a tree

    @classmethod
    def from_trees(cls, trees: Trees, left_fractions: Float32s, players: Integers) -> "TreeShap":
        """`players` has the number of each feature's player."""
        links = np.zeros((len(trees.splits), _N_LINKS), np.int32)
        links[:, _PLAYER] = players[trees.splits[:, FEATURE]]
        absent = np.empty((len(trees.splits), 2))
        n_points = np.zeros(len(trees), np.int64)
        _link(trees.packed, left_fractions, links, absent, n_points)
        quadratures = (
            _make_quadrature(n_points, 1, LANES),
            _make_quadrature(n_points, _POINT_LANES, _POINT_LANES),
        )
        max_splits = int(trees.table[:, arrays.N_SPLITS].max(initial=0))
        return cls(trees.packed, links, left_fractions, absent, *quadratures, max_splits)

    def compute_values(self, codes: UInt8s, n_rows: int, n_outputs: int, n_players: int) -> Floats:
        """The (n_rows, n_players, n_outputs) Shapley values."""
        if n_rows <= _FEW_ROWS:
            repeated = np.repeat(codes[:, :n_rows], _POINT_LANES, axis=1)
            values = self._sum_trees(self.points_in_lanes, repeated, (n_rows, n_outputs, n_players))
            return values.sum(axis=3).swapaxes(1, 2)
        n_vectors = math.ceil(n_rows / LANES)
        values = self._sum_trees(self.rows_in_lanes, codes, (n_vectors, n_outputs, n_players))
        return values.transpose(0, 3, 2, 1).reshape(n_vectors * LANES, n_players, n_outputs)[:n_rows]

    def _sum_trees(self, passes: Quadrature, codes: UInt8s, shape: tuple[int, int, int]) -> Floats:
        n_lanes = passes.points.shape[2]
        branches = aligned((2 * self.max_splits + 1, _N_VECTORS, n_lanes), np.float64)
        branches[0, :_RATIO] = 1
        values = aligned((*shape, n_lanes), np.float64)
        _add_values(values, self, passes, codes, branches, (0,) * n_lanes)
        return values


@kernel
def _link(packed: PackedTrees, fractions: Float32s, links: Int32s, absent: Floats, n_points: Int64s) -> None:
    """Fill in `absent`, the `links` other than the player, and the count of points that each tree needs."""
    for index in range(len(packed.trees)):
        tree = get_tree(packed, index)
        first = tree.first_split
        for split in range(first, first + tree.n_splits):  # parents come first
            earlier = links[split, _PARENT]  # branch b is a side of split (b − 1) // 2
            while earlier and links[first + (earlier - 1) // 2, _PLAYER] != links[split, _PLAYER]:
                earlier = links[first + (earlier - 1) // 2, _PARENT]
            links[split, _SAME_PLAYER] = earlier
            if not earlier:
                links[split, _N_PLAYERS] += 1
            n_points[index] = max(n_points[index], (links[split, _N_PLAYERS] + 1) // 2)
            z_above = peek(absent, 2 * first + earlier - 1) if earlier else 1.0
            for side in range(2):
                fraction = 1 - np.float64(fractions[split]) if side else np.float64(fractions[split])
                absent[split, side] = max(z_above * fraction, _MIN_FRACTION)
                child = packed.splits[split, LEFT + side]
                if child >= 0:
                    links[first + child, _PARENT] = 2 * (split - first) + 1 + side
                    links[first + child, _N_PLAYERS] = links[split, _N_PLAYERS]


@operation
def _count(lanes: Type) -> Definition:
    """`len(lanes)`, as the constant that vector operations need."""
    return types.IntegerLiteral(len(lanes)), lambda _: INT64(len(lanes))


@kernel
def _add_values(
    values: Floats, shap: TreeShap, passes: Quadrature, codes: UInt8s, branches: Floats, lanes: Lanes
) -> None:
    """Add every tree's Shapley values to `values`, which is (n_vectors, n_outputs, n_players, n_lanes)."""
    n = _count(lanes)
    for index in range(len(shap.packed.trees)):
        tree = get_tree(shap.packed, index)
        for vector in range(len(values)):
            _set_present(branches, shap, tree, codes, vector * n, lanes)
            for turn in range(passes.ranges[index, 0], passes.ranges[index, 1]):
                _multiply_down(branches, shap, tree, load(passes.points, 2 * turn * n, n), lanes)
                weight = load(passes.points, (2 * turn + 1) * n, n)
                for k in range(tree.width):
                    _sum_up(values[vector, tree.output + k], branches, shap, tree, k, weight, lanes)


@helper
def _linked_branch(links: Int32s, split: int, link: int) -> int:
    """The first vector in `branches` of a split's _PARENT or _SAME_PLAYER branch."""
    return peek(links, split * _N_LINKS + link) * _N_VECTORS


@helper
def _set_present(branches: Floats, shap: TreeShap, tree: Tree, codes: UInt8s, row: int, lanes: Lanes) -> None:
    """Work out o for each branch, for the vector of rows from `row`."""
    n = _count(lanes)
    splits = shap.packed.splits
    for number in range(tree.n_splits):
        split = tree.first_split + number
        code = load(codes, get_field(splits, split, FEATURE) * codes.shape[1] + row, n)
        goes_left = where(goes_right(splits, split, code), 0, full(1.0, n))
        left_fraction = where(code == UNSEEN, np.float64(peek(shap.left_fractions, split)), goes_left)
        above = load(branches, (_linked_branch(shap.links, split, _SAME_PLAYER) + _PRESENT) * n, n)
        store(branches, ((2 * number + 1) * _N_VECTORS + _PRESENT) * n, above * left_fraction)
        store(branches, ((2 * number + 2) * _N_VECTORS + _PRESENT) * n, above * (1 - left_fraction))


@helper
def _multiply_down(branches: Floats, shap: TreeShap, tree: Tree, t: Vector, lanes: Lanes) -> None:
    """Work out ∏ f for each branch. A player's new f takes the place of its earlier one."""
    n = _count(lanes)
    for number in range(tree.n_splits):
        split = tree.first_split + number
        above = load(branches, (_linked_branch(shap.links, split, _PARENT) + _PRODUCT) * n, n)
        others = above * load(branches, (_linked_branch(shap.links, split, _SAME_PLAYER) + _INVERSE) * n, n)
        for side in range(2):
            branch = (2 * number + 1 + side) * _N_VECTORS
            absent = peek(shap.absent, 2 * split + side)
            difference = load(branches, (branch + _PRESENT) * n, n) - absent
            factor = absent + t * difference
            inverse = 1 / factor
            store(branches, (branch + _PRODUCT) * n, others * factor)
            store(branches, (branch + _INVERSE) * n, inverse)
            store(branches, (branch + _RATIO) * n, difference * inverse)


@helper
def _sum_up(
    values: Floats, branches: Floats, shap: TreeShap, tree: Tree, k: int, weight: Vector, lanes: Lanes
) -> None:
    """Add the integrand of the tree's k-th score, times `weight`, to the (n_players, n_lanes) `values`.

    Only a player's last branch above a leaf counts, so each branch takes back the earlier one's part.
    """
    n = _count(lanes)
    first_value = tree.first_value + k * (tree.n_splits + 1)
    for number in range(tree.n_splits - 1, -1, -1):
        split = tree.first_split + number
        earlier_ratio = load(branches, (_linked_branch(shap.links, split, _SAME_PLAYER) + _RATIO) * n, n)
        total = integrand = full(0.0, n)
        for side in range(2):
            branch = (2 * number + 1 + side) * _N_VECTORS
            # For a leaf this is v · ∏ f, and otherwise the sum. A test would often be mispredicted.
            child = get_field(shap.packed.splits, split, LEFT + side)
            if_leaf = child >> 31
            leaf_value = peek(shap.packed.values, first_value + (~child & if_leaf))
            below = load(branches, (branch + _SUM + ((_PRODUCT - _SUM) & if_leaf)) * n, n)
            below *= np.float64(leaf_value) * -if_leaf + (1 + if_leaf)
            total += below
            integrand += below * (load(branches, (branch + _RATIO) * n, n) - earlier_ratio)
        store(branches, (_linked_branch(shap.links, split, _PARENT) + _SUM) * n, total)
        at = peek(shap.links, split * _N_LINKS + _PLAYER) * n
        store(values, at, load(values, at, n) + integrand * weight)
