"""How the default, additive and survival fits gain from more cores. It needs ODDSMITH_DATA.

python benchmarks/cores.py speed [case ...]   wall time on one thread and on all
python benchmarks/cores.py serial [case ...]  the serial share and the critical path, from a run on one thread
"""

import heapq
import sys
import time
import warnings
from functools import partial
from unittest import mock

import free_text
import numpy as np
import polars as pl
import shapes
from harness import fastest_in_turn, simulate, tables_folder

from oddsmith import AdditiveClassifier, CalibratedBoostingClassifier, CalibratedBoostingSurvival
from oddsmith.engine.jit import threads
from oddsmith.engine.jit.threads import ThreadPool

SECONDS_PER_CASE = 6
MANY_CORES = 64


def read(name):
    (path,) = tables_folder().parent.glob(f"*/{name}.parquet")
    table = pl.read_parquet(path)
    return table.drop("target", "fold"), table["target"].to_numpy()


def draw_shape(simulate_rows, n_rows):
    rows = simulate_rows(np.random.default_rng(0), n_rows)
    return rows.X, rows.y


def draw_notes(n_rows):
    rng = np.random.default_rng(0)
    notes, scores = free_text.make_notes(rng, n_rows)
    return pl.DataFrame({"note": notes.tolist()}), free_text.draw_labels(rng, scores)


def draw_subjects(n_rows):
    X, y = simulate(n_rows, 20)
    times, ends = np.random.default_rng(1).exponential(size=(2, n_rows))
    times /= 1 + 3 * y
    return X, pl.DataFrame({"event": times < ends, "duration": np.minimum(times, ends)})


REAL = [
    "mammography",
    "htru2_pulsar",
    "vehicle_claim_fraud",
    "amazon_access",
    "adult",
    "diabetes_readmission",
]
REAL += ["belgian_motor_claim", "dry_bean", "letter", "shuttle", "hotel_prices", "job_titles", "bird_strikes"]
DEFAULT_FITS = {name: partial(read, name) for name in REAL} | {
    "numbers_10k": partial(simulate, 10_000, 28),
    "numbers_100k": partial(simulate, 100_000, 28),
    "numbers_1m": partial(simulate, 1_000_000, 28),
    "dates_100k": partial(draw_shape, shapes.two_dates, 100_000),
    "rare_events_1m": partial(draw_shape, shapes.rare_events, 1_000_000),
    "text_alone_100k": partial(draw_notes, 100_000),
}
CASES = {name: (CalibratedBoostingClassifier, make) for name, make in DEFAULT_FITS.items()} | {
    "survival_20k": (CalibratedBoostingSurvival, partial(draw_subjects, 20_000)),
    "survival_200k": (CalibratedBoostingSurvival, partial(draw_subjects, 200_000)),
    "additive_20k": (AdditiveClassifier, partial(simulate, 20_000, 28)),
    "additive_300k": (AdditiveClassifier, partial(simulate, 300_000, 28)),
}


def speed(fit):
    started = time.perf_counter()
    fit(None)  # it also loads the kernels
    n_runs = max(1, round(SECONDS_PER_CASE / 3 / (time.perf_counter() - started)))
    one, many = fastest_in_turn([partial(fit, 1), partial(fit, None)], n_runs)
    return f"{one:6.2f} s on one thread, {many:6.2f} s on {threads.usable_cores()}: ×{one / many:.2f}"


class Timeline:
    """Runs a pool's tasks one by one, and lays their times out as if each had a core as soon as it was ready.

    Time in a booster that would take a team of threads is marked, but not shortened.
    """

    def __init__(self):
        self.now = 0.0
        self.spans = []  # (start, end, whether a team could share it)
        self.wants_team = False
        self.last_reading = time.thread_time()

    def record(self, in_team=False):
        reading = time.thread_time()
        start = self.now
        self.now += reading - self.last_reading
        self.last_reading = reading
        self.spans.append((start, self.now, in_team))

    def map(self, pool, task, items, max_at_once=MANY_CORES):
        self.record()
        free_at = [self.now] * min(pool.size, max_at_once)
        results = []
        for item in items:
            self.now = free_at[0]
            results.append(task(item))
            self.record()
            heapq.heapreplace(free_at, self.now)
        self.now = max(free_at)
        return results

    def choose_n_threads(self, pool, max_threads):
        self.wants_team = max_threads > 1
        return 1

    def run_parallel(self, pool, tasks):
        self.record()
        tasks[0]()
        self.record(self.wants_team)

    def measure_serial_time(self):
        """The time in which one task alone is at work, and has no team."""
        starts, ends, in_team = np.transpose(self.spans)
        moments = np.append(starts, ends)
        order = np.argsort(moments)
        n_at_work = np.cumsum(np.append(1 + in_team, -1 - in_team)[order])
        return np.diff(moments[order])[n_at_work[:-1] == 1].sum()


def as_method(function):
    return lambda pool, *arguments: function(pool, *arguments)


def serial(fit):
    fit(1)
    timeline = Timeline()
    methods = {
        name: as_method(getattr(timeline, name)) for name in ("map", "choose_n_threads", "run_parallel")
    }
    with (
        mock.patch.multiple(ThreadPool, **methods),
        mock.patch.object(threads, "usable_cores", lambda: MANY_CORES),
    ):
        fit(None)
    timeline.record()
    work = sum(end - start for start, end, _ in timeline.spans)
    serial_share = timeline.measure_serial_time() / work
    path_share = timeline.now / work
    return f"{work:6.2f} s of work, {serial_share:5.1%} serial, critical path {path_share:5.1%} without teams"


def main():
    warnings.simplefilter("ignore")
    measure = {"speed": speed, "serial": serial}[sys.argv[1]]
    for name in sys.argv[2:] or CASES:
        estimator, make = CASES[name]
        X, y = make()
        print(f"{name:21}", measure(partial(fit_on, estimator, X, y)), flush=True)


def fit_on(estimator, X, y, n_jobs):
    estimator(n_jobs=n_jobs).fit(X, y)


if __name__ == "__main__":
    main()
