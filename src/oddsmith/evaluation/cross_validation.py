"""The outer loop of nested cross-validation. Any inner loop is the model's own."""

import copy
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from oddsmith import drift
from oddsmith.calibration.calibrator import Calibrator
from oddsmith.calibration.fitting import check_method
from oddsmith.calibration.reading import read_scores
from oddsmith.core.arrays import Array, Floats, Integers, RowIndex
from oddsmith.core.inputs import check_number, encode_labels
from oddsmith.core.progress import reporting_part
from oddsmith.core.results import ResultTable, table_from_rows
from oddsmith.core.rows import RowMetadata
from oddsmith.core.splits import Fold
from oddsmith.data.duplicates import Copies, Duplicates
from oddsmith.data.schema import DATE
from oddsmith.data.screening import screen_table
from oddsmith.data.text_holders import find_holders, forget_private_texts
from oddsmith.errors import InputError, suppress_warnings, warn
from oddsmith.estimators import routing, third_party, training_rows
from oddsmith.estimators.additive import AdditiveClassifier
from oddsmith.estimators.calibrated import CalibratedBoostingClassifier
from oddsmith.estimators.third_party import FitRows, TypedTable
from oddsmith.estimators.user_folds import is_splitter, read_folds
from oddsmith.evaluation.cohort import Cohort, describe_cohort
from oddsmith.evaluation.column_table import tabulate_columns
from oddsmith.evaluation.formatting import format_count
from oddsmith.evaluation.inputs import Classifier, ModelInput
from oddsmith.evaluation.logistic_baseline import predict_logistic_baseline
from oddsmith.evaluation.permutation_importance import compute_permutation_importance
from oddsmith.evaluation.target import Target
from oddsmith.metrics.sample import Sample, as_sample
from oddsmith.model.drift_reference import as_drift_columns
from oddsmith.training.folds import split_rows

_TEST_FRACTION = 0.2  # with only one fold


