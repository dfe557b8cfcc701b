"""The methods that give probabilities, scores and labels."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array, Floats
from oddsmith.data.frame import TableLike
from oddsmith.errors import InputError, listed, warn
from oddsmith.model.link import to_probabilities
from oddsmith.model.state import ModelMixin, ModelState


class PredictMixin(ModelMixin):
    def predict_proba(
        self,
        X: TableLike,
        offset: ArrayLike | None = None,
        n_jobs: int | None = None,
        unseen: Counter[str] | None = None,
    ) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.
        unseen : collections.Counter, optional
            If given, values that training never met are counted here by column, and bring no warning.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.predict_proba([[3]]).round(1).tolist()
        [[0.4, 0.6]]
        """
        model = self._model
        if model.needs_only_link and offset is None:  # the calls below would add a tenth to a lone row's time
            probabilities = model.quick_path.score_row(X, True)
            if probabilities is not None:
                return probabilities
        return model.reorder(model.compute_probabilities(X, offset, self._choose_n_jobs(n_jobs), unseen))

    def predict_risk(
        self,
        X: TableLike,
        offset: ArrayLike | None = None,
        n_jobs: int | None = None,
        unseen: Counter[str] | None = None,
    ) -> Floats:
        """Predict the probability of the event, `positive_`. For two classes.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,), optional
            Log odds to add to each row's score. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.
        unseen : collections.Counter, optional
            If given, values that training never met are counted here by column, and bring no warning.

        Returns
        -------
        ndarray of shape (n_rows,)
            The event's column of `predict_proba`.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["legit", "legit", "fraud", "fraud"]
        >>> model = GradientBoostingClassifier(n_estimators=3, positive="fraud").fit(X, y)
        >>> model.predict_risk([[0], [3]]).round(1).tolist()
        [0.4, 0.6]
        """
        model = self._model
        if len(model.classes) > 2:
            raise InputError(
                f"a risk is for two classes, but there are {len(model.classes)}; use predict_proba"
            )
        model.check_event("predict_risk", "take a column of predict_proba")
        if model.has_wrong_looking_event:
            warn(
                f"this model was saved before the event could be named, so its risks are those of "
                f"{listed(model.classes[1:])}; fit again with positive=, or take a column of predict_proba"
            )
        return model.compute_probabilities(X, offset, self._choose_n_jobs(n_jobs), unseen)[:, 1].copy()

    def predict_log_proba(
        self, X: TableLike, offset: ArrayLike | None = None, n_jobs: int | None = None
    ) -> Floats:
        """Predict the natural logarithm of each class's probability.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The logarithm of `predict_proba`.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.predict_log_proba([[3]]).shape
        (1, 2)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, offset, n_jobs))

    def decision_function(
        self, X: TableLike, offset: ArrayLike | None = None, n_jobs: int | None = None
    ) -> Floats:
        """Predict the log odds, after any calibration.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The log odds of ``classes_[1]``, as in scikit-learn, even if the event is the other class. Among
            more classes, the logits. With ``multiclass="ovr"``, each class's log odds against the rest,
            unless `with_prevalence` or `recalibrate` has made logits of them. With ``loss="exponential"``,
            half of all these.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> (model.decision_function([[0], [3]]) > 0).tolist()
        [False, True]
        """
        return _to_decision_values(self._model, self._model.scores(X, offset, self._choose_n_jobs(n_jobs)))

    def predict(self, X: TableLike, offset: ArrayLike | None = None, n_jobs: int | None = None) -> Array:
        """Predict a label for each row.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.

        Returns
        -------
        ndarray of shape (n_rows,)
            The positive class where its probability is at least the model's threshold, and else the other.
            Among more than two classes, the likeliest.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.predict([[0], [3]]).tolist()
        ['no', 'yes']
        """
        model = self._model
        return model.classify(model.compute_probabilities(X, offset, self._choose_n_jobs(n_jobs), None))


class StagedPredictMixin(ModelMixin):
    """Predictions after each round. In a stack of members, only the last is a prediction in itself."""

    def staged_decision_function(self, X: TableLike, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Give `decision_function` after each round of boosting.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.

        Returns
        -------
        iterator of ndarray of shape (n_rows,) or (n_rows, n_classes)
            One array for each round.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> len(list(model.staged_decision_function(X)))
        3
        """
        model = self._model
        return (_to_decision_values(model, scores) for scores in model.staged_scores(X, offset))

    def staged_predict_proba(self, X: TableLike, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Give `predict_proba` after each round of boosting.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.

        Returns
        -------
        iterator of ndarray of shape (n_rows, n_classes)
            One array for each round.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> [p.shape for p in model.staged_predict_proba(X)]
        [(4, 2), (4, 2), (4, 2)]
        """
        model = self._model
        return map(model.reorder, _compute_staged_probabilities(model, X, offset))

    def staged_predict(self, X: TableLike, offset: ArrayLike | None = None) -> Iterator[Array]:
        """Give `predict` after each round of boosting.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.

        Returns
        -------
        iterator of ndarray of shape (n_rows,)
            One array of labels for each round.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> next(model.staged_predict(X)).tolist()
        ['no', 'no', 'yes', 'yes']
        """
        model = self._model
        return map(model.classify, _compute_staged_probabilities(model, X, offset))


def _compute_staged_probabilities(
    model: ModelState, X: TableLike, offset: ArrayLike | None
) -> Iterator[Floats]:
    return (to_probabilities(model.calibrate(scores)) for scores in model.staged_scores(X, offset))


def _to_decision_values(model: ModelState, scores: Floats) -> Floats:
    """Put scores on the scale that scikit-learn's booster has for the same loss."""
    values = model.calibrate(scores) if model.steps else scores
    values = -values if model.is_event_first else values
    return values / 2 if model.history.parameters.get("loss") == "exponential" else values
