"""The main job: members fitted on folds, then a blend and a calibration that see only held-out scores."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.boosting.booster import Problem
from oddsmith.boosting.stopping import Watch
from oddsmith.calibration.fitting import fit_map
from oddsmith.calibration.record import Calibration
from oddsmith.inputs import Array, Floats
from oddsmith.model.ensemble import Ensemble
from oddsmith.splits import Fold, hold_out, make_folds
from oddsmith.table.schema import Table
from oddsmith.training.blend import blend
from oddsmith.training.copies import group_copies
from oddsmith.training.examples import Examples
from oddsmith.training.folds import Fitted, fit_member
from oddsmith.training.linear import fit_linear
from oddsmith.training.recipe import Recipe
from oddsmith.training.workshop import Workshop
from oddsmith.trees.forest import Forest


@dataclass(frozen=True)
class Outcome:
    ensemble: Ensemble
    calibration: Calibration
    tested: Array  # the rows that have a held-out score
    scores: Floats  # those scores, offset included, before calibration
    curve: dict[str, Array]


def with_copies_together(examples: Examples) -> Examples:
    """Where the user names no groups, copies of a row become one."""
    if examples.groups is not None or examples.given_split or examples.time is not None:
        return examples
    table, columns = examples.table, examples.schema.columns
    kept = [position for position, column in enumerate(columns) if not column.identifier]
    if table.sparse:  # two random projections tell rows apart as well as all the columns do
        table, kept = (
            Table(table.rows, table.matrix @ np.random.default_rng(0).random((len(columns), 2))),
            [0, 1],
        )
    return replace(examples, groups=group_copies(lambda: map(table.column, kept), examples.labels))


def fit_calibrated(shop: Workshop, recipe: Recipe, method: str, seed: int, watch: Watch) -> Outcome:
    examples, folds = shop.examples, _choose_folds(shop.examples, recipe, seed)
    start = shop.start(recipe.loss)
    refits = [shop.everything] * (0 if examples.given_split else recipe.refits)
    problems = [shop.problem(fold, start, seed + k) for k, fold in enumerate(folds + refits)]
    members = _fit_members(shop, recipe, problems, folds, watch)
    kept = slice(len(folds), None) if refits and not recipe.keeps_folds else slice(None)
    del problems

    tested = np.concatenate([fold.test for fold in folds])
    labels, weights, groups, time = (
        None if values is None else values[tested]
        for values in (examples.labels, examples.weights, examples.groups, examples.time)
    )
    factors = np.log(shop.factors)  # class weights steer the trees, but must not move the probabilities
    start = start - (factors[1] - factors[0] if examples.outputs == 1 else factors)
    base = start + (np.zeros((len(tested), 1)) if examples.offset is None else examples.offset.T[tested])
    additions = np.array([fitted.held_out for fitted in members.values()])
    shares, intercept = blend(base, additions, examples.labels[tested], weights)
    scores = base + intercept + np.einsum("m,mrk->rk", shares, additions)
    scores = scores[:, 0] if examples.outputs == 1 else scores
    monotone = bool(shop.features.direction.any())
    calibration = fit_map(
        scores,
        labels,
        weights,
        kind="log_odds",
        method=method,
        groups=groups,
        time=time,
        seed=seed,
        monotone=monotone,
    )
    forests = [
        Forest.joined(fitted.forests[kept]).scaled(share / len(fitted.forests[kept]))
        for fitted, share in zip(members.values(), shares, strict=True)
        if share
    ]
    ensemble = shop.ensemble(Forest.joined(forests), start + intercept)
    return Outcome(ensemble, calibration, tested, scores, _curve(members, shares))


def _choose_folds(examples: Examples, recipe: Recipe, seed: int) -> list[Fold]:
    if examples.given_split:
        return [examples.given_split]
    rules = {"groups": examples.groups, "time": examples.time, "seed": seed, "classes": examples.classes}
    if recipe.folds == 1:
        return [hold_out(examples.labels, recipe.held_out_share, **rules)]
    return make_folds(examples.labels, recipe.folds, **rules)


def _fit_members(
    shop: Workshop, recipe: Recipe, problems: list[Problem], folds: list[Fold], watch: Watch
) -> dict[str, Fitted]:
    members, count = {}, len(recipe.members)
    if recipe.linear and (linear := fit_linear(shop, recipe.loss, problems, folds)):
        members["linear"] = linear
    for number, member in enumerate(recipe.members):
        features = shop.features if member.paired else shop.features.without(shop.paired)
        own = [replace(problem, features=features) for problem in problems]
        members[member.name] = fit_member(
            member, own, folds, shop.pool, watch.part(number / count, (number + 1) / count)
        )
    return members


def _curve(members: dict[str, Fitted], shares: Floats) -> dict[str, Array]:
    rounds = [len(fitted.losses) - 1 for fitted in members.values()]
    losses = np.concatenate([fitted.losses[1:] for fitted in members.values()])
    return {
        "member": np.repeat(list(members), rounds),
        "weight": np.repeat(shares, rounds),
        "round": np.concatenate([np.arange(count) + 1 for count in rounds]),
        "training_loss": losses[:, 0],
        "held_out_loss": losses[:, 1],
    }
