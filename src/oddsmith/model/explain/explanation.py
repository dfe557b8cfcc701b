"""`explain`: each column's SHAP value in each row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from oddsmith import odds
from oddsmith.calibration.logits import one_vs_rest_log_odds
from oddsmith.core.arrays import Array, Floats, Integers, RowIndex
from oddsmith.core.event import ask_for_event, warn_of_good_event
from oddsmith.core.inputs import check_number, get_index
from oddsmith.core.results import ResultTable
from oddsmith.credit.reason_codes import NO_REASON, Reason, ReasonCodes, list_reasons, rank_reasons
from oddsmith.data.frame import TableLike
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.text.features import TextFeatures
from oddsmith.errors import InputError, listed, suggest
from oddsmith.model.calibrated_effects import calibrate_effects
from oddsmith.model.explain.words import find_text_features, tabulate_words
from oddsmith.model.population import find_amounts
from oddsmith.model.state import ModelMixin, ModelState
from oddsmith.model.values import describe_values, format_value, format_values, to_numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PLOTTED_ROWS = 2000
_NETWORK_NOTE = (
    "The effects add up exactly, but how the neural network's part divides among columns is estimated."
)
_HORIZON_NOTE = (
    "The effects add up exactly. They come from the SHAP values of each period's log hazard, and how those "
    "combine into the log odds by the horizon is estimated."
)


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The effect of each column on each row's log odds, as `explain` returns it.

    ``base + values.sum(axis=1)`` is each row's log odds of the event, or among more than two classes its
    logits. There, `importance`, `row`, `reasons` and the plots speak of each row's likeliest class.

    Attributes
    ----------
    base : ndarray of shape (n_rows,) or (n_rows, n_classes)
        The log odds when no column is known. It includes any offset.
    effects : ndarray of shape (n_rows, n_used) or (n_rows, n_used, n_classes)
        `values` for the `used` columns alone, which saves memory on wide sparse tables.
    used : ndarray of shape (n_used,)
        The positions of the columns that the model reads.
    classes : ndarray of shape (n_classes,)
        The labels. Of two, the second is the event.
    schema : Schema
        The names and kinds of the columns.
    table : Table
        The explained rows, as the model read them.
    is_event_unclear : bool
        Whether the event is the last label only because the model was fitted without `positive`.
    texts : tuple
        The model's regressions on its text columns, which `words` reads.
    estimated_effects : ndarray shaped as `effects`, or None
        The part of `effects` that comes from neural networks, whose SHAP values are estimates. The rest is
        exact, and the sum over the columns is exact in both. None if the model has no network.
        For a survival model's `at`, it is all of `effects`.
    note : str
        What is estimated, in words. It is empty if all the effects are exact.
    index : pandas.Index or None
        The labels of the rows, if they came from pandas.

    Examples
    --------
    >>> from oddsmith import GradientBoostingClassifier
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
    >>> model.explain(X).values.shape
    (4, 1)
    """

    base: Floats
    effects: Floats
    used: Integers
    classes: Array
    schema: Schema
    table: Table
    is_event_unclear: bool = False
    texts: tuple[TextFeatures, ...] = ()
    estimated_effects: Floats | None = None
    note: str = ""
    index: Any = None

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self.schema.names

    @cached_property
    def values(self) -> Floats:
        """The effects, of shape (n_rows, n_columns) or (n_rows, n_columns, n_classes)."""
        values = np.zeros((len(self), len(self.schema.columns), *self.base.shape[1:]))
        values[:, self.used] = self.effects
        return values

    @property
    def log_odds(self) -> Floats:
        """Each row's base plus its effects."""
        return self.base + self.effects.sum(axis=1)

    @property
    def estimated_share(self) -> float:
        """How much of the effects, by absolute size, is in `estimated_effects`. It is 0 if all are exact."""
        if self.estimated_effects is None:
            return 0.0
        estimated = np.abs(self.estimated_effects).sum()
        exact = np.abs(self.effects - self.estimated_effects).sum()
        return float(estimated / (estimated + exact)) if estimated else 0.0

    @property
    def importance(self) -> ResultTable:
        """The columns by the mean absolute value of their effects, largest first."""
        means = np.zeros(len(self.schema.columns))
        means[self.used] = np.abs(self._reduce_to_one_class()).sum(axis=0) / max(1, len(self))
        order = np.argsort(-means, kind="stable")
        result = {"column": np.array(self.columns)[order], "mean_effect": means[order]}
        return ResultTable(result, self.note)

    def row(self, number: int) -> ResultTable:
        """Tabulate one row's effects, largest first.

        Parameters
        ----------
        number : int
            The row, counted from 0. A negative number counts from the end.

        Returns
        -------
        ResultTable
            The `column`, its `value`, its `effect` on the log odds and that effect as an `odds_multiplier`.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.explain(X).row(3)["value"].tolist()
        ['3']
        """
        check_number("row", number, -len(self), len(self) - 1, whole=True)
        rows = np.array([number % len(self)])
        effects = self._reduce_to_one_class(rows)[0]
        order = np.argsort(-np.abs(effects), kind="stable")
        positions = self.used[order].tolist()
        table = self.table.take(rows)
        result: dict[str, ArrayLike] = {
            "column": [self.schema.columns[k].name for k in positions],
            "value": [format_value(self.schema.columns[k], table.column(k)[0]) for k in positions],
            "effect": effects[order],
            "odds_multiplier": odds.multiplier(effects[order]),
        }
        return ResultTable(result, f"{self._summarise_row(rows[0])} {self.note}".rstrip())

    def words(self, row: int = 0, count: int = 10) -> ResultTable:
        """Name the words that weigh most in one row's free text.

        The weights add up to the score of the text alone, less a constant. The model sets that score beside
        the other columns, so the column's own effect is in `row`, and may be larger or smaller.

        Parameters
        ----------
        row : int, default=0
            The row, counted from 0. A negative number counts from the end.
        count : int, default=10
            The most words, or pairs of words, to name.

        Returns
        -------
        ResultTable
            The `column`, the `words` in lower case, and their `weight` on the log odds, largest first. It is
            empty if the model has learnt from no words.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> notes = [f"Bed {k}: {'high fever' if k % 2 else 'no fever'} on the ward" for k in range(60)]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit({"note": notes}, [0, 1] * 30)
        >>> model.explain({"note": ["High temperature"]}).words(0)["words"].tolist()
        ['high']
        """
        check_number("row", row, -len(self), len(self) - 1, whole=True)
        check_number("the count of words", count, 0, whole=True)
        rows = np.array([row % len(self)])
        contrast = np.ones(1) if self.base.ndim == 1 else self._contrast_classes(rows)[0]
        return tabulate_words(
            self.texts, self.schema, self.table.take(rows), contrast, count, self._name_subject()
        )

    def reasons(
        self, count: int = 3, toward: ArrayLike = 0, *, reason_codes: ReasonCodes | None = None
    ) -> ResultTable:
        """Name each row's largest effects.

        Parameters
        ----------
        count : int, default=3
            The number of reasons for each row. A row with too few gets empty reasons of no effect.
        toward : {1, -1, 0} or array-like of shape (n_rows,), default=0
            Take the effects that raise the odds (1), those that lower them (-1), or either (0).
        reason_codes : credit.ReasonCodes, optional
            Your own codes and wording, groups of columns, exclusions and least effect. Such wording tells
            what counts against a row, so a `toward` of 0 is then read as 1.

        Returns
        -------
        ResultTable
            `reason_1` as text like "age = 71", its `effect_1`, then `reason_2` and so on. With
            `reason_codes`, each reason is your wording, and `code_1` and so on have your codes.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.explain(X).reasons(1, toward=1)["reason_1"].tolist()
        ['', '', 'x0 = 2', 'x0 = 3']
        """
        check_number("the count of reasons", count, 0, whole=True)
        signs = np.asarray(toward)
        if signs.shape not in [(), (len(self),)] or not ((signs == -1) | (signs == 0) | (signs == 1)).all():
            raise InputError("toward must be 1, −1 or 0, or one of those for each row")
        if reason_codes is not None:
            if self.is_event_unclear:
                raise ask_for_event(self.classes, "reason_codes", is_fitted=True)
            if not signs.all():
                warn_of_good_event(self.classes, "reason_codes")
            signs = np.where(signs == 0, 1, signs)
        if self.is_event_unclear and signs.ndim == 0 and signs:
            raise ask_for_event(self.classes, "toward")
        effects = self._reduce_to_one_class()
        result = {}
        if reason_codes is None:
            positions = np.append(self.used, NO_REASON)
            ranked = rank_reasons(effects, signs, min(count, len(self.schema.columns)))
            for rank, (best, effect) in enumerate(zip(*ranked, strict=True), 1):
                result[f"reason_{rank}"] = describe_values(self.schema, self.table, positions[best])
                result[f"effect_{rank}"] = effect
        else:
            reasons, sums = self._add_by_reason(effects, list_reasons(reason_codes, self.columns))
            codes = np.array([*(reason.code for reason in reasons), ""], object)
            wording = np.array([*(reason.wording for reason in reasons), ""], object)
            ranked = rank_reasons(sums, signs, count, reason_codes.min_effect)
            for rank, (best, effect) in enumerate(zip(*ranked, strict=True), 1):
                result[f"code_{rank}"] = codes[best]
                result[f"reason_{rank}"] = wording[best]
                result[f"effect_{rank}"] = effect
        return ResultTable(result, f"Effects are on the log odds of {self._name_subject()}.", self.index)

    def plot_waterfall(self, row: int = 0, max_columns: int = 10) -> "Figure":
        """Draw how one row's effects lead from the base to its probability.

        Parameters
        ----------
        row : int, default=0
            The row, counted from 0. A negative number counts from the end.
        max_columns : int, default=10
            The largest effects that get a bar each. The others share one.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which its ``savefig`` writes to a file.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> figure = model.explain(X).plot_waterfall(3)
        """
        from oddsmith.model.explain.shap_plots import draw_waterfall  # it imports matplotlib

        check_number("max_columns", max_columns, 1, whole=True)
        table = self.row(row)
        names = [f"{line['column']} = {line['value']}" for line in table]
        effects = table["effect"]
        if len(names) > max_columns + 1:
            names = [*names[:max_columns], f"{len(names) - max_columns:,} other columns"]
            effects = np.append(effects[:max_columns], effects[max_columns:].sum())
        end = self.base[row] + self.effects[row].sum(axis=0)
        if not end.ndim:
            return draw_waterfall(names, effects, float(end), self.classes.tolist()[1], "base")
        # The other classes are weighted as they are at the end, so the start is near the base but not at it.
        code = int(end.argmax())
        return draw_waterfall(
            names, effects, one_vs_rest_log_odds(end[None])[0, code], self.classes.tolist()[code], "start"
        )

    def plot_summary(self, max_columns: int = 15, label: object = None) -> "Figure":
        """Draw a dot for each row's effect of each important column, coloured by the column's value.

        Parameters
        ----------
        max_columns : int, default=15
            The number of columns to show, by their mean absolute effect. At most 2,000 rows are drawn.
        label : object, optional
            The class whose log odds to show. By default the event, or among more each row's likeliest.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which its ``savefig`` writes to a file.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> figure = model.explain(X).plot_summary()
        """
        from oddsmith.model.explain.shap_plots import draw_summary  # it imports matplotlib

        check_number("max_columns", max_columns, 1, whole=True)
        if not len(self):
            raise InputError("there are no rows to plot; explain some")
        classes = self.classes.tolist()
        if label is not None and label not in classes:
            raise InputError(f"label={label!r} is not a class; {suggest(label, classes)}")
        effects = self._reduce_to_one_class(code=None if label is None else classes.index(label))
        shown = np.argsort(-np.abs(effects).sum(axis=0), kind="stable")[:max_columns]
        rows = sample_rows_evenly(len(self), _MAX_PLOTTED_ROWS)
        table = self.table.take(rows)
        amounts = np.full((table.n_rows, len(shown)), np.nan)
        for place, position in enumerate(self.used[shown].tolist()):
            column = self.schema.columns[position]
            if not column.is_categorical:
                values = table.column(position)
                amounts[:, place] = np.where(find_amounts(column, values), values, np.nan)
        names = [self.schema.columns[position].name for position in self.used[shown]]
        subject = self._name_subject() if label is None else listed([label])
        return draw_summary(names, effects[rows][:, shown], amounts, subject)

    def to_shap(self) -> Any:
        """Convert the explanation for the plots of the shap package, which must be installed.

        Returns
        -------
        shap.Explanation
            The same `values` and base. Its ``data`` has each value as a number: a category's position, or a
            date's days since 1970. Its ``display_data`` has them as text.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.explain(X).to_shap().shape  # doctest: +SKIP
        (4, 1)
        """
        import shap

        columns = [(column, self.table.column(k)) for k, column in enumerate(self.schema.columns)]
        return shap.Explanation(
            self.values,
            base_values=self.base,
            data=np.column_stack([to_numbers(*each) for each in columns]),
            display_data=np.column_stack([format_values(*each) for each in columns]),
            feature_names=self.columns,
            output_names=[str(label) for label in self.classes] if self.base.ndim == 2 else None,
        )

    def __len__(self) -> int:
        return len(self.base)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return repr(self._tabulate())

    def _repr_html_(self) -> str:
        return self._tabulate()._repr_html_()

    def _tabulate(self) -> ResultTable:
        subject = self._name_subject()
        note = f"The mean size of each column's effect on the log odds of {subject}, in {len(self):,} rows."
        return self.row(0) if len(self) == 1 else ResultTable(self.importance.columns, note)

    def _name_subject(self) -> str:
        return listed(self.classes.tolist()[1:]) if self.base.ndim == 1 else "each row's likeliest class"

    def _reduce_to_one_class(self, rows: RowIndex = slice(None), code: int | None = None) -> Floats:
        """Give (n_rows, n_used) effects on one class: by default the event, or among more the likeliest.

        That is the effect on its logit, less the effects on the others weighted by their probabilities.
        """
        effects = self.effects[rows]
        if effects.ndim == 2:
            return -effects if code == 0 else effects
        return np.einsum("rck,rk->rc", effects, self._contrast_classes(rows, code))

    def _add_by_reason(self, effects: Floats, reasons: list[Reason]) -> tuple[list[Reason], Floats]:
        """Keep the reasons that have a used column, and give their (n_rows, n_reasons) effects."""
        places = {position: place for place, position in enumerate(self.used.tolist())}
        kept = [reason for reason in reasons if not places.keys().isdisjoint(reason.positions)]
        sums = np.empty((len(kept), len(self)))
        for total, reason in zip(sums, kept, strict=True):
            total[:] = effects[:, [places[k] for k in reason.positions if k in places]].sum(axis=1)
        return kept, sums.T

    def _contrast_classes(self, rows: RowIndex, code: int | None = None) -> Floats:
        """Give (n_rows, n_classes) weights: 1 for the chosen class, and in all −1 for the others."""
        logits = self.base[rows] + self.effects[rows].sum(axis=1)
        is_chosen = np.arange(logits.shape[1]) == (logits.argmax(axis=1)[:, None] if code is None else code)
        return is_chosen - odds.softmax(np.where(is_chosen, -np.inf, logits))

    def _summarise_row(self, row: int) -> str:
        ends = np.array([self.base[row], self.base[row] + self.effects[row].sum(axis=0)])
        code = 1 if ends.ndim == 1 else int(ends[1].argmax())
        before, after = odds.to_probability(ends) if ends.ndim == 1 else odds.softmax(ends)[:, code]
        return f"p({self.classes.tolist()[code]!r}) goes from a base of {before:.4g} to {after:.4g}."


