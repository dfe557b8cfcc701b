"""Checks on what every public function takes: options, labels, weights, probabilities and groups.

A `check_*` function only raises; an `as_*` function also converts. `name` is the argument's name, for
messages. Rows are numbered from 0 in messages, as in Python. Nothing here writes to the caller's arrays.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Collection
from itertools import combinations, count
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.event import find_class, put_event_last
from oddsmith.core.spelling import find_respellings
from oddsmith.errors import InputError, listed, suggest, warn

ALL_WEIGHTS_ZERO = "sample_weight is zero in every row; give some rows a weight above zero"
IF_FOLLOW_UP = (
    "If it is a follow-up time, fit CalibratedBoostingSurvival on a y with the columns event and duration"
)
ROUNDING_TOLERANCE = 1e-4  # a probability this far outside [0, 1] is read as a rounding error
_SUM_TOLERANCE = 0.021  # class probabilities that were rounded to two decimals still pass
_MAX_SUM_TOLERANCE = 0.45  # however many classes were rounded, and however coarsely


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Require one of `choices`, by type as well as by value, so that 1 does not pass for True."""
    plain = value.item() if isinstance(value, np.generic) else value
    if not any(isinstance(plain, type(choice)) and plain == choice for choice in choices):
        raise InputError(f"{name}={value!r} is not an option; {suggest(value, choices)}")


def check_number(
    name: str,
    value: Any,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    above: bool = False,
    below: bool = False,
    whole: bool = False,
) -> None:
    """Require a finite number from `low` to `high`. `above` and `below` exclude those ends."""
    right_type = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    in_range = right_type and -math.inf < value < math.inf and low <= value <= high
    if in_range and not (above and value == low) and not (below and value == high):
        return
    wanted = "a whole number" if whole else "a finite number"
    if low > -math.inf:
        wanted += f", {'above' if above else 'at least'} {low:g}"
    if high < math.inf:
        wanted += f", {'below' if below else 'at most'} {high:g}"
    raise InputError(f"{name} must be {wanted}; got {value!r}")


def check_fraction(name: str, value: object) -> None:
    """Require a number strictly between 0 and 1."""
    check_number(name, value, 0, 1, above=True, below=True)


def is_instance(value: object, library: str, class_name: str) -> bool:
    """`isinstance` that imports nothing: no object can come from a library that is not loaded.

    A library that another thread is still importing may not have the class yet.
    """
    return isinstance(value, getattr(sys.modules.get(library), class_name, ()))


def get_index(rows: Any) -> Any:
    """The index of a pandas series or dataframe, and None for anything else."""
    is_pandas = is_instance(rows, "pandas", "Series") or is_instance(rows, "pandas", "DataFrame")
    return rows.index if is_pandas else None


def check_same_index(**arguments: object) -> None:
    """Refuse pandas objects whose indexes hold the same labels in different orders.

    Rows are paired by position, while pandas pairs them by label, so either could be meant. Call it with the
    user's own objects, under their names. Anything else, such as None or an array, is passed over.
    """
    indexes = {name: index for name, each in arguments.items() if (index := get_index(each)) is not None}
    for (name, index), (other_name, other) in combinations(indexes.items(), 2):
        if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
            continue
        if index.isin(other).all() and other.isin(index).all():
            raise InputError(
                f"{name} and {other_name} have the same index labels in different orders, so it is unclear "
                f"which rows belong together; pass {other_name}.loc[{name}.index] to pair them by label, "
                f"or {other_name}.to_numpy() to pair them by position"
            )


def fill_masked(values: Any) -> Any:
    """Replace a masked array's masked values by missing ones. `np.asarray` would just drop the mask."""
    if not isinstance(values, np.ma.MaskedArray) or not np.ma.is_masked(values):
        return values
    missing = {"f": "NaN", "m": "NaT", "M": "NaT"}.get(values.dtype.kind)  # for other types, None
    return np.where(values.mask, np.array(missing, values.dtype if missing else object), values.data)


