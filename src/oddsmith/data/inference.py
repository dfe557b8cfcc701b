"""Type a training table's columns from their summaries, alike for a whole table and for partitions."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Final

import numpy as np

from oddsmith.core.arrays import Array, Integers
from oddsmith.core.progress import checkpoint
from oddsmith.data import summaries
from oddsmith.data.column_options import NO_REQUEST, ColumnRequest
from oddsmith.data.columns import RawColumn
from oddsmith.data.frame import Frame
from oddsmith.data.summaries import CellCounts, ColumnSummary, ValueCounts
from oddsmith.data.text import free_text, words
from oddsmith.data.text.categories import CategoryNames, name_categories
from oddsmith.data.text.formats import (
    CATEGORY,
    DATE,
    NUMBER,
    TEXT,
    AmbiguityError,
    Clock,
    ColumnFormat,
    Conventions,
    Kind,
)
from oddsmith.data.text.guessing import Guess, TextSample
from oddsmith.data.text.reading import ColumnReader
from oddsmith.data.typed_column import Column
from oddsmith.errors import InputError, listed, warn

TEXT_IDENTIFIER: Final = "an identifier in text"

_IDENTIFIER_FRACTION = 0.95  # with more categories than this for each row, nearly every row has its own
_MIN_IDENTIFIERS = 20
_MAX_VALUE_LENGTH = 200  # a longer cell is no number or date, and parsing it would only take time
_POOLED = f"holds ids, so its values in fewer than {free_text.MIN_PEOPLE} rows count as one"


def type_columns(
    frame: Frame, positions: Sequence[int], requests: Mapping[int, ColumnRequest]
) -> Iterator[tuple[Column, Array]]:
    """Type some columns of a table in memory, and read them."""
    asked = [requests.get(position, NO_REQUEST) for position in positions]
    found = []
    for position, request in zip(positions, asked, strict=True):
        checkpoint()
        found.append(summaries.summarise_column(frame, position, request))
    guessed = guess_columns([summary for summary, _ in found], asked, frame.conventions)
    for column, request in zip(guessed, asked, strict=True):
        checkpoint()
        summary, raw = found.pop(0)  # so that its memory is freed once it is read
        if raw is None:
            column = column.drop(str(summary.dropped), in_matrix=not frame.named)
        elif column.is_categorical:
            cells = summary.get_all_cells() or CellCounts.from_column(raw)
            column = name_column(column, summary, cells, request, frame.n_rows)
        elif column.is_parsed and summary.cells:
            column, raw = _convert_text(column, raw, frame)
        if raw is None or column.dropped:
            yield column, column.make_blank(frame.n_rows)
            continue
        if summaries.needs_origin(raw):
            column = centre_column(column, partial(summaries.count_values, raw))
        yield column, column.read(raw)


def guess_columns(
    found: Sequence[ColumnSummary], requests: Sequence[ColumnRequest], conventions: Conventions
) -> list[Column]:
    """Each column's kind and format. One whose dates show no order of day and month follows the others."""
    columns = {}
    for position, summary in enumerate(found):
        with suppress(AmbiguityError):
            columns[position] = guess_column(summary, requests[position], conventions)
    orders = {column.format.dates for column in columns.values()} - {None}
    conventions = replace(conventions, usual_dates=orders.pop() if len(orders) == 1 else None)
    for position, summary in enumerate(found):
        if position not in columns:
            columns[position] = _guess_again(summary, requests[position], conventions)
    return [columns[position] for position in range(len(found))]


def guess_column(summary: ColumnSummary, request: ColumnRequest, conventions: Conventions) -> Column:
    """A column that still lacks its categories or its origin. Raises `AmbiguityError` if it is in doubt."""
    name = summary.name
    if summary.dropped:
        return Column(name, dropped=summary.dropped)
    # People use a polars Enum for any fixed set of names, so its order counts only under a constraint.
    has_order = summary.source == "ordered" or request.is_constrained
    if summary.levels and has_order and request.type in (None, "keep"):
        column = Column(name, levels=summary.levels)
    else:
        guess = _guess_text(summary, summary.cells, request, conventions) if summary.cells else None
        clock: Clock | None = "hours" if summary.is_clock else None
        typed = ColumnFormat(
            conventions.usual_decimal, clock=clock, is_flag=summary.is_flag, is_boolean=summary.is_boolean
        )
        guess = guess or Guess(summary.kind, typed)
        if guess.warning:
            warn(guess.warning)
        time_zone = (summary.time_zone or guess.time_zone) if guess.kind == DATE else None
        column = Column(name, guess.kind, notes=guess.notes, format=guess.format, time_zone=time_zone)
    if request.special_values and (column.kind != NUMBER or column.levels):
        raise InputError(f"special_values is for columns of numbers, and {name!r} is not one; leave it out")
    if request is NO_REQUEST:
        return column
    return replace(column, kept=request.type is not None, special_values=request.special_values)


