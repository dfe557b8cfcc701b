"""One member of the recipe, boosted on every fold in step and stopped on their pooled held-out loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.boosting.settings import Settings
from oddsmith.boosting.stopping import Progress, Watch
from oddsmith.inputs import Floats
from oddsmith.runtime.threads import Pool
from oddsmith.training.workshop import Shop
from oddsmith.trees.forest import Forest

_LEAST_ROUNDS = 8
_CLOSE = 3e-4  # a loss within this share of the least is as good


@dataclass(frozen=True)
class Member:
    name: str
    settings: Settings
    most_rounds: int
    overrun: float  # the mean of fold models overfits later than any one of them, so run this much longer
    paired: bool = False  # whether it sees the features made from pairs of columns


@dataclass(frozen=True)
class Fitted:
    forests: list[Forest]  # one a problem
    held_out: Floats  # (rows, outputs): what the trees add to the rows of each fold's test set, in turn
    losses: Floats  # (rounds + 1, 2): training and held-out


def fit_member(
    shop: Shop, member: Member, problems: Sequence[Any], folds: Sequence[Any], watch: Watch
) -> Fitted:
    """Problems past the last fold have no held-out rows; they get as many rounds as the folds did."""
    share = len(folds) / len(problems)
    fitted = _fit_folds(shop, member, problems[: len(folds)], folds, watch.part(0, share))
    refits, rounds = problems[len(folds) :], len(fitted.losses) - 1
    for number, problem in enumerate(refits, len(folds)):
        booster = shop.booster(
            problem, replace(member.settings, seed=member.settings.seed + number), shop.pool
        )
        own = watch.part(number / len(problems), (number + 1) / len(problems))
        while booster.rounds < rounds:
            booster.advance(min(rounds - booster.rounds, booster.rounds_a_call))
            own.tell(
                Progress(member.name, booster.rounds / rounds, booster.rounds, booster.losses[-1][0], None)
            )
        fitted.forests.append(booster.forest())
    return fitted


def _fit_folds(
    shop: Shop, member: Member, problems: Sequence[Any], folds: Sequence[Any], watch: Watch
) -> Fitted:
    # Several folds each get a thread, which needs no meetings; a lone fold is shared by all threads.
    pool = shop.pool
    across, within = (pool, Pool(1)) if 2 * len(folds) > pool.size and len(folds) > 1 else (Pool(1), pool)
    boosters = across.map(
        lambda k: shop.booster(problems[k], replace(member.settings, seed=member.settings.seed + k), within),
        range(len(folds)),
    )
    sizes = [booster.held_out_weight for booster in boosters]
    losses, since = np.average([booster.losses for booster in boosters], axis=0, weights=sizes), watch.spent()
    while True:
        rounds = len(losses) - 1
        goal = min(member.most_rounds, math.ceil(_settled(losses[:, 1]) * member.overrun) + _LEAST_ROUNDS)
        step = int(min(goal - rounds, boosters[0].rounds_a_call, watch.rounds_left(rounds, since)))
        if step <= 0:
            break
        across.map(lambda booster: booster.advance(step), boosters)  # noqa: B023 (it is called at once)
        latest = np.average([booster.losses[-step:] for booster in boosters], axis=0, weights=sizes)
        losses, rounds = np.vstack([losses, latest]), rounds + step
        watch.tell(
            Progress(
                member.name,
                max(rounds / member.most_rounds, rounds / (100 + rounds)),
                rounds,
                *losses[-1].tolist(),
            )
        )
    held_out = [booster.added(fold.test) for booster, fold in zip(boosters, folds, strict=True)]
    return Fitted([booster.forest() for booster in boosters], np.concatenate(held_out), losses)


def _settled(losses: Floats) -> int:
    return int(np.argmax(losses <= losses.min() * (1 + _CLOSE) + 1e-6))