def as_vector(values: ArrayLike, name: str, n_rows: int | None = None) -> Array:
    """One value for each row, from a list, an array, a series or a one-column table."""
    vector = np.asarray(fill_masked(values))
    if name == "y" and len(vector.dtype.names or ()) > 1:
        raise InputError(
            f"y has the fields {listed(vector.dtype.names or ())}, as Survival (time-to-event) outcomes do, "
            "and those are not classes; fit them with CalibratedBoostingSurvival, and give horizon= to "
            "evaluate or calibrate risks against them"
        )
    if vector.dtype.kind == "T" or (vector.dtype.kind == "U" and isinstance(values, list | tuple)):
        vector = np.array(values, dtype=object)  # NumPy would turn a NaN among text into "nan"
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1:
        raise InputError(f"{name} should be a 1d array with one value a row; got shape {vector.shape}")
    if n_rows is not None and len(vector) != n_rows:
        raise InputError(f"{name} has {len(vector):,} values for {n_rows:,} rows; give one a row")
    return vector


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Real numbers of any shape, which may be NaN or infinite."""
    try:
        array = np.asarray(fill_masked(values))
        if array.dtype.kind == "c":
            raise TypeError("complex ones have no order")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None


def first_row(flags: Array) -> int:
    """The first row in which any flag is set."""
    return int(np.argwhere(np.atleast_1d(flags))[0, 0])


def as_finite(values: ArrayLike, name: str) -> Floats:
    """Finite numbers of any shape."""
    floats = as_floats(values, name)
    if not np.isfinite(floats).all():
        row = first_row(~np.isfinite(floats))
        raise InputError(f"{name} is NaN or infinite, first in row {row}; remove or correct those rows")
    return floats


def as_scores(values: ArrayLike, name: str) -> Floats:
    """Numbers of any shape. They may be infinite, as the log odds of 0 and 1 are."""
    scores = as_floats(values, name)
    if (missing := np.isnan(scores)).any():
        raise InputError(f"{name} is NaN, first in row {first_row(missing)}; remove or correct those rows")
    return scores


def as_probabilities(values: ArrayLike, name: str = "p") -> Floats:
    """Probabilities of any shape. Rounding errors just past 0 or 1 are clipped."""
    p = as_floats(values, name)
    if p.size == 0 or (p.min() >= 0 and p.max() <= 1):  # a NaN fails both comparisons
        return p
    outside = (as_finite(p, name) < -ROUNDING_TOLERANCE) | (p > 1 + ROUNDING_TOLERANCE)
    if outside.any():
        raise InputError(
            f"{name} holds {p[outside][0]:g} in row {first_row(outside)}, which is not a probability; "
            'divide percentages by 100, and calibrate other values with kind="score" or kind="log_odds"'
        )
    return np.clip(p, 0, 1)


def as_forecast(p: ArrayLike, name: str = "p") -> Floats:
    """The positive class's probabilities, (n_rows,), or every class's, (n_rows, n_classes), summing to 1."""
    values = as_probabilities(p, name)
    if values.ndim != 2 or values.shape[1] == 1:
        return as_vector(values, name)
    sums = values @ np.ones(values.shape[1])  # several times faster than summing short rows
    max_error = max(sums.max(initial=1) - 1, 1 - sums.min(initial=1))
    if max_error > _SUM_TOLERANCE and (is_off := np.abs(sums - 1) > _find_sum_tolerances(values)).any():
        row = first_row(is_off)
        raise InputError(
            f"the probabilities in row {row} add up to {sums[row]:.4g}, not 1; "
            "give one column for each class, divide a top k by its sum, or calibrate the scores first"
        )
    return values / sums[:, None] if max_error > 1e-12 else values


def _find_sum_tolerances(p: Floats) -> Floats:
    """How far each row may add up from 1. Rounding can move each of three or more classes by half a step."""
    tolerances = np.full(len(p), _SUM_TOLERANCE)
    n_classes = p.shape[1]
    for decimals in (2, 1) if n_classes > 2 else ():
        is_rounded = np.isclose(p, p.round(decimals)).all(axis=1)
        tolerances[is_rounded] = find_sum_tolerance(n_classes, decimals)
    return tolerances


def find_sum_tolerance(n_classes: int, decimals: int) -> float:
    """How far a row of rounded probabilities may add up from 1."""
    reach = n_classes * 10.0**-decimals / 2 + ROUNDING_TOLERANCE
    return min(max(reach, _SUM_TOLERANCE), _MAX_SUM_TOLERANCE)


def as_class_probabilities(p: ArrayLike, name: str = "p") -> Floats:
    """Like `as_forecast`, but two classes always come back as the positive one's vector."""
    values = as_forecast(p, name)
    return values[:, 1] if values.shape[1:] == (2,) else values


