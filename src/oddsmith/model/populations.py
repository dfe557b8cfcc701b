"""A model among other rows: a new prevalence, a few new labels, and the watch for drift."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith import drift, shift
from oddsmith.errors import InputError, listed
from oddsmith.inputs import Floats, as_vector, as_weights, encode_labels
from oddsmith.model.link import to_probabilities
from oddsmith.model.reference import drift_columns
from oddsmith.shift.prevalence import as_shares
from oddsmith.shift.refitting import Method
from oddsmith.splits import group_codes
from oddsmith.table.schema import Table

if TYPE_CHECKING:
    from oddsmith.model.model import Model


def estimate_prevalence(model: "Model", p: Floats) -> shift.PrevalenceEstimate:
    """From the model's own probabilities `p` for the new rows."""
    unchecked = shift.estimate_prevalence(_some(p), model.prevalence)
    spread = _nearest(model, p, _inside(unchecked, p) / model.prevalence)
    return unchecked if spread is None else shift.estimate_prevalence(p, model.prevalence, reference=spread)


def with_prevalence(model: "Model", prevalence: Any, p: Floats | None) -> "Model":
    if prevalence is not None:
        shares = _by_class(model, prevalence)
        if p is not None and (spread := _nearest(model, _some(p), shares / model.prevalence)):
            shift.check_prevalence(p, model.prevalence, shares, spread)
    elif p is not None:
        shares = _inside(estimate_prevalence(model, p), p)
    else:
        raise InputError("give the new prevalence, or X=, unlabelled rows from which to estimate it")
    update = shift.prevalence_update(model.prevalence, shares)
    reference = model.reference and model.reference.at_prevalence(update, shares / model.prevalence)
    return replace(model, prevalence=shares, updates=(*model.updates, update), reference=reference)


def recalibrate(
    model: "Model",
    log_odds: Floats,
    y: ArrayLike,
    method: Method,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
) -> "Model":
    """The labelled rows also become the population that later prevalences and scores are held against."""
    rows = len(_some(log_odds))
    weights = as_weights(sample_weight, rows)
    kept = np.arange(rows) if weights is None else np.flatnonzero(weights)
    labels = encode_labels(as_vector(y, "y", rows)[kept], classes=model.classes)[1]
    codes = None if groups is None else group_codes(as_vector(groups, "groups", rows)[kept], len(kept))
    log_odds, weights = log_odds[kept], None if weights is None else weights[kept]
    update = shift.fit_update(log_odds, labels, weights, method=method, groups=codes)
    p = to_probabilities(update.apply(log_odds))
    reference = model.reference and replace(
        model.reference, spreads=(drift.profile_scores(p, weights, codes),)
    )
    prevalence = np.average(p, axis=0, weights=weights)
    return replace(model, prevalence=prevalence, updates=(*model.updates, update), reference=reference)


def monitor(
    model: "Model",
    table: Table,
    p: Floats,
    y: ArrayLike | None,
    groups: ArrayLike | None,
    false_alarms: float,
) -> drift.DriftReport:
    if model.reference is None:
        raise InputError("this model holds no description of its training rows; fit it again")
    profile, spread = model.reference.columns, _nearest(model, _some(p), np.ones(len(model.classes)))
    positions = [k for k, name in enumerate(model.schema.names) if name in profile.columns]
    if not positions and spread is None and y is None:
        raise InputError("the model has only date columns, which always differ; give labels to monitor it")
    return drift.monitor(
        profile,
        drift_columns(model.schema, table, positions),
        spread,
        None if spread is None and y is None else p,
        y,
        groups=groups,
        classes=model.classes,
        false_alarms=false_alarms,
    )


def _nearest(model: "Model", p: Floats, factors: Floats) -> drift.ScoreProfile | None:
    return None if model.reference is None else model.reference.nearest(p, factors)


def _some(values: Floats) -> Floats:
    if not len(values):
        raise InputError("X has no rows; give some from the new population")
    return values


def _by_class(model: "Model", prevalence: Any) -> Floats:
    labels = model.classes.tolist()
    if isinstance(prevalence, Mapping):
        if prevalence.keys() != set(labels):
            raise InputError(f"prevalence names {listed(prevalence)}, but the classes are {listed(labels)}")
        prevalence = [prevalence[label] for label in labels]
    return as_shares(prevalence, "prevalence", len(labels))


def _inside(estimate: shift.PrevalenceEstimate, p: Floats) -> Floats:
    """A class that does not show among the rows is given half a row, since zero would be beyond doubt."""
    shares = np.maximum(
        estimate.value if p.shape[1] > 2 else [1 - estimate.value, estimate.value], 0.5 / len(p)
    )
    return shares / shares.sum()
