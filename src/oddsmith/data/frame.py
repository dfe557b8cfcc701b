"""One interface to every kind of table that users pass. A column is converted only when it is asked for."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np

from oddsmith.core.arrays import Array, Integers
from oddsmith.core.inputs import check_same_index, fill_masked, is_instance, is_missing
from oddsmith.data.columns import (
    MAX_EXACT_INTEGER,
    Categories,
    RawColumn,
    from_numpy,
    from_pandas,
    from_polars,
)
from oddsmith.data.table import Matrix, is_sparse
from oddsmith.data.text.formats import IN_MEMORY, Conventions
from oddsmith.errors import InputError, listed

FLOAT_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))

_N_FIRST_VALUES = 100

TableLike = Any  # a data frame, an Arrow table, a dense or sparse array, a list of rows or of texts, or dicts
Levels = Mapping[str, tuple[Any, ...]]  # for some columns, by name, their categories in rising order


@dataclass(frozen=True)
class Frame:
    """A user's table, not yet typed."""

    n_rows: int
    names: tuple[str, ...]
    named: bool  # False if the names are only x0, x1, ...
    column: Callable[[int], RawColumn]  # converts the column at a position
    matrix: Matrix = None  # the whole table, if it is an array of floats or a sparse array
    conventions: Conventions = IN_MEMORY
    row_number: Callable[[int], int] = int  # by which a message calls the row at a position

    def take(self, rows: Integers) -> "Frame":
        if self.matrix is not None:
            return as_frame(self.matrix[rows])
        return replace(
            self,
            n_rows=len(rows),
            column=lambda position: self.column(position).take(rows),
            row_number=lambda position: self.row_number(int(rows[position])),
        )

    def with_levels(self, levels: Levels) -> "Frame":
        """This table, with the named columns as ordered categoricals."""

        def read(position: int) -> RawColumn:
            raw = self.column(position)
            if isinstance(raw, Categories) and self.names[position] in levels:
                return replace(raw, source="ordered", levels=levels[self.names[position]])
            return raw

        return replace(self, column=read) if levels else self


def as_frame(X: TableLike) -> Frame:
    if isinstance(X, Frame):
        return X
    if is_sparse(X):
        return _from_sparse(X)
    if is_instance(X, "pandas", "DataFrame"):
        labels = X.columns.tolist()  # indexing them one by one is slow
        return _make_named(X, lambda position, name: from_pandas(X[labels[position]], name))
    if is_instance(X, "polars", "DataFrame"):
        return _make_named(X, lambda position, name: from_polars(X.to_series(position), name))
    if is_instance(X, "dask.dataframe", "DataFrame"):
        return as_frame(X.compute())
    if is_instance(X, "polars", "LazyFrame"):
        return as_frame(X.collect())
    if hasattr(X, "__arrow_c_stream__") and not hasattr(X, "dtype"):  # with a dtype, it is one column
        return _from_arrow(X)
    if isinstance(X, Mapping):
        return _from_dict(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _from_records(X)
    if _is_column_of_text(X):
        return _from_column(X)
    return _from_array(X)


def list_rows(X: TableLike, max_rows: int) -> tuple[list[Any], Sequence[Sequence[Any]]] | None:
    """The names and rows of a short dataframe, or of a short list of dicts with equal keys. Else None."""
    if type(X) is list and 0 < len(X) <= max_rows:
        if all(type(row) is dict and row.keys() == X[0].keys() for row in X):
            return list(X[0]), [[row[name] for name in X[0]] for row in X]
    elif is_instance(X, "pandas", "DataFrame") and 0 < len(X) <= max_rows:
        return X.columns.tolist(), X.to_numpy(object).tolist()
    elif is_instance(X, "polars", "DataFrame") and 0 < len(X) <= max_rows:
        return X.columns, X.rows()
    return None


def find_huge_columns(matrix: Matrix) -> Integers:
    """The columns of a `Frame.matrix` whose integers a float would round. Only a sparse one has any."""
    if matrix.dtype.kind not in "iu" or matrix.dtype.itemsize < 8:
        return np.empty(0, np.intp)
    return np.unique(matrix.indices[np.abs(matrix.data.astype(np.float64)) >= MAX_EXACT_INTEGER])


def _make_named(X: TableLike, read: Callable[[int, str], RawColumn]) -> Frame:
    names = _check_names(X.columns)
    return Frame(len(X), names, True, lambda position: read(position, names[position]))


def _check_names(keys: Iterable[object]) -> tuple[str, ...]:
    names = tuple(map(str, keys))
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"X has more than one column named {listed(repeated)}; rename or drop the others")
    return names