def count_classes(values: Floats) -> int:
    """How many classes some scores or probabilities are for. A vector is for the last of two."""
    return 2 if values.ndim == 1 else values.shape[1]


def check_classes(p: Floats, n_classes: int, owner: str, advice: str = "") -> None:
    """Require probabilities for as many classes as `owner`, such as "the policy", has."""
    if count_classes(p) != n_classes:
        raise InputError(f"p is for {count_classes(p)} classes, but {owner} is for {n_classes}{advice}")


def check_any_rows(p: Floats) -> None:
    if not len(p):
        raise InputError("p has no rows; give at least one probability")


def column_names(table: object) -> list[Any]:
    """The names of a data frame's columns. An array has none."""
    is_arrow = hasattr(type(table), "column_names")  # an Arrow table's `columns` are its data
    return list(getattr(table, "column_names" if is_arrow else "columns", ()))


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    equals_itself = value == value  # false for NaN and NaT; for NA it is NA, which is no boolean
    return value is None or not isinstance(equals_itself, bool | np.bool_) or not equals_itself


def factorize(values: ArrayLike, name: str, n_rows: int | None = None) -> tuple[Array, Integers]:
    """The sorted distinct values, and each row's position among them. Missing values are refused."""
    vector = as_vector(values, name, n_rows)
    if vector.dtype.kind in "biu" and len(vector):
        minimum = vector.min()
        if int(vector.max()) - int(minimum) < len(vector):  # then counting is faster than sorting
            offsets = np.subtract(vector, minimum, dtype=np.intp, casting="unsafe")
            present = np.bincount(offsets) > 0
            distinct = np.flatnonzero(present).astype(vector.dtype) + minimum
            return distinct, offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    is_hashed = vector.dtype.kind in "OUS"  # hashing first is many times faster than sorting every value
    if is_hashed:
        to_sort, codes = find_distinct(vector)
        missing = np.fromiter(map(is_missing, to_sort), bool)[codes]
    else:
        to_sort = vector
        missing = vector != vector
    if missing.any():
        raise InputError(
            f"{name} is missing (NaN or None) in {missing.sum():,} of {len(missing):,} rows, "
            f"first in row {first_row(missing)}; drop those rows or fill them in"
        )
    try:
        distinct, positions = np.unique(to_sort, return_inverse=True)
    except TypeError:
        raise InputError(f"{name} mixes text and numbers ({listed(to_sort)}); use one type") from None
    return distinct, positions[codes] if is_hashed else positions


def find_distinct(vector: Array) -> tuple[Array, Integers]:
    """The distinct objects or texts in order of appearance, and each row's position among them."""
    values = vector.tolist()
    positions: dict[object, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(positions.__getitem__, values), np.intp, len(values))
    return np.fromiter(positions, vector.dtype, len(positions)), codes


