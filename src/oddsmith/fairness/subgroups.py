"""Divide rows into subgroups by the values of one column or several.

A *subgroup* is a part of the population, such as women at one site. It is unrelated to `groups`, which are
rows that belong together, such as one patient's visits.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array, Bools, Integers, RowIndex
from oddsmith.core.inputs import (
    as_vector,
    check_same_index,
    column_names,
    factorize,
    find_distinct,
    is_missing,
)
from oddsmith.errors import InputError

By = ArrayLike | Mapping[str, ArrayLike]  # a data frame counts as either
Key = tuple[Any, ...]  # a subgroup's value in each column

MISSING = "(missing)"
_MAX_DISTINCT_FLOATS = 50  # a column with more is continuous


class Subgroups(NamedTuple):
    """`keys[codes[row]]` holds that row's value in each of the `columns`. No subgroup is empty."""

    columns: tuple[str, ...]
    keys: list[Key]
    codes: Integers

    @property
    def names(self) -> list[str]:
        return [join_names(key) for key in self.keys]


def join_names(parts: Iterable[object]) -> str:
    return " & ".join(map(str, parts)) or "all"


def as_subgroups(by: By, n_rows: int, kept: RowIndex = slice(None)) -> Subgroups:
    """Divide the `kept` rows by a vector, or by all the columns of a mapping, data frame or matrix."""
    return intersect(divide_by_each(by, n_rows, kept))


def divide_by_each(by: By, n_rows: int, kept: RowIndex = slice(None)) -> list[Subgroups]:
    """Divide the `kept` rows by each column in turn, without intersections."""
    columns = _split_columns(by)
    if not columns:
        raise InputError("by has no columns; give each row's subgroup")
    divisions = []
    for name, column in columns.items():
        label = "by" if name == "by" else f"by[{name!r}]"
        categories, codes = _encode(as_vector(column, label, n_rows)[kept], label)
        divisions.append(Subgroups((str(name),), [(category,) for category in categories.tolist()], codes))
    return divisions


def intersect(divisions: Sequence[Subgroups]) -> Subgroups:
    """A subgroup for each combination of the divisions' subgroups that has rows."""
    columns, keys, codes = divisions[0]
    for division in divisions[1:]:
        # With 3 subgroups in the division, subgroup 2 so far and its subgroup 1 make the pair 2 · 3 + 1 = 7.
        pairs, codes = factorize(codes * len(division.keys) + division.codes, "by")
        earlier, added = np.divmod(pairs, len(division.keys))
        keys = [keys[k] + division.keys[m] for k, m in zip(earlier.tolist(), added.tolist(), strict=True)]
        columns += division.columns
    return Subgroups(columns, keys, codes)


def check_index_of_subgroups(by: By, **others: object) -> None:
    """`check_same_index` for `by`, which may be a mapping of pandas series."""
    columns = (
        {f"by[{name!r}]": column for name, column in by.items()} if isinstance(by, Mapping) else {"by": by}
    )
    check_same_index(**others, **columns)


def _encode(column: Array, label: str) -> tuple[Array, Integers]:
    """The categories and each row's code. Missing is a category too: often the one a model serves worst."""
    if column.dtype.kind != "O":
        return _encode_known(column, column != column, label)
    distinct, positions = find_distinct(column)
    categories, codes = _encode_known(distinct, np.fromiter(map(is_missing, distinct), bool), label)
    return categories, codes[positions]


def _encode_known(column: Array, missing: Bools, label: str) -> tuple[Array, Integers]:
    categories, known_codes = factorize(column[~missing] if missing.any() else column, label)
    if categories.dtype.kind == "f" and len(categories) > _MAX_DISTINCT_FLOATS:
        raise InputError(f"{label} holds {len(categories):,} different numbers; cut it into bands")
    if not missing.any():
        return categories, known_codes
    names = list(dict.fromkeys([*categories.tolist(), MISSING]))
    codes = np.full(len(column), names.index(MISSING))
    codes[~missing] = known_codes
    return np.array(names, dtype=object), codes


def _split_columns(by: Any) -> Mapping[Any, ArrayLike]:
    if isinstance(by, Mapping):
        return by
    if hasattr(by, "columns"):
        return {name: by[name] for name in column_names(by)}
    if isinstance(by, np.ndarray) and by.ndim == 2:
        return {f"by{number}": column for number, column in enumerate(by.T)}
    return {getattr(by, "name", None) or "by": by}
