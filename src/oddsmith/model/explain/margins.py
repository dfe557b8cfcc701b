"""`alarm_margin`: how close each row is to an alarm, under the model's calibration and under others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith import odds
from oddsmith.calibration.calibrator import Calibrator
from oddsmith.calibration.fitting import fit_calibration
from oddsmith.calibration.maps import Affine
from oddsmith.calibration.record import Calibration, invert
from oddsmith.core.arrays import Bools, Floats
from oddsmith.core.inputs import check_number, get_index
from oddsmith.core.results import ResultTable
from oddsmith.core.rows import RowMetadata
from oddsmith.data.frame import TableLike
from oddsmith.errors import InputError, suggest
from oddsmith.model.explain.counterfactuals import Counterfactuals, find_counterfactuals
from oddsmith.model.link import to_probabilities
from oddsmith.model.state import ModelMixin, ModelState

Calibrators = str | Sequence[str] | Mapping[str, Calibrator]

_OWN_CALIBRATION = "model"
_DEFAULT_METHODS = ("none", "platt", "beta", "isotonic")


@dataclass(frozen=True, eq=False, repr=False)
class AlarmMargin:
    """How far rows are from an alarm, as `alarm_margin` returns it.

    Attributes
    ----------
    level : float
        The probability from which a row raises the alarm.
    cutoffs : ResultTable
        For each `calibrator`: the `cutoff`, which is the least score that raises the alarm; the number of
        `alarms`; the rows `decided_otherwise` than by the model; and the `alarms_one_change_away` from none.
    by_calibrator : dict of str to ResultTable
        For each calibrator, a line for each row: its `probability`, `alarm`, `score` and `margin` above the
        cutoff; then the counterfactual's `column`, its present `value`, the value that it `flips_at`, the
        `size` of that change and the `new_probability`. The model's own calibration is called "model".

    Examples
    --------
    >>> from oddsmith import GradientBoostingClassifier
    >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
    >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
    >>> model.alarm_margin(X).cutoffs["alarms"].tolist()
    [2]
    """

    level: float
    cutoffs: ResultTable
    by_calibrator: dict[str, ResultTable]

    @property
    def rows(self) -> ResultTable:
        """The table of rows under the model's own calibration."""
        return self.by_calibrator[_OWN_CALIBRATION]

    def __repr__(self) -> str:
        return f"{self.cutoffs!r}\n\n{self.rows!r}"

    def _repr_html_(self) -> str:
        return self.cutoffs._repr_html_() + self.rows._repr_html_()


