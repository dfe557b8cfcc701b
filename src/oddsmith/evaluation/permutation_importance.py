"""Permutation importance: how much the log loss on test rows rises when one column is shuffled.

scikit-learn's version gives only a mean for each shuffle. This one keeps each row's rise, so that the
intervals can allow for weights and groups.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import _safe_indexing

from oddsmith.calibration.calibrator import Calibrator
from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.progress import checkpoint
from oddsmith.core.results import ResultTable, table_from_rows
from oddsmith.data.frame import as_frame
from oddsmith.errors import suppress_warnings
from oddsmith.estimators.third_party import is_table
from oddsmith.evaluation.followed import FollowedSample, weigh
from oddsmith.evaluation.inputs import Classifier, ModelInput, replace_column
from oddsmith.metrics.intervals import estimate_mean
from oddsmith.metrics.sample import EPSILON, Sample

_MAX_ROWS = 6000
_MAX_COLUMNS = 60
_MIN_DONORS = 20  # a smaller fold takes its shuffled values from all test rows
_NOTE = (
    "Permutation importance: the rise in log loss on test rows when the column is shuffled. "
    "Correlated columns can each look unimportant, because the others carry the same information."
)


def compute_permutation_importance(
    models: Sequence[Classifier], X: ModelInput, sample: Sample, test_rows: Sequence[Integers]
) -> ResultTable | None:
    """Rank the columns of X. `test_rows` holds, for each model, the rows of `sample` that are new to it."""
    columns = _choose_columns(models[0], X)
    if not columns:
        return None
    if isinstance(sample, FollowedSample):
        test_rows = [np.flatnonzero(np.isin(sample.subjects.known.rows, rows)) for rows in test_rows]
        sample = weigh(sample)
    draws = []
    for model, rows in zip(models, test_rows, strict=True):
        if not len(rows):  # all were censored
            continue
        tested = sample.take(rows)
        donors = tested if len(rows) >= _MIN_DONORS else sample
        with suppress_warnings():  # a shuffled row may hold an unseen category
            drawn, weights, rises = _shuffle(
                model, X, tested, donors, columns, max(_MAX_ROWS // len(models), 2)
            )
        draws.append((rows[drawn], weights, rises))
    rows, weights, rises = (np.concatenate(arrays, axis=-1) for arrays in zip(*draws, strict=True))
    groups = None if sample.groups is None else np.unique(sample.groups[rows], return_inverse=True)[1]
    importances = [estimate_mean(rise, weights, groups) for rise in rises]
    ranked = sorted(zip(columns, importances, strict=True), key=lambda pair: -pair[1].value)
    return table_from_rows(({"column": name, "rise": rise} for name, rise in ranked), _NOTE)


def _choose_columns(model: Classifier, X: ModelInput) -> dict[str, int]:
    """Map the columns to shuffle to their positions. Of a wide table, take those the model ranks highest."""
    if not is_table(X) or isinstance(model, Calibrator):
        return {}
    positions = {name: position for position, name in enumerate(as_frame(X).names)}
    names = [name for name in getattr(model, "feature_names_in_", ()) if name in positions] or list(positions)
    if len(names) > _MAX_COLUMNS:
        ranking = np.argsort(-np.asarray(getattr(model, "feature_importances_", [])), kind="stable")
        names = [names[position] for position in ranking[:_MAX_COLUMNS]]
    return {str(name): positions[name] for name in names}


def _shuffle(
    model: Classifier, X: ModelInput, sample: Sample, donors: Sample, columns: dict[str, int], max_rows: int
) -> tuple[Integers, Floats, Floats]:
    """Draw about `max_rows` rows of `sample`, and give each column in turn the values of random `donors`.

    Return the rows drawn, their weights, and the rises in their log loss, of shape (n_columns, n_drawn).
    """
    rng = np.random.default_rng(0)
    # Draw equally many people from each class, so that rare events are included. The weights undo that.
    sizes = np.bincount(sample.labels, sample.counts)
    chances = np.minimum(1, max_rows / np.count_nonzero(sizes) / sizes[sample.labels])
    n_drawn = (
        rng.random(len(chances)) < chances if sample.counts is None else rng.binomial(sample.counts, chances)
    )
    drawn = np.repeat(np.arange(len(chances)), n_drawn)
    if not len(drawn):
        return drawn, np.zeros(0), np.zeros((len(columns), 0))
    original = _safe_indexing(X, sample.kept[drawn])
    others = _safe_indexing(X, rng.choice(donors.kept, len(drawn), p=donors.view.fractions))
    model_codes = np.array([model.classes_.tolist().index(label) for label in sample.classes.tolist()])
    labels = model_codes[sample.labels[drawn]]

    def compute_losses(table: ModelInput) -> Floats:
        checkpoint()
        return -np.log(np.maximum(model.predict_proba(table)[np.arange(len(drawn)), labels], EPSILON))

    shuffled = [compute_losses(replace_column(original, others, position)) for position in columns.values()]
    return drawn, sample.unit_weights[drawn] / chances[drawn], np.array(shuffled) - compute_losses(original)
