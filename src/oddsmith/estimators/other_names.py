"""Errors that translate the option names of other boosters into ours. docs/guide/switching.md lists them."""

from collections.abc import Callable, Collection, Iterable
from functools import wraps
from inspect import signature
from typing import Any, Self, TypeVar, cast

from sklearn.base import BaseEstimator

from oddsmith.errors import InputError, suggest

Method = TypeVar("Method", bound=Callable[..., Any])

_OF_PLAIN_MODEL = {  # the other estimators choose these for themselves
    "n_estimators": "num_iterations num_boost_round num_trees iterations max_iter",
    "learning_rate": "eta",
    "max_depth": "depth",
    "max_leaf_nodes": "num_leaves max_leaves",
    "min_samples_leaf": "min_child_samples min_data_in_leaf min_child_weight min_sum_hessian_in_leaf",
    "l2_regularization": "reg_lambda lambda_l2 l2_leaf_reg",
    "min_impurity_decrease": "gamma min_split_loss min_split_gain min_gain_to_split",
    "subsample": "bagging_fraction",
    "max_features": "colsample_bytree colsample_bylevel colsample_bynode feature_fraction rsm",
    "n_iter_no_change": "early_stopping early_stopping_rounds early_stopping_round od_wait",
    "loss": "objective loss_function",
}
_NAMES_ELSEWHERE = _OF_PLAIN_MODEL | {
    "class_weight": "scale_pos_weight is_unbalance class_weights auto_class_weights",
    "monotonic_cst": "monotone_constraints",
    "interaction_cst": "interaction_constraints",
    "column_types": "categorical_feature categorical_features cat_features enable_categorical text_features",
    "n_jobs": "nthread num_threads thread_count",
    "random_state": "seed random_seed",
    "validation": "eval_set X_val y_val",
    "offset": "init_score base_margin baseline",
    "warm_start": "init_model xgb_model",
    "progress": "callbacks verbosity logging_level silent",
}
OUR_NAMES = {other: ours for ours, others in _NAMES_ELSEWHERE.items() for other in others.split()}
_CAUTIONS = {
    "max_leaf_nodes": "give max_depth=None with it, or trees have at most 8 leaves",
    "min_samples_leaf": "it counts rows",
    "min_impurity_decrease": "it is on another scale, so tune it anew",
    "max_features": "it draws the columns anew for each split",
    "class_weight": "it moves the probabilities, and rare events do not need it",
    "column_types": "text and categorical columns are recognised without it",
    "validation": "it is one pair, (X, y)",
}
_NEEDLESS = {
    "max_bin max_bins border_count": "numbers always have up to 254 bins",
    "reg_alpha lambda_l1": "there is no L1 penalty",
    "boosting_type booster tree_method grow_policy": "there is one way to grow trees",
    "criterion": "a split is always chosen by its second-order gain",
    "device task_type": "Oddsmith runs on the processor alone",
    "eval_metric metric scoring": "early stopping always follows the loss",
    "subsample_freq bagging_freq": "rows are drawn anew in every round",
}


def translating_names(method: Method) -> Method:
    """Let a constructor or `fit` answer an unknown keyword with the name that was meant."""
    accepted = signature(method).parameters

    @wraps(method)
    def wrapper(self: BaseEstimator, *args: Any, **keywords: Any) -> Any:
        if message := _explain_unknown(type(self), keywords, accepted):
            raise TypeError(message)
        return method(self, *args, **keywords)

    return cast(Method, wrapper)


class TranslatingEstimator(BaseEstimator):
    """The same for `set_params`, which searches call."""

    def set_params(self, **params: Any) -> Self:
        """Change options. They take effect at the next `fit`.

        Parameters
        ----------
        **params : dict
            New values for any of the constructor's arguments.

        Returns
        -------
        self
            This estimator.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> GradientBoostingClassifier().set_params(max_depth=4)
        GradientBoostingClassifier(max_depth=4)
        """
        outer_names = [name.partition("__")[0] for name in params]
        if message := _explain_unknown(type(self), outer_names, self.get_params(deep=False)):
            raise InputError(message)
        return super().set_params(**params)


def _explain_unknown(estimator: type, given: Iterable[str], accepted: Collection[str]) -> str:
    """Say what to do about each name that is not accepted. The text is empty if all are."""
    cures = [f"{name!r}: {_find_cure(estimator, name, accepted)}" for name in given if name not in accepted]
    return f"invalid parameter for {estimator.__name__}. {'. '.join(cures)}" if cures else ""


def _find_cure(estimator: type, name: str, accepted: Collection[str]) -> str:
    ours = OUR_NAMES.get("verbosity" if name == "verbose" else name, name)  # the plain model has `verbose`
    caution = f" ({_CAUTIONS[ours]})" if ours in _CAUTIONS else ""
    if ours in accepted:
        return f"use {ours}{caution}"
    for place, names in _list_arguments(estimator).items():
        if ours in names:
            return f"give {ours} to {place}{caution}"
    if ours in _OF_PLAIN_MODEL:
        return f"leave it out, since this model tunes itself, or use GradientBoostingClassifier({ours}=...)"
    for names, reason in _NEEDLESS.items():
        if name in names.split():
            return f"leave it out, since {reason}"
    return suggest(name, [each for each in accepted if each != "self"])


def _list_arguments(estimator: Any) -> dict[str, Collection[str]]:
    return {"the constructor": signature(estimator).parameters, "fit": signature(estimator.fit).parameters}
