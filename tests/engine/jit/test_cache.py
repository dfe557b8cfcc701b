"""Compiled code is never stale, needs no writable folder, and is the same on every processor."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features

from oddsmith.engine.jit import decorators

FIT_AND_SAVE = """
import sys
import numpy as np
from oddsmith import CalibratedBoostingClassifier, GradientBoostingClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 20)).cumsum(axis=1)
y = np.digitize(X[:, 1] - X[:, 0] + rng.logistic(size=600), [-1, 1])
X[::9, 1] = np.nan
plain = GradientBoostingClassifier(n_estimators=9, max_depth=None, random_state=0).fit(X, y)
calibrated = CalibratedBoostingClassifier().fit(X, y > 0)
waves = np.digitize(np.sin(X[:, 0] - X[:, 1] + X[:, 2] - X[:, 3]), [-0.5, 0.5])
neural = CalibratedBoostingClassifier().fit(X[:, :4], waves)
assert "neural networks" in repr(neural.model_)
for name, model in ("plain", plain), ("calibrated", calibrated), ("neural", neural):
    model.save(f"{sys.argv[1]}/{name}.odds")
    np.save(f"{sys.argv[1]}/{name}.npy", model.predict_proba(X[:, : model.n_features_in_]))
"""
# The disk fills up before the machine code is in place.
FULL_DISK = """
import os
from oddsmith.outer import run

def replace(source, target, replace=os.replace):
    if str(target).endswith(".nbc"):
        raise OSError("No space left on device")
    replace(source, target)

os.replace = replace
"""
READ_ONLY = """
import os, sys
from oddsmith.engine.jit.cache import tally
from oddsmith.outer import run