class AlarmMarginMixin(ModelMixin):
    def alarm_margin(
        self,
        X: TableLike,
        level: float | None = None,
        *,
        calibrators: Calibrators | None = None,
        columns: Sequence[str] | None = None,
        offset: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> AlarmMargin:
        """Find how far each row is from an alarm: in score, and by the smallest change to one column.

        An alarm is a probability of the event of at least `level`. The model must have two classes.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        level : float, optional
            Between 0 and 1. By default the threshold of the model's policy, or else the model's own.
        calibrators : str, list of str or dict of str to Calibrator, optional
            Other calibrations to compare with: the names of methods, which are fitted on the out-of-fold
            scores that the model keeps, or calibrators fitted on ``model.model_.scores`` of other rows. By
            default "none", "platt", "beta" and "isotonic", if the model keeps such scores.
        columns : list of str, optional
            The columns that a counterfactual may change. By default all.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.

        Returns
        -------
        AlarmMargin
            The cutoff of each calibration, and each row's margin and counterfactual.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.alarm_margin([[0], [3]]).rows["flips_at"].tolist()
        [2.0, 1.0]
        """
        model = self._model
        n_jobs = self._choose_n_jobs(n_jobs)
        if len(model.classes) > 2:
            raise InputError(f"an alarm needs two classes, but the model has {len(model.classes)}")
        model.check_event("alarm_margin")
        if level is None:
            level = model.threshold if model.policy is None else model.policy.threshold
        check_number("level", level, 0, 1, above=True, below=True)
        table = model.read(X, offset)
        positions = _rank_columns(model, columns)
        scores = model.scores(table, offset, n_jobs)
        table = model.missing_codes.blank(table)
        offsets = model.read_offset(offset, table.n_rows)
        calibrations = {_OWN_CALIBRATION: model.calibration, **_make_calibrations(model, calibrators)}
        variants = [replace(model, calibration=calibration) for calibration in calibrations.values()]
        cutoffs = [_find_cutoff(variant, level) for variant in variants]

        def find_alarms(scores: Floats) -> Bools:
            return np.array([odds.classify(_to_risk(variant, scores), level) for variant in variants])

        can_flip = ~np.isinf(cutoffs)
        found = find_counterfactuals(model, table, offsets, scores, positions, find_alarms, can_flip, n_jobs)
        tables = {
            name: _tabulate_rows(variant, scores, level, cutoff, changes, get_index(X))
            for name, variant, cutoff, changes in zip(calibrations, variants, cutoffs, found, strict=True)
        }
        return AlarmMargin(level, _tabulate_cutoffs(level, cutoffs, tables), tables)


def _rank_columns(model: ModelState, columns: Sequence[str] | None) -> list[int]:
    """List the positions of the columns that may change, those likeliest to flip a row first."""
    names = model.schema.names
    if isinstance(columns, str):
        columns = [columns]
    allowed = set(names if columns is None else columns)
    if unknown := sorted(allowed.difference(names), key=str):
        raise InputError(f"columns names {unknown[0]!r}, which the model lacks; {suggest(unknown[0], names)}")
    texts = {names[position] for position in model.schema.text_positions}
    if columns is not None and (named := sorted(allowed & texts)):
        raise InputError(f"columns names {named[0]!r}, which holds free text and is held fixed; leave it out")
    allowed -= texts
    used = model.component_sum.used_columns
    ranked = used[np.argsort(-model.importances()[used], kind="stable")]
    return [position for position in ranked.tolist() if names[position] in allowed]


def _make_calibrations(model: ModelState, wanted: Calibrators | None) -> dict[str, Calibration | None]:
    """Take the calibrations to compare with from fitted calibrators, or fit them on the model's tally."""
    if isinstance(wanted, Mapping):
        given = {name: getattr(calibrator, "calibration_", None) for name, calibrator in wanted.items()}
        all_take_scores = all(each is not None and each.kind != "probability" for each in given.values())
        if _OWN_CALIBRATION in given or not all_take_scores:
            raise InputError(
                f"calibrators must map names other than {_OWN_CALIBRATION!r} to Calibrators fitted on this "
                "model's scores"
            )
        return given
    if model.drift_baseline is None or model.drift_baseline.tally is None:
        if wanted:
            raise InputError(
                "this model has no held-out scores to fit calibrators on; fit them on the scores of other "
                "rows, and give calibrators={name: fitted Calibrator}"
            )
        return {}
    if isinstance(wanted, str):
        wanted = [wanted]
    scores, labels = model.drift_baseline.tally.to_rows()
    return {
        method: fit_calibration(scores, RowMetadata(labels), kind="log_odds", method=method, monotone=True)
        for method in (_DEFAULT_METHODS if wanted is None else wanted)
    }


def _to_risk(model: ModelState, scores: Floats) -> Floats:
    """Turn scores into the calibrated probability of the event."""
    return to_probabilities(model.calibrate(scores))[:, 1]


def _find_cutoff(model: ModelState, level: float) -> float:
    """Find the least score that raises the alarm; NaN if a higher score can mean a lower probability."""
    calibration = model.calibration or Calibration(Affine(), "log_odds", "none")
    if calibration.map.direction != 1 or any(update.slope <= 0 for update in model.updates):
        return np.nan
    for update in reversed(model.updates):
        level = odds.to_probability((odds.to_score(level) - update.intercept) / update.slope)
    return float(invert(calibration, np.array(level)))


def _tabulate_rows(
    model: ModelState, scores: Floats, level: float, cutoff: float, changes: Counterfactuals, index: Any
) -> ResultTable:
    p = _to_risk(model, scores)
    columns = {
        "probability": p,
        "alarm": odds.classify(p, level),
        "score": scores,
        "margin": scores - cutoff,
        "column": changes.column,
        "value": changes.value,
        "flips_at": changes.flips_at,
        "size": changes.size,
        "new_probability": np.where(np.isfinite(changes.size), _to_risk(model, changes.score), np.nan),
    }
    note = "A change's size is its fraction of the column's usual range; a switch of category is 1."
    return ResultTable(columns, note, index)


def _tabulate_cutoffs(level: float, cutoffs: list[float], tables: dict[str, ResultTable]) -> ResultTable:
    alarms = np.array([table["alarm"] for table in tables.values()])
    can_change = np.isfinite([table["size"] for table in tables.values()])
    columns = {
        "calibrator": list(tables),
        "cutoff": cutoffs,
        "alarms": alarms.sum(axis=1),
        "decided_otherwise": (alarms != tables[_OWN_CALIBRATION]["alarm"]).sum(axis=1),
        "alarms_one_change_away": (alarms & can_change).sum(axis=1),
    }
    return ResultTable(columns, f"An alarm is p >= {level:.4g}; cutoffs are scores before calibration.")
