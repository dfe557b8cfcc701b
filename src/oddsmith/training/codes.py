"""What a fit learns of customary codes: those that it should have been told of, and those it never met."""

import numpy as np

from oddsmith.core.arrays import Array, Floats, Int64s
from oddsmith.data.codes import blank_codes, find_extremes, spell_codes
from oddsmith.data.customary_codes import CUSTOMARY_CODES, MIN_VALUES, find_far_codes
from oddsmith.data.schema import NUMBER, Column, Schema
from oddsmith.data.sorted_columns import stack_columns
from oddsmith.data.table import Table
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.errors import listed, warn

_ROWS_FOR_MEDIANS = 1000
_ROWS_FOR_ADVICE = 20_000
_MIN_CODE_ROWS = 5
# Without a constraint, trees set a code apart by themselves, and only slopes and differences are bent by it.
# A rare code hardly bends them, and with a code in most rows they just stand for that code.
_MIN_CODE_FRACTION = 0.01
_MAX_CODE_FRACTION = 0.5
_MIN_AMOUNTS = 3  # distinct values besides the codes; fewer have no order to spoil
_MIN_GAP_IN_TAIL_LENGTHS = 0.25  # for a code to lie apart, though not far

NumberSummary = tuple[Floats, Floats, Array]


def learn_codes(
    schema: Schema, table: Table, directions: Int64s, summary: NumberSummary | None = None
) -> Floats | None:
    """Warn of codes that need `special_values`, and give the code limits of `model.missing_codes`.

    A sparse table has none. It holds counts and the like, among which 99 is real.
    """
    positions = schema.numeric_positions
    if table.sparse or not positions:
        return None
    columns = [schema.columns[position] for position in positions]
    low, high, sample = summary or summarise_numbers(schema, table)
    holds_amounts = np.array([_holds_amounts(column) for column in columns])

    # A code that is set apart from the rest of a column is one of its extremes.
    is_suspect = holds_amounts & np.isin([low, high], spell_codes(CUSTOMARY_CODES)).any(axis=0)
    if is_suspect.any():
        rows = sample_rows_evenly(table.n_rows, _ROWS_FOR_ADVICE)
        suspects = np.array(positions)[is_suspect].tolist()
        _advise({k: table.column(k)[rows] for k in suspects}, schema, directions)

    is_far = find_far_codes(low, high, sample) & holds_amounts[:, None]
    below = np.where(is_far & (low[:, None] > CUSTOMARY_CODES), CUSTOMARY_CODES, np.nan)
    above = np.where(is_far & (high[:, None] < CUSTOMARY_CODES), CUSTOMARY_CODES, np.nan)
    return np.column_stack([np.fmax.reduce(below, axis=1), np.fmin.reduce(above, axis=1)])


def widen_limits(limits: Floats | None, earlier: Floats | None) -> Floats | None:
    """After a warm start, a code must lie far from the earlier rows too."""
    if limits is None or earlier is None:
        return None
    return np.column_stack([np.minimum(limits, earlier)[:, 0], np.maximum(limits, earlier)[:, 1]])


def _holds_amounts(column: Column) -> bool:
    return column.kind == NUMBER and not (column.origin or column.levels or column.dropped)


def summarise_numbers(schema: Schema, table: Table) -> NumberSummary:
    """Each numeric column's least and greatest ordinary value, and a sample of its ordinary values."""
    rows = sample_rows_evenly(table.n_rows, _ROWS_FOR_MEDIANS)
    positions = schema.numeric_positions
    if table.matrix is not None and not any(column.special_values for column in schema.columns):
        low, high = find_extremes(table.matrix)
        return low[positions], high[positions], stack_columns(table, positions, rows)
    summaries = []
    for position in positions:
        values = table.column(position)
        if special_values := schema.columns[position].special_values:
            values = blank_codes(values, special_values)
        summaries.append((np.fmin.reduce(values), np.fmax.reduce(values), values[rows].copy()))
    lows, highs, samples = zip(*summaries, strict=True)
    return np.array(lows, float), np.array(highs, float), np.array(samples)


def _advise(suspects: dict[int, Array], schema: Schema, directions: Int64s) -> None:
    wanted = {}
    constrained = []
    for position, values in suspects.items():
        column = schema.columns[position]
        values = blank_codes(values, column.special_values)
        if codes := _find_codes_set_apart(values[~np.isnan(values)], bool(directions[position])):
            key = column.name if schema.named else position
            all_codes = sorted([*codes, *column.special_values])
            wanted[key] = [int(code) if code.is_integer() else code for code in all_codes]
            constrained += [column.name] if directions[position] else []
    if wanted:
        names = [schema.names[key] if isinstance(key, int) else key for key in wanted]
        harm = f", and monotonic_cst ranks them among those of {listed(constrained)}" if constrained else ""
        warn(
            f"column {listed(names)} holds numbers that look like codes, set apart from the other values"
            f"{harm}; to give each code an effect of its own, pass special_values={wanted}"
        )


def _find_codes_set_apart(values: Array, is_constrained: bool) -> list[float]:
    """List the customary codes that lie apart from the other values, if any of them would harm the fit."""
    spellings = spell_codes(CUSTOMARY_CODES)
    is_code = np.isin(values, spellings)
    rest = values[~is_code].astype(np.float64)
    n_amounts = len(np.unique(rest))
    if len(rest) < MIN_VALUES or n_amounts < _MIN_AMOUNTS:
        return []
    held, n_rows = np.unique(values[is_code], return_counts=True)
    counts = (spellings[:, :, None] == held).any(axis=0) @ n_rows
    low = rest.min(keepdims=True)
    high = rest.max(keepdims=True)
    is_far = find_far_codes(low, high, rest[None])[0]
    median = np.median(rest)
    with np.errstate(invalid="ignore", over="ignore"):
        is_above = CUSTOMARY_CODES - high > np.maximum(_MIN_GAP_IN_TAIL_LENGTHS * (high - median), 1)
        is_below = low - CUSTOMARY_CODES > np.maximum(_MIN_GAP_IN_TAIL_LENGTHS * (median - low), 1)
    # A scale such as −1, 0, 1 has few values. Among many amounts, the only negative ones are codes.
    is_lone_negative = (CUSTOMARY_CODES < 0) & (low >= 0) & (n_amounts >= MIN_VALUES)
    is_apart = is_far | is_above | is_below | is_lone_negative

    fractions = counts / len(values)
    bends_slopes = is_far & (fractions >= _MIN_CODE_FRACTION) & (fractions <= _MAX_CODE_FRACTION)
    does_harm = (is_apart if is_constrained else bends_slopes) & (counts >= _MIN_CODE_ROWS)
    return CUSTOMARY_CODES[is_apart & (counts > 0)].tolist() if does_harm.any() else []
