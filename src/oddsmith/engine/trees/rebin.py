"""The same trees on other bins. A fitted model keeps only the edges that it splits at.

Code 0 is missing and code 1 lies below a feature's first edge. So a split whose last left code is c cuts
at edge c − 1. For example, with the edges [10, 20, 30], a split after code 2 cuts at 20. If 20 is the only
edge that is kept, the same split comes after code 1.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Bools, Integers
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.bins.numbers import NumberBins
from oddsmith.engine.trees.arrays import FEATURE, LOW, SPAN, Trees


class Cuts(NamedTuple):
    """Places at which a score changes: in each of these features, between a code and the next."""

    features: Integers
    last_codes: Integers


def drop_unused_edges(
    binning: Binning, trees: Trees, other_cuts: Sequence[Cuts] = ()
) -> tuple[Binning, Trees]:
    """Keep only the edges that are cut at. Fewer are quicker to search, and reveal less of the rows."""
    cuts = Cuts(*map(np.concatenate, zip(_list_cuts(trees), *other_cuts, strict=True)))
    number_bins = _keep_used_edges(binning.numbers, cuts, 0)
    derived_bins = _keep_used_edges(binning.derived_bins, cuts, binning.first_derived)
    trees = rebin(trees, binning.numbers, number_bins)
    trees = rebin(trees, binning.derived_bins, derived_bins, binning.first_derived)
    return replace(binning, numbers=number_bins, derived_bins=derived_bins), trees


def rebin(trees: Trees, old: NumberBins, new: NumberBins, first_feature: int = 0) -> Trees:
    """Restate the splits on `old` bins for `new` ones, which must have every edge that is split at."""
    chosen, feature, last_code, at_edge = _find_cuts(old, _list_cuts(trees), first_feature)
    if not len(chosen):
        return trees
    # A split at no edge sets the missing values alone on the left, or on the right.
    new_last_code = np.where(last_code == 0, 0, new.counts[feature] + 1)
    old_edge = (old.first_edges[feature] + last_code - 1)[at_edge]
    new_edge = np.searchsorted(_sort_keys(new), _sort_keys(old))[old_edge]
    new_last_code[at_edge] = new_edge - new.first_edges[feature[at_edge]] + 1
    splits = trees.splits.copy()
    splits[chosen, SPAN] = new_last_code - splits[chosen, LOW]
    return replace(trees, splits=splits)


def find_old_codes(old: Binning, new: Binning, features: Integers, n_old_codes: int) -> Integers:
    """For each of `features` and each of its `new` codes, the highest `old` code that it takes in.

    `new` must have some of the old edges. An encoded feature keeps its codes, which are below `n_old_codes`.
    """
    n_edges = np.full(len(old.sources), n_old_codes - 2)
    old_codes = np.tile(np.arange(n_old_codes, dtype=np.uint8), (len(old.sources), 1))
    runs = (0, old.numbers, new.numbers), (old.first_derived, old.derived_bins, new.derived_bins)
    for first_feature, old_bins, new_bins in runs:
        run = slice(first_feature, first_feature + len(old_bins.counts))
        n_edges[run] = new_bins.counts
        old_codes[run, 1:] = old_bins.counts[:, None] + 1  # the code above all edges
        feature = _edge_features(new_bins)  # of each new edge
        new_rank = np.arange(len(feature)) - new_bins.first_edges[feature]
        old_rank = np.searchsorted(_sort_keys(old_bins), _sort_keys(new_bins)) - old_bins.first_edges[feature]
        old_codes[first_feature + feature, new_rank + 1] = old_rank + 1
    return old_codes[features, : n_edges[features].max() + 2]


def _list_cuts(trees: Trees) -> Cuts:
    return Cuts(trees.splits[:, FEATURE], trees.splits[:, LOW] + trees.splits[:, SPAN])


def _find_cuts(
    bins: NumberBins, cuts: Cuts, first_feature: int
) -> tuple[Integers, Integers, Integers, Bools]:
    """The cuts on these bins: their indices, features and last left codes, and which are at an edge."""
    feature = cuts.features - first_feature
    chosen = np.flatnonzero((feature >= 0) & (feature < len(bins.counts)))
    last_code = cuts.last_codes[chosen]
    return chosen, feature[chosen], last_code, (last_code > 0) & (last_code <= bins.counts[feature[chosen]])


def _keep_used_edges(bins: NumberBins, cuts: Cuts, first_feature: int) -> NumberBins:
    _, feature, last_code, at_edge = _find_cuts(bins, cuts, first_feature)
    is_used = np.zeros(len(bins.edges), bool)
    is_used[(bins.first_edges[feature] + last_code - 1)[at_edge]] = True
    counts = np.bincount(_edge_features(bins)[is_used], minlength=len(bins.counts))
    return replace(bins, counts=counts, edges=bins.edges[is_used])


def _edge_features(bins: NumberBins) -> Integers:
    return np.repeat(np.arange(len(bins.counts)), bins.counts)


def _sort_keys(bins: NumberBins) -> Array:
    """Each edge as the complex number feature + edge·i, which NumPy sorts by feature and then by edge."""
    return np.column_stack([_edge_features(bins), bins.edges]).view(np.complex128)[:, 0]