def name_column(
    column: Column, summary: ColumnSummary, cells: CellCounts, request: ColumnRequest, n_rows: int
) -> Column:
    """Tell text, ids and categories apart by all the column's `cells`, and name the values to store."""
    texts = cells.texts
    counts = cells.counts
    may_be_text = request.type != CATEGORY
    if column.kind == TEXT or (may_be_text and free_text.is_free_text(texts, counts)):
        return _name_text_column(column, cells)
    if not column.kept and len(texts) > _MIN_IDENTIFIERS:
        if len(texts) > _IDENTIFIER_FRACTION * n_rows:
            return column.drop(TEXT_IDENTIFIER).add_notes(*column.notes)
        if _has_own_identifiers(cells):
            is_common = counts >= free_text.MIN_PEOPLE
            common = CellCounts(list(compress(texts, is_common)), counts[is_common], cells.has_nulls)
            return replace(_name_categories(column, summary, common), has_rare=True).add_notes(_POOLED)
    if may_be_text and free_text.has_own_sentence(texts, counts):
        return _name_text_column(column, cells)
    return _name_categories(column, summary, cells)


def _name_categories(column: Column, summary: ColumnSummary, cells: CellCounts) -> Column:
    if summary.is_text:
        found = name_categories(cells.to_dict(), cells.has_nulls)
    else:
        found = CategoryNames(set(cells.texts), cells.has_nulls)
    column = replace(column, categories=tuple(sorted(found.names)), has_missing=found.has_missing)
    return column.add_notes(*found.notes)


def _name_text_column(column: Column, cells: CellCounts) -> Column:
    categories = free_text.name_common_texts(cells.texts, cells.counts)
    is_marker = free_text.TextReader(categories=()).locate(cells.texts) < 0
    has_missing = cells.has_nulls or bool(is_marker.any())
    return replace(column, kind=TEXT, categories=categories, has_missing=has_missing, has_rare=True, notes=())


def _has_own_identifiers(cells: CellCounts) -> bool:
    """Whether nearly every value is one row's own, though many rows are missing or say "none".

    Email addresses count even where they recur, since they name people.
    """
    n_own = np.count_nonzero(cells.counts == 1)
    is_own = n_own > max(_IDENTIFIER_FRACTION * len(cells.texts), _MIN_IDENTIFIERS)
    return bool(is_own) or words.are_emails(cells.texts)


def centre_column(column: Column, count: Callable[[], ValueCounts]) -> Column:
    """Give a date, or a huge integer, its origin. `count` gives `count_values` over all rows."""
    if column.special_values:  # they are compared with the values as read
        return column
    return replace(column, origin=_choose_origin(column.kind, *count()))


def warn_of_identifiers(columns: Iterable[Column]) -> None:
    if names := [column.name for column in columns if column.dropped == TEXT_IDENTIFIER]:
        warn(
            f"left out {listed(names)} as an identifier, since nearly every row has its own value and it "
            f'holds no words; to overrule that, give column_types={{{names[0]!r}: "keep"}}, or '
            f'column_types={{{names[0]!r}: "text"}} to learn from its characters'
        )


def _guess_text(
    summary: ColumnSummary, cells: CellCounts, request: ColumnRequest, conventions: Conventions
) -> Guess:
    is_serial = summary.name in conventions.serial_columns
    if request.type == TEXT:
        return Guess(TEXT)
    if request.type == CATEGORY or not (summary.is_text or is_serial or request.type in (NUMBER, DATE)):
        return Guess(CATEGORY)
    cells = cells.sample()
    texts = [text[:_MAX_VALUE_LENGTH] for text in cells.texts]
    sample = TextSample(summary.name, texts, cells.counts, conventions)
    if request.type in (NUMBER, DATE) or is_serial:
        return sample.insist(NUMBER if request.type == NUMBER else DATE)
    wants_numbers = request.is_constrained or bool(request.special_values)
    return sample.guess(summary.source == "objects" and not wants_numbers, cells.rows_per_text)


def _guess_again(summary: ColumnSummary, request: ColumnRequest, conventions: Conventions) -> Column:
    """In memory, text that stays in doubt can still serve as categories. A file has options to settle it."""
    try:
        return guess_column(summary, request, conventions).add_notes("its order is that of the other dates")
    except AmbiguityError as error:
        if conventions.is_file or request.type in (NUMBER, DATE) or request.special_values:
            raise
        warn(f"{error}. For now it is read as categories")
        return Column(summary.name, CATEGORY, kept=request.type is not None, notes=(str(error),))


def _choose_origin(kind: Kind, distinct: Array, counts: Integers) -> int:
    """The median day, or the median distinct number: a common filler, such as 0, must not pull it away."""
    if not len(distinct):
        return 0
    if kind == NUMBER:
        return int(distinct[len(distinct) // 2])
    middle = np.searchsorted(np.cumsum(counts), [(counts.sum() - 1) // 2, counts.sum() // 2], "right")
    return int(distinct[middle].mean())


def _convert_text(column: Column, raw: RawColumn, frame: Frame) -> tuple[Column, RawColumn]:
    """Read all the cells, of which only a sample has been seen. Warn of words among them, this once."""
    without_markers = replace(column.format, missing_markers=())
    reader = ColumnReader(column.name, column.kind, without_markers, frame.conventions, is_training=True)
    converted = reader.convert(raw, frame.row_number)
    reader.finish(
        "" if column.kept else f'. Correct them, or give column_types={{{column.name!r}: "category"}}'
    )
    settled = replace(reader.format, missing_markers=column.format.missing_markers)
    return replace(column, format=settled), converted
