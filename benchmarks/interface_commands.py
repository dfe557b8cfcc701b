"""Every command, as a whole process on CSV files, for `interfaces.py`."""

import compileall
import subprocess
import sys
from functools import partial
from pathlib import Path

from interface_calls import Family
from interface_inputs import HORIZON, Inputs

import oddsmith

_DRIFT_ALARM = 3  # an exit status
# The commands that make the models which the others read.
FITS = {
    "model.odds": "fit train.csv --target y -o model.odds",
    "additive.odds": "fit train.csv --target y --model additive -o additive.odds",
    "survival.odds": "fit followed.csv --target event --duration duration -o survival.odds",
}
COMMANDS = {
    "predict": "predict model.odds new.csv -o out.csv",
    "predict, with costs": "predict model.odds new.csv --false-positive 1 --false-negative 4 -o out.csv",
    "predict, horizon": f"predict survival.odds new.csv --horizon {HORIZON} -o out.csv",
    "calibrate": "calibrate scores.csv --score score --target y -o calibrator.odds",
    "evaluate": "evaluate scores.csv --probability p --target y",
    "evaluate, model and report": "evaluate new.csv --model model.odds --by region --report out.html",
    "compare": "compare scores.csv --probability p_old,p --target y",
    "explain": "explain model.odds new.csv",
    "scorecard": "scorecard additive.odds",
    "grade": "grade scores.csv --probability p --target y",
    "adapt": "adapt model.odds new.csv --target y -o adapted.odds",
    "monitor": "monitor model.odds new.csv",
    "plan": "plan --prevalence 0.1 --auc 0.8 --parameters 20",
    "export": "export additive.odds -o out.sql --table loans",
    "describe": "describe model.odds",
    "warm-up": "warm-up model.odds",
}


def list_families(d: Inputs) -> list[Family]:
    compileall.compile_dir(Path(oddsmith.__file__).parent, quiet=1)  # as installing does
    X, others = d.training
    X.with_columns(others["y"]).write_csv("train.csv")
    X.hstack(others["event", "duration"]).write_csv("followed.csv")
    X, others = d.new
    X.with_columns(others["y"]).write_csv("new.csv")
    others["y", "p", "p_old", "score"].write_csv("scores.csv")

    def run(words: str) -> None:
        for model, fit in FITS.items():
            if model in words.split() and words != fit and model not in d.prepared:
                run(fit)
        d.prepared |= {model: True for model, fit in FITS.items() if words == fit}
        run_python("-m", "oddsmith", *words.split())

    fits = {f"oddsmith fit, {model.removesuffix('.odds')}": partial(run, fit) for model, fit in FITS.items()}
    fits["oddsmith demo"] = partial(run, "demo")
    others = {f"oddsmith {name}": partial(run, words) for name, words in COMMANDS.items()}
    read = "a process that reads the file with pandas"
    reference = partial(run_python, "-c", "import pandas; pandas.read_csv('new.csv')")
    return [
        Family("Commands that fit", read, reference, fits),
        Family("Other commands", read, reference, others),
    ]


def run_python(*arguments: str) -> None:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode not in (0, _DRIFT_ALARM):
        raise RuntimeError(done.stderr)
