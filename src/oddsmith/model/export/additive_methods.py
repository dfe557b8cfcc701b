"""The methods that hand an additive model over as SQL or as a calculator."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from oddsmith.calibration.maps import Affine
from oddsmith.calibration.record import Calibration
from oddsmith.core.inputs import check_number
from oddsmith.core.outputs import PathLike, write_text
from oddsmith.credit.reason_codes import ReasonCodes
from oddsmith.errors import InputError
from oddsmith.model.components.additive import AdditiveTerms
from oddsmith.model.scorecard import Scorecard
from oddsmith.model.state import ModelMixin, ModelState

if TYPE_CHECKING:
    from oddsmith.model.export.calculator.page import Evidence

_MAX_REASONS = 20


class AdditiveExportMixin(ModelMixin):
    def to_sql(
        self,
        table: str | Sequence[str],
        path: PathLike | None = None,
        *,
        keep: str | Sequence[str] = (),
        columns: Mapping[str, str] | None = None,
        reasons: int = 3,
        reason_codes: ReasonCodes | None = None,
        points: float = 600,
        odds: float = 50,
        pdo: float = 20,
        dialect: str | None = None,
    ) -> str:
        """Write an additive model as one SELECT that scores each row of a table.

        Parameters
        ----------
        table : str or tuple of str
            The name of the table or view. Give a qualified name in parts, as in ``("credit", "loans")``.
        path : str or path-like, optional
            A file to write the query to, in UTF-8. An older file is replaced atomically.
        keep : str or list of str, optional
            Columns to copy into the result, such as an id.
        columns : dict of str to str, optional
            For any of the model's columns, or of `keep`, the name that it has in the table.
        reasons : int, default=3
            The number of reasons for each row, up to 20: the columns that do most to raise its risk.
        reason_codes : credit.ReasonCodes, optional
            Your own codes and wording, groups of columns, exclusions and least effect.
        points : float, default=600
            The score at which the odds are `odds`, as in `scorecard`.
        odds : float, default=50
            The odds of good to bad at that score.
        pdo : float, default=20
            The points that double those odds.
        dialect : str, optional
            By default the query runs in SQLite, DuckDB and PostgreSQL. For another database give sqlglot's
            name for it, such as "snowflake". That needs the ``sql`` extra.

        Returns
        -------
        str
            The query. It gives the kept columns, `risk`, `points`, `reason_1`, `effect_1` and so on. Among
            more than two classes, a column such as `probability_a` for each replaces `risk` and `points`.
            Where SQL cannot read a cell, all those are NULL, and the last column, `unreadable`, names it.

        Examples
        --------
        >>> import sqlite3
        >>> from oddsmith import AdditiveClassifier
        >>> X, y = {"late": ["no", "yes"] * 200}, [0, 1] * 80 + [0, 0] * 110 + [1, 1] * 10
        >>> model = AdditiveClassifier().fit(X, y)
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.execute("CREATE TABLE loans AS SELECT 7 AS id, 'yes' AS late")
        >>> loan, risk, points, reason, *_ = database.execute(model.to_sql("loans", keep="id")).fetchone()
        >>> loan, reason, bool(abs(risk - model.predict_risk({"late": "yes"})[0]) < 1e-12)
        (7, 'late', True)
        >>> database.close()
        """
        from oddsmith.model.export.sql.assembly import Request, write_sql

        model = self._model
        component = _get_exportable(model, "SQL")
        check_number("reasons", reasons, 0, _MAX_REASONS, whole=True)
        scorecard = Scorecard(model, points, odds, pdo) if model.n_outputs == 1 else None
        request = Request(
            _as_list(table), _as_list(keep), columns or {}, scorecard, int(reasons), reason_codes, dialect
        )
        return _write(write_sql(model, component, request), path)

    def to_calculator(
        self,
        path: PathLike | None = None,
        *,
        evaluation: "Evidence | None" = None,
        title: str = "Risk calculator",
        labels: Mapping[str, str] | None = None,
    ) -> str:
        """Write an additive model as one HTML page, which computes a risk on a phone with no network.

        The page holds the model's tables and the names of all its categories, but no rows.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write the page to. An older file is replaced atomically.
        evaluation : Evaluation, optional
            This model's result from `evaluate_model` or `cross_evaluate`, which the page summarises. Without
            one, the page says that the model has only its training folds behind it.
        title : str, default="Risk calculator"
            The page's heading. Use it to say what the risk is of, and for whom.
        labels : dict of str to str, optional
            The label of any column's field, such as ``{"sbp": "Systolic pressure (mmHg)"}``. By default it
            is the column's name.

        Returns
        -------
        str
            The page.

        Examples
        --------
        >>> from oddsmith import AdditiveClassifier
        >>> X, y = {"smokes": ["no", "yes"] * 200}, [0, 1] * 80 + [0, 0] * 110 + [1, 1] * 10
        >>> page = AdditiveClassifier().fit(X, y).to_calculator(labels={"smokes": "Smokes daily"})
        >>> "Smokes daily" in page
        True
        """
        from oddsmith.model.export.calculator.page import write_calculator  # it imports Jinja2

        model = self._model
        component = _get_exportable(model, "a calculator")
        return _write(write_calculator(model, component, evaluation, title, labels or {}), path)


def _get_exportable(model: ModelState, what: str) -> AdditiveTerms:
    if model.additive is None:
        raise InputError(
            f"{what} needs an additive model: fit an AdditiveClassifier, or in the shell give fit "
            "--model additive. This model can be exported to ONNX"
        )
    if model.needs_offset:
        raise InputError(f"{what} has no place for each row's offset; fit without offset=")
    assert all(isinstance(step, Calibration) and step.map == Affine() for step in model.steps), (
        "not folded in"
    )
    model.check_event(what)
    return model.additive


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def _write(text: str, path: PathLike | None) -> str:
    if path is not None:
        write_text(path, text)
    return text
