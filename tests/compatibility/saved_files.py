"""A small saved file of every kind, and the questions that each must always answer in the same way.

To add the files of a new format, run `python tests/compatibility/saved_files.py FOLDER` with the release that
writes it. The files of an earlier format are never written again.
"""

import json
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit, softmax

import oddsmith
from oddsmith import (
    AdditiveClassifier,
    CalibratedBoostingClassifier,
    CalibratedBoostingSurvival,
    Calibrator,
    GradientBoostingClassifier,
    Policy,
)
from oddsmith.cli import main


def make_table(first_row, n_rows):
    """Made from sines, since NumPy may change the numbers that a seeded generator gives."""
    k = np.arange(first_row, first_row + n_rows)
    level = np.sin(k).round(3)
    return pd.DataFrame(
        {
            "level": np.where(k % 11, level, np.nan),
            "echo": (level + np.cos(7 * k) / 3).round(3),
            "day": np.datetime64("2024-01-01") + (k % 155).astype("m8[D]"),
            "town": [f"town {number}" for number in k % 29],
            "ward": [f"ward {number}" for number in k % 4],
        }
    )


def make_loans(first_row, n_rows):
    """Their risk depends on words, a ratio, a gap between dates and a number within its branch."""
    k = np.arange(first_row, first_row + n_rows)
    debt, income, days, branch, extra, word, noise = (np.sin(np.outer(range(1, 8), k)) * 4321).round(3) % 1
    opened = np.datetime64("2024-01-01") + (k * 7 % 900).astype("m8[D]")
    branch = (branch * 8).astype(int)
    words = np.array(["late", "paid", "moved", "called", "wrote"])[(word * 5).astype(int)]
    table = pd.DataFrame(
        {
            "debt": (1 + 50 * debt).round(),
            "income": (1 + 50 * income).round(),
            "opened": opened,
            "closed": opened + (days * 30).astype("m8[D]"),
            "branch": [f"branch {number}" for number in branch],
            "balance": (100 * (branch + extra)).round(),
            "note": [
                f"the client {each} on day {n % 31} of month {n % 12}"
                for each, n in zip(words, k, strict=True)
            ],
        }
    )
    return table, np.sum([debt > income, days > 0.5, extra > 0.5, words == "late"], axis=0) + noise


def risk_of(table):
    return table.echo.to_numpy() + (table.ward == "ward 1").to_numpy() + np.cos(3 * np.arange(len(table)))


def as_matrix(table):
    return table[["level", "echo"]].fillna(0).clip(lower=0).to_numpy()


def as_scores(table, name):
    """What a calibrator takes, as its name says."""
    scores = 2 * table.echo.to_numpy()
    if "multiclass" in name:
        logits = np.outer(scores, [-1, 0, 1])
        return softmax(logits, axis=1) if "probability" in name else logits
    return expit(scores).round(1) if "probability" in name else scores


TRAINING = make_table(0, 160)
BINARY = np.where(risk_of(TRAINING) > 0, "yes", "no")
MULTICLASS = np.digitize(risk_of(TRAINING), [-0.3, 0.8])
LABELLED = TRAINING.assign(outcome=np.where(BINARY == "yes", "fraud", "legit"))  # the event sorts first
NEW = make_table(1000, 24)
NEW.loc[3, "ward"] = "never seen"
NEW.loc[5, "town"] = "never seen"
NEW.loc[7, "echo"] = np.nan


LOANS, LOAN_RISK = make_loans(0, 900)
NEW_LOANS, _ = make_loans(1000, 12)
FOLLOW_UP = {"event": np.arange(len(TRAINING)) % 3, "duration": (5 - risk_of(TRAINING)).round(2)}


