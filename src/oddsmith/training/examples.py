"""The arguments of `fit`, checked and lined up row by row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.errors import InputError, listed, suggest
from oddsmith.inputs import Array, Floats, as_vector, as_weights, check_number, encode_labels
from oddsmith.model.model import Model, as_offset
from oddsmith.splits import Fold, group_codes, time_ranks
from oddsmith.table.frame import as_frame
from oddsmith.table.schema import Schema, Table

MOST_CLASSES = 1000


@dataclass(frozen=True)
class Examples:
    schema: Schema
    table: Table
    classes: Array
    labels: Array
    weights: Floats | None = None  # all positive, and 1 on average
    groups: Array | None = None
    time: Array | None = None
    offset: Floats | None = None  # (outputs, rows)
    given_split: Fold | None = None  # where the user's own validation rows follow the training rows

    @property
    def outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def shares(self) -> Floats:
        totals = np.bincount(self.labels, self.weights, len(self.classes))
        return totals / totals.sum()


def gather(
    X: Any,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    time: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    like: Model | Examples | None = None,
) -> Examples:
    """Rows of weight zero go before anything is learnt. With `like`, its columns and classes are kept."""
    frame = as_frame(X)
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    rows, weights = frame.rows, as_weights(sample_weight, frame.rows) if frame.rows else None
    kept = np.flatnonzero(weights) if weights is not None and not weights.all() else slice(None)
    y = as_vector(y, "y", rows)
    if weights is not None and isinstance(kept, np.ndarray):
        frame, weights = frame.take(kept), as_weights(weights[kept], len(kept))
    schema, table = (like.schema, like.schema.read(frame)) if like else Schema.of(frame)
    classes, labels = encode_labels(y[kept], classes=like.classes if like else None)
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, past the limit of {MOST_CLASSES:,}; is it a number or an id?"
        )
    offsets = as_offset(offset, rows, 1 if len(classes) == 2 else len(classes))
    return Examples(
        schema,
        table,
        classes,
        labels.astype(np.int32),
        weights,
        None if groups is None else group_codes(as_vector(groups, "groups", rows)[kept], table.rows),
        None if time is None else time_ranks(as_vector(time, "time", rows)[kept], table.rows),
        None if offsets is None else offsets[:, kept],
    )


def with_validation(examples: Examples, validation: Any) -> Examples:
    """Append the user's validation rows: (X, y), (X, y, sample_weight) or (X, y, sample_weight, offset)."""
    if validation is None:
        return examples
    if not isinstance(validation, tuple) or not 2 <= len(validation) <= 4:
        raise InputError("validation must be a tuple: (X, y), (X, y, weights) or (X, y, weights, offset)")
    X, y, weights, offset = (*validation, None, None)[:4]
    extra = gather(X, y, weights, offset=offset, like=examples)
    if (extra.offset is None) != (examples.offset is None):
        raise InputError("give an offset for both the training and the validation rows, or for neither")
    if not extra.table.rows:
        raise InputError("validation has no rows; leave it out, or give some")
    both, rows, added = (examples, extra), examples.table.rows, extra.table.rows
    weighted = any(part.weights is not None for part in both)
    weights = [np.ones(part.table.rows) if part.weights is None else part.weights for part in both]
    return replace(
        examples,
        table=examples.table.followed_by(extra.table),
        labels=np.concatenate([examples.labels, extra.labels]),
        weights=np.concatenate(weights) if weighted else None,
        groups=None if examples.groups is None else np.append(examples.groups, rows + np.arange(added)),
        time=None if examples.time is None else np.append(examples.time, rows + np.arange(added)),
        offset=None if examples.offset is None else np.hstack([examples.offset, extra.offset]),  # type: ignore[list-item]
        given_split=Fold(np.arange(rows), rows + np.arange(added)),
    )


def class_factors(class_weight: Any, examples: Examples) -> Floats:
    """What each class's weights are multiplied by. A dictionary goes by label, never by position."""
    classes = examples.classes.tolist()
    if isinstance(class_weight, str) and class_weight == "balanced":
        return 1 / (len(classes) * np.maximum(examples.shares, 1e-12))
    if class_weight is not None and not isinstance(class_weight, dict):
        raise InputError(
            f'class_weight must be None, "balanced" or a dictionary by label; got {class_weight!r}'
        )
    for label, factor in (class_weight or {}).items():
        if label not in classes:
            raise InputError(f"class_weight names {listed([label])}, not a class; {suggest(label, classes)}")
        check_number(f"class_weight[{label!r}]", factor, 0, above=True)
    factors = np.array([(class_weight or {}).get(label, 1) for label in classes], dtype=float)
    return factors if class_weight is None else factors / (factors @ examples.shares)
