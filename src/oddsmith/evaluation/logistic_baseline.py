"""The baseline that any model should beat: `AdditiveClassifier(shape="linear", interactions=0)`.

Unlike that estimator, it reads free text, so that it has the same columns as the model has.
"""

from dataclasses import replace

import numpy as np

from oddsmith.core.arrays import Floats
from oddsmith.core.rows import RowMetadata
from oddsmith.core.splits import Fold, encode_groups, rank_times
from oddsmith.data.schema import Column, Schema
from oddsmith.data.table import Table
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.errors import InputError, suppress_warnings
from oddsmith.model.components.additive import AdditiveTerms
from oddsmith.model.link import to_probabilities
from oddsmith.training.additive.recipe import AdditiveRecipe
from oddsmith.training.additive.sampling import AdditiveRows
from oddsmith.training.constraints import Constraints
from oddsmith.training.dataset import Dataset
from oddsmith.training.in_memory import InMemoryDataset
from oddsmith.training.progress import FitMonitor
from oddsmith.training.text.derive import derive_text

_MAX_ROWS = 50_000  # a linear model gains little from more
_MAX_SPARSE_COLUMNS = 1000


def predict_logistic_baseline(schema: Schema, table: Table, metadata: RowMetadata, fold: Fold) -> Floats:
    """Fit on the fold's training rows, and return the probabilities of its test rows."""
    dataset = _make_dataset(schema, table.take(fold.train), metadata.take(fold.train))
    pool = ThreadPool(1)
    recipe = AdditiveRecipe(interactions=0, is_linear=True, seed=0)
    try:
        with suppress_warnings():
            sample = AdditiveRows(seed=0, max_rows=_MAX_ROWS).apply(_drop_rare_columns(dataset), pool)
            sample, tested = _score_texts(sample, table.take(fold.test))
            constraints = Constraints.from_options(sample.schema, sample.n_classes)
            fit = recipe.fit_rows(sample, constraints, np.ones(sample.n_classes), pool, FitMonitor())
    except InputError:  # the rows are too few to choose a penalty on, or no column is left
        return np.tile(dataset.prevalence, (len(fold.test), 1))
    (additive,) = fit.components
    assert isinstance(additive, AdditiveTerms)
    if tested.sparse:
        tested = replace(tested, matrix=tested.matrix.tocsc())
    scores = sum((term.values[term.find_steps(tested)] for term in additive.terms), additive.base_score)
    return to_probabilities(scores[:, 0] if dataset.n_outputs == 1 else scores)


def _make_dataset(schema: Schema, table: Table, rows: RowMetadata) -> InMemoryDataset:
    weights = rows.weights_or_ones()
    n_people = rows.n_rows if rows.counts is None else rows.counts.sum()
    metadata = RowMetadata(
        rows.labels.astype(np.int32),
        weights * (n_people / weights.sum()),
        encode_groups(rows.groups, rows.n_rows),
        rank_times(rows.time, rows.n_rows),
        counts=rows.counts,
        subsamples=rows.subsamples,
    )
    given = frozenset(name for name in ("groups", "time", "counts") if getattr(rows, name) is not None)
    sizes = np.bincount(metadata.labels)
    totals = np.bincount(metadata.labels, metadata.weights).astype(float)
    return InMemoryDataset(schema, table, np.arange(len(sizes)), sizes, totals, given, None, metadata)


def _drop_rare_columns(dataset: InMemoryDataset) -> InMemoryDataset:
    """A term costs as much for a sparse column as for a dense one, so only the fullest get one."""
    table = dataset.table
    if not table.sparse:
        return dataset
    sizes = np.bincount(table.matrix.indices, minlength=table.n_columns)
    rare = np.argsort(-sizes, kind="stable")[_MAX_SPARSE_COLUMNS:]
    return replace(dataset, schema=dataset.schema.drop(dict.fromkeys(rare.tolist(), "rare")))


def _score_texts(dataset: Dataset, tested: Table) -> tuple[Dataset, Table]:
    """Add the default model's features of each text, such as the log odds of its words, to both tables."""
    derivations = derive_text(dataset, ThreadPool(1))
    if not derivations:
        return dataset, tested
    training = dataset.sample().table
    learnt = np.concatenate([each.compute(training, np.arange(training.n_rows)) for each in derivations])
    new = np.concatenate([each.features.compute(tested) for each in derivations])
    schema = replace(dataset.schema, columns=dataset.schema.columns + (Column("words"),) * len(learnt))
    training = replace(training, arrays=[*training.arrays, *learnt])
    return replace(dataset, schema=schema, table=training), replace(tested, arrays=[*tested.arrays, *new])