def _make_unnamed(shape: tuple[int, ...], read: Callable[[int], Array], matrix: Matrix) -> Frame:
    if len(shape) != 2:
        raise InputError(
            f"X must be a table of rows and columns; got shape {shape}. Reshape your data "
            "with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row"
        )
    names = _make_default_names(shape[1])
    return Frame(shape[0], names, False, lambda position: from_numpy(read(position), names[position]), matrix)


@lru_cache(maxsize=4)  # naming 20,000 columns takes longer than predicting a row
def _make_default_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(n_columns))


def _from_arrow(X: TableLike) -> Frame:
    import polars

    try:
        frame = as_frame(polars.DataFrame(X))
    except polars.exceptions.PolarsError as error:
        raise InputError(f"X must be a table whose columns each have a name of their own ({error})") from None
    if not is_instance(X, "pyarrow", "Table"):
        return frame
    return frame.with_levels(find_levels(X))


def find_levels(table: TableLike) -> Levels:
    """The ordered categoricals of a PyArrow table. Polars forgets their order."""
    return {
        field.name: tuple(table.column(field.name).combine_chunks().dictionary.to_pylist())
        for field in table.schema
        if getattr(field.type, "ordered", False)
    }


def _from_dict(X: Mapping[Any, Any]) -> Frame:
    """One row, or else a sequence for each column."""
    if not X or not all(np.iterable(value) and not isinstance(value, str | bytes) for value in X.values()):
        return _from_records([X])
    check_same_index(**{f"X[{name!r}]": values for name, values in X.items()})
    lengths = {len(values) for values in X.values()}
    if len(lengths) > 1:
        raise InputError(f"the columns of X have {listed(sorted(lengths))} values; give each one a row")
    return _from_lists(X, lengths.pop())


def _from_records(rows: Sequence[Mapping[Any, Any]]) -> Frame:
    """A key that only some rows have is missing in the others."""
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("X mixes dicts with other rows; give every row as a dict")
    keys = dict.fromkeys(key for row in rows for key in row)
    return _from_lists({key: [row.get(key) for row in rows] for key in keys}, len(rows))


def _from_lists(columns: Mapping[Any, Any], n_rows: int) -> Frame:
    names = _check_names(columns)
    lists = list(columns.values())

    def read(position: int) -> RawColumn:
        values = lists[position]
        if is_instance(values, "pandas", "Series"):
            return from_pandas(values, names[position])
        if not (isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind != "U"):
            values = np.fromiter(values, object, n_rows)  # keep each value's own type
        return from_numpy(fill_masked(values), names[position])

    return Frame(n_rows, names, True, read)


def _is_column_of_text(X: TableLike) -> bool:
    """A list of strings is one column. A list of numbers could as well be one row, and is refused."""
    if not (isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1):
        return False
    present = (value for value in X if np.iterable(value) or not is_missing(value))
    return len(X) > 0 and all(isinstance(value, str) for value in islice(present, _N_FIRST_VALUES))


def _from_column(X: TableLike) -> Frame:
    """A series keeps its name."""
    name = getattr(X, "name", None)
    is_named = isinstance(name, str) and bool(name)
    return replace(_from_lists({name if is_named else "x0": X}, len(X)), named=is_named)


def _from_array(X: TableLike) -> Frame:
    try:
        # NumPy's own strings would each take as much room as the longest.
        array = np.asarray(fill_masked(X), object if _has_rows_with_text(X) else None)
    except ValueError as error:
        raise InputError(f"X must have the same number of values in every row ({error})") from None
    if array.ndim == 0:
        raise InputError(f"X is a {type(X).__name__}; give a data frame, an array or a list of rows")
    if array.dtype.kind == "U" and isinstance(X, list | tuple):
        array = np.array(X, dtype=object)  # keep each value's own type
    matrix = array if array.dtype in FLOAT_DTYPES and array.flags.aligned else None
    return _make_unnamed(array.shape, lambda position: array[:, position], matrix)


def _has_rows_with_text(X: TableLike) -> bool:
    """Whether X is a list of equally long rows, of which one of the first holds a string."""
    if not (isinstance(X, list | tuple) and all(isinstance(row, list | tuple) for row in X)):
        return False
    types = set(map(type, chain.from_iterable(X[:_N_FIRST_VALUES])))
    return str in types and len(set(map(len, X))) == 1


def _from_sparse(X: Matrix) -> Frame:
    if X.dtype.kind == "c":
        raise InputError("Complex data not supported: split X into real and imaginary parts")
    matrix = sys.modules["scipy.sparse"].csr_array(X)
    if matrix.dtype not in FLOAT_DTYPES and not len(find_huge_columns(matrix)):
        matrix = matrix.astype(np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return _make_unnamed(matrix.shape, lambda position: matrix[:, [position]].toarray()[:, 0], matrix)
