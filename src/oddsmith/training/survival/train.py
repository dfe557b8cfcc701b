"""From subjects to a finished `SurvivalModel`: a baseline, and then the default recipe for each cause."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.progress import Progress
from oddsmith.engine.bins.binner import ROWS_FOR_EDGES
from oddsmith.engine.jit.threads import ThreadPool, thread_count
from oddsmith.engine.trees.arrays import Trees
from oddsmith.errors import InputError, warn
from oddsmith.model.components.binned import BinnedComponent
from oddsmith.model.components.hazards import Hazards
from oddsmith.model.state import History
from oddsmith.model.survival import SurvivalModel
from oddsmith.training.blas import on_one_blas_thread
from oddsmith.training.constraints import Constraints, MonotonicCst
from oddsmith.training.dataset import Dataset
from oddsmith.training.derived import derive_features
from oddsmith.training.guards import protect_texts
from oddsmith.training.partitioned.partitions import Partitions
from oddsmith.training.progress import FitMonitor
from oddsmith.training.ranges import learn_limits
from oddsmith.training.recipe import Effort, choose_recipe
from oddsmith.training.sketching import sketch_training_rows
from oddsmith.training.stacking import StackedRecipe
from oddsmith.training.survival.baseline import Baseline, fit_baseline
from oddsmith.training.survival.calibration import calibrate_periods
from oddsmith.training.survival.case_base import make_case_base
from oddsmith.training.survival.moments import MomentSampler, choose_n_moments
from oddsmith.training.survival.profiling import profile_survival
from oddsmith.training.survival.subjects import Subjects
from oddsmith.training.survival.ties import find_remainders, predict_remainders

_MIN_EVENTS = 5  # with fewer, no fold could show that a column matters
_MAX_BALANCED_FOLDS = 5
_PILOT_SHARE = 0.2  # of the time limit and the progress bar


@dataclass(frozen=True)
class SurvivalConfig:
    """The options mean what they do in the estimator."""

    effort: Effort
    monotonic_cst: MonotonicCst
    n_jobs: int | None
    seed: int
    recorded_options: dict[str, Any]  # only saved in the model's history


class _CauseFit(NamedTuple):
    """In each period, the log hazard ratio is the intercept plus the slope times the components' sum."""

    components: tuple[BinnedComponent, ...]
    intercepts: Floats
    slopes: Floats
    notes: tuple[str, ...]
    n_rounds: int


@on_one_blas_thread
def train_survival(subjects: Subjects, config: SurvivalConfig, monitor: FitMonitor) -> SurvivalModel:
    subjects = replace(subjects, dataset=protect_texts(subjects.dataset))
    dataset = subjects.dataset
    n_causes = len(subjects.causes)
    directions = Constraints.from_options(dataset.schema, 2, config.monotonic_cst).directions
    if n_causes > 1 and directions.any():
        raise InputError(
            "monotonic_cst needs a single cause, since a higher hazard of one cause lowers the risk of "
            "another; leave it out, or merge the causes"
        )
    baseline = fit_baseline(subjects.spells, subjects.metadata, n_causes)
    with ThreadPool(thread_count(config.n_jobs)) as pool:
        remainders = subjects.spells.map(partial(find_remainders, baseline))
        fitter = _CauseFitter(subjects, baseline, remainders, directions, config.effort, config.seed, pool)
        if baseline.has_heavy_ties:
            fitter = _refine_remainders(fitter, monitor.narrow(0, _PILOT_SHARE))
            monitor = monitor.narrow(_PILOT_SHARE, 1)
        fits = [fitter.fit(k + 1, monitor.narrow(k / n_causes, (k + 1) / n_causes)) for k in range(n_causes)]

        monitor.report(Progress("summaries", 1.0))
        sample, spells = subjects.sample(ROWS_FOR_EDGES)
        hazards = _make_hazards(baseline, fits)
        code_limits, ranges = learn_limits(dataset.schema, dataset.sample().table, directions, [hazards])
        model = SurvivalModel(
            dataset.schema,
            hazards,
            subjects.causes,
            _make_history(subjects, baseline, fits, config),
            code_limits=code_limits,
            training_ranges=ranges,
            training_sketches=sketch_training_rows(dataset),
        )
        return profile_survival(model, sample, spells.exits, pool)


