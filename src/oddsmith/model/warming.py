"""Putting made-up rows through a model, so that every kernel that real rows could need is compiled."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from oddsmith.data.frame import TableLike
from oddsmith.data.schema import CATEGORY, DATE, TEXT, Column, Schema
from oddsmith.errors import suppress_warnings
from oddsmith.model.model import Model
from oddsmith.model.survival import SurvivalModel

_N_ROWS = (1, 3, 20, 300)  # a lone row, a few rows and a batch each take a path of their own


def exercise(model: Model | SurvivalModel) -> None:
    """Predict and explain. Decisions and their reasons need no other kernel."""
    if isinstance(model, SurvivalModel):
        exercise(model.at(model.max_horizon_, model.causes[0]))
    else:
        model.quick_path.compile()
    with suppress_warnings():
        for n_rows in _N_ROWS:
            for X in _make_tables(model.schema, n_rows):
                if isinstance(model, SurvivalModel):
                    model.predict_cumulative_incidence(X, [model.max_horizon_])
                else:
                    _predict_and_explain(model, X, n_rows)


def _predict_and_explain(model: Model, X: TableLike, n_rows: int) -> None:
    offset = np.zeros((n_rows, model.n_outputs)) if model.needs_offset else None
    model.predict_proba(X, offset=offset)
    if model.risk_intervals:
        model.predict_risk_interval(X, offset=offset)
    if n_rows < max(_N_ROWS):  # explaining so many would be slow, and adds no kernel
        model.explain(X, offset=offset)


def _make_tables(schema: Schema, n_rows: int) -> Iterator[TableLike]:
    """Equal rows of ordinary values, and then of values that training may never have met."""
    for make_value in _make_ordinary, _make_unseen:
        row = list(map(make_value, schema.columns))
        if schema.named:
            yield [dict(zip(schema.names, row, strict=True))] * n_rows
        else:
            yield np.array([row] * n_rows, np.float64 if schema.is_all_numbers else object)
    if schema.is_all_numbers:
        yield sparse.eye_array(n_rows, len(schema.columns), format="csr")


def _make_ordinary(column: Column) -> object:
    if column.kind == TEXT:
        return "some words"
    if column.kind == DATE:
        return np.datetime64(column.origin, "D")
    if column.kind == CATEGORY or column.levels:
        return next(iter(column.levels or column.categories), None)
    return column.origin


def _make_unseen(column: Column) -> object:
    return "never seen" if column.kind == CATEGORY else None
