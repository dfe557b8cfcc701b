"""The common part of the components that read bin codes."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Bools, Floats, Integers, UInt8s
from oddsmith.core.storage import store_once
from oddsmith.data.codes import blank_special_values
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.binning import Binning, Encoding
from oddsmith.engine.bins.codes import UNSEEN, allocate_codes
from oddsmith.engine.bins.numbers import NumberBins
from oddsmith.model.components.base import Component, CutPoints, ScoringBatch, UnseenRows
from oddsmith.model.components.description import EncodedFeatures, FeaturesDescription, UsedFeatures

N_CODES = 256

store_once(Binning)


class BinCodes(NamedTuple):
    """The bin codes of a batch, in the order in which `score_codes` takes them."""

    codes: UInt8s  # (n_features, rows padded to whole blocks)
    n_rows: int
    has_unseen: bool  # False only if there is surely none


@dataclass(frozen=True)
class BinnedComponent(Component):
    """A component that reads bin codes. Those that hold the same `Binning` object bin each batch once."""

    binning: Binning

    @property
    @abstractmethod
    def used_features(self) -> Integers:
        """The sorted features that the score depends on."""

    @abstractmethod
    def score_codes(self, codes: UInt8s, n_rows: int, has_unseen: bool) -> Floats:
        """Compute (n_outputs, n_rows) scores from bin codes."""

    @abstractmethod
    def _compute_feature_gains(self) -> Floats:
        """Compute the gain of each feature, up to the last that is used."""

    @abstractmethod
    def _find_cut_codes(self, feature: int) -> Integers:
        """Find the codes of a feature that may score differently from the next code."""

    @abstractmethod
    def _renumber_features(self, binning: Binning, kept: Integers) -> Self:
        """Copy the component for a binning whose feature k is the present feature `kept[k]`."""

    @property
    def n_features(self) -> int:
        return len(self.binning.sources)

    @cached_property
    def used_columns(self) -> Integers:
        sources = self.binning.sources
        positions = {position for feature in self.used_features.tolist() for position in sources[feature]}
        return np.array(sorted(positions), np.intp)

    @cached_property
    def shap_base(self) -> Floats:
        codes = allocate_codes(self.n_features, 1)
        codes[:, 0] = UNSEEN  # an unseen value is scored as an unknown one
        return self.score_codes(codes, 1, True)[:, 0].copy()

    def check_against(self, schema: Schema) -> None:
        self.binning.check_against(schema)

    def bin_rows(self, batch: ScoringBatch) -> BinCodes:
        return batch.compute_once(("codes", id(self.binning)), lambda: _bin_rows(self.binning, batch))

    def score(self, batch: ScoringBatch) -> Floats:
        return self.score_codes(*self.bin_rows(batch))

    def find_unseen(self, batch: ScoringBatch, schema: Schema) -> UnseenRows:
        return batch.compute_once(("unseen", id(self.binning)), lambda: self._find_unseen(batch, schema))

    def has_learnt_unseen(self, position: int) -> bool:
        singles = (each for each in self.binning.encodings if each.columns == (position,))
        return any(not each.special_values and each.codes[0, -2] != UNSEEN for each in singles)

    def compute_gains(self, n_columns: int) -> Floats:
        """A feature that is made from two columns gives half of its gain to each."""
        by_feature = self._compute_feature_gains()
        by_column = np.zeros(n_columns)
        for feature in np.flatnonzero(by_feature).tolist():
            positions = self.binning.sources[feature]
            for position in positions:
                by_column[position] += by_feature[feature] / len(positions)
        return by_column

    def compute_derived_gains(self, schema: Schema) -> dict[str, float]:
        gains = self._compute_feature_gains()
        by_name: dict[str, float] = {}
        for start, features in self.binning.enumerate_derived():
            named = zip(features.name_features(schema), gains[start:].tolist(), strict=False)
            by_name |= {name: gain for name, gain in named if gain > 0}
        return by_name

    def find_cut_points(self, table: Table, position: int) -> Iterator[CutPoints]:
        yield CutPoints(self._find_thresholds(int(np.searchsorted(self.binning.numbers.columns, position))))
        ordinary = blank_special_values(table, self.binning.special_values)
        for start, features in self.binning.enumerate_derived():
            for feature, columns in enumerate(features.sources):
                if position in columns and len(thresholds := self._find_thresholds(start + feature)):
                    yield features.find_cut_points(ordinary, feature, position, thresholds)

    def select_columns(self, positions: Integers) -> Self | None:
        numbers = self.binning.numbers
        if len(numbers.columns) < self.n_features:  # features and columns are not one to one
            return None
        edges = [numbers.get_edges(feature) for feature in positions]
        bins = NumberBins.from_edges(range(len(positions)), edges)
        return self._renumber_features(replace(self.binning, numbers=bins), positions)

    def _is_encoded(self, features: Integers) -> Bools:
        return (features >= len(self.binning.numbers.columns)) & (features < self.binning.first_derived)

    def list_upper_bounds(self, feature: int) -> Floats:
        """List the greatest value that has each code. An encoded feature's value is its code.

        The edges 2.5 and 7 give −inf for the missing code, then 2.5, 7, inf, inf and so on.
        """
        edges = self.binning.get_edges(feature)
        if edges is None:
            edges = np.arange(1.0, N_CODES)
        return np.pad(edges, (1, N_CODES - 1 - len(edges)), constant_values=(-np.inf, np.inf))

    def _find_thresholds(self, feature: int) -> Floats:
        bounds = self.list_upper_bounds(feature)[self._find_cut_codes(feature)]
        return bounds[np.isfinite(bounds)]

    def _find_unseen(self, batch: ScoringBatch, schema: Schema) -> UnseenRows:
        unseen = {}
        codes, n_rows, has_unseen = self.bin_rows(batch)
        if has_unseen:
            positions = self.binning.numbers.columns
            for feature in np.flatnonzero(codes[: len(positions), :n_rows].max(axis=1, initial=0) == UNSEEN):
                unseen[int(positions[feature])] = codes[feature, :n_rows] == UNSEEN
        # A new category is found in the table, since an encoding may have learnt a code for it.
        for position, *second_column in (encoding.columns for encoding in self.binning.encodings):
            if not second_column and position not in self.binning.special_values:
                categories = batch.table.column(position)
                for index in schema.columns[position].unseen_indices:
                    if np.count_nonzero(rows := categories == index):
                        unseen[position] = rows | unseen.get(position, False)
        return unseen

    def _describe_features(self) -> FeaturesDescription:
        """Describe the used features, in their order."""
        numbers = self.binning.numbers
        is_used = np.isin(np.arange(self.n_features), self.used_features)
        encoding_sizes = [len(encoding.codes) for encoding in self.binning.encodings]
        derived_sizes = [len(features.sources) for features in self.binning.derived]
        used_numbers, *runs, _ = np.split(
            is_used, np.cumsum([len(numbers.columns), *encoding_sizes, *derived_sizes])
        )
        encodings = zip(self.binning.encodings, runs[: len(encoding_sizes)], strict=True)
        derived = zip(self.binning.derived, runs[len(encoding_sizes) :], strict=True)
        had_missing = [
            numbers.had_missing,
            np.ones(sum(encoding_sizes)),
            self.binning.derived_bins.had_missing,
        ]
        return FeaturesDescription(
            numbers.columns[used_numbers],
            [self._describe_encoding(encoding, used) for encoding, used in encodings if used.any()],
            [UsedFeatures(features, np.flatnonzero(used)) for features, used in derived if used.any()],
            is_encoded=self._is_encoded(self.used_features),
            missing_is_unseen=np.concatenate(had_missing)[is_used] == 0,
            unseen_special_values={
                each.columns[0]: each.codes[0] == UNSEEN
                for each in self.binning.encodings
                if each.special_values
            },
        )

    def _describe_encoding(self, encoding: Encoding, is_used: Bools) -> EncodedFeatures:
        pairs = np.column_stack(np.divmod(encoding.keys, 2**32)) - 1  # this undoes `pair_keys`
        unseen = {
            single.columns[0]: single.codes[0] == UNSEEN
            for single in self.binning.encodings
            if set(single.columns) < set(encoding.columns)
        }
        return EncodedFeatures(encoding.columns, encoding.codes[is_used].T, pairs, unseen)


def set_row_codes(batch: ScoringBatch, binning: Binning, row_codes: UInt8s) -> None:
    """Give a batch of one row its codes, none of which is unseen, so that it is not binned again."""
    codes = allocate_codes(len(binning.sources), 1)
    codes[:, 0] = row_codes[: len(codes)]
    batch.compute_once(("codes", id(binning)), lambda: BinCodes(codes, 1, False))


def _bin_rows(binning: Binning, batch: ScoringBatch) -> BinCodes:
    table = batch.table
    codes = allocate_codes(len(binning.sources), table.n_rows)
    # Only a dense fit has these features, so such a table is narrow enough to be made dense.
    if table.sparse and (len(binning.derived_bins.columns) or binning.special_values):
        table = Table(table.n_rows, table.matrix.toarray())
    if not table.sparse:
        is_unusual = binning.write_codes(table, codes, batch.code_limits)
        batch.may_hold_codes |= is_unusual
        return BinCodes(codes, table.n_rows, is_unusual)
    # Here each feature is a column. Those that are read start as the code of zero, and the rest stay blank.
    used = batch.used_columns
    codes[used] = binning.numbers.find_codes(np.zeros(len(used)), used)[:, None]
    entries = table.matrix.tocoo()
    entry_codes = binning.numbers.find_codes(entries.data, entries.col)
    codes[entries.col, entries.row] = entry_codes
    return BinCodes(codes, table.n_rows, bool((entry_codes == UNSEEN).any()))