@dataclass(frozen=True)
class _CauseFitter:
    """What the fits of all causes share."""

    subjects: Subjects
    baseline: Baseline
    remainders: Partitions[Floats]  # see `ties.py`
    directions: Integers  # of the monotone constraints
    effort: Effort
    seed: int
    pool: ThreadPool

    def fit(self, cause: int, monitor: FitMonitor) -> _CauseFit:
        """Causes are numbered from 1."""
        n_events = int(self.baseline.n_events[cause - 1])
        n_moments = choose_n_moments(self.subjects.dataset.n_rows, n_events)
        monitor.begin("sampling")
        sampler = MomentSampler(self.baseline, cause, n_moments, self.seed)
        dataset = make_case_base(self.subjects, self.remainders, sampler)
        n_periods = self.baseline.n_periods
        period_position = len(self.directions)
        constraints = Constraints.from_options(dataset.schema, 2, [*self.directions.tolist(), 0])
        recipe = _choose_hazard_recipe(dataset, self.effort, self.seed)
        if n_events < _MIN_EVENTS:
            label = self.subjects.causes.tolist()[cause - 1]
            note = (
                f"cause {label!r} has too few events ({n_events}) to learn from, so everyone gets one hazard"
            )
            warn(note)
            binned = dataset.bin(recipe.encoding, constraints, np.ones(2), self.pool)
            constant = binned.make_components(Trees.concatenate([]), np.zeros(1))
            return _CauseFit(cast(Any, constant), np.zeros(n_periods), np.ones(n_periods), (note,), 0)

        if recipe.thinning:
            dataset = recipe.thinning.apply(dataset, self.pool)
        # Prediction overwrites the period's bin code, so no other feature may be made from it.
        without_period = replace(dataset, schema=dataset.schema.drop({period_position: "the period"}))
        monitor.begin("features")
        derived = derive_features(without_period, recipe.encoding, constraints, self.pool)
        monitor.begin("binning")
        binned = dataset.bin(recipe.encoding, constraints, np.ones(2), self.pool, derived=derived)
        fit = recipe.fit(binned, monitor)

        monitor.report(Progress("calibration", 1.0))
        held_out = fit.out_of_fold
        assert held_out is not None
        periods = held_out.sample.table.column(period_position)[held_out.rows].astype(np.intp)
        intercepts, slopes = calibrate_periods(held_out.scores, periods, held_out.metadata, n_periods)
        return _CauseFit(cast(Any, fit.components), intercepts, slopes, (), len(fit.learning_curve["round"]))


def _choose_hazard_recipe(dataset: Dataset, effort: Effort, seed: int) -> StackedRecipe:
    """When an event comes is largely chance. So trees for small, pure regions, and more folds, add little."""
    recipe = choose_recipe(dataset, effort, seed)
    if effort != "balanced":
        return recipe
    members = tuple(member for member in recipe.members if member.name != "low_penalty_trees")
    return replace(recipe, members=members, n_folds=min(recipe.n_folds, _MAX_BALANCED_FOLDS))


def _refine_remainders(fitter: _CauseFitter, monitor: FitMonitor) -> _CauseFitter:
    """Fit a quick pilot to all events together, and let it say how early in a tied step each one came."""
    subjects = fitter.subjects
    baseline = fitter.baseline.merge_causes()
    pilot_fitter = replace(fitter, subjects=subjects.merge_causes(), baseline=baseline, effort="fast")
    pilot = _make_hazards(baseline, [pilot_fitter.fit(1, monitor)])
    predict = partial(predict_remainders, baseline, pilot, subjects.dataset.schema)
    return replace(fitter, remainders=subjects.spells.map(predict, subjects.tables).persist())


def _make_hazards(baseline: Baseline, fits: list[_CauseFit]) -> Hazards:
    intercepts = np.array([fit.intercepts for fit in fits])
    return Hazards(
        by_cause=tuple(fit.components for fit in fits),
        times=baseline.steps.times,
        periods=baseline.periods,
        baseline=baseline.hazards * np.exp(intercepts[:, baseline.periods]),
        slopes=np.array([fit.slopes for fit in fits]),
    )


def _make_history(
    subjects: Subjects, baseline: Baseline, fits: list[_CauseFit], config: SurvivalConfig
) -> History:
    notes = [*subjects.dataset.notes, *(note for fit in fits for note in fit.notes)]
    if baseline.first_entry > 0:
        start = baseline.first_entry
        notes.append(f"nobody was followed before {start:g}, so risks are for those with no event by then")
    n_rounds = sum(fit.n_rounds for fit in fits)
    return History("survival", config.recorded_options, n_rounds, {}, tuple(notes))