def factorize_labels(y: ArrayLike, n_rows: int | None = None) -> tuple[Array, Integers]:
    """As `factorize`, but labels that differ only in spaces or letter case are one, with a warning."""
    labels, codes = factorize(y, "y", n_rows)
    if not len(labels) or not isinstance(labels[0], str):
        return labels, codes
    is_blank = np.array([not label.strip() for label in labels.tolist()])
    if is_blank.any() and np.count_nonzero(~is_blank) > 1:  # beside one other label, a blank means "no"
        raise InputError(
            f"y is blank in {is_blank[codes].sum():,} of {len(codes):,} rows, first in row "
            f"{first_row(is_blank[codes])}; drop those rows, or give them a label if they are a class"
        )
    respellings = find_respellings(dict(zip(labels.tolist(), np.bincount(codes).tolist(), strict=True)))
    if not respellings:
        return labels, codes
    warn(
        f"y has labels that differ only in spaces or letter case, so {listed(respellings)} "
        f"{'is' if len(respellings) == 1 else 'are'} read as {listed(respellings.values())}; "
        "if they are different classes, rename them"
    )
    respelt = np.array([respellings.get(label, label) for label in labels.tolist()], labels.dtype)
    labels, positions = np.unique(respelt, return_inverse=True)
    return labels, positions[codes]


def encode_labels(
    y: ArrayLike, n_rows: int | None = None, classes: Array | None = None, positive: object = None
) -> tuple[Array, Array]:
    """The classes, and each row's position among them.

    Without `classes` they are the sorted labels, at least two, except that `positive` comes last.
    """
    if classes is not None:
        labels, codes = factorize(y, "y", n_rows)
        names = classes.tolist()
        positions = {label: find_class(label, names) for label in labels.tolist()}
        if unknown := [label for label, position in positions.items() if position is None]:
            raise InputError(f"y holds {listed(unknown)}, but the classes are {listed(classes)}")
        return classes, np.array(list(positions.values()), dtype=np.intp)[codes]
    labels, codes = factorize_labels(y, n_rows)
    if len(labels) and isinstance(labels[0], Real):
        numbers = labels.astype(float)
        if not (np.isfinite(numbers) & (numbers == np.round(numbers))).all():
            raise InputError(
                f"Unknown label type: y is continuous ({listed(labels, 4)}); give class labels. "
                + IF_FOLLOW_UP
            )
    if len(labels) < 2:
        problem = f"only one class, {listed(labels)}" if len(labels) else "no rows"
        raise InputError(f"y has {problem}; give rows of at least two classes")
    ordered = put_event_last(labels, positive)
    return ordered, codes if ordered[0] == labels[0] else 1 - codes


def as_raw_weights(sample_weight: ArrayLike, n_rows: int) -> Floats:
    """Finite weights of 0 or more, on the caller's scale."""
    weights = as_finite(as_vector(sample_weight, "sample_weight", n_rows), "sample_weight")
    if (weights < 0).any():
        raise InputError(f"sample_weight is negative, first in row {first_row(weights < 0)}; use 0 or more")
    return weights


def as_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats | None:
    """Checked and normalised weights. Zero means an absent row, which callers drop before counting."""
    return None if sample_weight is None else normalise_weights(as_raw_weights(sample_weight, n_rows))


def normalise_weights(weights: Floats) -> Floats | None:
    """Scale weights so that the positive ones average 1. Equal weights become None."""
    if not weights.any():
        raise InputError(ALL_WEIGHTS_ZERO)
    if weights.min() == weights.max():
        return None
    weights = weights / weights.max()  # huge weights would overflow the mean
    return weights / weights[weights > 0].mean()


def drop_zero_weights(weights: Floats | None) -> tuple[Floats | None, Integers | slice]:
    """The weights above zero, or None if those are equal; and the rows that have them."""
    if weights is None or weights.all():
        return weights, slice(None)
    kept = np.flatnonzero(weights)
    return weights[kept] if np.ptp(weights[kept]) else None, kept


def effective_sample_size(weights: Floats) -> float:
    """Kish's effective sample size, (Σw)² / Σw²."""
    return float(weights.sum() ** 2 / (weights @ weights))
