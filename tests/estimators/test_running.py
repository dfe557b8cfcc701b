"""Both classifiers among other people's arrays, copies, threads and processes."""

import copy
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from oddsmith import GradientBoostingClassifier, load
from oddsmith.engine.jit import threads
from oddsmith.model.components import summation


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[:] = array
    return moved


ARRANGEMENTS = {
    "read-only": read_only,
    "strided": lambda array: array.repeat(3, axis=-1)[..., ::3],
    "backward": lambda array: np.flip(np.flip(array).copy()),
    "fortran": np.asfortranarray,
    "byte-swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arrays_of_any_layout_work_and_are_left_alone(classifier, simple, arrangement, dtype):
    X, y = simple(200)
    X = X.astype(dtype)
    plain = {"X": X, "y": y, "sample_weight": 1.0 + y, "groups": np.arange(200) // 2, "offset": X[:, 1] / 4}
    given = {name: ARRANGEMENTS[arrangement](array.copy()) for name, array in plain.items()}
    model, expected = classifier().fit(**given), classifier().fit(**plain).predict_proba(X, plain["offset"])
    for rows in slice(None), slice(1):
        assert_array_equal(model.predict_proba(given["X"][rows], given["offset"][rows]), expected[rows])
    for name, array in plain.items():
        assert_array_equal(given[name], array)


def test_an_untidy_sparse_matrix_is_left_untidy(classifier, simple):
    X, y = simple(200)
    halves = np.hstack([X[:, ::-1], X[:, ::-1]]).ravel() / 2
    untidy = sparse.csr_array((halves, np.tile([1, 0], 400), 4 * np.arange(201)))
    model = classifier().fit(untidy, y)
    assert_array_equal(model.predict_proba(untidy), model.predict_proba(X))
    assert untidy.nnz == 800 and untidy.indices[0] == 1


def test_a_model_keeps_no_hold_on_the_callers_arrays(classifier, simple):
    (X, y), (X_new, _) = simple(), simple(seed=1)
    model = classifier().fit(X, y)
    before = model.predict(X_new)
    X[:], y[:] = 0, 7
    assert_array_equal(model.predict(X_new), before)


@pytest.mark.parametrize("classes", [2, 3])
def test_every_kind_of_copy_predicts_the_same(classifier, mixed, classes, tmp_path):
    X, y = mixed(classes=classes)
    stopping = {"n_iter_no_change": 2} if "n_iter_no_change" in classifier().get_params() else {}
    model = classifier(**stopping).fit(X, y)
    expected = model.predict_proba(X)
    model.save(tmp_path / "model.odds")
    joblib.dump(model, tmp_path / "model.joblib")
    copies = [
        load(tmp_path / "model.odds"),
        joblib.load(tmp_path / "model.joblib", mmap_mode="r"),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        clone(model).fit(X, y),
    ]
    for other in copies:
        assert_array_equal(other.predict_proba(X), expected)
        assert (other.get_params(), other.n_estimators_) == (model.get_params(), model.n_estimators_)


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 8)
    monkeypatch.setattr(summation, "_MIN_STEPS_PER_THREAD", 1)


@pytest.mark.parametrize("rules", [{}, {"time": np.arange(600)}])
def test_any_number_of_threads_saves_the_same_bytes(classifier, mixed, many_cores, rules, tmp_path):
    (X, y), X_new = mixed(), mixed(3000, 1)[0]
    files, probabilities = set(), set()
    for n_jobs in 1, 2, 3, 8:
        model = classifier(n_jobs=n_jobs).fit(X, y, **rules)
        model.save(tmp_path / "model.odds")
        files.add((tmp_path / "model.odds").read_bytes())
        probabilities.add(model.predict_proba(X_new).tobytes())
    assert len(files) == len(probabilities) == 1


def test_n_jobs_counts_as_in_scikit_learn(many_cores):
    assert [threads.thread_count(n) for n in (None, -1, -2, -99, 3, 99)] == [8, 8, 7, 1, 3, 8]


def test_eight_threads_may_predict_and_fit_at_once(classifier, mixed, many_cores):
    X, y = mixed(300)
    model = classifier().fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        refits = [pool.submit(clone(model).fit, X, y) for _ in range(2)]
        results = list(pool.map(model.predict_proba, [X] * 32))
    results += [refit.result().predict_proba(X) for refit in refits]
    assert len({p.tobytes() for p in results}) == 1


def fitted_probabilities(model, X, y):
    return model.fit(X, y).predict_proba(X)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_fork_and_fit_again(classifier, simple, many_cores):
    context, expected = multiprocessing.get_context("fork"), fitted_probabilities(classifier(), *simple())
    results = context.Queue()
    child = context.Process(
        target=lambda: results.put(fitted_probabilities(classifier(), *simple())), daemon=True
    )
    child.start()
    assert_array_equal(results.get(timeout=120), expected)
    child.join()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_arrow_text_is_predicted_after_a_fork():
    wards = ["a", "b", None, "c"] * 100
    types = {"text": pa.string(), "category": pa.dictionary(pa.int32(), pa.string())}
    X = pd.DataFrame({name: pd.array(wards, pd.ArrowDtype(each)) for name, each in types.items()})
    model = GradientBoostingClassifier(n_estimators=5).fit(X, [0, 1, 1, 0] * 100)
    expected = model.predict_proba({"text": wards, "category": wards})
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(model.predict_proba(X)), daemon=True)
    child.start()
    assert_array_equal(results.get(timeout=60), expected)
    child.join()


def test_a_grid_search_in_two_processes(classifier, simple):
    search = GridSearchCV(
        classifier(), {"monotonic_cst": [[-1, 0], [1, 0]]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(*simple()).best_params_ == {"monotonic_cst": [1, 0]}


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ctrl_c_ends_a_fit_that_would_take_days(simple, many_cores, n_jobs):
    X, y = simple(20_000)
    model, running = GradientBoostingClassifier(n_estimators=10**9, n_jobs=n_jobs), threading.active_count()
    press = threading.Timer(0.02, signal.raise_signal, [signal.SIGINT])
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores the signal
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.tile(X, 30), y, progress=lambda event: event.rounds and (press.ident or press.start()))
    press.join()
    signal.signal(signal.SIGINT, usual)
    assert threading.active_count() <= running and not hasattr(model, "model_")


def test_predicting_from_a_file_imports_nothing_heavy(classifier, simple, tmp_path):
    classifier().fit(*simple()).save(tmp_path / "model.odds")
    code = (
        "import sys; from oddsmith.model.files import open_saved;"
        "open_saved(sys.argv[1]).predict([[0, 1]] * 9);"
        "print(*{'sklearn', 'matplotlib', 'pandas', 'scipy.stats', 'scipy.optimize'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "model.odds"], text=True) == "\n"
