"""Rows divided by one column or several."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from oddsmith.errors import InputError
from oddsmith.inputs import Array, as_vector, factorize

_MOST_LEVELS_OF_A_NUMBER = 50


class Subgroups(NamedTuple):
    """`keys[codes[row]]` holds that row's value in each of the `columns`. Every subgroup has rows."""

    columns: tuple[str, ...]
    keys: list[tuple[Any, ...]]
    codes: Array

    @property
    def names(self) -> list[str]:
        return [joined(key) for key in self.keys]

    def merged(self, kept: tuple[int, ...]) -> "Subgroups":
        """The coarser subgroups of some of the columns. Its codes are for these subgroups, not for rows."""
        keys = [tuple(key[column] for column in kept) for key in self.keys]
        position = {key: code for code, key in enumerate(sorted(set(keys)))}
        codes = np.array([position[key] for key in keys])
        return Subgroups(tuple(self.columns[column] for column in kept), list(position), codes)


def joined(parts: Iterable[Any]) -> str:
    return " & ".join(map(str, parts)) or "all"


def as_subgroups(by: Any, rows: int, kept: Array | slice = slice(None)) -> Subgroups:
    """The intersections of a vector, a mapping of vectors, a data frame or a two-dimensional array."""
    columns = _columns_of(by)
    if not columns:
        raise InputError("by has no columns; give each row's subgroup")
    keys: list[tuple[Any, ...]] = []
    for name, column in columns.items():
        label = "by" if name == "by" else f"by[{name!r}]"
        values, own = factorize(as_vector(column, label, rows)[kept], label)
        if values.dtype.kind == "f" and len(values) > _MOST_LEVELS_OF_A_NUMBER:
            raise InputError(f"{label} holds {len(values):,} different numbers; cut it into bands")
        if not keys:
            keys, codes = [(value,) for value in values.tolist()], own
        else:
            pairs, codes = factorize(codes * len(values) + own, label)
            last = values[pairs % len(values)].tolist()
            keys = [(*keys[first], value) for first, value in zip(pairs // len(values), last, strict=True)]
    return Subgroups(tuple(map(str, columns)), keys, codes)


def _columns_of(by: Any) -> Mapping[Any, Any]:
    if isinstance(by, Mapping):
        return by
    if hasattr(by, "columns"):
        return {name: by[name] for name in getattr(by, "column_names", by.columns)}  # Arrow's are the data
    if isinstance(by, np.ndarray) and by.ndim == 2:
        return {f"by{number}": column for number, column in enumerate(by.T)}
    return {getattr(by, "name", None) or "by": by}
