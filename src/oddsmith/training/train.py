"""From a dataset to a finished `Model`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

from numpy.typing import ArrayLike

from oddsmith.calibration.calibrator import warn_of_notes
from oddsmith.calibration.fitting import fit_calibration
from oddsmith.calibration.record import Calibration
from oddsmith.core.arrays import Array, Floats
from oddsmith.core.event import is_event_unclear
from oddsmith.core.progress import Progress
from oddsmith.data.table import Table
from oddsmith.engine.bins.categories import EncodingParams
from oddsmith.engine.jit.threads import ThreadPool, thread_count
from oddsmith.model.components.base import Component
from oddsmith.model.folding import fold_prevalence
from oddsmith.model.link import check_threshold
from oddsmith.model.model import Model
from oddsmith.model.state import History
from oddsmith.shift.label_shift import prevalence_update
from oddsmith.training.blas import on_one_blas_thread
from oddsmith.training.codes import widen_limits
from oddsmith.training.constraints import Constraints, InteractionCst, MonotonicCst
from oddsmith.training.dataset import BinnedDataset, Dataset
from oddsmith.training.derived import derive_features
from oddsmith.training.event import check_one_sided_options, is_event_first, read_prevalence
from oddsmith.training.guards import protect_texts
from oddsmith.training.intervals import WHOLE_FIT_SHARE, add_intervals, check_can_halve, fit_halves
from oddsmith.training.profiling import OutOfFold, profile_in_sample, profile_out_of_fold
from oddsmith.training.progress import FitMonitor
from oddsmith.training.ranges import learn_limits, widen_ranges
from oddsmith.training.sketching import sketch_training_rows
from oddsmith.training.weights import ClassWeight, compute_class_weights


class RecipeFit(NamedTuple):
    components: tuple[Component, ...]
    learning_curve: dict[str, Array]
    out_of_fold: OutOfFold | None = None  # if given, the model is calibrated on these scores
    is_one_vs_rest: bool = False  # whether each of several classes has its own log odds
    tree_share: float = 1.0  # the boosted members' fraction of the stacking weights


class RowChoice(ABC):
    """A way to fit on fewer rows than a dataset has."""

    @abstractmethod
    def apply(self, dataset: Dataset, pool: ThreadPool) -> Dataset:
        """Rows in memory, whose weights and counts make them stand for the whole dataset."""


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """What to fit on the rows."""

    estimator: ClassVar[str]  # tells `load` which estimator a saved model belongs to
    warm_start: Model | None = None  # a model to add to
    thinning: RowChoice | None = None

    @property
    def groups_duplicates(self) -> bool:
        """Whether the recipe splits the rows, and so must keep duplicated ones on one side."""
        return True

    def prepare(self, dataset: Dataset) -> Dataset:
        """Drop the columns that the recipe cannot use."""
        return dataset

    @abstractmethod
    def fit_rows(
        self,
        dataset: Dataset,
        constraints: Constraints,
        class_weights: Floats,
        pool: ThreadPool,
        monitor: FitMonitor,
    ) -> RecipeFit: ...


@dataclass(frozen=True, kw_only=True)
class BinnedRecipe(Recipe):
    """A recipe for the features that trees use: binned numbers, encoded categories and derived features."""

    encoding: EncodingParams = field(default_factory=EncodingParams)

    def fit_rows(
        self,
        dataset: Dataset,
        constraints: Constraints,
        class_weights: Floats,
        pool: ThreadPool,
        monitor: FitMonitor,
    ) -> RecipeFit:
        earlier_binning = self.warm_start.ensemble.binning if self.warm_start else None
        monitor.begin("features")
        derived = derive_features(dataset, self.encoding, constraints, pool, earlier_binning)
        monitor.begin("binning")
        binned = dataset.bin(self.encoding, constraints, class_weights, pool, earlier_binning, derived)
        return self.fit(binned, monitor)

    @abstractmethod
    def fit(self, binned: BinnedDataset, monitor: FitMonitor) -> RecipeFit: ...


@dataclass(frozen=True)
class FitConfig:
    """A recipe, and the options that do not depend on it. They mean what they do in the estimators."""

    recipe: Recipe
    recorded_options: dict[str, Any] = field(default_factory=dict)  # only saved in the model's history
    positive: object = None  # the dataset already has it as its last class
    class_weight: ClassWeight = None
    monotonic_cst: MonotonicCst = None
    interaction_cst: InteractionCst = None
    threshold: float = 0.5
    n_jobs: int | None = None
    # The rest are for recipes that give out-of-fold scores.
    calibration: str = "auto"
    prevalence: ArrayLike | None = None
    intervals: bool = False
    seed: int = 0


@on_one_blas_thread
def train(dataset: Dataset, config: FitConfig, monitor: FitMonitor | None = None) -> Model:
    """Bin the rows, fit the recipe, calibrate it, profile the rows for monitoring, and add any intervals."""
    constraints = Constraints.from_options(
        dataset.schema, dataset.n_classes, config.monotonic_cst, config.interaction_cst
    )
    is_monotone = bool(constraints.directions.any())
    check_threshold(config.threshold, dataset.n_classes)
    true_prevalence = read_prevalence(dataset, config.prevalence)
    check_one_sided_options(dataset, config.positive, config.prevalence, config.threshold, is_monotone)
    class_weights = compute_class_weights(config.class_weight, dataset.classes, dataset.prevalence)
    if config.intervals:
        check_can_halve(dataset)
    if config.recipe.groups_duplicates or dataset.schema.text_positions:
        dataset = dataset.with_duplicates_grouped()
    dataset = config.recipe.prepare(dataset)
    if not config.recipe.warm_start:
        dataset = protect_texts(dataset)

    monitor = monitor or FitMonitor()
    main_part = WHOLE_FIT_SHARE if config.intervals else 1
    recipe = config.recipe
    earlier = recipe.warm_start
    with ThreadPool(thread_count(config.n_jobs)) as pool:

        def fit_recipe(rows: Dataset, own_monitor: FitMonitor) -> RecipeFit:
            return recipe.fit_rows(rows, constraints, class_weights, pool, own_monitor)

        fitted_rows = dataset
        if recipe.thinning:
            monitor.begin("sampling")
            fitted_rows = recipe.thinning.apply(dataset, pool)
        # Hashing texts holds the GIL, and so would only hold the fit up.
        for_sketch = ThreadPool(1) if dataset.schema.text_positions else dataset.choose_pool(pool)
        fit, sketches = for_sketch.run(
            partial(fit_recipe, fitted_rows, monitor.narrow(0, main_part)),
            partial(sketch_training_rows, dataset, earlier.training_sketches if earlier else ()),
        )
        after_fit = monitor.narrow(main_part, 1)
        after_fit.begin("summaries" if fit.out_of_fold is None else "calibration")
        model = _make_model(replace(dataset, notes=fitted_rows.notes), config, fit, class_weights)
        sample = dataset.sample()
        model = _add_limits(replace(model, training_sketches=sketches), sample.table, constraints, earlier)
        out_of_fold = fit.out_of_fold
        if out_of_fold is None:
            return profile_in_sample(model, sample)

        # Calibrated probabilities are for the population of the validation rows, whatever the class weights.
        calibration = _calibrate(out_of_fold, config, is_monotone, dataset.copy_factor)
        model = replace(model, calibration=calibration, prevalence=dataset.validation_prevalence)
        if true_prevalence is not None:
            update = prevalence_update(model.prevalence, true_prevalence)
            model = replace(model, prevalence=true_prevalence, updates=(update,))
        after_fit.begin("summaries")
        model = profile_out_of_fold(model, sample, out_of_fold, pool, is_thinned=fitted_rows is not dataset)
        if not config.intervals:
            return fold_prevalence(model)
        half_models = fit_halves(fitted_rows, fit_recipe, after_fit, config.seed)
    monitor.report(Progress("intervals", 1.0))
    return add_intervals(model, dataset, out_of_fold, half_models, fit.tree_share)


def _make_model(dataset: Dataset, config: FitConfig, fit: RecipeFit, class_weights: Floats) -> Model:
    recipe = config.recipe
    n_rounds = len(fit.learning_curve["round"])
    history = History(recipe.estimator, config.recorded_options, n_rounds, fit.learning_curve, dataset.notes)
    return Model(
        dataset.schema,
        fit.components,
        dataset.classes,
        prevalence=dataset.prevalence * class_weights,
        history=history,
        is_one_vs_rest=fit.is_one_vs_rest,
        needs_offset="offset" in dataset.given,
        threshold=config.threshold,
        is_event_first=is_event_first(dataset),
        is_event_unclear=is_event_unclear(dataset.classes, config.positive),
    )


def _add_limits(model: Model, table: Table, constraints: Constraints, earlier: Model | None) -> Model:
    """Record how far the columns of the training rows reach."""
    code_limits, ranges = learn_limits(model.schema, table, constraints.directions, model.components)
    if earlier:
        code_limits = widen_limits(code_limits, earlier.code_limits)
        ranges = widen_ranges(ranges, earlier.training_ranges)
    return replace(model, code_limits=code_limits, training_ranges=ranges)


def _calibrate(out_of_fold: OutOfFold, config: FitConfig, monotone: bool, copy_factor: float) -> Calibration:
    method = config.calibration
    if method == "auto" and config.interaction_cst is not None:
        method = "temperature"  # a curved map would make columns interact that never did in the score
    metadata = replace(out_of_fold.metadata, offset=None)  # the scores include the offset
    calibration = fit_calibration(
        out_of_fold.scores,
        metadata,
        kind="log_odds",
        method=method,
        seed=config.seed,
        monotone=monotone,
        min_design_effect=copy_factor,
    )
    warn_of_notes(calibration, config.calibration)
    return calibration
