import json
from itertools import product

import numpy as np
import pytest
from scipy.special import expit, softmax

from oddsmith import Calibrator, InputError
from oddsmith.calibration.fitting import METHODS
from oddsmith.calibration.record import KINDS
from oddsmith.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")


def draw(kind, n_classes, seed):
    """Overconfident scores, of which some are certain, and their labels."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(300, n_classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    if kind != "score":
        logits[np.arange(30), logits[:30].argmin(axis=1)] = -np.inf
    scores = 2 * (logits[:, 1] - logits[:, 0] if n_classes == 2 else logits)
    if kind == "probability":
        scores = expit(scores) if n_classes == 2 else softmax(scores, axis=1).round(2)
    return scores, y


def check(exported, calibrator, scores):
    p, labels = exported(calibrator).run(None, {"scores": scores})
    np.testing.assert_allclose(p, calibrator.predict_proba(scores), rtol=1e-8, atol=1e-13)
    is_clear = np.diff(np.sort(p)[:, -2:])[:, 0] > 1e-9
    assert labels[is_clear].tolist() == calibrator.predict(scores)[is_clear].tolist()


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("kind", "method"), [pair for pair in product(KINDS, METHODS) if pair != ("score", "none")]
)
def test_each_method_on_each_kind(exported, kind, method, n_classes):
    scores, y = draw(kind, n_classes, seed=0)
    calibrator = Calibrator(kind, method).fit(scores, y)
    check(exported, calibrator, np.concatenate([scores, draw(kind, n_classes, seed=1)[0]]))


def test_scores_on_a_tiny_scale(exported):
    scores, y = draw("score", 2, seed=0)
    check(exported, Calibrator("score", "venn_abers").fit(scores * 1e-14, y), scores * 1e-14)


def test_an_event_that_sorts_first(exported):
    scores, y = draw("score", 2, seed=0)
    check(exported, Calibrator("score", positive="fraud").fit(scores, np.where(y, "fraud", "legit")), scores)


def test_columns_keep_the_order_that_they_had_at_fit(exported):
    scores, y = draw("log_odds", 3, seed=0)
    classes = np.array(["c", "a", "b"])
    calibrator = Calibrator("log_odds", "matrix").fit(scores, classes[y], classes=classes)
    check(exported, calibrator, scores)


@pytest.mark.parametrize("method", ["platt", "isotonic"])
@pytest.mark.parametrize(
    ("kind", "bad"),
    [
        *((kind, np.nan) for kind in KINDS),
        ("score", np.inf),
        ("probability", 35.0),
        ("probability", -0.1),
        ("score", [0, np.nan, 1]),
        ("log_odds", [0, np.inf, 1]),
        ("log_odds", [-np.inf] * 3),
        ("probability", [0.5, 0.5, 0.5]),
    ],
)
def test_a_row_that_python_refuses_gets_no_probability(exported, method, kind, bad):
    scores, y = draw(kind, 3 if np.ndim(bad) else 2, seed=0)
    calibrator = Calibrator(kind, method).fit(scores, y)
    given = np.array([scores[-1], bad])
    with pytest.raises(InputError):
        calibrator.predict_proba(given)
    p = exported(calibrator).run(None, {"scores": given})[0]
    np.testing.assert_allclose(p[:1], calibrator.predict_proba(given[:1]))
    assert np.isnan(p[1]).all()


def test_the_command_writes_what_the_method_does(tmp_path, monkeypatch, capsys):
    pytest.importorskip("onnx")
    monkeypatch.chdir(tmp_path)
    calibrator = Calibrator("log_odds").fit(*draw("log_odds", 2, seed=0))
    calibrator.save("calibrator.odds")
    calibrator.to_onnx("method.onnx")
    assert main(["export", "calibrator.odds", "-o", "command.onnx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["inputs"] == {"scores": "the log odds of class 1"}
    assert (tmp_path / "command.onnx").read_bytes() == (tmp_path / "method.onnx").read_bytes()
    assert main(["export", "calibrator.odds", "-o", "risk.sql"]) == 2
    assert "ends in .onnx" in capsys.readouterr().err
