"""One member of the recipe, boosted on every fold in step and stopped on their pooled held-out loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.boosting.booster import Booster, Problem
from oddsmith.boosting.settings import Settings
from oddsmith.boosting.stopping import Progress, Watch
from oddsmith.inputs import Floats
from oddsmith.runtime.threads import Pool
from oddsmith.splits import Fold
from oddsmith.trees.forest import Forest

_LEAST_ROUNDS = 8


@dataclass(frozen=True)
class Member:
    name: str
    settings: Settings
    most_rounds: int
    overrun: float  # the mean of fold models overfits later than any one of them, so run this much longer


@dataclass(frozen=True)
class Fitted:
    forests: list[Forest]  # one a fold
    held_out: Floats  # (rows, outputs): what its trees add to the rows of each fold's test set, in turn
    losses: Floats  # (rounds + 1, 2): training and held-out


def fit_member(
    member: Member,
    problems: Sequence[Problem],
    folds: Sequence[Fold],
    pool: Pool,
    watch: Watch,
    span: tuple[float, float],
) -> Fitted:
    """`span` is this member's part of the whole fit, for progress and for the time limit."""
    # Small folds each get a thread, which needs no meetings; a lone fold is shared by all threads.
    across, within = (pool, Pool(1)) if len(folds) >= pool.size and len(folds) > 1 else (Pool(1), pool)
    seeds = [replace(member.settings, seed=member.settings.seed + k) for k in range(len(folds))]
    boosters = [Booster(problem, settings, within) for problem, settings in zip(problems, seeds, strict=True)]
    sizes, since = (
        [np.abs(problem.weights[fold.test]).sum() for problem, fold in zip(problems, folds, strict=True)],
        watch.spent(),
    )
    losses = np.average([booster.losses for booster in boosters], axis=0, weights=sizes)
    while True:
        rounds = len(losses) - 1
        goal = min(member.most_rounds, math.ceil(_settled(losses[:, 1]) * member.overrun) + _LEAST_ROUNDS)
        step = int(min(goal - rounds, boosters[0].rounds_a_call, watch.rounds_within(span[1], rounds, since)))
        if step <= 0:
            break
        across.map(lambda booster: booster.advance(step), boosters)  # noqa: B023 (it is called at once)
        latest = np.average([booster.losses[-step:] for booster in boosters], axis=0, weights=sizes)
        losses = np.vstack([losses, latest])
        done = span[0] + (span[1] - span[0]) * max(
            (rounds + step) / member.most_rounds, 1 - 100 / (100 + rounds)
        )
        watch.tell(Progress(member.name, done, rounds + step, *losses[-1].tolist()))
    held_out = [
        (booster.scores - problem.start.T)[fold.test]
        for booster, problem, fold in zip(boosters, problems, folds, strict=True)
    ]
    return Fitted([booster.forest() for booster in boosters], np.concatenate(held_out), losses)


def _settled(losses: Floats) -> int:
    """The first round that comes within a hair of the least loss."""
    return int(np.argmax(losses <= losses.min() * (1 + 5e-4)))