class CrossValidation:
    """A model's folds, and after `fit` its clone for each fold.

    The folds index the rows of `given`, which are those of X with weight above zero. Every array of
    probabilities here holds the test rows of one fold after another, in the order of `test_rows`.
    """

    target: Target | None = None  # with a horizon; see `survival_folds`

    def __init__(
        self, model: Classifier, X: ModelInput, given: FitRows, positive: object, duplicates: Duplicates
    ) -> None:
        self.model = routing.clone_with_options(model, positive, duplicates)
        for part in routing.list_parts(self.model):
            if getattr(part, "intervals", None) is True:  # they cost many fits, and change no probability
                part.set_params(intervals=False)
        self.X = X
        self.given = given  # the user's own labels, weights, groups and time, which each fit receives
        self.positive = positive
        self.classes, _ = encode_labels(given.y)
        self.copies = self._find_copies(duplicates)
        # For the splits and the figures.
        self.metadata = given if self.copies.groups is None else replace(given, groups=self.copies.groups)
        self.models: list[Classifier] = []

    def split(self, folds: Any, y: ArrayLike, seed: int) -> None:
        check_number("random_state", seed, 0, whole=True)
        self.has_own_splits = is_splitter(folds)
        if self.has_own_splits:
            self.folds = read_folds("folds", folds, self.X, y, self.given, self.copies.groups)
        else:
            check_number("folds", folds, 1, whole=True)
            self.folds = split_rows(self.metadata, self.classes, folds, seed, _TEST_FRACTION)
        self.test_rows = np.concatenate([fold.test for fold in self.folds])
        ends = np.cumsum([len(fold.test) for fold in self.folds])
        self.positions_by_fold = np.split(np.arange(len(self.test_rows)), ends[:-1])
        self.has_repeats = bool(np.bincount(self.test_rows).max() > 1)

    def fit(self) -> None:
        third_party.check_takes_weights(self.model, self.given, "the weights are used only to evaluate it")
        n_folds = len(self.folds)
        for k, fold in enumerate(self.folds):
            with reporting_part("fitting", k / n_folds, (k + 1) / n_folds, fold=k):
                self.models.append(self._fit_fold(fold))
        if self._is_frozen:
            tested = _safe_indexing(self.X, self.given.rows)
            training_rows.refuse_rows_of_inner_model(self.models[0], tested, self.given.y)
        if self._has_given_prevalence():
            self._reweight_to_prevalence()

    def predict(self, method: str) -> Sample:
        """Call `method`, such as "predict_proba", of each fold's model on that fold's test rows."""
        outputs = zip(self.models, self._call(method), strict=True)
        return self._to_sample([p[:, np.argsort(model.classes_)] for model, p in outputs])

    def follow(self, sample: Sample) -> Sample:
        """Give the test rows any follow-up."""
        return sample if self.target is None else self.target.follow(sample)

    def predict_labels(self) -> Array | None:
        if len(self.classes) > 2 or not hasattr(self.models[0], "predict"):
            return None
        return np.concatenate(self._call("predict"))

    def predict_base_rates(self) -> Sample:
        """Give each test row the class frequencies of its fold's training rows."""
        parts = [np.tile(self._compute_base_rates(fold.train), (len(fold.test), 1)) for fold in self.folds]
        return self._to_sample(parts)

    def predict_baselines(self) -> dict[str, Sample]:
        baselines = {"constant": self.predict_base_rates()}
        if self._typed_table is not None:
            schema, table = self._typed_table
            weighted = map(self._weigh_training_rows, self.folds)
            parts = [predict_logistic_baseline(schema, table, metadata, fold) for metadata, fold in weighted]
            baselines["logistic"] = self._to_sample(parts)
        if (default := _swap_in_default(self.model)) is not None:
            rival = copy.copy(self)
            rival.model = default
            rival.models = []
            with suppress_warnings():  # the model's own fits have given them
                rival.fit()
            baselines["default"] = rival.predict("predict_proba")
        return baselines

    def align(self, sample: Sample, n_rows: int) -> tuple[Floats, Integers]:
        """Give each of the user's rows its mean probability in `sample`, and the last fold that tested it."""
        people = np.ones(sample.n_rows) if sample.counts is None else sample.counts
        totals = np.zeros((n_rows, *sample.p.shape[1:]))
        np.add.at(totals, sample.kept, (people * sample.p.T).T)
        sizes = np.bincount(sample.kept, people, n_rows)
        folds = np.full(n_rows, -1)
        for number, positions in enumerate(self.positions_by_fold):
            folds[sample.kept[positions]] = number
        return (totals.T / np.where(sizes > 0, sizes, np.nan)).T, folds

    def collect_row_arguments(self, n_rows: int) -> dict[str, Array | None]:
        """The weights, groups and counts behind the figures, with a value for each of the user's rows."""

        def spread(values: Array | None) -> Array | None:
            if values is None:
                return None
            by_row = np.zeros(n_rows, values.dtype)
            by_row[metadata.rows] = values
            return by_row

        metadata = self.metadata
        counts = None if metadata.counts is None else np.bincount(metadata.rows, metadata.counts, n_rows)
        return {
            "sample_weight": spread(metadata.unit_weights),
            "groups": spread(metadata.groups),
            "counts": counts,
        }

    def tabulate_columns(self) -> ResultTable | None:
        if self._typed_table is None:
            return None
        rows = np.unique(self.test_rows)
        return tabulate_columns(*self._typed_table, rows, self.metadata.take(rows).counts)

    def compute_permutation_importance(self, sample: Sample) -> ResultTable | None:
        """`sample` is the result of `predict`."""
        if self._typed_table is None:
            return None
        return compute_permutation_importance(self.models, self.X, sample, self.positions_by_fold)

    def check_identifiers(self, drivers: ResultTable | None) -> Iterator[str]:
        """Oddsmith's own models leave out ids and row counters, but a foreign one may learn from them."""
        if self._typed_table is None or drivers is None:
            return
        reasons = {column.name: column.dropped for column in self._typed_table[0].columns if column.dropped}
        for row in drivers:
            if row["column"] in reasons and row["rise_low"] > 0:
                yield (
                    f"The model relies on {row['column']!r}, which looks like {reasons[row['column']]}. "
                    "If it is one, the figures will not hold on new rows, so leave it out."
                )

    def measure_drift(self) -> ResultTable | None:
        """Compare the latest period with its training rows. Without `time`, folds differ only by chance."""
        if self.metadata.time is None or self._typed_table is None:
            return None
        schema, table = self._typed_table
        if self.metadata.groups is not None:  # the table may name a common text
            holders = find_holders(schema.text_positions, table, self.metadata.groups)
            protected = forget_private_texts(schema, [holders])
            table = protected.reread(table, schema)
            schema = protected
        # Leave out dates, because later dates always differ from earlier ones.
        positions = [
            position
            for position, column in enumerate(schema.columns)
            if column.kind != DATE and not column.dropped
        ]
        if table.sparse or not positions:
            return None
        train, test = self.folds[-1]
        earlier = as_drift_columns(schema, table.take(train), positions)
        latest = as_drift_columns(schema, table.take(test), positions)
        before = self.metadata.take(train)
        after = self.metadata.take(test)
        profile = drift.profile_columns(earlier, before.weights, before.groups)
        result = drift.monitor(
            profile, latest, sample_weight=after.unit_weights, counts=after.counts, groups=after.groups
        ).table
        note = f"The latest period is compared with the rows before it. {result.note}"
        return ResultTable(result.columns, note)

    def compare_calibrators(self) -> ResultTable | None:
        """Tabulate the calibration methods that the folds' models chose among, if they did."""
        calibrations = [getattr(model, "calibration_", None) for model in self.models]
        compared = [calibration for calibration in calibrations if calibration and calibration.losses]
        n_chosen = Counter(calibration.method for calibration in compared)
        table = []
        for method in dict.fromkeys(method for calibration in compared for method in calibration.losses):
            losses = [calibration.losses[method] for calibration in compared if method in calibration.losses]
            table.append({"method": method, "log_loss": np.mean(losses), "chosen": n_chosen[method]})
        note = "Each fold chose a method using only its training rows. The log loss is the mean over folds."
        return table_from_rows(table, note) if table else None

    def describe(self) -> str:
        """Say, for the report, how the rows were split."""
        n_folds = len(self.folds)
        n_untested = self.metadata.n_rows - len(np.unique(self.test_rows))
        if self.has_own_splits:
            splits = format_count(n_folds, "split")
            text = f"In the {splits} given, each test row was predicted by a model fitted without it."
        elif self.metadata.time is not None:
            tested = "The latest period was" if n_folds == 1 else f"In {n_folds} folds by time, each row was"
            text = f"{tested} predicted by a model fitted only on earlier rows."
        elif n_folds == 1:
            text = "A fifth of the rows was held out at random, and predicted by a model fitted on the rest."
        else:
            text = f"In {n_folds}-fold cross-validation, each row was predicted by a model fitted without it."
        if any(isinstance(step, FrozenEstimator) for step in (self.model, *self.model.get_params().values())):
            text += " A frozen part of the model was not refitted, so these rows must have been new to it."
        else:
            text += " Any tuning, stacking and calibration also used only the training rows."
        if self.copies.groups is not None:
            text += " Copies of a row, or the rows of one person, were treated as one group."
        if self.metadata.groups is not None:
            text += " No group was split between training and test rows."
        if self.has_repeats:
            text += (
                " Rows were tested more than once. The figures and tables count every prediction, and the "
                "intervals take those of one row as one observation."
            )
        if n_untested > 0 and n_folds > 1 and self.metadata.subsamples is None:
            text += f" Another {n_untested:,} rows were never tested."
        if self._has_given_prevalence():
            text += " Rows are weighted to match the prevalence that the model was given."
        return text

    def count_once(self, cohort: Cohort, sample: Sample) -> Cohort:
        """Correct a cohort's numbers for rows that were tested more than once."""
        if not self.has_repeats:
            return cohort
        once = sample.take(np.unique(self.test_rows, return_index=True)[1])
        return describe_cohort(
            once if self.metadata.groups is not None else replace(once, groups=None), cohort.source
        )

    def _call(self, method: str) -> list[Array]:
        with suppress_warnings():  # test rows often hold an unseen category
            pairs = zip(self.models, self.folds, strict=True)
            return [np.asarray(getattr(model, method)(self._take_test_rows(fold))) for model, fold in pairs]

    def _to_sample(self, p_by_fold: list[Floats]) -> Sample:
        test = self.metadata.take(self.test_rows)
        groups = self.test_rows if self.has_repeats and test.groups is None else test.groups
        p = np.concatenate(p_by_fold)
        sample = as_sample(
            test.y, p, test.unit_weights, groups, self.positive, self.classes, test.counts, needs_size=False
        )
        return replace(sample, kept=test.rows)

    @property
    def _is_frozen(self) -> bool:
        """Whether the part that makes the probabilities is the same in every fold."""
        return any(isinstance(layer, FrozenEstimator) for layer in routing.list_layers(self.model))

    def _has_given_prevalence(self) -> bool:
        """Whether the model was told the true prevalence, because its rows were downsampled."""
        classifier = routing.get_classifier(self.models[0])
        return hasattr(classifier, "model_") and getattr(classifier, "prevalence", None) is not None

    def _reweight_to_prevalence(self) -> None:
        """Weight the rows to the given prevalence, and give each model that of its own training rows.

        The given prevalence is the whole table's. Earlier rows, or some of the groups, have another, and a
        model that kept the given one would know something of its test rows.
        """
        classifiers = [routing.get_classifier(model) for model in self.models]
        first = classifiers[0].model_
        class_weights = first.prevalence[np.argsort(first.classes)] / self._compute_base_rates(slice(None))
        weights = self.metadata.weights_or_ones() * class_weights[self.metadata.labels]
        self.metadata = replace(self.metadata, weights=weights)
        if self._is_frozen:  # it is the user's own object
            return
        for classifier, fold in zip(classifiers, self.folds, strict=True):
            classifier.model_ = classifier.model_.with_prevalence(self._compute_base_rates(fold.train))

    def _weigh_training_rows(self, fold: Fold) -> tuple[RowMetadata, Fold]:
        """The rows and the fold that the logistic baseline learns from."""
        return self.metadata, fold

    def _compute_base_rates(self, rows: RowIndex) -> Floats:
        subset = self.metadata.take(rows)
        totals = np.bincount(subset.labels, subset.weights)
        return totals / totals.sum()

    def _find_copies(self, duplicates: Duplicates) -> Copies:
        return third_party.find_copies(self.X, self.given, duplicates)

    def _fit_fold(self, fold: Fold) -> Classifier:
        return third_party.fit_clone(self.model, self.X, self.given.take(fold.train))

    def _take_test_rows(self, fold: Fold) -> ModelInput:
        rows = self.given.rows
        return third_party.take_rows(self.model, self.X, rows[fold.test], rows[fold.train])

    @cached_property
    def _typed_table(self) -> TypedTable | None:
        """The rows of `given` as typed columns, with ids dropped, or None if X is not a table."""
        try:
            typed = None if get_tags(self.model).input_tags.pairwise else third_party.type_table(self.X)
        except InputError as error:  # the model's own pipeline may read columns that Oddsmith cannot
            warn(f"the logistic baseline and permutation importance are left out, because {error}")
            return None
        if typed is None:
            return None
        schema, table = typed
        if self.given.counts is not None or self.given.n_rows < table.n_rows:
            table = table.take(self.given.rows)
        if self.given.counts is None:  # the people of one aggregated row would look like one id's
            schema = schema.drop(screen_table(schema, table, self.given.labels).identifiers)
        return schema, schema.blank_dropped(table)


