"""The common part of the components whose inputs are terms: step functions of single features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from oddsmith.core.arrays import Bools, Float32s, Floats, Int64s, Integers
from oddsmith.core.storage import require
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.bins.codes import MISSING
from oddsmith.engine.trees.rebin import Cuts, find_old_codes
from oddsmith.model.components.binned import N_CODES, BinnedComponent
from oddsmith.model.components.description import TermsDescription


@dataclass(frozen=True)
class TermsComponent(BinnedComponent):
    """A term's value is looked up in its table by the bin code of one feature.

    Its mean in training is 0, and so is the table's last entry, which serves every higher code, `UNSEEN`
    among them.
    """

    base_score: Floats  # (n_outputs,)
    features: Int64s  # by term, in order; a feature may have several
    tables: Float32s  # (n_terms, n_codes + 1)
    gains: Floats  # by term

    def __post_init__(self) -> None:
        require(isinstance(self.binning, Binning) and self.features.dtype == np.int64, "bins and features")
        require(self.base_score.dtype == self.gains.dtype == float, "float64 base scores and gains")
        require(self.tables.dtype == np.float32, "float32 terms")
        arrays = self.base_score, self.tables, self.gains
        require(all(np.isfinite(array).all() for array in arrays), "finite terms")
        require(self.base_score.ndim == self.features.ndim == 1, "lists of outputs and features")
        require(len(self.features) and (self.features[1:] >= self.features[:-1]).all(), "features in order")
        require(((self.features >= 0) & (self.features < self.n_features)).all(), "terms of known features")
        require(self.gains.shape == self.features.shape == self.tables.shape[:-1], "a table for each term")
        require(2 < self.tables.shape[1] <= N_CODES and not self.tables[:, -1].any(), "tables that end in 0")

    @property
    def cuts(self) -> Cuts:
        terms, places = np.nonzero(self._changes)
        return Cuts(self.features[terms], MISSING + 1 + places)

    def rebin(self, binning: Binning) -> Self:
        """The same terms on a binning that has some of the present edges, and all the `cuts`."""
        old_codes = find_old_codes(self.binning, binning, self.features, self.tables.shape[1] - 1)
        tables = np.take_along_axis(self.tables, old_codes, axis=1)
        return replace(self, binning=binning, tables=np.pad(tables, [(0, 0), (0, 1)]))

    @cached_property
    def used_features(self) -> Integers:
        return np.unique(self.features)

    @cached_property
    def _changes(self) -> Bools:
        """For each term and each ordinary code but the last, whether the next code has another value."""
        return np.diff(self.tables[:, MISSING + 1 : -1]) != 0

    def _describe_terms(self) -> TermsDescription:
        thresholds = []
        values = []
        for feature, table, changes in zip(self.features.tolist(), self.tables, self._changes, strict=True):
            cut_codes = MISSING + 1 + np.flatnonzero(changes)
            thresholds.append(self.list_upper_bounds(feature)[cut_codes])
            values.append(table[np.append(MISSING, cut_codes) + 1])  # the first code of each step
        places = np.searchsorted(self.used_features, self.features)
        return TermsDescription(places, thresholds, values, if_missing=self.tables[:, MISSING])

    def _compute_feature_gains(self) -> Floats:
        return np.bincount(self.features, self.gains)  # type: ignore[return-value]

    def _find_cut_codes(self, feature: int) -> Integers:
        terms = slice(*np.searchsorted(self.features, [feature, feature + 1]))
        return MISSING + 1 + np.flatnonzero(self._changes[terms].any(axis=0))

    def _renumber_features(self, binning: Binning, kept: Integers) -> Self:
        return replace(self, binning=binning, features=np.searchsorted(kept, self.features))
