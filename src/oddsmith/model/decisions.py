"""`decide`: from rows to actions, each with the reasons for it."""

from collections import Counter
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array, Integers
from oddsmith.core.inputs import as_vector, check_number, get_index
from oddsmith.core.results import ResultTable
from oddsmith.credit.reason_codes import ReasonCodes
from oddsmith.data.frame import TableLike
from oddsmith.data.table import Table
from oddsmith.decision.policy import Policy
from oddsmith.errors import InputError, hold_warnings, listed, warn
from oddsmith.model.components.summation import slice_rows
from oddsmith.model.explain.explanation import explain_table
from oddsmith.model.state import ModelMixin, ModelState
from oddsmith.odds import to_class_codes

_MAX_EFFECTS_PER_BATCH = 1 << 21


class DecideMixin(ModelMixin):
    def decide(
        self,
        X: TableLike,
        policy: Policy | None = None,
        reasons: int = 3,
        *,
        reason_codes: ReasonCodes | None = None,
        offset: ArrayLike | None = None,
        n_jobs: int | None = None,
        unseen: Counter[str] | None = None,
    ) -> ResultTable:
        """Choose each row's action of least expected cost, and name the columns that speak most for it.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        policy : Policy, optional
            The costs. By default the policy from `with_policy`, or else the one that agrees with `predict`.
            False positives and false negatives refer to the event, and `costs` follow `classes_`.
        reasons : int, default=3
            The number of reasons for each row.
        reason_codes : credit.ReasonCodes, optional
            Your own codes and wording, groups of columns, exclusions and least effect. The reasons are then
            what raises the risk, whatever the action, and `code_1` and so on have their codes.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.
        unseen : collections.Counter, optional
            If given, values that training never met are counted here by column, and bring no warning.

        Returns
        -------
        ResultTable
            Each row's `probability`, `action` and `expected_cost`, then `reason_1`, `effect_1` and so on.
            Among more than two classes, the probability is that of the class in the column `likeliest`.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier, Policy
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.decide([[0], [3]], Policy(false_negative=9))["action"].tolist()
        ['positive', 'positive']
        """
        model = self._model
        check_number("reasons", reasons, 0, whole=True)
        n_jobs = self._choose_n_jobs(n_jobs)
        has_costs = policy is not None or model.policy is not None
        policy = choose_policy(model, policy, X)
        table = model.read(X, offset)
        p = model.compute_probabilities(table, offset, n_jobs, unseen)
        if model.is_event_unclear and not has_costs:
            warn(f"{listed(model.classes[1:])} is taken to be the event; fit with positive= to name it")
        if len(model.classes) == 2:
            columns = {"probability": p[:, 1]}
        else:
            columns = {"likeliest": model.classify(p), "probability": p.max(axis=1)}
        columns |= policy.table(p).columns
        if not has_costs:
            # Expected costs round differently from probabilities, so a near tie could differ from `predict`.
            names = ["negative", "positive"] if len(model.classes) == 2 else model.classes.tolist()
            columns["action"] = np.array(names, dtype=object)[to_class_codes(p, model.threshold)]
        if reasons:
            actions = columns["action"]
            columns |= _find_reasons(model, table, policy, actions, reasons, reason_codes, offset, n_jobs)
        return ResultTable(columns, index=get_index(X))

    def explain_actions(
        self,
        X: TableLike,
        policy: Policy | None = None,
        actions: ArrayLike | None = None,
        reasons: int = 3,
        *,
        reason_codes: ReasonCodes | None = None,
        offset: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> ResultTable:
        """Give the reasons of `decide` for rows that have already been predicted, without warning again.

        This serves actions that were chosen elsewhere, as under a capacity that spans many batches of rows.

        Parameters
        ----------
        X : dataframe, array or sparse matrix of shape (n_rows, n_columns)
            The rows, with the columns that the model was fitted on.
        policy : Policy, optional
            The costs. By default the policy from `with_policy`, or else the one that agrees with `predict`.
        actions : array-like of shape (n_rows,), optional
            The action that each row got, among those of the policy. By default the policy's own choice.
        reasons : int, default=3
            The number of reasons for each row.
        reason_codes : credit.ReasonCodes, optional
            Your own codes and wording, groups of columns, exclusions and least effect. The reasons are then
            what raises the risk, whatever the action, and `code_1` and so on have their codes.
        offset : array-like of shape (n_rows,) or (n_rows, n_classes), optional
            Log odds to add to each row's scores. Required if the model was fitted with an offset.
        n_jobs : int, optional
            The number of threads. By default the estimator's `n_jobs`, or else all cores.

        Returns
        -------
        ResultTable
            `reason_1` as text like "age = 71", its `effect_1` on the log odds, then `reason_2` and so on.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.explain_actions([[3], [3]], actions=["positive", "negative"])["reason_1"].tolist()
        ['x0 = 3', '']
        """
        model = self._model
        n_jobs = self._choose_n_jobs(n_jobs)
        policy = choose_policy(model, policy, X)
        table = model.read(X, offset)
        if actions is None:
            with hold_warnings():
                actions = policy.decide(model.compute_probabilities(table, offset, n_jobs, Counter()))
        columns = _find_reasons(model, table, policy, actions, reasons, reason_codes, offset, n_jobs)
        return ResultTable(columns, index=get_index(X))

    def with_policy(self, policy: Policy | None) -> Self:
        """Make a copy that keeps a policy for `decide`, also when saved. `predict` keeps to its threshold.

        Parameters
        ----------
        policy : Policy or None
            Costs that are the same for every row. None removes the policy.

        Returns
        -------
        estimator or Model
            The copy, of the same class as this object.

        Examples
        --------
        >>> from oddsmith import GradientBoostingClassifier, Policy
        >>> X, y = [[0], [1], [2], [3]], ["no", "no", "yes", "yes"]
        >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
        >>> model.with_policy(Policy(false_negative=9)).decide([[0]])["action"].tolist()
        ['positive']
        """
        if policy is not None and choose_policy(self._model, policy).n_rows is not None:
            raise InputError("this policy has costs for particular rows; pass it to decide, with those rows")
        return self._replace(policy=policy)

    @property
    def policy_(self) -> Policy | None:
        """The policy that `with_policy` stored, if any."""
        return self._model.policy


def choose_policy(model: ModelState, policy: Policy | None = None, X: TableLike = None) -> Policy:
    """Check a given policy. Without one, take the model's, or else the costs that agree with `predict`.

    Users list `costs` in the order of `classes_`. The result has them in the order of `model.classes`, so it
    must not be passed in again. Costs by row must be in the order of the rows of `X`.
    """
    n_classes = len(model.classes)
    if policy is None:
        policy = model.policy
    if policy is None:
        return model.default_policy
    if not isinstance(policy, Policy):
        raise InputError(f"policy must be a Policy, as in Policy(false_negative=9); got {policy!r}")
    policy.check_index(X=X)
    if policy.n_classes != n_classes:
        raise InputError(
            f"the policy is for {policy.n_classes} classes, but the model has {n_classes}; "
            "give costs={action: [its cost in each class]}"
        )
    if policy.costs is None:
        model.check_event("a policy of false positives and false negatives", "give costs= for each class")
    elif model.is_event_first:
        return replace(policy, costs={action: costs[::-1] for action, costs in policy.costs.items()})
    return policy


def _find_reasons(
    model: ModelState,
    table: Table,
    policy: Policy,
    actions: ArrayLike,
    reasons: int,
    reason_codes: ReasonCodes | None,
    offset: ArrayLike | None,
    n_jobs: int | None,
) -> dict[str, Array]:
    """Name the columns that speak most for each row's action."""
    offsets = model.read_offset(offset, table.n_rows)
    directions = _find_directions(policy, as_vector(actions, "actions", table.n_rows).astype(str))
    if reason_codes is not None:
        directions[:] = 0  # wording such as "income too low" must not be given for what lowers the risk
    effects_per_row = len(model.component_sum.used_columns) * model.n_outputs
    parts = []
    # An empty table gets one batch too, which names the columns.
    for rows in slice_rows(max(1, table.n_rows), 1 + _MAX_EFFECTS_PER_BATCH // (1 + effects_per_row)):
        batch_offsets = None if offsets is None else offsets[:, rows]
        explanation = explain_table(model, table.take(rows), batch_offsets, n_jobs)
        parts.append(explanation.reasons(reasons, directions[rows], reason_codes=reason_codes))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0].columns}


def _find_directions(policy: Policy, actions: Array) -> Integers:
    """Give 1 where a row's action is the one for the highest probabilities, −1 for the lowest, and 0 between.

    Among more than two classes it is always 1, toward the likeliest class.
    """
    names = [str(name) for name in policy.actions]
    if unknown := set(actions.tolist()).difference(names):
        raise InputError(f"actions holds {listed(sorted(unknown))}, but the policy's are {listed(names)}")
    if policy.n_classes > 2:
        return np.ones(len(actions), int)
    # An action's expected cost is a line in the probability. The line that falls fastest wins at the top.
    lines = policy.cost_table.values()
    slopes = np.empty((len(names), len(actions)))
    chosen = np.empty(len(actions))
    for name, slope, (at_0, at_1) in zip(names, slopes, lines, strict=True):
        slope[:] = at_1 - at_0
        np.copyto(chosen, slope, where=actions == name)
    return (chosen == slopes.min(axis=0)).astype(int) - (chosen == slopes.max(axis=0))
