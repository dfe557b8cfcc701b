"""The deployment guide's web service, run on localhost by the guide's own command."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

import oddsmith

pytest.importorskip("gunicorn")  # it does not run on Windows

GUIDE = (Path(__file__).parents[2] / "docs/guide/deployment.md").read_text(encoding="utf-8")
USUAL = {"age": 71, "ward": "medical"}


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = {"age": rng.uniform(20, 90, 500), "ward": rng.choice(["medical", "surgical"], 500)}
    y = np.where(rng.random(500) < X["age"] / 200 + 0.3 * (X["ward"] == "medical"), "yes", "no")
    return oddsmith.CalibratedBoostingClassifier(effort="fast").fit(X, y)


@pytest.fixture(scope="module")
def post(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    model.save(folder / "risk.odds")
    (source,) = re.findall(r"^```py\n(import warnings\n.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)
    (folder / "service.py").write_text(source, encoding="utf-8")
    (command,) = re.findall(r"^gunicorn --preload .*", GUIDE, re.MULTILINE)
    # The server takes over a socket that is already listening, so no port can clash and no request is early.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        arguments = shlex.split(command.replace("127.0.0.1:8000", f"fd://{listener.fileno()}"))
        server = subprocess.Popen(
            [sys.executable, "-m", *arguments],
            cwd=folder,
            env=os.environ | {"HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)},
            pass_fds=[listener.fileno()],
        )

    def send(body, content_type="application/json"):
        connection = HTTPConnection(*address, timeout=120)
        try:
            connection.request("POST", "/risk", body, {"Content-Type": content_type})
            response = connection.getresponse()
            return response.status, json.load(response)
        finally:
            connection.close()

    yield send
    server.terminate()
    assert server.wait(60) == 0


def test_many_requests_at_once_get_the_models_decisions(model, post):
    rows = [{"age": age, "ward": ["medical", "surgical"][age % 2], "id": "x"} for age in range(25, 85)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(post, map(json.dumps, rows)))
    for (status, body), expected in zip(answers, model.decide(rows, reasons=2), strict=True):
        assert (status, body.pop("flags")) == (200, {})
        assert body == pytest.approx(expected)
        assert body["probability"] == expected["probability"]


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        ({"age": "71"}, {}),
        ({"age": 130, "ward": "maternity"}, {"age": "above_range", "ward": "unseen_category"}),
        ({"age": None}, {"age": "unseen_missing"}),
        ({"age": -999}, {"age": "missing_code"}),
    ],
)
def test_an_unusual_row_is_answered_with_its_flags(post, change, flags):
    status, body = post(json.dumps(USUAL | change))
    assert (status, body["flags"]) == (200, flags)
    assert 0 < body["probability"] < 1


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"age": 71}', 422, "no column 'ward'"),
        ('{"Age": 71, "ward": "medical"}', 422, "did you mean 'Age'"),
        ('{"age": "old", "ward": "medical"}', 422, "column 'age' has 1 cell that is not a number"),
        ('{"age": [71], "ward": ["medical"]}', 422, "column 'age' holds lists"),
        ('{"age": 71, "ward": {"a": 1}}', 422, "column 'ward' holds lists or records"),
        ('{"age": 1' + "0" * 400 + ', "ward": "medical"}', 422, "column 'age' should hold numbers"),
        ("{}", 422, "no column 'age', 'ward'"),
        ("[71]", 422, "one JSON object"),
        ('{"age": ', 400, "request"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_with_the_reason(post, body, status, words):
    found, answer = post(body)
    assert found == status
    assert words in answer["error"]


def test_a_request_must_be_short_json(post):
    assert post(json.dumps(USUAL), "text/plain")[0] == 415
    assert post(json.dumps(USUAL | {"note": "x" * 100_000}))[0] == 413