def fit_plain_classifiers():
    def fit(X, y, options, **arguments):
        return GradientBoostingClassifier(n_estimators=4, random_state=0, **options).fit(X, y, **arguments)

    constraints = {"monotonic_cst": {"echo": 1}, "interaction_cst": [["echo", "ward"]]}
    return {
        "plain": fit(TRAINING, BINARY, {"n_iter_no_change": 2, "class_weight": {"no": 1, "yes": 3}}),
        "plain-array": fit(as_matrix(TRAINING), BINARY == "yes", {}),
        "plain-array-sparse": fit(csr_array(as_matrix(TRAINING)), BINARY, {}),
        "plain-constraints": fit(TRAINING, BINARY, constraints),
        "plain-exponential": fit(TRAINING, BINARY, {"loss": "exponential"}),
        "plain-multiclass": fit(TRAINING, MULTICLASS, {}),
        "plain-multiclass-ovr": fit(TRAINING, MULTICLASS, {"multiclass": "ovr"}),
        "plain-offset": fit(TRAINING, BINARY, {}, offset=TRAINING.echo.to_numpy()),
        "plain-pruned": fit(TRAINING, BINARY, {"subsample": 0.5, "ccp_alpha": 0.002, "init": "zero"}),
        "plain-prevalence": fit(TRAINING, BINARY, {}).with_prevalence(0.1),
    }


def fit_calibrated_classifiers():
    def fit(y, effort="fast", **options):
        one_round = 1e-9  # seconds, which keeps the files small
        return CalibratedBoostingClassifier(effort=effort, time_limit=one_round, **options).fit(TRAINING, y)

    later = make_table(2000, 200)
    costs = {"wait": [0, 2, 9], "treat": [1, 1, 0]}
    return {
        "calibrated": fit(BINARY, "balanced"),
        "calibrated-multiclass": fit(MULTICLASS, "balanced").with_policy(Policy(costs=costs)),
        "calibrated-beta": fit(BINARY, calibration="beta", prevalence=0.2).with_policy(Policy(1, 9)),
        "calibrated-isotonic": fit(BINARY, calibration="isotonic", threshold=0.3),
        "calibrated-review": fit(BINARY, calibration="platt").with_policy(Policy(3, 4, review=1, capacity=5)),
        "calibrated-slope": fit(BINARY).recalibrate(
            later, np.where(risk_of(later) > 1, "yes", "no"), method="slope"
        ),
        "calibrated-multiclass-matrix": fit(MULTICLASS, calibration="matrix").with_prevalence(
            [0.6, 0.3, 0.1]
        ),
    }


def keep_few_trees(estimator):
    """For models that need their rounds to choose their features or members."""
    model = estimator.model_
    estimator.model_ = replace(
        model,
        components=(model.ensemble.slice_trees(0, min(9, len(model.ensemble.trees))), *model.components[1:]),
    )
    return estimator


def fit_newer_kinds():
    """Those that format 1 did not have."""
    quick = {"effort": "fast", "time_limit": 1e-9}
    numbers = LOANS[["debt", "income", "balance"]]
    stripes = (numbers.debt + numbers.income + numbers.balance / 16) // 25 % 3  # which only a network finds
    survival = CalibratedBoostingSurvival(**quick).fit(TRAINING, FOLLOW_UP)
    additive = AdditiveClassifier(interactions=[("level", "ward")], special_values={"echo": [0]}, max_steps=5)
    return {
        "calibrated-loans": keep_few_trees(CalibratedBoostingClassifier().fit(LOANS, LOAN_RISK > 2.3)),
        "calibrated-loans-neural": keep_few_trees(CalibratedBoostingClassifier().fit(numbers, stripes)),
        "calibrated-intervals": CalibratedBoostingClassifier(intervals=True, **quick).fit(TRAINING, BINARY),
        "additive": additive.fit(TRAINING, BINARY).with_prevalence(0.1),
        "additive-multiclass": AdditiveClassifier(max_steps=5).fit(TRAINING, MULTICLASS),
        "survival": survival,
        "at-horizon": survival.at(5, cause=1),
        "calibrator-horizon-score": Calibrator("score").fit(TRAINING.echo, FOLLOW_UP, horizon=5, cause=1),
    }


def fit_calibrators():
    binary = ["auto", "none", "platt", "temperature", "isotonic", "beta", "spline", "venn_abers"]
    names = [f"calibrator-probability-{method}" for method in binary]
    names += ["calibrator-score-auto", "calibrator-multiclass-probability-isotonic"]
    names += [f"calibrator-multiclass-log_odds-{method}" for method in ("temperature", "matrix")]
    return {
        name: Calibrator(*name.split("-")[-2:]).fit(
            as_scores(TRAINING, name), MULTICLASS if "multiclass" in name else BINARY
        )
        for name in names
    }