def refuse_writing(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise OSError("Read-only file system")

sys.addaudithook(refuse_writing)
print(run(10), len(run.stats.cache_hits), tally.n_unsaved)
"""


def python(code, *arguments, folder=None, **variables):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=True
    ).stdout


@pytest.fixture
def package(tmp_path):
    """A package with the real `jit`, and a kernel whose helper takes a constant from a third file."""
    root = tmp_path / "oddsmith"
    shutil.copytree(
        Path(decorators.__file__).parent, root / "engine/jit", ignore=shutil.ignore_patterns("__pycache__")
    )
    files = {
        "__init__": "",
        "engine/__init__": "",
        "constant": "STEP = 1",
        "inner": "from oddsmith import constant\nfrom oddsmith.engine.jit.decorators import helper\n"
        "@helper\ndef add(x): return x + constant.STEP",
        "outer": "from oddsmith.inner import add\nfrom oddsmith.engine.jit.decorators import kernel\n"
        "@kernel\ndef run(x): return add(x)",
    }
    for name, source in files.items():
        (root / f"{name}.py").write_text(source)
    return root


def result_and_hits(package, **variables):
    code = "from oddsmith.outer import run; print(run(10), len(run.stats.cache_hits))"
    return python(code, folder=package.parent, NUMBA_CACHE_DIR="", **variables).split()


def test_a_change_in_a_file_that_a_kernel_imports_compiles_it_again(package):
    assert [result_and_hits(package) for _ in range(2)] == [["11", "0"], ["11", "1"]]
    (package / "constant.py").write_text("STEP = 100")
    assert result_and_hits(package) == ["110", "0"]


def test_a_failed_write_cannot_bring_back_the_code_of_an_earlier_release(package):
    assert result_and_hits(package) == ["11", "0"]
    (package / "constant.py").write_text("STEP = 100")
    assert python(FULL_DISK + "print(run(10))", folder=package.parent, NUMBA_CACHE_DIR="").strip() == "110"
    assert [result_and_hits(package) for _ in range(2)] == [["110", "0"], ["110", "1"]]
    assert len(list(package.glob("__pycache__/*.nbc"))) == 1


def test_a_failed_write_cannot_bring_back_the_code_for_other_argument_types(package):
    assert result_and_hits(package) == ["11", "0"]
    os.utime(package / "outer.py", (0, 0))  # as installing the same release again does
    for prelude in FULL_DISK, "from oddsmith.outer import run\n":
        assert python(prelude + "print(run(0.5))", folder=package.parent, NUMBA_CACHE_DIR="").strip() == "1.5"


def test_a_zipped_upgrade_compiles_again(package, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("zipped")
    code = "from oddsmith.outer import run; print(run(10))"
    for step in 1, 100:
        (package / "constant.py").write_text(f"STEP = {step}")
        archive = shutil.make_archive(elsewhere / "library", "zip", package.parent)
        variables = {"PYTHONPATH": archive, "XDG_CACHE_HOME": str(elsewhere), "NUMBA_CACHE_DIR": ""}
        assert python(code, folder=elsewhere, **variables).strip() == str(10 + step)


def test_a_process_that_outlives_an_upgrade_caches_nothing(package):
    upgrade = "import oddsmith.inner; open('oddsmith/constant.py', 'w').write('STEP = 100')\n"
    python(upgrade + "from oddsmith.outer import run; run(10)", folder=package.parent, NUMBA_CACHE_DIR="")
    assert not list(package.glob("__pycache__/*.nbc"))
    assert result_and_hits(package) == ["110", "0"]


def test_kernels_run_where_no_folder_can_be_written(package):
    blocked = package / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even a superuser
    assert result_and_hits(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["11", "0"]


def test_a_moved_and_read_only_installation_compiles_nothing(package, tmp_path_factory):
    assert result_and_hits(package) == ["11", "0"]
    copy = tmp_path_factory.mktemp("image") / "oddsmith"
    shutil.copytree(package, copy, copy_function=shutil.copy)  # with new dates
    assert python(READ_ONLY, folder=copy.parent, NUMBA_CACHE_DIR="").split() == ["11", "1", "0"]
    another = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_DISABLE_JIT": "1"}
    assert python(READ_ONLY, folder=copy.parent, NUMBA_CACHE_DIR="", **another).split() == ["11", "0", "1"]


@pytest.mark.parametrize(("processor", "features"), [("generic", ""), ("haswell", "+avx2,+fma")])
def test_every_processor_saves_the_same_model(processor, features, tmp_path, cache, monkeypatch):
    if features and not get_host_cpu_features().get("avx2"):
        pytest.skip("this processor cannot run AVX2 code")
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir(), there.mkdir()
    monkeypatch.setattr(sys, "argv", ["", str(here)])
    exec(FIT_AND_SAVE, {})
    compiled = str(cache.mkdir(f"numba-{processor}"))
    python(
        FIT_AND_SAVE, there, NUMBA_CPU_NAME=processor, NUMBA_CPU_FEATURES=features, NUMBA_CACHE_DIR=compiled
    )
    same = [
        file.name for file in sorted(here.iterdir()) if file.read_bytes() == (there / file.name).read_bytes()
    ]
    assert same == [
        f"{name}.{kind}" for name in ("calibrated", "neural", "plain") for kind in ("npy", "odds")
    ]


def test_bounds_checks_cover_raw_loads():
    code = """
import numpy as np
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.simd import load, reduce_sum
add = kernel(lambda values, at: reduce_sum(load(values, at, 16)))
for at in 4, 5, -1:
    try:
        print(add(np.arange(20), at))
    except IndexError:
        print("outside")
"""
    assert python(code, NUMBA_BOUNDSCHECK="1").split() == ["184", "outside", "outside"]


def test_an_upgrade_may_rename_the_class_of_a_kernels_argument(package):
    source = "from collections import namedtuple\nfrom oddsmith.engine.jit.decorators import kernel\n"
    source += "{0} = namedtuple('{0}', 'x')\n@kernel\ndef run(pair): return pair.x\nprint(run({0}(3)))"
    for name in "Before", "Afterwards":
        (package / "renamed.py").write_text(source.format(name))
        assert python("import oddsmith.renamed", folder=package.parent).strip() == "3"
