"""Choose ratios, products, sums and differences of numbers, and numbers relative to their category."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Floats, Integers, UInt8s
from oddsmith.data.schema import CATEGORY, NUMBER, Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.derived import Derivation, read_columns
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.training.candidates import Candidates, propose_arithmetic, propose_relatives
from oddsmith.training.constraints import Constraints
from oddsmith.training.dataset import LabelledRows
from oddsmith.training.screen import Coded, Screen

_MAX_MODELLED_COLUMNS = 32
_N_LEADING_NUMBERS = 8
_N_LEADING_CATEGORIES = 6
_N_INTERACTING_PAIRS = 8
_MAX_PAIRED_NUMBERS = 128  # among which those pairs are sought
_CANDIDATES_PER_PAIR = 7
_CANDIDATES_PER_BATCH = 32
_MIN_DISTINCT_CODES = 6  # a column with fewer is hardly an amount
_RESIDUAL_STEPS = 1024


class _Ranking(NamedTuple):
    """What an additive model shows of the columns. The most useful come first."""

    columns: Coded
    places: dict[int, int]  # in `columns`, by position in the table
    modelled: Coded
    amounts: Integers  # the positions of the numbers that may be combined
    amount_codes: UInt8s
    categories: Integers


def choose_combinations(
    schema: Schema,
    sample: Table,
    labelled: LabelledRows,
    constraints: Constraints,
    max_selected: int,
    pool: ThreadPool,
) -> list[Derivation]:
    """`sample` stands for all the training rows. `labelled` are those for the screen.

    What adds to an additive model of the columns is for every member. What only reaches the same fit in fewer
    steps, as a sum does, is for the members that use pairs: it gives their trees a diagonal to split along.
    """
    if not np.ptp(labelled.metadata.labels):  # all other classes are among the user's validation rows
        return []
    screen = Screen(labelled.metadata)
    pool = pool.for_arrays(labelled.metadata.n_rows)
    ranking = _rank_columns(screen, schema, labelled.table, constraints)
    if not len(ranking.amounts):
        return []
    leading = ranking.amounts[:_N_LEADING_NUMBERS].tolist()
    interacting = ranking.amounts[_find_interacting_pairs(ranking.amount_codes, screen.residuals)]
    pairs = sorted({*combinations(leading, 2), *map(tuple, interacting.tolist())})
    relatives = product(leading, ranking.categories[:_N_LEADING_CATEGORIES].tolist())
    candidates = [
        *propose_arithmetic(labelled.table, constraints.keep_allowed_pairs(pairs)),
        *propose_relatives(schema, sample, constraints.keep_allowed_pairs(list(relatives))),
    ]
    if not any(len(each.pairs) for each in candidates):
        return []
    coded = Coded.join(
        pool.map(lambda each: screen.code_numbers(each.compute(labelled.table)), _split_sets(candidates))
    )
    n_amounts = len(ranking.amounts)
    n_passed_over = _CANDIDATES_PER_PAIR * (n_amounts * (n_amounts - 1) // 2 - len(pairs))

    sources = [pair for each in candidates for pair in each.sources]

    def get_sources(candidate: int) -> Coded:
        return ranking.columns.take([ranking.places[position] for position in sources[candidate]])

    def select(start: Screen) -> list[int]:
        return start.select(ranking.modelled, coded, max_selected, n_passed_over, get_sources)

    additions, shortcuts = pool.map(select, [screen, Screen(labelled.metadata)])
    return [
        *_take_selected(candidates, set(additions), for_all_members=True),
        *_take_selected(candidates, set(shortcuts) - set(additions), for_all_members=False),
    ]


def _rank_columns(screen: Screen, schema: Schema, table: Table, constraints: Constraints) -> _Ranking:
    """Fit the screen's model on the columns that matter most alone."""
    used = [k for k, column in enumerate(schema.columns) if not column.dropped]
    numbers = np.array([k for k in used if schema.columns[k].kind == NUMBER], np.intp)
    categories = np.array([k for k in used if schema.columns[k].kind == CATEGORY], np.intp)
    coded_numbers = screen.code_numbers(read_columns(table, numbers))
    coded = Coded.join([coded_numbers, screen.code_categories(list(map(table.column, categories.tolist())))])

    alone = screen.measure(coded)
    modelled = np.argsort(-alone, kind="stable")[:_MAX_MODELLED_COLUMNS]
    gains = np.zeros(len(alone))
    gains[modelled] = screen.fit(coded.take(modelled))
    order = np.lexsort((-alone, -gains))

    n_codes = np.array([np.count_nonzero(np.bincount(codes)) for codes in coded_numbers.codes])
    is_amount = (n_codes >= _MIN_DISTINCT_CODES) & (constraints.directions[numbers] == 0)
    amounts = order[np.isin(order, np.flatnonzero(is_amount))][:_MAX_PAIRED_NUMBERS]
    ranked_categories = categories[order[order >= len(numbers)] - len(numbers)]
    places = {position: place for place, position in enumerate([*numbers.tolist(), *categories.tolist()])}
    return _Ranking(
        coded, places, coded.take(modelled), numbers[amounts], coded.codes[amounts], ranked_categories
    )


def _find_interacting_pairs(codes: UInt8s, residuals: Floats) -> Integers:
    """The pairs of features whose product goes most with the residuals. Neither need matter alone."""
    # Whole numbers multiply exactly, on any number of threads.
    centred = np.where(codes, codes - codes.mean(axis=1, keepdims=True).round(), 0)
    rounded = np.round(residuals * (_RESIDUAL_STEPS / np.abs(residuals).max()))
    spreads = (centred**2).sum(axis=1)
    first, second = np.triu_indices(len(codes), 1)
    squares = sum(((centred * each) @ centred.T)[first, second] ** 2 for each in rounded)
    strongest = np.argsort(-squares / (spreads[first] * spreads[second]), kind="stable")
    return np.column_stack([first, second])[strongest[:_N_INTERACTING_PAIRS]]


def _split_sets(candidates: list[Candidates]) -> Iterator[Candidates]:
    """The same features, a few at a time, so that their values take little memory."""
    for each in candidates:
        for start in range(0, len(each.pairs), _CANDIDATES_PER_BATCH):
            yield each.take(np.arange(start, min(start + _CANDIDATES_PER_BATCH, len(each.pairs))))


def _take_selected(
    candidates: list[Candidates], selected: set[int], for_all_members: bool
) -> list[Derivation]:
    """`selected` numbers the features across all the sets."""
    ends = np.cumsum([len(each.pairs) for each in candidates])
    by_set = np.split(np.isin(np.arange(ends[-1]), list(selected)), ends[:-1])
    return [
        Derivation(each.take(np.flatnonzero(is_selected)), for_all_members)
        for each, is_selected in zip(candidates, by_set, strict=True)
    ]
