"""Choose a training table's features and bins, from a sample of its rows and counts of its categories."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple, Protocol, cast

import numpy as np

from oddsmith.core.arrays import Array, Bools, Floats, Integers, UInt8s
from oddsmith.data.codes import blank_special_values
from oddsmith.data.schema import Schema
from oddsmith.data.table import Matrix, Table
from oddsmith.engine.bins.binning import Binning, Encoding, FeatureOrder
from oddsmith.engine.bins.categories import CategoryCounts, CategoryEncoder, EncodingParams
from oddsmith.engine.bins.codes import BLOCK_ROWS, MISSING, UNSEEN, Codes, SparseCodes, allocate_codes
from oddsmith.engine.bins.derived import NO_DERIVED, DerivedPlan, join_features
from oddsmith.engine.bins.edges import find_edges, find_sparse_edges, sample_rows_evenly
from oddsmith.engine.bins.numbers import NumberBins
from oddsmith.engine.bins.target_encoding import TargetStats
from oddsmith.engine.jit.memory import round_up
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.errors import InputError

ROWS_FOR_EDGES = 100_000
_ROWS_PER_TASK = 1 << 14
_COLUMNS_PER_TASK = 16  # a cache line of float32

CountCategories = Callable[[list[tuple[int, ...]]], list[CategoryCounts]]  # for each column or pair given


class SampledTable(Protocol):
    """A table that need not be in memory, from which some rows can be fetched."""

    @property
    def n_rows(self) -> int: ...

    def take(self, rows: Integers | slice) -> Table: ...


class BinnedRows(NamedTuple):
    """What all folds share of some rows. The features of categories are still blank in `codes`."""

    codes: Codes
    category_indices: list[Integers]  # for each encoder
    missing: Bools  # whether each number, and then each derived feature, has missing values


class _Feature(NamedTuple):
    columns: tuple[int, ...]
    n_bins: int
    is_ordered: bool
    is_pair: bool  # only the members that use pairs see it


class Binner(FeatureOrder):
    """Turns training rows into codes. It holds no rows, so it serves a whole table or any partition.

    Call `bin_numbers` once. Call `encode_categories` for each fold, since a target encoding depends on which
    labels it may use. Finish with `make_binning`.
    """

    def __init__(
        self,
        schema: Schema,
        table: SampledTable,
        count_categories: CountCategories,
        n_encoded_classes: int,
        params: EncodingParams,
        pool: ThreadPool,
        earlier: Binning | None = None,
        plan: DerivedPlan = NO_DERIVED,
    ) -> None:
        """In a warm start, `earlier` is the fitted binning, whose trees must keep their meaning."""
        self._earlier = earlier
        self._derivations = plan.derivations
        self._names = schema.names
        self._special_values = {k: c.special_values for k, c in enumerate(schema.columns) if c.special_values}
        self.encoders = [CategoryEncoder.for_special_values(*each) for each in self._special_values.items()]
        self.encoders += _choose_encoders(schema, count_categories, n_encoded_classes, params)
        if earlier:
            self.encoders = list(map(CategoryEncoder.continue_from, self.encoders, earlier.encodings))
        sampled_rows = sample_rows_evenly(table.n_rows, ROWS_FOR_EDGES)
        is_sparse = isinstance(table, Table) and table.sparse
        sample = cast(Table, table) if is_sparse else self._blank(table.take(sampled_rows))
        is_sample = sample.n_rows < table.n_rows
        fit_bins = partial(_fit_bins, max_bins=params.max_bins, is_sample=is_sample, pool=pool)
        self.numbers = _limit_edges(fit_bins(sample, schema.numeric_positions), plan.edge_limits)
        row_numbers = np.arange(sample.n_rows) if isinstance(sampled_rows, slice) else sampled_rows
        derived = self._derive(sample, row_numbers)
        self.derived_bins = fit_bins(
            derived, range(sum(len(each.features.sources) for each in self._derivations))
        )
        if earlier:
            self.numbers = earlier.numbers.extend(self.numbers)
            self.derived_bins = earlier.derived_bins.extend(self.derived_bins)
        features = self._list_features()
        self.sources = [feature.columns for feature in features]
        self.n_bins = np.array([feature.n_bins for feature in features])
        self.ordered = np.array([feature.is_ordered for feature in features])
        self.is_pair_feature = np.array([feature.is_pair for feature in features])

    def bin_numbers(self, table: Table, pool: ThreadPool, first_row: int = 0) -> BinnedRows:
        """Code the numbers and the derived features, and look up each row's categories.

        For a partition, `first_row` is the number of its first row in the whole table.
        """
        numbers = replace(self.numbers, had_missing=np.ones(len(self.numbers.columns), bool))  # none unseen
        if table.sparse:
            return _bin_sparse(table.matrix, numbers)
        codes = allocate_codes(len(self.sources), table.n_rows)
        ordinary = self._blank(table)

        def derive(part: Table, start: int) -> Table:
            return self._derive(part, first_row + start + np.arange(part.n_rows))

        derived_bins = replace(self.derived_bins, had_missing=np.ones(len(self.derived_bins.columns), bool))
        in_numbers = _write_in_parallel(ordinary, lambda part, _: part, numbers, codes, pool)
        in_derived = _write_in_parallel(ordinary, derive, derived_bins, codes[self.first_derived :], pool)
        indices = pool.for_arrays(table.n_rows).map(
            lambda encoder: encoder.find_indices(table), self.encoders
        )
        return BinnedRows(codes, indices, np.append(in_numbers, in_derived))

    def encode_categories(
        self, binned: BinnedRows, stats: TargetStats, pool: ThreadPool, sums: Sequence[Floats] = ()
    ) -> UInt8s:
        """One fold's codes of all features. For a partition, `sums` are the whole table's block sums."""
        assert not isinstance(binned.codes, SparseCodes)
        codes = allocate_codes(len(binned.codes), len(stats.weights))
        codes[:] = binned.codes
        starts = np.cumsum([len(self.numbers.columns), *(len(encoder.features) for encoder in self.encoders)])

        def write(k: int) -> None:
            out = codes[starts[k] : starts[k + 1]]
            self.encoders[k].write_codes(binned.category_indices[k], stats, out, sums[k] if sums else None)

        pool.map(write, range(len(self.encoders)))
        return codes

    def make_binning(self, missing: Bools, sums: Iterable[Floats]) -> Binning:
        """The binning for new rows, from `BinnedRows.missing` and the block sums of all training rows."""
        in_numbers, in_derived = np.split(missing, [len(self.numbers.columns)])
        encodings = tuple(map(CategoryEncoder.make_encoding, self.encoders, sums))
        if self._earlier:
            in_numbers = in_numbers | self._earlier.numbers.had_missing
            in_derived = in_derived | self._earlier.derived_bins.had_missing
            encodings = tuple(map(self._reconcile, self._earlier.encodings, encodings))
        return Binning(
            replace(self.numbers, had_missing=in_numbers),
            encodings,
            tuple(derivation.features for derivation in self._derivations),
            replace(self.derived_bins, had_missing=in_derived),
        )

    def _derive(self, table: Table, rows: Integers) -> Table:
        return join_features([each.compute(table, rows) for each in self._derivations], table.n_rows)

    def _blank(self, table: Table) -> Table:
        return blank_special_values(table, self._special_values)

    def _reconcile(self, earlier: Encoding, new: Encoding) -> Encoding:
        """An encoding under which the earlier trees keep their meaning."""
        if earlier.codes.shape == new.codes.shape:
            # The new rows may lack a category.
            codes = np.where(new.codes == UNSEEN, earlier.codes, new.codes)
            if ((codes == earlier.codes) | (earlier.codes == UNSEEN)).all():
                return replace(new, codes=codes)
        raise InputError(
            f"warm_start on other rows would change what the fitted trees know of the many categories "
            f"in {self._names[new.columns[0]]!r}; fit afresh, or give the first model's scores as offset"
        )

    def _list_features(self) -> list[_Feature]:
        # n edges make n + 1 bins, and one more is for `MISSING`.
        numbers = zip(self.numbers.columns.tolist(), self.numbers.counts + 2, strict=True)
        features = [_Feature((position,), n_bins, True, False) for position, n_bins in numbers]
        for encoder in self.encoders:
            is_pair = len(encoder.columns) == 2
            features += [_Feature(encoder.columns, *feature, is_pair) for feature in encoder.features]
        derived_sizes = iter(self.derived_bins.counts + 2)
        for derivation in self._derivations:
            for columns in derivation.features.sources:
                features.append(_Feature(columns, next(derived_sizes), True, not derivation.for_all_members))
        if not features:
            raise InputError(
                "every column of X is dropped, as an identifier or for another reason; add others"
            )
        return features


def _choose_encoders(
    schema: Schema, count_categories: CountCategories, n_classes: int, params: EncodingParams
) -> list[CategoryEncoder]:
    """An encoder for each category column, and then for some pairs of those with the most categories."""
    positions = [k for k, c in enumerate(schema.columns) if c.is_categorical and not c.dropped]
    encoders = [
        CategoryEncoder.for_column(position, schema.columns[position], counts, n_classes, params)
        for position, counts in zip(positions, count_categories([(k,) for k in positions]), strict=True)
    ]
    largest = sorted((e for e in encoders if e.n_categories > 2), key=lambda encoder: -encoder.n_categories)
    pairs = [
        first.columns + second.columns
        for first, second in combinations(largest[: params.max_paired_columns], 2)
        if first.n_categories * second.n_categories <= params.max_pair_categories
    ][: params.max_pair_features // n_classes]
    for pair, counts in zip(pairs, count_categories(pairs), strict=True):
        encoders.append(CategoryEncoder.for_pair(pair, counts, n_classes))
    return encoders


def _fit_bins(
    sample: Table, columns: Sequence[int], max_bins: int, is_sample: bool, pool: ThreadPool
) -> NumberBins:
    if sample.sparse:
        return NumberBins.from_edges(columns, find_sparse_edges(sample.matrix, max_bins))

    def find(first: int) -> list[Floats]:
        task = slice(first, first + _COLUMNS_PER_TASK)
        if sample.matrix is None:
            arrays: Iterable[Array] = map(sample.column, columns[task])
        else:  # one pass over the rows for these columns, not one for each
            arrays = sample.matrix[:, task].copy(order="K").T
        return [find_edges(values, max_bins, is_sample) for values in arrays]

    by_task = pool.map(find, range(0, len(columns), _COLUMNS_PER_TASK))
    return NumberBins.from_edges(columns, [edges for task in by_task for edges in task])


def _limit_edges(bins: NumberBins, limits: Mapping[int, float]) -> NumberBins:
    if not limits:
        return bins
    columns = bins.columns.tolist()
    edges = map(bins.get_edges, range(len(columns)))
    limited = [
        each[each < limits.get(position, np.inf)] for position, each in zip(columns, edges, strict=True)
    ]
    return NumberBins.from_edges(columns, limited)


def _write_in_parallel(
    table: Table, derive: Callable[[Table, int], Table], bins: NumberBins, codes: UInt8s, pool: ThreadPool
) -> Bools:
    """Code `derive(part, start)` into the first features of `codes`. Return which have missing values."""
    n_features = len(bins.columns)
    if not (n_features and table.n_rows):
        return np.zeros(n_features, bool)

    def write(start: int) -> Bools:
        part = derive(table.take(slice(start, start + _ROWS_PER_TASK)), start)
        bins.write_codes(part, codes, start)
        return codes[:n_features, start : start + part.n_rows].min(axis=1) == MISSING

    return np.any(pool.map(write, range(0, table.n_rows, _ROWS_PER_TASK)), axis=0)


def _bin_sparse(matrix: Matrix, numbers: NumberBins) -> BinnedRows:
    """Code only the stored values of a CSR matrix, and a zero for each column."""
    n_rows, n_columns = matrix.shape
    codes = numbers.find_codes(matrix.data, matrix.indices)
    entries = type(matrix)((codes, matrix.indices, matrix.indptr), matrix.shape).tocsc()
    entries.resize(round_up(n_rows, BLOCK_ROWS), n_columns)
    zero_codes = numbers.find_codes(np.zeros(n_columns), np.arange(n_columns))
    missing = np.bincount(matrix.indices[codes == MISSING], minlength=n_columns) > 0
    return BinnedRows(SparseCodes(entries, zero_codes), [], missing)
