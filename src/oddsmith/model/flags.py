"""`flags`: what was unseen or out of range in each row, as plain data and without warnings."""

from collections.abc import Generator, Iterable, Iterator

import numpy as np

from oddsmith.core.arrays import Bools
from oddsmith.data.codes import blank_codes
from oddsmith.data.columns import Categories, Dates, as_categories, category_name
from oddsmith.data.frame import Frame, TableLike, as_frame
from oddsmith.data.schema import DATE, Column
from oddsmith.data.table import Table
from oddsmith.data.text.reading import find_unreadable
from oddsmith.engine.bins.derived import read_columns
from oddsmith.errors import hold_warnings
from oddsmith.model.components.base import ScoringBatch
from oddsmith.model.state import ModelMixin, ModelState

Finding = tuple[int, str, Bools]  # a column's position, a flag, and the rows that get it

_MAX_CELLS_AT_ONCE = 1 << 22


class FlagsMixin(ModelMixin):
    def flags(self, X: TableLike) -> list[dict[str, str]]:
        """Name what is unseen or out of range in each row. This never warns.

        A column gets the first of these flags that applies to it.

        - ``"unreadable"``: text that is no number or date. It is scored as missing.
        - ``"time_zone"``: a date has a time zone where training had none, or the other way round.
        - ``"missing_code"``: a customary code, such as −999, far outside training. It is scored as missing.
        - ``"unseen_category"``, ``"unseen_special_value"``, ``"unseen_missing"``: no training row had it.
        - ``"below_range"``, ``"above_range"``: outside the range in training, rounded outward.
        - ``"unusual_magnitude"``: so near zero, or so far from it, that the units may be wrong.

        Parameters
        ----------
        X : dict, list of dicts, dataframe, array or sparse matrix
            The rows, with the columns that the model was fitted on.

        Returns
        -------
        list of dict
            For each row, the flag of each column that has one, by the column's name.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X = {"age": [30, 40, 50, 60] * 10, "ward": ["a", "b"] * 20}
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, [0, 0, 1, 1] * 10)
        >>> model.flags([{"age": 45, "ward": "a"}, {"age": 95, "ward": "c"}])
        [{}, {'age': 'above_range', 'ward': 'unseen_category'}]
        """
        return flag_rows(self._model, X)


def flag_rows(model: ModelState, X: TableLike, as_written: TableLike = None) -> list[dict[str, str]]:
    """If the cells of `X` have already been converted from text, `as_written` is the table of that text."""
    with hold_warnings() as held:
        table = model.read(X)
        findings: list[Finding] = []
        if held or as_written is not None:
            findings += _find_misread(model, as_frame(X if as_written is None else as_written), table)
    by_row: list[dict[int, str]] = [{} for _ in range(table.n_rows)]
    _record(findings, by_row)
    size = 1 + _MAX_CELLS_AT_ONCE // table.n_columns
    for start in range(0, table.n_rows, size):
        rows = slice(start, start + size)
        _record(_find_unusual(model, table if table.n_rows <= size else table.take(rows)), by_row[rows])
    columns = model.schema.columns
    return [{columns[k].name: flags[k] for k in sorted(flags)} if flags else {} for flags in by_row]


def _record(findings: Iterable[Finding], by_row: list[dict[int, str]]) -> None:
    for position, flag, is_flagged in findings:
        for row in np.flatnonzero(is_flagged).tolist():
            by_row[row].setdefault(position, flag)


def _find_misread(model: ModelState, frame: Frame, table: Table) -> Iterator[Finding]:
    """Find the cells that reading warns of. The table no longer tells them from others."""
    places = model.schema.find_positions(frame)
    for position in model.schema.numeric_positions:
        column = model.schema.columns[position]
        if column.dropped:
            continue
        raw = frame.column(places[position])
        is_missing = np.isnan(table.column(position))
        if is_missing.any():
            flag = "unseen_category" if column.levels else "unreadable"
            yield position, flag, is_missing & _find_filled(column, as_categories(raw))
        if column.kind == DATE and isinstance(dates := column.convert(raw), Dates):
            yield position, "time_zone", ~is_missing & (not column.fits_time_zone(dates.time_zone))


def _find_filled(column: Column, raw: Categories) -> Bools:
    """Mark the rows whose cell is neither empty nor a marker for missing."""
    if column.levels:
        is_filled = np.array([column.locate(value) >= 0 for value in raw.values], bool)
    else:
        texts = [category_name(value) or "" for value in raw.values]
        is_filled = find_unreadable(texts, np.ones(len(texts), bool), column.format.missing_markers)
    return np.append(is_filled, False)[raw.indices]  # the last is for the index -1


def _find_unusual(model: ModelState, table: Table) -> Iterator[Finding]:
    if table.sparse:
        table = Table(table.n_rows, table.matrix.toarray())
    # The quick path answers only if no value is unseen, a code or of an unusual magnitude.
    is_usual = model.quick_path.score_table(table) is not None
    if not is_usual:
        table = yield from _find_codes_and_unseen(model, table)
    positions = model.schema.numeric_positions
    values = read_columns(table, np.array(positions, np.intp))
    for place, position in enumerate(positions):
        if codes := model.schema.columns[position].special_values:
            values[place] = blank_codes(values[place], codes)
    is_flagged = {}
    if model.training_ranges is not None:
        with np.errstate(over="ignore"):  # in float32, so that a value is in range in either precision
            low, high = model.training_ranges[positions].T[:, :, None].astype(np.float32)
            rounded = values.astype(np.float32)
        is_flagged = {"below_range": rounded < low, "above_range": rounded > high}
    if not is_usual:
        low, high = model.magnitude_limits[positions].T[:, :, None]
        is_flagged["unusual_magnitude"] = ((values != 0) & (np.abs(values) < low)) | (np.abs(values) > high)
    for flag, by_column in is_flagged.items():
        for place in np.flatnonzero(by_column.any(axis=1)).tolist():
            yield positions[place], flag, by_column[place]


def _find_codes_and_unseen(model: ModelState, table: Table) -> Generator[Finding, None, Table]:
    """Return the table without its codes for missing."""
    found = model.missing_codes.find(table)
    blanked = model.missing_codes.blank(table, found)
    for position in {position for position, _ in found}:
        yield position, "missing_code", np.isnan(blanked.column(position)) & ~np.isnan(table.column(position))
    batch = ScoringBatch(blanked, model.component_sum.used_columns)
    for position, is_unseen in model.component_sum.find_unseen(batch, model.schema).items():
        values = blanked.column(position)
        if model.schema.columns[position].is_categorical:
            yield position, "unseen_category", is_unseen & (values >= 0)
        else:
            yield position, "unseen_special_value", is_unseen & ~np.isnan(values)
        yield position, "unseen_missing", is_unseen
    return blanked
