"""The last step of a survival fit: profiling the subjects, for drift monitoring and for `effect`."""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.core.arrays import Floats
from oddsmith.drift.histograms import compute_effective_fraction, draw_rows
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.model.components.summation import ComponentSum
from oddsmith.model.survival import SurvivalModel
from oddsmith.model.survival_reference import SurvivalReference
from oddsmith.training.dataset import LabelledRows
from oddsmith.training.profiling import profile_table, summarise_typical_rows
from oddsmith.training.survival.synthetic import synthesise_scores

_MAX_SCORED_SUBJECTS = 3000


def profile_survival(
    model: SurvivalModel, subjects: LabelledRows, durations: Floats, pool: ThreadPool
) -> SurvivalModel:
    """Add the model's `reference`. A subject's label is 0 if it was censored."""
    metadata = subjects.metadata
    drawn = draw_rows(metadata.n_rows, _MAX_SCORED_SUBJECTS, metadata.weights, metadata.counts)
    table_profile, population, real_scores = pool.run(
        partial(profile_table, model.any_event, subjects, metadata.weights),
        partial(summarise_typical_rows, model.any_event, subjects, pool),
        partial(ComponentSum([model.hazards]).gather_scores, subjects.table.take(drawn), model.schema),
    )
    scores = synthesise_scores(real_scores.T)
    reference = SurvivalReference(
        table_profile,
        population,
        scores.reshape(-1, *model.hazards.slopes.shape).astype(np.float32),
        compute_effective_fraction(metadata.take(drawn).groups, len(drawn)),
        _count_followed(subjects, durations, model.hazards.times[1:]),
    )
    return replace(model, reference=reference)


def _count_followed(subjects: LabelledRows, durations: Floats, times: Floats) -> Floats:
    """The effective number of subjects who were not censored before each time."""
    metadata = subjects.metadata
    weights = metadata.weights_or_ones()
    first_unknown = np.where(metadata.labels == 0, np.searchsorted(times, durations, "right"), len(times))
    lost = np.cumsum(np.bincount(first_unknown, weights, len(times) + 1))[:-1]
    effective_fraction = compute_effective_fraction(metadata.groups, metadata.n_rows)
    return effective_fraction * metadata.count_effective_rows() * np.maximum(1 - lost / weights.sum(), 0)
