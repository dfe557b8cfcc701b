"""Time every public call and command, on a small and a large table, each beside a yardstick.

    python benchmarks/interfaces.py [WORD ...] [--rows 1000 200000] [--ways arrays pandas polars shell]

Words limit the run to the calls or families whose names hold one. Each call's line goes to standard error as
it is timed. Standard output gets a Markdown table with one row for each family.
"""

import argparse
import os
import re
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import cache
from pathlib import Path

import interface_calls
import interface_commands
import polars as pl
from interface_calls import Call
from interface_inputs import Inputs

from oddsmith.cli import COMMANDS

WAYS = ["arrays", "pandas", "polars", "shell"]
REPEAT_FOR = 0.1  # seconds
NOT_TIMED = ["log_model", "save_model", "load_model"]  # `save` or `load`, and then MLflow's own work
API_PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"

Clock = Callable[[], float]


def processor_time() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def time_call(call: Call, d: Inputs, clock: Clock) -> float:
    """The least time of a few calls. One that first had to prepare its model does not count."""
    times: list[float] = []
    while sum(times) < REPEAT_FOR and len(times) < 5:
        before = set(d.prepared)
        start = clock()
        result = call()
        seconds = clock() - start
        if all(d.prepared[name] is result for name in set(d.prepared) - before):
            times.append(seconds)
    return min(times)


def measure_memory(call: Call) -> float:
    """The most MB that Python and NumPy held for a call. Polars and the kernels are not traced."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def time_families(n_rows: int, way: str, options: argparse.Namespace) -> Iterator[dict]:
    clock = processor_time if options.processor_time else time.perf_counter
    d = Inputs(n_rows, way)

    @cache  # a yardstick serves many calls
    def time_warm(call: Call) -> float:
        if n_rows == options.rows[0] and way != "shell":
            call()  # imports modules, and compiles or loads kernels
        return time_call(call, d, clock)

    for family in (interface_commands if way == "shell" else interface_calls).list_families(d):
        for name, call in family.calls.items():
            if not any(word in f"{family.name} {name}" for word in options.words):
                continue
            seconds = time_warm(call)
            reference = family.reference[name] if isinstance(family.reference, dict) else family.reference
            ratio = seconds / time_warm(reference)
            memory = f"{measure_memory(call):8.1f} MB" if options.memory and way != "shell" else ""
            print(f"{n_rows:>9} {way:6} {seconds:9.4f} s {ratio:8.1f} x {memory} {name}", file=sys.stderr)
            row = {"family": family.name, "yardstick": family.yardstick, "call": name, "way": way}
            yield row | {"rows": n_rows, "seconds": seconds, "ratio": ratio}


def round_figure(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def print_table(times: pl.DataFrame) -> None:
    small = times["rows"].min()
    large = times["rows"].max()
    print(f"| Calls | Ms on {small:,} rows | Ms on {large:,} | Yardstick | Times the yardstick | Slowest |")
    print("|---|---|---|---|---|---|")
    for (name, yardstick), family in times.group_by("family", "yardstick", maintain_order=True):
        on_large = family.filter(rows=large)
        cells = [f"{name} ({family['call'].n_unique()})"]
        for part in family.filter(rows=small), on_large:
            medians = part.group_by("way", maintain_order=True).agg(pl.median("seconds"))["seconds"]
            cells.append(" / ".join(round_figure(1000 * seconds) for seconds in medians))
        slowest = on_large.sort("ratio").row(-1, named=True)
        cells += [yardstick, round_figure(on_large["ratio"].median())]
        cells.append(f"{slowest['call']}: {round_figure(slowest['ratio'])}")
        print(f"| {' | '.join(cells)} |")
    ways = " / ".join(times["way"].unique(maintain_order=True))
    print(f"\nTimes are the median call's, through {ways}. The ratios are on {large:,} rows.")


def list_untimed(calls: list[str]) -> list[str]:
    """The functions and methods in the list of public names, and the commands, that no call is named for."""
    tables = "\n".join(line.split("|")[2] for line in API_PAGE.read_text().splitlines() if line[:1] == "|")
    names = [*re.findall(r"`([a-z_]+)`", tables), *(f"oddsmith {name}" for name in COMMANDS)]
    return [name for name in names if not re.search(rf"\b{name}\b", " ".join(calls + NOT_TIMED))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 200_000])
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--processor-time", action="store_true", help="for a busy machine")
    parser.add_argument("--memory", action="store_true", help="also give each call's peak memory")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for n_rows in options.rows:
        for way in options.ways:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                rows += time_families(n_rows, way, options)
    if not rows:
        raise SystemExit("no call has such a name")
    print_table(pl.DataFrame(rows))
    if options.words == [""] and options.ways == WAYS:
        untimed = list_untimed([row["call"] for row in rows])
        if untimed:
            raise SystemExit(f"these public names are not timed: {', '.join(untimed)}")


if __name__ == "__main__":
    main()
