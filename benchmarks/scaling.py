"""How fit time and memory grow with rows and threads. Memory is read from Linux's /proc.

python benchmarks/scaling.py [rows] [threads] [memory]
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cores
import peers
from harness import fastest, simulate

COLUMNS = 28


def fit_seconds(X, y, threads):
    model = peers.make("oddsmith", threads)
    model.fit(X[:5000], y[:5000])
    return fastest(lambda: model.fit(X, y), budget=4)


def rows():
    X, y = simulate(10_000_000, COLUMNS)
    for count in 100_000, 1_000_000, 10_000_000:
        print(f"{count:>10,} rows: {fit_seconds(X[:count], y[:count], 2):.2f} s", flush=True)


def threads():
    for shape in (10_000, COLUMNS), (100_000, COLUMNS), (1_000_000, COLUMNS), (50_000, 500):
        X, y = simulate(*shape)
        one, two = fit_seconds(X, y, 1), fit_seconds(X, y, 2)
        shares = cores.serial(lambda n_jobs, X=X, y=y: peers.make("oddsmith", n_jobs).fit(X, y))
        print(f"{shape}: two threads ×{one / two:.2f}; {shares}", flush=True)


def resident(field):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def added_memory(name, count, columns):
    """The peak of a fit above what was in use before it, as a multiple of the float32 input."""
    from oddsmith import CalibratedBoostingClassifier

    model = CalibratedBoostingClassifier() if name == "default" else peers.make(name, 2, rounds=10)
    X, y = simulate(count, columns)
    model.fit(X[:5000], y[:5000])
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, started = resident("VmRSS"), time.perf_counter()
    model.fit(X, y)
    return (resident("VmHWM") - before) / X.nbytes, time.perf_counter() - started


def memory():
    for job in [*((name, 10_000_000, COLUMNS) for name in peers.NAMES), ("default", 5_000_000, 30)]:
        with ProcessPoolExecutor(1) as fresh:
            print(
                "{} on {:,} × {}: adds ×{:.2f} the input, in {:.0f} s".format(
                    *job, *fresh.submit(added_memory, *job).result()
                ),
                flush=True,
            )


if __name__ == "__main__":
    parts = {"memory": memory, "rows": rows, "threads": threads}
    for part in sys.argv[1:] or parts:
        parts[part]()
