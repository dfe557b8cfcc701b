"""Scoring an additive model in compiled code, which reads all of its tables from three flat arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numba import types

from oddsmith.core.arrays import Array, Floats, Int64s, Integers
from oddsmith.data.codes import spell_codes
from oddsmith.engine.bins.numbers import any_layout
from oddsmith.engine.jit.decorators import helper, inline, kernel_for, readable
from oddsmith.engine.jit.intrinsics import count_ones, peek, poke
from oddsmith.engine.jit.memory import round_up
from oddsmith.engine.jit.simd import bits, load, load_column
from oddsmith.model.components.steps import CategoryAxis, Term

_GROUP = 16  # cuts, or rows, in one comparison
_BLOCK = 128  # rows that go through all the terms together, so that they stay in the cache


class _PackedAxis(NamedTuple):
    """One line of `PackedTerms.axes`."""

    position: int
    n_steps: int
    first_cut: int  # in `numbers`. After the cuts come the special values: as they are, and then as float32
    n_cuts: int  # padded to whole groups; 0 for categories
    n_special: int
    first_step: int  # in `steps`
    first_value: int  # of the term, in `numbers`; −1 for a pair's first axis


class PackedTerms(NamedTuple):
    axes: Int64s  # a line for each axis of each term
    numbers: Floats  # the base score, and then each term's cuts, special values and values
    # For each axis, the step of a missing value and then that of each special value or category. One that
    # training never met is stored as ~step.
    steps: Int64s

    @classmethod
    def from_terms(cls, base_score: Floats, terms: Sequence[Term]) -> Self:
        lines = []
        numbers = base_score.tolist()
        steps: list[int] = []
        for term in terms:
            for side, axis in enumerate(term.axes):
                line = _PackedAxis(axis.position, axis.n_steps, len(numbers), 0, 0, len(steps), -1)
                if isinstance(axis, CategoryAxis):
                    listed = np.roll(axis.steps_by_index, 1)
                else:
                    listed = np.roll(np.arange(axis.n_ranges, axis.n_steps), 1)
                    n_cuts = round_up(max(1, len(axis.cuts)), _GROUP)
                    line = line._replace(n_cuts=n_cuts, n_special=len(axis.special_values))
                    numbers += axis.cuts.tolist() + [np.inf] * (n_cuts - len(axis.cuts))
                    numbers += spell_codes(axis.special_values).ravel().tolist()
                lines.append(line)
                steps += np.where(term.find_unseen_steps(side)[listed], ~listed, listed).tolist()
            lines[-1] = lines[-1]._replace(first_value=len(numbers))
            numbers += term.values.ravel().tolist()
        axes = np.array(lines, np.int64).reshape(-1, len(_PackedAxis._fields))
        return cls(axes, np.array(numbers), np.array(steps, np.int64))

    def for_columns(self, positions: Integers) -> Self:
        """Copy the tables for a matrix that has these columns of the schema, in this order."""
        order = np.argsort(positions)
        axes = self.axes.copy()
        axes[:, 0] = order[np.searchsorted(positions, axes[:, 0], sorter=order)]
        return self._replace(axes=axes)

    def score(self, X: Array, n_outputs: int, code_limits: Floats) -> tuple[Floats, bool, bool]:
        """Give (n_outputs, n_rows) scores, whether any value is unseen, and whether any may be a code.

        `code_limits` are those of the matrix's first columns.
        """
        scores = np.repeat(self.numbers[:n_outputs, None], len(X), axis=1)
        return scores, self.bind(X, scores)(), _reaches_limits(X, code_limits)

    def bind(self, X: Array, scores: Floats) -> Callable[[], bool]:
        """Make a call that adds the terms to the scores, and tells whether any value is unseen."""
        return partial(_add_terms, X, scores, np.zeros(_BLOCK, np.int64), *self)


@helper
def _read_axis(axes: Int64s, k: int) -> _PackedAxis:
    return _PackedAxis(axes[k, 0], axes[k, 1], axes[k, 2], axes[k, 3], axes[k, 4], axes[k, 5], axes[k, 6])


@helper
def _find_step(X: Array, row: int, axis: _PackedAxis, numbers: Floats, steps: Int64s) -> int:
    """As `Axis.find_steps`, but with ~step for one that training never met."""
    value = np.float64(X[np.uint64(row), np.uint64(axis.position)])
    if not axis.n_cuts:
        return peek(steps, axis.first_step + 1 + int(value))
    first_special = axis.first_cut + axis.n_cuts
    step = count_ones(bits(load(numbers, axis.first_cut, _GROUP) < value))
    for start in range(axis.first_cut + _GROUP, first_special, _GROUP):
        step += count_ones(bits(load(numbers, start, _GROUP) < value))
    for k in range(2 * axis.n_special - 1, -1, -1):  # the exact spellings come last, and so win
        if value == peek(numbers, first_special + k):
            step = peek(steps, axis.first_step + 1 + k - axis.n_special * (k >= axis.n_special))
    return step if value == value else peek(steps, axis.first_step)


@inline
def _add_steps(
    X: Array, first_row: int, size: int, cells: Int64s, axis: _PackedAxis, numbers: Floats, steps: Int64s
) -> int:
    """Append each row's step to its cell. The result is negative if any is unseen."""
    signs = 0
    for k in range(size):
        step = _find_step(X, first_row + k, axis, numbers, steps)
        signs |= step
        poke(cells, k, peek(cells, k) * axis.n_steps + max(step, ~step))
    return signs


