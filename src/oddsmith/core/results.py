"""Results that display themselves: an estimate with its interval, and a small table."""

import html
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array
from oddsmith.errors import suggest

CONFIDENCE_LEVEL = 0.95  # of every interval
UPPER_QUANTILE = (1 + CONFIDENCE_LEVEL) / 2
Z_95 = 1.959963984540054  # the standard normal's `UPPER_QUANTILE`


@dataclass(frozen=True)
class Estimate:
    """An estimate with its interval.

    Parameters
    ----------
    value : float
        The estimate. ``float(estimate)`` gives it too.
    low, high : float
        The ends of the interval. It is a 95% interval unless the function that made it says otherwise.

    Examples
    --------
    >>> from oddsmith import metrics
    >>> ratio = metrics.observed_expected([1, 0, 0, 0] * 25, [0.5] * 100)
    >>> round(ratio.value, 2), ratio.low < 0.5 < ratio.high
    (0.5, True)
    """

    value: float
    low: float
    high: float

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        return f"{self.value:.4g} ({self.low:.4g} to {self.high:.4g})"


class ResultTable:
    """A small table of results that prints itself, in a terminal or a notebook.

    ``table["name"]`` is a column as a NumPy array, ``len(table)`` is the number of rows, and iterating
    gives each row as a dictionary.

    Parameters
    ----------
    columns : mapping of str to array-like of shape (n_rows,)
        The columns, by name. They must be equally long.
    note : str, default=""
        A sentence to print under the table.
    index : pandas.Index, optional
        The labels of the rows, for `to_pandas`. A table with a line for each row of a pandas input has
        that input's index.

    Examples
    --------
    >>> from oddsmith.core.results import ResultTable
    >>> table = ResultTable({"ward": ["east", "west"], "rate": [0.25, 0.5]})
    >>> table
    ward  rate
    east  0.25
    west   0.5
    >>> next(iter(table))
    {'ward': 'east', 'rate': 0.25}
    """

    max_rows_shown = 40

    def __init__(self, columns: Mapping[str, ArrayLike], note: str = "", index: Any = None) -> None:
        self.columns: dict[str, Array] = {name: np.asarray(values) for name, values in columns.items()}
        self.note = note
        self.index = index

    def __getitem__(self, name: str) -> Array:
        if name not in self.columns:
            raise KeyError(f"no column {name!r}; {suggest(name, self.columns)}")
        return self.columns[name]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for row in zip(*(values.tolist() for values in self.columns.values()), strict=True):
            yield dict(zip(self.columns, row, strict=True))

    def to_pandas(self) -> Any:
        """Convert the table to pandas, which must be installed.

        Returns
        -------
        pandas.DataFrame
            The same columns and any `index`, without the note.

        Examples
        --------
        >>> from oddsmith.core.results import ResultTable
        >>> ResultTable({"rate": [0.25, 0.5]}).to_pandas().shape
        (2, 1)
        """
        import pandas

        return pandas.DataFrame(self.columns, index=self.index)

    def to_polars(self) -> Any:
        """Convert the table to polars.

        Returns
        -------
        polars.DataFrame
            The same columns, without the note.

        Examples
        --------
        >>> from oddsmith.core.results import ResultTable
        >>> ResultTable({"rate": [0.25, 0.5]}).to_polars().shape
        (2, 1)
        """
        import polars

        return polars.DataFrame({name: values.tolist() for name, values in self.columns.items()})

    def __repr__(self) -> str:
        rows = self._format_rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        return "\n".join(lines + self._footnotes())

    def _repr_html_(self) -> str:
        rows = ""
        for index, row in enumerate(self._format_rows()):
            tag = "th" if index == 0 else "td"
            rows += "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in row) + "</tr>"
        return f"<table>{rows}</table>" + "".join(f"<p>{html.escape(note)}</p>" for note in self._footnotes())

    def _format_rows(self) -> list[list[str]]:
        """The header and the first rows, as text."""
        rows = [list(self.columns)]
        for row in zip(
            *(values[: self.max_rows_shown].tolist() for values in self.columns.values()), strict=True
        ):
            rows.append([f"{value:.4g}" if isinstance(value, float) else str(value) for value in row])
        return rows

    def _footnotes(self) -> list[str]:
        length = f"... {len(self):,} rows in all" if len(self) > self.max_rows_shown else ""
        return [note for note in (length, self.note) if note]


def to_plain(result: Any) -> Any:
    """Convert any result to the types of strict JSON. A number that is not finite becomes None."""
    if is_dataclass(result):
        return {field.name: to_plain(getattr(result, field.name)) for field in fields(result)}
    if isinstance(result, np.ndarray | np.generic):
        return to_plain(result.tolist())
    if isinstance(result, Mapping):
        return {str(key): to_plain(value) for key, value in result.items()}
    if isinstance(result, list | tuple | ResultTable):
        return [to_plain(item) for item in result]
    if isinstance(result, float):
        return result if math.isfinite(result) else None
    return result if isinstance(result, int | str | None) else str(result)


def table_from_rows(rows: Iterable[dict[str, Any]], note: str = "") -> ResultTable:
    """Build a table from its rows. An `Estimate` takes three columns: `name`, `name_low` and `name_high`."""
    columns: dict[str, list[Any]] = {}
    for row in rows:
        for name, value in row.items():
            parts = {name: value}
            if isinstance(value, Estimate):
                parts = {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
            for column, part in parts.items():
                columns.setdefault(column, []).append(part)
    return ResultTable(columns, note)
