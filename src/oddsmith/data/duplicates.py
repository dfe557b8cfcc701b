"""Copied rows, as oversampling or a careless join leaves them, which must stay in one fold.

Rows also repeat by chance, where columns have few values. Those must be split as usual, or nothing could be
learnt from them.
"""

from collections.abc import Callable, Iterable, Set
from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np

from oddsmith.core.arrays import Array, Int64s, Integers, UInt64s
from oddsmith.core.inputs import check_choice
from oddsmith.core.rows import chunk_slices
from oddsmith.data.equal_rows import MAX_JUDGED_ROWS, MIN_NOTABLE_FACTOR, EqualRows, is_drawn
from oddsmith.data.schema import Schema
from oddsmith.data.screening import Findings, screen_table
from oddsmith.data.sorted_columns import as_numbers
from oddsmith.data.table import Matrix, Table

Duplicates = Literal["auto", "grouped", "independent"]

_MIN_REPEATED_FRACTION = 0.01  # of the smallest class; fewer repeats do no harm
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio
_TAKEN_FOR_COPIES = (
    "Those that chance does not explain were taken for copies, and kept in the same fold; "
    'if they are separate cases that will recur, use duplicates="independent"'
)
_TAKEN_FOR_CASES = 'They were taken for separate cases; if they are copies, use duplicates="grouped"'


class DuplicateDecision(NamedTuple):
    """What is to be done with equal rows."""

    # Equal rows are grouped, except those with these hashes. With None, no rows are grouped.
    chance_repeats: UInt64s | None = None
    note: str | None = None  # what was assumed
    is_doubtful: bool = False  # whether the assumption matters enough for a warning
    copy_factor: float = 1.0  # the rows for each original, in the commonest class or else in the others


class SearchPlan(NamedTuple):
    """How the rows that belong together are to be found."""

    duplicates: Duplicates
    positions: list[int]  # of the columns to compare
    settled: DuplicateDecision | None = None  # if the one column is a person's id, there is nothing to judge


class Copies(NamedTuple):
    groups: Integers | None = None  # codes from 0, equal for the copies of a row
    note: str | None = None  # the rest are as in `DuplicateDecision`
    is_doubtful: bool = False
    copy_factor: float = 1.0


def check_duplicates(duplicates: object) -> None:
    check_choice("duplicates", duplicates, get_args(Duplicates))


def plan_search(schema: Schema, findings: Findings, duplicates: Duplicates) -> SearchPlan:
    """Rows belong together if they are one person's or, in a table without such ids, if they are copies."""
    if findings.person_id is None:
        return SearchPlan(duplicates, choose_compared_columns(schema, findings.row_specific))
    column = schema.columns[findings.person_id]
    nobody = np.array([-1, len(column.categories)] if column.is_categorical else [np.nan])  # missing, or rare
    note = f"the rows of each {column.name!r} were kept in the same fold"
    return SearchPlan(
        duplicates, [findings.person_id], DuplicateDecision(hash_rows([nobody], len(nobody)), note)
    )


def group_copies(
    schema: Schema,
    table: Table,
    labels: Integers,
    duplicates: Duplicates = "auto",
    given: Set[str] = frozenset(),
) -> Copies:
    """Find the rows that belong together in a table that has not been screened."""
    check_duplicates(duplicates)
    if duplicates == "independent":
        return Copies()
    return find_copies(
        plan_search(schema, screen_table(schema, table, labels, given), duplicates), table, labels
    )


def find_copies(plan: SearchPlan, table: Table, labels: Integers) -> Copies:
    """Find the copies in a table that is in memory."""
    hashes = hash_table(plan.positions, table)
    rows = draw_judged_rows(table.n_rows, hashes)
    decision = judge_repeats(plan, partial(table.take, rows), labels[rows], hashes[rows], table.n_rows)
    groups = (
        None
        if decision.chance_repeats is None
        else encode_keys(make_group_keys(decision.chance_repeats, hashes))
    )
    return Copies(groups, decision.note, decision.is_doubtful, decision.copy_factor)


def choose_compared_columns(schema: Schema, row_specific: list[int]) -> list[int]:
    used = [position for position, column in enumerate(schema.columns) if not column.dropped]
    return sorted(set(used) - set(row_specific)) or used