def _list_signatures(*others: types.Type) -> list[tuple[types.Type, ...]]:
    return [(any_layout(dtype), *others) for dtype in (types.float32, types.float64)]


_PACKED = readable(types.int64, 2), readable(types.float64), readable(types.int64)


@kernel_for(*_list_signatures(types.float64[:, ::1], types.int64[::1], *_PACKED))
def _add_terms(X: Array, scores: Floats, cells: Int64s, axes: Int64s, numbers: Floats, steps: Int64s) -> bool:
    """Add to the scores, and return whether any value is unseen. `cells` is a block of zeros."""
    n_outputs, n_rows = scores.shape
    signs = 0
    for first_row in range(0, n_rows, _BLOCK):
        size = min(_BLOCK, n_rows - first_row)
        for line in range(len(axes)):
            axis = _read_axis(axes, line)
            if axis.n_cuts == _GROUP and not axis.n_special:
                # The usual case is compiled apart, with constants that remove its inner loops.
                usual = _PackedAxis(
                    axis.position, axis.n_steps, axis.first_cut, _GROUP, 0, axis.first_step, 0
                )
                signs |= _add_steps(X, first_row, size, cells, usual, numbers, steps)
            else:
                signs |= _add_steps(X, first_row, size, cells, axis, numbers, steps)
            if axis.first_value < 0:
                continue
            for output in range(n_outputs):
                start = output * n_rows + first_row
                for k in range(size):
                    value = peek(numbers, axis.first_value + peek(cells, k) * n_outputs + output)
                    poke(scores, start + k, peek(scores, start + k) + value)
            for k in range(size):
                poke(cells, k, 0)
    return signs < 0


@kernel_for(*_list_signatures(readable(types.float64, 2)))
def _reaches_limits(X: Array, limits: Floats) -> bool:
    is_reached = False
    for first_row in range(0, len(X), _GROUP):
        for column in range(len(limits)):
            low = np.float32(limits[column, 0])
            high = np.float32(limits[column, 1])
            if first_row + _GROUP <= len(X):
                values = load_column(X, first_row, column, _GROUP)
                is_reached |= bits((values <= low) | (values >= high)) != 0
            else:
                for row in range(first_row, len(X)):
                    value = np.float32(X[row, column])
                    is_reached |= bool(value <= low or value >= high)
    return is_reached
