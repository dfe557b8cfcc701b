"""Progress events, and ending a call from the user's `progress` function.

A public call wraps its work in `reporting_to`. The code beneath it, in any thread of a `ThreadPool`, then
needs no argument to `report` an event, and its long loops call `checkpoint`. Only the thread that made the
public call runs the user's function. Without such a function, all of this does nothing.
"""

import inspect
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import NamedTuple

from oddsmith.errors import InputError

_QUIET_SECONDS = 0.5  # after so long without an event, the next checkpoint makes one
_ALMOST_DONE = 0.99


@dataclass(frozen=True)
class Progress:
    """The event that every `fit` and `cross_evaluate` pass to their `progress` function.

    One comes when a stage begins, after every tenth round, and in between about once a second or more often.
    The function is always called in the thread that started the work, and what it returns is ignored.

    If it raises an exception, the work ends, the caller gets that exception, and the estimator stays as it
    was. If it raises `StopIteration`, a boosted model is finished from the rounds so far, as when its
    `time_limit` is up.

    Attributes
    ----------
    stage : str
        What is being done, such as "reading", "binning", "trees" or a member of the default model. The last
        event's stage is "finished".
    done : float
        An estimate of the fraction of the whole call that is done. It never falls, and is 1 only at the end.
    rounds : int
        The rounds so far in this stage: of boosting, or of a neural network's steps.
    training_loss : float
        The mean loss on the training rows after those rounds. It is NaN unless a round has just ended.
    held_out_loss : float or None
        The same on the validation rows. It is None unless a round has just ended and there are such rows.
    fold : int or None
        In `cross_evaluate` and `CalibratedClassifier`, the fold whose model is being fitted, counted from 0.

    Examples
    --------
    >>> from oddsmith import GradientBoostingClassifier
    >>> events = []
    >>> model = GradientBoostingClassifier(n_estimators=25)
    >>> model = model.fit([[0], [1], [2], [3]], [0, 0, 1, 1], progress=events.append)
    >>> [event.rounds for event in events if event.training_loss > 0]
    [10, 20, 25]
    >>> events[-1].stage, events[-1].done
    ('finished', 1.0)
    """

    stage: str
    done: float
    rounds: int = 0
    training_loss: float = math.nan
    held_out_loss: float | None = None
    fold: int | None = None


ProgressFunction = Callable[[Progress], object]


class _Interrupted(BaseException):
    """Stands in for the function's exception on the way out, so that no `except ValueError` can catch it."""


class _Reporter:
    """Passes the events of one public call to the user's function."""

    def __init__(self, function: ProgressFunction, can_finish_early: bool) -> None:
        self.function = function
        self.can_finish_early = can_finish_early
        self.must_finish = False
        self.error: Exception | None = None
        self.waiting: deque[Progress] = deque()
        self._caller = _identify_thread()
        self._last = Progress("reading", 0.0)
        self._last_sent_at = time.monotonic()

    def deliver(self) -> None:
        if self.error is not None:
            raise _Interrupted
        if _identify_thread() != self._caller:
            return
        while self.waiting:
            self.send(self.waiting.popleft())
        if time.monotonic() - self._last_sent_at > _QUIET_SECONDS:
            self.send(replace(self._last, training_loss=math.nan, held_out_loss=None))

    def send(self, event: Progress) -> None:
        self._last = replace(event, done=max(event.done, self._last.done))
        token = _PART.set(None)  # the function may itself fit or predict
        try:
            self.function(self._last)
        except StopIteration:
            self._finish_early()
        except Exception as error:
            self.error = error
            raise _Interrupted from None
        finally:
            _PART.reset(token)
        self._last_sent_at = time.monotonic()

    def _finish_early(self) -> None:
        self.must_finish = True
        if not self.can_finish_early and self._last.done < 1:
            self.error = InputError(
                "progress raised StopIteration to keep the model so far, but only the fit of a boosted model "
                "without intervals can end early; raise another exception to give up"
            )
            raise _Interrupted


class _Part(NamedTuple):
    """The work between two fractions of a public call."""

    reporter: _Reporter
    start: float = 0.0
    end: float = _ALMOST_DONE
    fold: int | None = None

    def to_whole(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)


_PART: ContextVar[_Part | None] = ContextVar("progress", default=None)


def _identify_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()  # a forked child keeps its thread's number


def _check_takes_one_event(function: ProgressFunction) -> None:
    try:
        with suppress(ValueError):  # some built-in functions have no signature
            inspect.signature(function).bind(None)
    except TypeError:
        raise InputError(f"progress must be a function that takes one event; got {function!r}") from None


@contextmanager
def reporting_to(function: ProgressFunction | None, can_finish_early: bool = False) -> Iterator[None]:
    """Without a function, events go to that of an enclosing call, if there is one."""
    if function is None:
        report(Progress("reading", 0.0))
        yield
        return
    _check_takes_one_event(function)
    reporter = _Reporter(function, can_finish_early)
    token = _PART.set(_Part(reporter))
    try:
        report(Progress("reading", 0.0))
        yield
        reporter.deliver()
        reporter.send(Progress("finished", 1.0))
    except _Interrupted:
        if reporter.error is None:  # it belongs to an enclosing call
            raise
        raise reporter.error from reporter.error.__cause__
    finally:
        _PART.reset(token)


@contextmanager
def reporting_part(stage: str, start: float, end: float, fold: int | None = None) -> Iterator[None]:
    """Begin a stage that lies between two fractions of the work. The events of any fit inside it do too."""
    outer = _PART.get()
    if outer is None:
        yield
        return
    fold = fold if outer.fold is None else outer.fold
    token = _PART.set(_Part(outer.reporter, outer.to_whole(start), outer.to_whole(end), fold))
    try:
        report(Progress(stage, 0.0))
        yield
    finally:
        _PART.reset(token)


def report(event: Progress) -> None:
    """Pass on an event whose `done` is a fraction of the present part. This is a checkpoint too."""
    if (part := _PART.get()) is not None:
        part.reporter.waiting.append(replace(event, done=part.to_whole(event.done), fold=part.fold))
        part.reporter.deliver()


def checkpoint() -> None:
    """Deliver the events that are due, and end the work if the user's function has raised an exception."""
    if (part := _PART.get()) is not None:
        part.reporter.deliver()


def must_finish_early() -> bool:
    """Whether the user's function has raised `StopIteration`."""
    return (part := _PART.get()) is not None and part.reporter.must_finish