def write_csv(table, path):
    table.to_csv(path, sep=";", decimal=",", date_format="%d/%m/%Y", index=False)


def write_with_the_shell(folder, scratch):
    write_csv(LABELLED, scratch / "t.csv")
    source = f"{scratch}/t.csv --target outcome --positive fraud"
    for command in (
        f"fit {source} --time-limit 1e-9 --false-positive 1 --false-negative 4 -o {folder}/shell.odds",
        f"adapt {folder}/shell.odds --prevalence 0.2 -o {folder}/shell-adapted.odds",
        f"calibrate {source} --score echo -o {folder}/shell-calibrator-score.odds",
    ):
        assert main(command.split()) == 0


def ask_calibrator(calibrator, name):
    scores = as_scores(NEW.dropna(), name)
    answers = {
        "probabilities": calibrator.predict_proba(scores),
        "scores": calibrator.decision_function(scores),
        "labels": calibrator.predict(scores),
        "method": calibrator.method_,
    }
    if calibrator.method_ == "venn_abers":
        answers["interval"] = calibrator.predict_interval(scores)
    if calibrator.comparison_ is not None:
        answers["methods compared"] = calibrator.comparison_["method"]
    return answers


def ask_classifier(model, name):
    if "loans" in name:
        return {"probabilities": model.predict_proba(NEW_LOANS), "effects": model.explain(NEW_LOANS).values}
    X = as_matrix(NEW) if "array" in name else NEW
    X = csr_array(X) if "sparse" in name else X
    offset = {"offset": np.linspace(-1, 1, len(NEW))} if "offset" in name else {}
    explanation = model.explain(X, **offset)
    decisions = model.decide(X, reasons=0, **offset)
    drift = model.monitor(X, np.resize(np.sort(model.classes_), len(NEW)), **offset).table
    answers = {
        "probabilities": model.predict_proba(X, **offset),
        "scores": model.decision_function(X, **offset),
        "labels": model.predict(X, **offset),
        "effects": explanation.values,
        "base": explanation.base,
        "actions": decisions["action"],
        "expected costs": decisions["expected_cost"],
        "monitored": drift["name"],
        "drift p-values": drift["p_value"],
    }
    if "intervals" in name:
        answers["interval"] = model.predict_risk_interval(X)
    if len(model.classes_) == 2:
        margins = model.alarm_margin(X, **offset).rows.columns
        answers |= {f"alarm {key}": values for key, values in margins.items() if values.dtype.kind == "f"}
    return answers


def ask_survival_model(model, name):
    return {"incidence": model.predict_cumulative_incidence(NEW, [4, 5, 6]), "causes": model.causes_}


def ask(saved, name):
    """The answers of an estimator, or of what `open_saved` gives, as plain lists."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", oddsmith.OddsmithWarning)  # of the values that training never met
        ask_model = ask_survival_model if name == "survival" else ask_classifier
        answers = (ask_calibrator if "calibrator" in name else ask_model)(saved, name)
    if name != "survival":
        answers["classes"] = saved.classes_
    if hasattr(saved, "get_params"):
        answers["options"] = json.dumps(saved.get_params(), sort_keys=True)
    if len(getattr(saved, "learning_curve_", ())):
        answers["importances"] = saved.feature_importances_
        answers["training loss"] = saved.learning_curve_["training_loss"]
    return {question: np.asarray(answer).tolist() for question, answer in answers.items()}


def write_files(folder):
    models = fit_plain_classifiers() | fit_calibrated_classifiers() | fit_newer_kinds() | fit_calibrators()
    for name, model in models.items():
        model.save(folder / f"{name}.odds")
    with tempfile.TemporaryDirectory() as scratch:
        write_with_the_shell(folder, Path(scratch))
    for path in folder.glob("*.odds"):
        path.with_suffix(".json").write_text(json.dumps(ask(oddsmith.load(path), path.stem)) + "\n")


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
