"""The smallest change to one column that flips a row's decision, found by predicting the changed rows.

Trees tell numbers apart only at their cuts, so one value from just across each cut is a full search.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oddsmith.inputs import Array, Floats
from oddsmith.model.cells import as_given
from oddsmith.table.schema import CATEGORY, DATE, Table
from oddsmith.trees.forest import FEATURE, LOW, SPAN

if TYPE_CHECKING:
    from oddsmith.model.model import Model

_CELLS_AT_ONCE = 1 << 21
_RINGS = (-1, 0.1, 0.4, 1, np.inf)  # near changes are tried first, and rule out the farther ones
_DAY = 86_400e9


class Flips(NamedTuple):
    """For each row. Where no single change will do, the size is infinite and the column is None."""

    size: Floats
    score: Floats
    column: Array
    value: Array
    flips_at: Array


def find_flips(
    model: "Model",
    table: Table,
    positions: list[int],
    scores: Floats,
    rescore: Callable[[Table, Array], Floats],
    decide: Callable[[Floats], Array],
    constant: Array,
) -> list[Flips]:
    """`decide` makes several decisions of each score, (rules, rows); the `constant` rules never flip."""
    before = decide(scores)
    sizes, blank = np.full(before.shape, np.inf), np.full(table.rows, None)
    found = [Flips(size, scores.copy(), blank.copy(), blank.copy(), blank.copy()) for size in sizes]
    for (near, far), moves in product(pairwise(_RINGS), _moves(model, table, positions)):
        column, reach = model.schema.columns[moves.position], sizes[~constant].max(axis=0, initial=0)
        for rows, values, size in moves.between(near, far, reach, len(model.schema.columns)):
            moved = rescore(_changed(table, rows, moves.position, values), rows)
            order = np.lexsort((np.abs(moved - scores[rows]), size))
            for flips, flipped in zip(found, decide(moved) != before[:, rows], strict=True):
                better = order[(flipped & (size < flips.size[rows]))[order]]
                who, first = np.unique(rows[better], return_index=True)
                best = better[first]
                flips.size[who], flips.score[who], flips.column[who] = size[best], moved[best], column.name
                flips.value[who] = [as_given(column, value) for value in moves.own[who]]
                flips.flips_at[who] = [as_given(column, value) for value in values[best]]
    return found


@dataclass(frozen=True)
class _Moves:
    """Where a column can go: to `above[k]` from below it, and otherwise to `below[k]`."""

    position: int
    own: Array
    below: Array
    above: Array
    spread: float | None  # None where the column just switches: categories, or two numbers

    def between(
        self, near: float, far: float, reach: Floats, width: int
    ) -> Iterator[tuple[Array, Array, Floats]]:
        """Batches of rows, new values and sizes: over `near`, up to `far`, and within each row's `reach`."""
        open_rows = np.flatnonzero(reach > near)
        step = max(1, _CELLS_AT_ONCE // (width * len(self.below)))
        for start in range(0, len(open_rows), step):
            rows = open_rows[start : start + step]
            own = self.own[rows, None]
            values = np.where(own < self.above, self.above, self.below)
            distance = np.abs(values - own)  # NaN for a missing number, which is near to nothing
            sizes = distance / self.spread if self.spread else np.where(distance > 0, 1.0, np.nan)
            row, which = np.nonzero((near < sizes) & (sizes <= far) & (sizes < reach[rows, None]))
            if len(row):
                yield rows[row], values[row, which], sizes[row, which]


def _moves(model: "Model", table: Table, positions: list[int]) -> Iterator[_Moves]:
    binning, splits = model.ensemble.binning, model.ensemble.forest.splits
    read = {k for feature in np.unique(splits[:, FEATURE]).tolist() for k in binning.sources[feature]}
    for position in (position for position in positions if position in read):
        column, own = model.schema.columns[position], table.column(position)
        if column.kind == CATEGORY:
            ids = np.arange(len(column.categories), dtype=np.int32)
            yield _Moves(position, own, ids, ids, None)
            continue
        feature = int(np.searchsorted(binning.numbers.columns, position))
        edges, on_it = binning.numbers.edges_of(feature), splits[splits[:, FEATURE] == feature]
        cuts = np.intersect1d(
            [on_it[:, LOW] - 2, on_it[:, LOW] + on_it[:, SPAN] - 1], np.isfinite(edges).nonzero()
        )
        if len(cuts):
            unit = _DAY if column.kind == DATE else 1.0
            whole = column.origin or not (own[np.isfinite(own)] % unit).any()
            below, above = _across(
                edges, cuts, unit if whole and not (edges[cuts] % (unit / 2)).any() else None
            )
            spread = float(np.diff(np.percentile(edges[np.isfinite(edges)], [25, 75]))[0])
            yield _Moves(position, own.astype(np.float64), below, above, spread or None)


def _across(edges: Floats, cuts: Array, unit: float | None) -> tuple[Floats, Floats]:
    """The nearest values on each side of the cuts: in whole units if that suits, or else as float32 holds
    them, so that they stay on their side in whatever table they are put."""
    edge, padded = edges[cuts], np.concatenate([[-np.inf], edges, [np.inf]])
    if unit:
        below = np.floor(edge / unit) * unit
        above = below + unit
    else:
        with np.errstate(over="ignore"):
            nearest = edge.astype(np.float32)
        below = np.where(nearest <= edge, nearest, np.nextafter(nearest, np.float32(-np.inf)))
        above = np.nextafter(below, np.float32(np.inf))
    fits = (padded[cuts] < below) & (above <= padded[cuts + 2]) & np.isfinite(above)
    return np.where(fits, below, edge), np.where(fits, above, np.nextafter(edge, np.inf))


def _changed(table: Table, rows: Array, position: int, values: Array) -> Table:
    """Copies of some rows, with new values in one column."""
    copies = table.take(rows)
    if copies.matrix is None:
        return Table(
            len(rows), None, [values if k == position else own for k, own in enumerate(copies.arrays)]
        )
    matrix = copies.matrix.astype(np.float64, copy=False)
    if not copies.sparse:
        matrix[:, position] = values
        return Table(len(rows), matrix)
    matrix.data[matrix.indices == position] = 0
    added = type(matrix)((values, np.full(len(rows), position), np.arange(len(rows) + 1)), matrix.shape)
    return Table(len(rows), matrix + added)