def hash_table(positions: list[int], table: Table) -> UInt64s:
    if table.matrix is None or table.sparse:
        return hash_rows(_read_columns(positions, table), table.n_rows)
    hashes = np.empty(table.n_rows, np.uint64)
    for rows in chunk_slices(table.n_rows, 4):  # a whole column of a matrix would be read from memory anew
        part = table.take(rows)
        hashes[rows] = hash_rows(_read_columns(positions, part), part.n_rows)
    return hashes


def draw_judged_rows(n_table_rows: int, hashes: UInt64s, first_row: int = 0) -> Integers:
    """Draw some rows by their hashes, so that equal rows are drawn together, and some by their numbers.

    The first kind shows the sizes of the sets, and the second is sure to meet every very common row.
    """
    numbers = first_row + np.arange(len(hashes))
    if n_table_rows <= MAX_JUDGED_ROWS:
        return numbers
    max_rows = 2 * MAX_JUDGED_ROWS * len(hashes) // n_table_rows + 16  # one set may have any number of rows
    is_judged = is_drawn(n_table_rows, numbers.astype(np.uint64))
    is_judged[np.flatnonzero(is_drawn(n_table_rows, hashes))[:max_rows]] = True
    return numbers[is_judged]


def judge_repeats(
    plan: SearchPlan, fetch: Callable[[], Table], labels: Integers, hashes: UInt64s, n_table_rows: int
) -> DuplicateDecision:
    """Decide from the rows of `draw_judged_rows` whether equal rows are copies. `fetch` gets those rows."""
    duplicates, positions, settled = plan
    if settled or not positions:
        return settled or DuplicateDecision()
    if duplicates == "grouped":
        return DuplicateDecision(np.zeros(0, np.uint64), "equal rows were kept in the same fold, as asked")
    is_whole = is_drawn(n_table_rows, hashes)
    ordered = np.sort(hashes[is_whole])
    n_repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
    class_counts = np.bincount(labels[is_whole])
    if not n_repeats or n_repeats <= _MIN_REPEATED_FRACTION * class_counts[class_counts > 0].min():
        return DuplicateDecision()

    sets = EqualRows(_read_columns(positions, fetch()), labels, hashes, n_table_rows)
    is_grouped = sets.find_unlikely() | sets.find_oversampled() | sets.find_multiplied()
    is_grouped = sets.spare_small_classes(is_grouped)
    repeats = f"{n_repeats / len(ordered):.1%} of the rows repeat another row, apart from any ids"
    if (is_grouped & sets.is_repeated).any():
        note = f"{repeats}. {_TAKEN_FOR_COPIES}"
        copy_factor = sets.compute_copy_factor(is_grouped)
        is_notable = copy_factor >= MIN_NOTABLE_FACTOR
        return DuplicateDecision(
            sets.hashes[~is_grouped], note, is_notable, copy_factor if is_notable else 1.0
        )
    return DuplicateDecision(None, f"{repeats}. {_TAKEN_FOR_CASES}", sets.could_hide_copies())


def make_group_keys(chance_repeats: UInt64s, hashes: UInt64s, first_row: int = 0) -> UInt64s:
    """Keys that are equal for copies. Each row among the `chance_repeats` has its own."""
    numbers = np.arange(first_row, first_row + len(hashes), dtype=np.uint64)
    return np.where(np.isin(hashes, chance_repeats), numbers, hashes)


def encode_keys(keys: UInt64s) -> Integers:
    """Codes from 0, in order of first appearance."""
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def _read_columns(positions: list[int], table: Table) -> Iterable[Array]:
    if table.sparse:
        return _project_sparse(table.matrix[:, positions])
    return (as_numbers(table.cells(position)) for position in positions)


def _project_sparse(matrix: Matrix) -> Int64s:
    """Two random projections, as columns of integers, that tell rows apart as well as all the columns do."""
    return (matrix @ np.random.default_rng(0).random((matrix.shape[1], 2))).view(np.int64).T


def hash_rows(columns: Iterable[Array], n_rows: int) -> UInt64s:
    hashes = np.zeros(n_rows, dtype=np.uint64)
    for column in columns:
        hashes ^= column.astype(np.float64, copy=False).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= _HASH_MULTIPLIER
    return hashes
