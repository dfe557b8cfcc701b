"""The component that holds boosted trees."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Integers, UInt8s
from oddsmith.core.storage import require, stored
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.bins.codes import MISSING
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.trees import arrays
from oddsmith.engine.trees.one_row import RowTrees, fits_lanes
from oddsmith.engine.trees.plan import round_for_exact_sums
from oddsmith.engine.trees.rebin import Cuts, drop_unused_edges
from oddsmith.engine.trees.route import make_leaf_buffer
from oddsmith.engine.trees.scoring import TreeScorer
from oddsmith.engine.trees.shap import TreeShap
from oddsmith.engine.trees.walk import N_PARTIAL_SUMS, add_leaf_weights, set_left_fractions
from oddsmith.errors import InputError, listed
from oddsmith.model.components.base import ScoringBatch, Stage
from oddsmith.model.components.binned import N_CODES, BinnedComponent
from oddsmith.model.components.description import Conditions, TreeGroup, TreesDescription
from oddsmith.model.components.row_plan import RowPlan
from oddsmith.model.components.summation import ComponentSum, slice_rows

MAX_SAMPLE_ROWS = 4096  # the training rows on which splits are measured
_MIN_TREES_PER_TASK = 64
_PRIOR_LEAF_WEIGHT = 0.05  # a leaf that the sample misses is not truly empty


@stored("tree_ensemble")
@dataclass(frozen=True)
class TreeEnsemble(BinnedComponent):
    """A base score plus a sum of trees. An unseen value goes down both sides of a split on it."""

    trees: arrays.Trees
    base_score: Floats
    left_fractions: Float32s  # by split: the fraction of the training weight that goes left

    def __post_init__(self) -> None:
        require(isinstance(self.binning, Binning) and isinstance(self.trees, arrays.Trees), "bins and trees")
        self.trees.check_links()
        require(self.base_score.dtype == float and self.base_score.ndim == 1, "a base score for each output")
        require(np.isfinite(self.base_score).all(), "finite base scores")
        trees = self.trees.packed.trees
        output_ends = trees[:, arrays.OUTPUT] + trees[:, arrays.WIDTH]
        require((output_ends <= len(self.base_score)).all(), "trees for known classes")
        require((self.trees.splits[:, arrays.FEATURE] < self.n_features).all(), "splits on known features")
        require(self.left_fractions.shape == self.trees.gains.shape, "a fraction for each split")
        require(self.left_fractions.dtype == np.float32, "float32 fractions")
        require(((self.left_fractions >= 0) & (self.left_fractions <= 1)).all(), "fractions between 0 and 1")

    @classmethod
    def from_rows(
        cls,
        binning: Binning,
        trees: arrays.Trees,
        base_score: Floats,
        table: Table,
        weights: Floats | None,
        pool: ThreadPool,
        other_cuts: Sequence[Cuts] = (),
    ) -> Self:
        """Put fitted trees together, measuring on sampled training rows how each split divides them.

        The binning keeps the edges of the splits, and those of `other_cuts`.
        """
        binning, trees = drop_unused_edges(binning, trees, other_cuts)
        trees = replace(trees, values=round_for_exact_sums(trees.values))
        ensemble = cls(binning, trees, round_for_exact_sums(base_score), np.zeros_like(trees.gains))
        sampled_rows = sample_rows_evenly(table.n_rows, MAX_SAMPLE_ROWS)
        sample = table.take(sampled_rows)
        sample_weights = np.ones(sample.n_rows) if weights is None else np.array(weights[sampled_rows])
        sums = np.zeros((len(trees.splits) + len(trees), N_PARTIAL_SUMS))
        runs = slice_rows(len(trees), max(_MIN_TREES_PER_TASK, math.ceil(len(trees) / 2 / pool.size)))

        def weigh_leaves(codes: UInt8s, row_weights: Floats, run: slice) -> None:
            packed = trees.packed._replace(trees=trees.packed.trees[run])
            add_leaf_weights(sums[run.start :], packed, codes, row_weights, make_leaf_buffer())

        for rows in ComponentSum([ensemble]).split_rows(sample.n_rows):
            codes = ensemble.bin_rows(ScoringBatch(sample.take(rows), ensemble.used_columns)).codes
            pool.map(partial(weigh_leaves, codes, sample_weights[rows]), runs)
        leaf_weights = sum(sums.T, np.full(len(sums), _PRIOR_LEAF_WEIGHT))
        set_left_fractions(ensemble.left_fractions, trees.packed, leaf_weights, np.zeros(len(trees.splits)))
        return ensemble

    def slice_trees(self, start: int, stop: int) -> Self:
        """Copy some of the trees, with a base score of zero."""
        trees = self.trees.slice(start, stop)
        first_split = int(self.trees.table[:start, arrays.N_SPLITS].sum())
        left_fractions = self.left_fractions[first_split : first_split + len(trees.splits)]
        base_score = np.zeros_like(self.base_score)
        return replace(self, trees=trees, base_score=base_score, left_fractions=left_fractions)

    @property
    def steps_per_row(self) -> int:
        return len(self.trees.values)

    @cached_property
    def used_features(self) -> Integers:
        return np.flatnonzero(np.bincount(self.trees.splits[:, arrays.FEATURE]))

    def summarise(self) -> str:
        return f"{len(self.trees):,} trees"

    def score_codes(self, codes: UInt8s, n_rows: int, has_unseen: bool) -> Floats:
        return self.base_score[:, None] + self._scorer.score(codes, n_rows, has_unseen)

    def plan_row(self, row: RowPlan) -> Floats:
        scores = np.zeros((len(self.base_score), 1))
        # Codes that are already planned must be used, since a survival model changes them for each period.
        if not row.has_binned(self.binning) and self._row_trees_on_numbers:
            row.steps.append(self._row_trees_on_numbers.bind(scores, row.ordinary))
        else:
            row.steps.append(self._row_trees.bind(scores, row.bin(self.binning)))
        return scores

    def score_in_stages(self, batch: ScoringBatch, max_stages: int | None) -> Iterator[Stage]:
        """A stage holds whole rounds, in each of which every output gets a tree."""
        n_trees = len(self.trees)
        trees_per_round = len(self.base_score) // int(self.trees.table[:, arrays.WIDTH].max(initial=1))
        rounds_per_stage = max(1, math.ceil(n_trees / (trees_per_round * max_stages))) if max_stages else 1
        for start, stop in pairwise([*range(0, n_trees, rounds_per_stage * trees_per_round), n_trees]):
            name = f"tree {stop}" if stop == start + 1 else f"trees {start + 1}-{stop}"
            yield Stage(name, self.slice_trees(start, stop).score(batch))

    def compute_shap_values(self, batch: ScoringBatch) -> Floats:
        """Path-dependent tree SHAP (Lundberg et al., 2020).

        A column is one player, whatever features were made from it. A pair of columns that has features of
        its own is one more, whose value goes half to each column.
        """
        codes, n_rows, _ = self.bin_rows(batch)
        n_players = len(self.used_columns) + len(self._used_pairs)
        by_player = self._tree_shap.compute_values(codes, n_rows, len(self.base_score), n_players)
        players, shares, starts = self._credits
        return np.add.reduceat(by_player[:, players] * shares[:, None], starts, axis=1)

    def describe(self, schema: Schema) -> TreesDescription:
        trees = self.trees.packed.trees
        n_splits = trees[:, arrays.N_SPLITS]
        constant = np.zeros(len(self.base_score))
        for _, output, width, _, first_value in trees[n_splits == 0]:
            constant[output : output + width] += self.trees.values[first_value : first_value + width]

        # Number the nodes across all trees. With 2 splits and 3 leaves in the first tree, the second tree's
        # split 1 becomes split 3, and its leaf ~0 becomes ~3.
        first_splits = trees[:, arrays.FIRST_SPLIT]
        first_leaves = first_splits + np.arange(len(trees))
        owners = np.repeat(np.arange(len(trees)), n_splits)[:, None]
        children = self.trees.splits[:, [arrays.LEFT, arrays.RIGHT]]
        children = children + np.where(children >= 0, first_splits[owners], -first_leaves[owners])

        split_ranges = self.trees.splits[:, [arrays.FEATURE, arrays.LOW, arrays.SPAN]]
        ranges, by_split = np.unique(split_ranges, axis=0, return_inverse=True)
        return TreesDescription(
            self.base_score + constant,
            self._describe_features(),
            self._describe_conditions(ranges, schema),
            by_split.ravel(),
            children,
            left_fractions=self.left_fractions,
            roots=first_splits[n_splits > 0],
            n_leaves=len(children) + len(trees),
            groups=list(self._group_trees(trees[n_splits > 0], first_leaves[n_splits > 0])),
        )

    @cached_property
    def _scorer(self) -> TreeScorer:
        return TreeScorer(self.trees, self.left_fractions, len(self.base_score))

    @cached_property
    def _row_trees(self) -> RowTrees:
        return RowTrees(self.trees, self.base_score)

    @cached_property
    def _row_trees_on_numbers(self) -> RowTrees | None:
        """Trees that must be descended need no codes, if each feature is a column of numbers."""
        bins = self.binning.numbers
        if fits_lanes(self.trees) or not np.array_equal(bins.columns, np.arange(self.n_features)):
            return None
        return RowTrees(self.trees, self.base_score, bins)

    @cached_property
    def _used_pairs(self) -> list[tuple[int, ...]]:
        sources = {self.binning.sources[feature] for feature in self.used_features.tolist()}
        return sorted(source for source in sources if len(source) == 2)

    @cached_property
    def _credits(self) -> tuple[Integers, Floats, Integers]:
        """Each used column's players and its shares of them, end to end, and where each column's begin."""
        n_used = len(self.used_columns)
        columns = np.append(self.used_columns, np.array(self._used_pairs, np.intp))
        players = np.append(np.arange(n_used), n_used + np.arange(len(self._used_pairs)).repeat(2))
        order = np.argsort(columns, kind="stable")
        shares = np.where(order < n_used, 1, 0.5)
        return players[order], shares, columns[order].searchsorted(self.used_columns)

    @cached_property
    def _tree_shap(self) -> TreeShap:
        players = [(position,) for position in self.used_columns.tolist()] + self._used_pairs
        numbers = {source: number for number, source in enumerate(players)}
        by_feature = np.array([numbers.get(source, 0) for source in self.binning.sources], np.int32)
        return TreeShap.from_trees(self.trees, self.left_fractions, by_feature)

    def _compute_feature_gains(self) -> Floats:
        return np.bincount(self.trees.splits[:, arrays.FEATURE], self.trees.gains)  # type: ignore[return-value]

    def _find_cut_codes(self, feature: int) -> Integers:
        splits = self.trees.splits[self.trees.splits[:, arrays.FEATURE] == feature]
        first_codes = splits[:, arrays.LOW]
        return np.union1d(np.maximum(first_codes - 1, 0), first_codes + splits[:, arrays.SPAN])

    def _renumber_features(self, binning: Binning, kept: Integers) -> Self:
        splits = self.trees.splits.copy()
        splits[:, arrays.FEATURE] = np.searchsorted(kept, splits[:, arrays.FEATURE])
        return replace(self, binning=binning, trees=replace(self.trees, splits=splits))

    def _describe_conditions(self, ranges: Integers, schema: Schema) -> Conditions:
        """Restate rows of (feature, low, span), which are ranges of codes, as ranges of values."""
        features, first_codes, spans = ranges.T
        last_codes = first_codes + spans
        # A fit cuts a feature in two, or parts one category from the rest. A file could hold other ranges.
        has_lower_bound = first_codes > MISSING + 1
        is_one_category = self._is_encoded(features) & (spans == 0)
        if len(refused := features[has_lower_bound & ~is_one_category]):
            names = listed(schema.names[position] for position in self.binning.sources[refused[0]])
            raise InputError(
                f"a split on a range in the middle of column {names} cannot be exported; fit again"
            )

        places = np.searchsorted(self.used_features, features)
        upper_bounds = np.reshape(list(map(self.list_upper_bounds, self.used_features)), (-1, N_CODES))
        low = np.where(has_lower_bound, first_codes, -np.inf)
        low[last_codes == MISSING] = np.inf  # only missing values go left
        return Conditions(places, low, upper_bounds[places, last_codes], first_codes == MISSING)

    def _group_trees(self, trees: Integers, first_leaves: Integers) -> Iterator[TreeGroup]:
        """Group rows of the packed table of trees by the outputs that they add to."""
        for output, width in np.unique(trees[:, [arrays.OUTPUT, arrays.WIDTH]], axis=0).tolist():
            chosen = np.flatnonzero((trees[:, arrays.OUTPUT] == output) & (trees[:, arrays.WIDTH] == width))
            leaves = []
            values = []
            for tree in chosen:
                n_leaves = trees[tree, arrays.N_SPLITS] + 1
                leaves.append(first_leaves[tree] + np.arange(n_leaves))
                by_output = self.trees.values[trees[tree, arrays.FIRST_VALUE] :][: width * n_leaves]
                values.append(by_output.reshape(width, n_leaves).T)
            yield TreeGroup(output, chosen, np.concatenate(leaves), np.concatenate(values))
