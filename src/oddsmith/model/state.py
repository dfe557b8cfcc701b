"""What a fit has learnt, and how that turns a table into scores and log odds."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith import odds
from oddsmith.calibration.logits import WIDEST_LIMITS, log_sigmoid
from oddsmith.calibration.maps import Affine
from oddsmith.calibration.record import Calibration
from oddsmith.core.arrays import Array, Floats
from oddsmith.core.event import ask_for_event, guess_event
from oddsmith.core.inputs import as_finite, check_same_index
from oddsmith.core.storage import Storable, require, stored
from oddsmith.data.files.metadata import FileMetadata
from oddsmith.data.frame import TableLike, as_frame
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.decision.policy import Policy
from oddsmith.drift.units import measure_magnitudes
from oddsmith.errors import InputError
from oddsmith.model.components.additive import AdditiveTerms
from oddsmith.model.components.base import FEW_ROWS, Component
from oddsmith.model.components.horizon_risk import HorizonRisk
from oddsmith.model.components.summation import ComponentSum
from oddsmith.model.components.trees import TreeEnsemble
from oddsmith.model.drift_reference import DriftReference
from oddsmith.model.intervals import RiskIntervals
from oddsmith.model.link import to_probabilities
from oddsmith.model.missing_codes import MissingCodes
from oddsmith.model.population import Population
from oddsmith.model.quick import QuickPath
from oddsmith.model.row_sketch import RowSketch
from oddsmith.model.units import UnitScreen
from oddsmith.shift.update import Update


@stored("history")
@dataclass(frozen=True)
class History:
    """How a model came about. Probabilities do not depend on it."""

    estimator: str
    parameters: dict[str, Storable]
    n_rounds: int
    learning_curve: dict[str, Array]  # by column
    notes: tuple[str, ...] = ()  # what was assumed about the rows, such as which are duplicates
    folded_updates: tuple[Update, ...] = ()  # those that an additive model's tables already hold
    edits: tuple[str, ...] = ()  # what the user has changed in those tables

    def __post_init__(self) -> None:
        require(isinstance(self.estimator, str), "an estimator's name")
        require(all(isinstance(note, str) for note in self.notes + self.edits), "notes as text")
        require(all(isinstance(update, Update) for update in self.folded_updates), "updates")
        require(isinstance(self.parameters, dict), "an estimator's options")
        require(len({len(column) for column in self.learning_curve.values()}) <= 1, "a whole learning curve")


@dataclass(frozen=True, eq=False, repr=False)
class ModelState:
    """The fields of a `Model`, which describes them, and the scoring that its methods build on.

    Scores are the sum of the `components` and any offset. Log odds, or logits among more than two classes,
    are the scores after the `calibration` and each of the `updates`.
    """

    schema: Schema
    components: tuple[Component, ...]
    classes: Array
    prevalence: Floats
    history: History
    is_one_vs_rest: bool = False
    needs_offset: bool = False
    calibration: Calibration | None = None
    updates: tuple[Update, ...] = ()
    threshold: float = 0.5
    file_metadata: FileMetadata = field(default_factory=FileMetadata)
    policy: Policy | None = None
    drift_baseline: DriftReference | None = None
    is_event_first: bool = False
    is_event_unclear: bool = False
    training_sketches: tuple[RowSketch, ...] = ()
    risk_intervals: RiskIntervals | None = None
    code_limits: Floats | None = None
    population: Population | None = None
    training_ranges: Floats | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.schema, Schema), "a schema")
        require(isinstance(self.history, History), "a history")
        require(isinstance(self.file_metadata, FileMetadata), "details of the training file")
        require(isinstance(self.components, tuple) and self.components, "at least one component")
        n_classes = len(self.classes)
        require(self.classes.shape == self.prevalence.shape == (max(2, n_classes),), "two or more classes")
        for flag in self.is_event_first, self.is_event_unclear:
            require(flag is False or (flag is True and n_classes == 2), "an event only among two classes")
        require(isinstance(self.risk_intervals, RiskIntervals | None), "risk intervals")
        require(self.risk_intervals is None or n_classes == 2, "risk intervals only for two classes")
        half_models = self.risk_intervals.half_models if self.risk_intervals else ()
        if self.risk_intervals:
            self.risk_intervals.correction.check_against(self.schema)
        for component in chain(self.components, *half_models):
            require(isinstance(component, Component), "components that score")
            component.check_against(self.schema)
            require(len(component.base_score) == self.n_outputs, "a score for each class")
            require(
                len(self.components) == 1 or not isinstance(component, AdditiveTerms), "additive terms alone"
            )
        if self.calibration is not None:
            require(self.calibration.map.fits(n_classes), "a calibration for these classes")
        require(all(each.n_classes == n_classes for each in self.all_updates), "updates for these classes")
        require(0 <= self.threshold <= 1, "a threshold from 0 to 1")
        if self.policy is not None:
            require(self.policy.n_classes == n_classes, "a policy for these classes")
            require(self.policy.n_rows is None, "the same costs for every row")
        for sketch in self.training_sketches:
            require(isinstance(sketch, RowSketch), "sketches of the training rows")
            sketch.check_against(self.schema)
        MissingCodes.check_limits(self.code_limits, self.schema)
        if (ranges := self.training_ranges) is not None:
            require(ranges.dtype == float and ranges.shape == (len(self.schema.columns), 2), "ranges")
        if self.population is not None:
            require(isinstance(self.population, Population), "a summary of the training rows")
            self.population.check_against(self.schema, n_classes)
        if self.drift_baseline is not None:
            self.drift_baseline.check_against(self.schema, n_classes)

    @property
    def ensemble(self) -> TreeEnsemble:
        """The component that holds the boosted trees."""
        return next(each for each in self.components if isinstance(each, TreeEnsemble))

    @property
    def additive(self) -> AdditiveTerms | None:
        """For an additive model, its one component. Its scores are then its log odds."""
        first = self.components[0]
        return first if isinstance(first, AdditiveTerms) else None

    @property
    def all_updates(self) -> tuple[Update, ...]:
        """Every update that the model has had, whether it is folded into tables or applied after them."""
        return self.history.folded_updates + self.updates

    @property
    def horizon_risk(self) -> HorizonRisk | None:
        """For a classifier from a survival model's `at`, the component that has its horizon and cause."""
        return next((each for each in self.components if isinstance(each, HorizonRisk)), None)

    @cached_property
    def component_sum(self) -> ComponentSum:
        """The components, ready to be scored together."""
        return ComponentSum(self.components, self.missing_codes)

    @cached_property
    def missing_codes(self) -> MissingCodes:
        """The codes that mean missing. Scoring finds them by itself, and all else must `blank` a table."""
        return MissingCodes(self.schema, self.code_limits)

    @cached_property
    def default_policy(self) -> Policy:
        """The costs that agree with `classify`."""
        if len(self.classes) == 2:
            return Policy.at_threshold(self.threshold)
        costs = dict(zip(self.classes.tolist(), 1 - np.eye(len(self.classes)), strict=True))
        # A tie goes to the last action, and `classify` gives it to the first class.
        return Policy(costs=dict(reversed(costs.items())))

    @property
    def n_outputs(self) -> int:
        """The number of scores for each row: one for two classes, and otherwise one for each class."""
        return 1 if len(self.classes) == 2 else len(self.classes)

    @property
    def steps(self) -> tuple[Calibration | Update, ...]:
        """The maps from scores to the final log odds, in order."""
        return (self.calibration, *self.updates) if self.calibration else self.updates

    @cached_property
    def has_wrong_looking_event(self) -> bool:
        """Whether it was fitted in Python before `positive` existed, on labels like fraud and legit."""
        if "positive" in self.history.parameters or self.file_metadata.target:
            return False
        return bool(guess_event(self.classes.tolist()) == self.classes[0])

    def reorder(self, by_class: Array) -> Array:
        """Turn the last axis from the order of `classes` to that of `classes_`, or back."""
        return by_class[..., ::-1].copy() if self.is_event_first else by_class

    def check_event(self, option: str, other_cure: str = "") -> None:
        """Refuse a one-sided `option`, such as "threshold", if it is unclear which class is the event."""
        if self.is_event_unclear:
            raise ask_for_event(self.classes, option, other_cure, is_fitted=True)

    def read(self, X: TableLike, offset: ArrayLike | None = None) -> Table:
        """Read a table by the schema. Any `offset` must be in the order of its rows."""
        if offset is not None:
            check_same_index(X=X, offset=offset)
        if isinstance(X, Table):
            return X
        return self.quick_path.read(X) or self.schema.read(as_frame(X))

    def read_offset(self, offset: ArrayLike | None, n_rows: int) -> Floats | None:
        """Check an offset, and give it as (n_outputs, n_rows)."""
        if offset is None and self.needs_offset:
            raise InputError("this model was fitted with an offset for each row; pass offset= here too")
        if offset is not None:
            self.check_event("offset")
        return as_offset(offset, n_rows, self.n_outputs)

    def scores(
        self,
        X: TableLike,
        offset: ArrayLike | None = None,
        n_jobs: int | None = None,
        unseen: Counter[str] | None = None,
    ) -> Floats:
        """Compute the scores before calibration: the sum of the components and any offset.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default all cores.
        unseen : collections.Counter, optional
            If given, values that training never met are counted here by column, and bring no warning.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The score of the positive class, or among more classes of each.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y).model_
        >>> (model.scores([[0], [3]]) > 0).tolist()
        [False, True]
        """
        table = self.read(X, offset)
        scores = np.empty(table.n_rows if self.n_outputs == 1 else (table.n_rows, self.n_outputs))
        self._score_batches(table, offset, n_jobs, unseen, scores.__setitem__)
        return scores

    def staged_scores(self, X: TableLike, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Yield the `scores` after each stage of each component."""
        table = self.missing_codes.read(self.read(X, offset))
        offsets = self.read_offset(offset, table.n_rows)
        scores = self.component_sum.base_score[:, None]
        for stage in self.component_sum.score_in_stages(table):
            scores = scores + stage.increments
            yield _arrange_by_row(scores if offsets is None else scores + offsets)

    def log_odds(self, X: TableLike, offset: ArrayLike | None = None, n_jobs: int | None = None) -> Floats:
        """Compute the final log odds. Unlike `decision_function`, they are on one scale for every loss.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default all cores.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The log odds of the positive class, or among more classes the logits.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y).model_
        >>> (model.log_odds([[0], [3]]) > 0).tolist()
        [False, True]
        """
        return self.calibrate(self.scores(X, offset, n_jobs))

    def compute_probabilities(
        self, X: TableLike, offset: ArrayLike | None, n_jobs: int | None, unseen: Counter[str] | None
    ) -> Floats:
        """Compute probabilities in the order of `classes`, calibrating each batch while it is cached."""
        if offset is None and not self.needs_offset:
            is_final = self.are_scores_final
            if (result := self.quick_path.score_row(X, is_final)) is not None:
                return result if is_final else to_probabilities(self.calibrate(_arrange_by_row(result)))
        table = self.read(X, offset)
        probabilities = np.empty((table.n_rows, len(self.classes)))

        def receive(rows: slice, scores: Floats) -> None:
            to_probabilities(self.calibrate(scores), out=probabilities[rows])

        self._score_batches(table, offset, n_jobs, unseen, receive)
        return probabilities

    def calibrate(self, scores: Floats) -> Floats:
        """Turn scores into the final log odds, or logits."""
        log_odds = log_sigmoid(scores) if self.is_one_vs_rest else scores
        for step in self.steps:
            log_odds = step.apply(log_odds)
        return log_odds

    def classify(self, probabilities: Floats) -> Array:
        """Turn probabilities, in the order of `classes`, into labels."""
        return self.classes[odds.to_class_codes(probabilities, self.threshold)]

    def importances(self) -> Floats:
        """Compute each column's gain importance, as a fraction of the total."""
        gains = np.sum([each.compute_gains(len(self.schema.columns)) for each in self.components], axis=0)
        return gains / (gains.sum() or 1)

    def warn_of_unseen(self, counts: Counter[str]) -> None:
        """Warn of the values that training never met, given their count in each column."""
        self.component_sum.warn_of_unseen(counts, self.schema)

    @property
    def magnitude_limits(self) -> Floats:
        """For each column, the magnitudes between which a single value raises no doubt of its units."""
        return self._few_rows_unit_screen.limits_by_column

    def check_units(self, table: Table) -> None:
        """Warn of columns that seem to be in other units than they were in training."""
        screen = self._unit_screen if table.n_rows > FEW_ROWS else self._few_rows_unit_screen
        screen.check(table, self.missing_codes)

    def make_quick_path(self, components: Sequence[Component]) -> QuickPath:
        return QuickPath(self.schema, components, self._few_rows_unit_screen, self.missing_codes)

    def score_with_checks(
        self,
        general_path: ComponentSum,
        quick_path: QuickPath,
        table: Table,
        n_jobs: int | None,
        unseen: Counter[str] | None,
        receive: Callable[[slice, Floats], None],
    ) -> None:
        """As `ComponentSum.score`, by whichever path serves. Warn of wrong units and of unseen values."""
        quick_scores = quick_path.score_table(table)
        if quick_scores is None or table.n_rows > FEW_ROWS:  # the quick path screens only single values
            self.check_units(table)
        if quick_scores is not None:
            return receive(slice(None), quick_scores)
        counts = general_path.score(table, self.schema, n_jobs, receive)
        if unseen is None:
            self.warn_of_unseen(counts)
        else:
            unseen.update(counts)

    def _score_batches(
        self,
        table: Table,
        offset: ArrayLike | None,
        n_jobs: int | None,
        unseen: Counter[str] | None,
        receive: Callable[[slice, Floats], None],
    ) -> None:
        """Hand each batch's rows and `scores` to `receive`, with the warnings that they need."""
        offsets = self.read_offset(offset, table.n_rows)

        def add_offset(rows: slice, scores: Floats) -> None:
            receive(rows, _arrange_by_row(scores if offsets is None else scores + offsets[:, rows]))

        self.score_with_checks(self.component_sum, self.quick_path, table, n_jobs, unseen, add_offset)

    @cached_property
    def quick_path(self) -> QuickPath:
        return self.make_quick_path(self.components)

    @cached_property
    def are_scores_final(self) -> bool:
        """Whether `calibrate` changes nothing."""
        if self.updates or self.is_one_vs_rest:
            return False
        first = self.calibration
        return not first or (
            first.kind != "probability" and (first.map, first.limits) == (Affine(), WIDEST_LIMITS)
        )

    @cached_property
    def needs_only_link(self) -> bool:
        """Whether `predict_proba` is just the sigmoid or softmax of the components' sum."""
        return self.are_scores_final and not self.needs_offset and not self.is_event_first

    @cached_property
    def _unit_screen(self) -> UnitScreen:
        scales = self.drift_baseline.columns.scales if self.drift_baseline else measure_magnitudes({}, {})
        return UnitScreen.for_batches(self.schema, scales)

    @cached_property
    def _few_rows_unit_screen(self) -> UnitScreen:
        return UnitScreen.for_few_rows(self.schema, self._unit_screen.scales)


class ModelMixin(ABC):
    """The base of the mixins that hold the public methods, for both `Model` and the estimators."""

    n_jobs: int | None = None

    @property
    @abstractmethod
    def _model(self) -> ModelState:
        """The fitted model."""

    @abstractmethod
    def _replace(self, **changes: Storable) -> Self:
        """Copy this object, with some fields of its model changed."""

    def _choose_n_jobs(self, n_jobs: int | None) -> int | None:
        return self.n_jobs if n_jobs is None else n_jobs


def as_offset(offset: ArrayLike | None, n_rows: int, n_outputs: int) -> Floats | None:
    """Check the log odds to add to each row's scores, and give them as (n_outputs, n_rows)."""
    if offset is None:
        return None
    values = as_finite(offset, "offset")
    expected = (n_rows,) if n_outputs == 1 else (n_rows, n_outputs)
    if values.shape not in (expected, (n_rows, n_outputs)):
        raise InputError(f"offset has shape {values.shape}; give log odds of shape {expected}")
    return values.reshape(n_rows, n_outputs).T


def _arrange_by_row(scores: Floats) -> Floats:
    """Turn (n_outputs, n_rows) scores into the shape that users get."""
    return scores[0] if len(scores) == 1 else scores.T
