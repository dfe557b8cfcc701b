import io
import json
import shlex
import shutil
from contextlib import chdir
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from oddsmith.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)  # NaN and Infinity are not JSON

    @property
    def table(self):
        return pl.read_csv(io.StringIO(self.out), schema_overrides={"id": pl.String})


def visits(rows, seed):
    """A ward whose true risk is known. The event, "died", sorts before the other label."""
    rng = np.random.default_rng(seed)
    age, lactate = rng.integers(20, 90, rows), rng.lognormal(1, 0.5, rows).round(2)
    ward = rng.choice(["Medical", "Surgical", "Intensive"], rows)
    risk = expit((age - 65) / 15 + (lactate - 3) / 2 + 1.5 * (ward == "Intensive") - 1)
    return pl.DataFrame(
        {
            "id": [f"{row:05d}" for row in range(rows)],
            "age": age,
            "lactate": lactate,
            "ward": ward,
            "sex": rng.choice(["F", "M"], rows),
            "outcome": np.where(rng.random(rows) < risk, "died", "survived"),
            "risk": risk,
        }
    )


@pytest.fixture(scope="session")
def new():
    return visits(1500, seed=1)


@pytest.fixture(scope="session")
def prepared(tmp_path_factory, new):
    folder = tmp_path_factory.mktemp("ward")
    visits(1200, seed=0).drop("risk").write_csv(folder / "visits.csv")
    new.write_csv(folder / "new.csv")
    with chdir(folder):
        assert main(shlex.split("fit visits.csv --target outcome --effort fast -o risk.odds")) == 0
    return folder


@pytest.fixture
def run(prepared, tmp_path, monkeypatch, capsys):
    """Runs a command in a fresh folder that holds visits.csv, new.csv and risk.odds."""
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        capsys.readouterr()
        outcome = Outcome(main(shlex.split(command)), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run