class CalibratorCrossValidation(CrossValidation):
    """Cross-validation of a `Calibrator`, whose X holds another model's scores and is not a table."""

    _typed_table = None

    def fit(self) -> None:
        check_method(self.model.kind, self.model.method)
        read_scores(self.X, self.model.kind)  # so that an error names the row of X, not of a fold
        super().fit()

    def describe(self) -> str:
        others = "other" if self.metadata.time is None else "earlier"
        n_folds = format_count(len(self.folds), "fold")
        return (
            f"Each test row was calibrated from the {others} rows alone, in {n_folds}. "
            "The figures hold only if the model that gave the scores was not trained on these rows."
        )

    def _find_copies(self, duplicates: Duplicates) -> Copies:
        return Copies()  # rows with equal scores are not duplicates

    def _fit_fold(self, fold: Fold) -> Calibrator:
        train = self.given.take(fold.train)
        scores = _safe_indexing(self.X, train.rows)
        options = self.model.get_params()
        calibrator = Calibrator(
            **options | {"positive": self.positive if options["positive"] is None else options["positive"]}
        )
        return calibrator.fit(
            scores, train.y, train.unit_weights, train.groups, train.time, counts=train.counts
        )

    def _take_test_rows(self, fold: Fold) -> ModelInput:
        return _safe_indexing(self.X, self.given.rows[fold.test])


def _swap_in_default(model: Classifier) -> Classifier | None:
    """For an additive model, alone or at the end of a pipeline, the default one with the same options."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        default = _swap_in_default(last)
        return None if default is None else Pipeline([*model.steps[:-1], (name, default)])
    if not isinstance(model, AdditiveClassifier):
        return None
    default = CalibratedBoostingClassifier()
    known = default.get_params()
    return default.set_params(**{name: value for name, value in model.get_params().items() if name in known})
