"""A histogram of each column of a table, as the reference for detecting drift."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Floats, Integers, RowIndex
from oddsmith.core.inputs import as_finite, as_floats, as_vector, column_names
from oddsmith.core.storage import require, stored
from oddsmith.data.codes import blank_codes, find_codes
from oddsmith.drift import bins, histograms
from oddsmith.drift.units import UsualMagnitudes, measure_magnitudes
from oddsmith.errors import InputError, listed

Categorical = tuple[Integers, Sequence[Hashable]]  # codes into a list of category names; −1 is missing
Columns = Mapping[str, Any]  # each column is `Categorical`, or floats with NaN for missing

MAX_ROWS = 100_000
_MAX_ROWS_FOR_MAGNITUDES = 6000
_MAX_CATEGORIES = 40
_MAX_RARE_FRACTION = 0.01  # of the rows; if rare categories hold no more, choosing the others biases nothing


@stored("number_profile")
@dataclass(frozen=True, eq=False)
class NumberProfile:
    """The histogram of a numeric column: the ranges between `edges`, each special value, and missing."""

    edges: Floats
    counts: Integers
    deciles: bins.Deciles = None
    special_values: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        bins.require_edges(self.edges, self.deciles)
        bins.require_bins(self.counts, len(self.edges) + len(self.special_values) + 2)
        require(all(isinstance(code, float) for code in self.special_values), "numbers as special values")

    @property
    def n_ordered_bins(self) -> int:
        return len(self.edges) + 1

    @cached_property
    def bin_names(self) -> list[str]:
        codes = [f"special value {code:.15g}" for code in self.special_values]
        return [*bins.name_bins(self.edges), *codes, "missing"]

    @cached_property
    def psi_bins(self) -> bins.PsiBins:
        return bins.PsiBins.from_edges(self.edges, self.deciles, self.bin_names[self.n_ordered_bins :])

    def count(self, column: Floats, weights: Floats | None = None) -> bins.Counts:
        if not self.special_values:
            return bins.count_in_bins(column, self.edges, weights)
        in_ranges = bins.count_in_bins(blank_codes(column, self.special_values), self.edges, weights)[:-1]
        by_code = np.bincount(
            find_codes(column, self.special_values) + 1, weights, len(self.special_values) + 1
        )
        others = np.roll(by_code[: len(self.special_values) + 1], -1)  # missing goes last
        return np.append(in_ranges, others).astype(np.float64)


@stored("category_profile")
@dataclass(frozen=True, eq=False)
class CategoryProfile:
    """The histogram of a categorical column: a bin for each of `names`, one for the rest, one for missing."""

    names: tuple[Hashable, ...]
    counts: Integers
    n_ordered_bins = 0

    def __post_init__(self) -> None:
        bins.require_bins(self.counts, len(self.names) + 2)

    @cached_property
    def bin_names(self) -> list[str]:
        return [*(listed([name]) for name in self.names), "rare or new categories", "missing"]

    @cached_property
    def psi_bins(self) -> bins.PsiBins:
        return bins.PsiBins.from_names(self.bin_names)

    def count(self, column: Categorical, weights: Floats | None = None) -> bins.Counts:
        codes, names = column
        own_bins = {name: position for position, name in enumerate(self.names)}
        other_bin = len(own_bins)
        bin_by_code = [other_bin + 1, *map(own_bins.get, names, repeat(other_bin))]  # from code −1
        count_by_code = np.bincount(np.add(codes, 1, dtype=np.intp), weights, len(bin_by_code))
        return np.bincount(bin_by_code, count_by_code, other_bin + 2)


ColumnProfile = NumberProfile | CategoryProfile


@stored("table_profile")
@dataclass(frozen=True, eq=False, repr=False)
class TableProfile:
    """A histogram of each column of a table, which `monitor` compares new rows with.

    It is made by `profile_columns`, and holds counts and rounded magnitudes but no rows.

    Attributes
    ----------
    columns : dict
        Each column's histogram: its `counts`, with the `edges` of a numeric column or the category `names`.
    effective_fraction : float
        The effective sample size as a fraction of the profiled rows. It is below 1 if they had `groups`.
    scales : UsualMagnitudes
        The usual orders of magnitude of each numeric column, for `check_units`.

    Examples
    --------
    >>> from oddsmith.drift import profile_columns
    >>> profile = profile_columns({"sex": ([0, 1, 1] * 10, ["f", "m"])})
    >>> profile.columns["sex"].counts.tolist()  # f, m, any other category, missing
    [10, 20, 0, 0]
    """

    columns: dict[str, ColumnProfile]
    effective_fraction: float
    scales: UsualMagnitudes

    def __post_init__(self) -> None:
        kinds = {type(profile) for profile in self.columns.values()}
        require(kinds <= {NumberProfile, CategoryProfile}, "a profile for each column")
        require(0 < self.effective_fraction <= 1, "an effective fraction above 0 and at most 1")
        is_numeric = [isinstance(self.columns.get(name), NumberProfile) for name in self.scales.names]
        require(all(is_numeric), "scales for numeric columns only")

    def check_units(self, columns: Columns) -> list[str]:
        """Warn of numeric columns that seem to be in other units, such as 0.12 in place of 12.

        A column is flagged if its median magnitude is at least 5 times off, and either lies far beyond all
        profiled values or has many different values in the outer 2% of them. At most 64 rows are read and
        nothing else is checked, so it is cheap enough for every prediction.

        Parameters
        ----------
        columns : mapping from str to ndarray of shape (n_rows,)
            The new rows, with every numeric column of the profile.

        Returns
        -------
        list of str
            The names of the flagged columns. Each also gets an `OddsmithWarning`.

        Examples
        --------
        >>> import numpy as np
        >>> from oddsmith.drift import profile_columns
        >>> profile = profile_columns({"rate": np.linspace(8, 16, 100)})
        >>> profile.check_units({"rate": np.array([11.0, 13.5])})
        []
        """
        return self.scales.check(columns)

    def __repr__(self) -> str:
        return f"TableProfile({listed(self.columns)})"


def profile_columns(
    columns: Columns,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    *,
    special_values: Mapping[str, ArrayLike] | None = None,
) -> TableProfile:
    """Summarise each column of a table as a histogram, to be the reference for `monitor`.

    Up to 100,000 rows are drawn at random, with a fixed seed. A numeric column is binned at its deciles. A
    categorical one keeps up to 40 of its commonest categories, each with at least 5 rows.

    Parameters
    ----------
    columns : mapping from str to column
        A numeric column is an array-like of shape (n_rows,), with NaN for missing. A categorical column is
        a tuple ``(codes, names)``, where each code is a position in `names`, or −1 for missing.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights. A row's chance of being drawn is in proportion to its weight.
    groups : array-like of shape (n_rows,), optional
        An id for rows that belong together, such as one patient's visits. `monitor` counts each group as
        one observation.
    special_values : mapping from str to array-like, optional
        The codes of a numeric column that are not amounts, such as −9. Each gets a bin of its own.

    Returns
    -------
    TableProfile
        The histograms. They hold no row's values.

    Examples
    --------
    >>> import numpy as np
    >>> from oddsmith.drift import profile_columns
    >>> profile_columns({"age": np.arange(100.0), "sex": (np.arange(100) % 2, ["f", "m"])})
    TableProfile('age', 'sex')
    """
    columns = _check_columns(columns)
    n_rows = count_rows(columns)
    numbers = {name: column for name, column in columns.items() if not isinstance(column, tuple)}
    codes = {}
    for name, values in (special_values or {}).items():
        if name not in numbers:
            raise InputError(f"special_values names {name!r}, but the numeric columns are {listed(numbers)}")
        codes[name] = tuple(np.unique(as_finite(values, "special_values")).tolist())
    rows = histograms.draw_rows(n_rows, MAX_ROWS, sample_weight)
    # Only categories need a random order, and reading in order is quicker.
    in_order = slice(None) if len(rows) == n_rows else np.sort(rows)
    profiles = {
        name: profile_column(take_column(column, in_order if name in numbers else rows), codes.get(name, ()))
        for name, column in columns.items()
    }
    samples = take_rows(numbers, histograms.draw_rows(n_rows, _MAX_ROWS_FOR_MAGNITUDES, sample_weight))
    if sample_weight is not None and not np.all(sample_weight):
        numbers = take_rows(numbers, np.ravel(sample_weight) > 0)
    effective_fraction = histograms.compute_effective_fraction(groups, n_rows, rows)
    return TableProfile(profiles, effective_fraction, measure_magnitudes(samples, numbers, codes))


def profile_column(column: Floats | Categorical, special_values: tuple[float, ...]) -> ColumnProfile:
    """The histogram of rows in random order. If it counts only some of them, those are the last."""
    if isinstance(column, tuple):
        return _profile_categories(*column)
    amounts = blank_codes(column, special_values) if special_values else column
    ordered = np.sort(amounts)  # −inf, finite values, inf, NaN
    finite = ordered[ordered.searchsorted(-np.inf, "right") : ordered.searchsorted(np.inf)]
    edges, deciles = bins.find_edges(finite)
    ends = ordered.searchsorted([*edges.tolist(), np.inf], "right").tolist()
    if special_values:
        places = find_codes(column, special_values)
        ends += [
            ends[-1] + np.count_nonzero((places >= 0) & (places <= k)) for k in range(len(special_values))
        ]
    return NumberProfile(edges, np.subtract([*ends, len(column)], [0, *ends]), deciles, special_values)


def _profile_categories(codes: Integers, names: Sequence[Hashable]) -> CategoryProfile:
    """The name None stands for values that were too rare to name, which get no bin of their own."""
    is_named = np.array([*(name is not None for name in names), False])  # the last is for the code −1
    kept, counts = np.unique(codes[is_named[codes]], return_counts=True)
    is_common = counts >= bins.MIN_ROWS
    kept = kept[is_common]
    n_rare = np.count_nonzero(codes >= 0) - counts[is_common].sum()
    if len(kept) > _MAX_CATEGORIES or n_rare > _MAX_RARE_FRACTION * len(codes):
        # Select the commonest categories on a third of the rows, and count them on the rest. Counting on
        # the same rows would overstate them, and new rows would then seem to have drifted.
        selection, codes = np.split(codes, [len(codes) // 3])
        found, counts = np.unique(selection[is_named[selection]], return_counts=True)
        top = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
        kept = np.sort(found[top[counts[top] >= bins.MIN_ROWS]])
    ordered = np.sort(codes)
    counted = np.append(kept, -1)
    *kept_counts, n_missing = np.searchsorted(ordered, counted, "right") - np.searchsorted(ordered, counted)
    n_other = len(codes) - sum(kept_counts) - n_missing
    return CategoryProfile(tuple(names[code] for code in kept), np.array([*kept_counts, n_other, n_missing]))


def take_column(column: Floats | Categorical, rows: RowIndex) -> Any:
    return (column[0][rows], column[1]) if isinstance(column, tuple) else column[rows]


def take_rows(columns: Columns, rows: RowIndex) -> dict[str, Any]:
    return {name: take_column(column, rows) for name, column in columns.items()}


def count_rows(columns: Columns) -> int:
    first: Any = next(iter(columns.values()), [])
    return len(first[0] if isinstance(first, tuple) else first)


def select_profiled(table: TableProfile, columns: Columns) -> Columns:
    """Check that a new table has each profiled column, of the same kind, and return those columns."""
    if absent := [name for name in table.columns if name not in columns]:
        raise InputError(f"the new rows lack the columns {listed(absent)}")
    for name, profile in table.columns.items():
        if isinstance(columns[name], tuple) != isinstance(profile, CategoryProfile):
            kind = "categories, (codes, names)" if isinstance(profile, CategoryProfile) else "numbers"
            raise InputError(f"column {name!r} was profiled as {kind}; give it in that form")
    return _check_columns({name: columns[name] for name in table.columns})


def _check_columns(columns: Columns) -> Columns:
    checked: dict[str, Floats | Categorical] = {}
    for name in column_names(columns) or columns:  # a polars frame iterates over its columns, not their names
        column = columns[name]
        label = f"column {name!r}"
        n_rows = count_rows(checked) if checked else None
        if isinstance(column, tuple):
            codes = as_vector(column[0], label, n_rows)
            max_code = len(column[1]) - 1
            if codes.dtype.kind not in "iu" or ((codes < -1) | (codes > max_code)).any():
                raise InputError(f"{label} needs integer codes from 0 to {max_code}, or -1 if missing")
            checked[name] = (codes, column[1])
        else:
            checked[name] = as_vector(as_floats(column, label), label, n_rows)
    return checked