class ExplainMixin(ModelMixin):
    def explain(
        self,
        X: TableLike,
        *,
        calibrated: bool = True,
        offset: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Explanation:
        """Compute each column's SHAP value in each row (Lundberg et al., 2020).

        The values always add up exactly. Those of trees and linear terms are exact for the score, and after
        any linear calibration. Those of a neural network are estimates: see `Explanation.estimated_effects`.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        calibrated : bool, default=True
            Explain the final log odds. If False, explain the score before calibration.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.

        Returns
        -------
        Explanation
            Its ``base + values.sum(axis=1)`` is each row's log odds of the event, or its score.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.explain([[3]]).reasons(1)["reason_1"].tolist()
        ['x0 = 3']
        """
        model = self._model
        n_jobs = self._choose_n_jobs(n_jobs)
        table = model.read(X, offset)
        model.scores(table, offset, n_jobs)  # for its warnings
        offsets = model.read_offset(offset, table.n_rows)
        return replace(explain_table(model, table, offsets, n_jobs, calibrated), index=get_index(X))


def explain_table(
    model: ModelState, table: Table, offsets: Floats | None, n_jobs: int | None, calibrated: bool = True
) -> Explanation:
    """Explain rows that have been read and checked, with (n_outputs, n_rows) `offsets`."""
    if batch := model.quick_path.bin_row(table, model.component_sum.used_columns):
        parts = model.component_sum.explain_batch(batch)
    else:
        table = model.missing_codes.blank(table)
        parts = model.component_sum.compute_shap_values(table, n_jobs)
    exact_effects, estimated_effects = parts[..., 0] if model.n_outputs == 1 else parts
    has_estimates = not all(each.has_exact_shap_values for each in model.components)
    effects = exact_effects + estimated_effects if has_estimates else exact_effects
    base = model.component_sum.shap_base + (np.zeros((table.n_rows, 1)) if offsets is None else offsets.T)
    if model.n_outputs == 1:
        base = base[:, 0]
    if calibrated and not model.are_scores_final:
        effects = calibrate_effects(model.calibrate, base, effects)
        if has_estimates:
            exact_effects = calibrate_effects(model.calibrate, base, exact_effects)
        base = model.calibrate(base)
    return Explanation(
        base,
        effects,
        model.component_sum.used_columns,
        model.classes,
        model.schema,
        table,
        model.is_event_unclear,
        find_text_features(model),
        estimated_effects=effects - exact_effects if has_estimates else None,
        note=describe_estimates(model),
    )


def describe_estimates(model: ModelState) -> str:
    """Say which part of a model's explanations is not exact."""
    if model.horizon_risk:
        return _HORIZON_NOTE
    return "" if all(each.has_exact_shap_values for each in model.components) else _NETWORK_NOTE
