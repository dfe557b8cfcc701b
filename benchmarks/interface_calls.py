"""Every public call, in families that share a yardstick, for `interfaces.py`."""

import io
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import matplotlib.figure
import numpy as np
from interface_inputs import HORIZON, Inputs
from scipy.special import expit, logit, softmax
from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score, roc_curve
from sklearn.model_selection import train_test_split

import oddsmith
from oddsmith import Calibrator, Policy, decision, drift, fairness, metrics, odds, planning, shift
from oddsmith.core.results import Estimate

Call = Callable[[], object]
N_EXPLAINED = 1000  # rows
N_SEARCHED = 100  # rows whose counterfactuals are found


class Family(NamedTuple):
    name: str
    yardstick: str
    reference: Call | dict[str, Call]  # one for the family, or one for each call
    calls: dict[str, Call]


def list_families(d: Inputs) -> list[Family]:
    sort = "a sort", lambda: np.sort(d.numbers)
    auc = "`roc_auc_score`", lambda: roc_auc_score(d.y, d.p)
    predict = "`predict_proba`", lambda: d["model"].predict_proba(d.X)
    plot = "a line plot", draw_line
    return [
        Family("Fit", "LightGBM's fit", partial(d.prepare, "peer"), fitting(d)),
        Family("Predict", "LightGBM's", lambda: d["peer"].predict_proba(d["peer's columns"]), predicting(d)),
        Family("Explain", *predict, explaining(d)),
        Family("Adapt and monitor a model", *predict, adapting(d)),
        Family("Show, save and export", *predict, exporting(d)),
        Family("Calibrate", "a logistic regression", lambda: fit_logistic(d), calibrating(d)),
        Family("With a peer", "scikit-learn's or SciPy's", *pair_with_peers(d)),
        Family("Other metrics", *auc, measuring(d)),
        Family("Metrics at a horizon", *auc, measuring_at_horizon(d)),
        Family("Evaluate", *auc, evaluating(d)),
        Family("Fairness and grades", *auc, grouping(d)),
        Family("Shift and drift", *sort, shifting(d)),
        Family("Decide and plan", *sort, deciding(d)),
        Family("Odds", *sort, converting(d)),
        Family("Plots and reports", *plot, reporting(d)),
    ]


def fit_logistic(d: Inputs) -> object:
    return LogisticRegression().fit(np.asarray(d.score)[:, None], d.y)


def draw(figure: matplotlib.figure.Figure) -> None:
    figure.savefig(io.StringIO(), format="svg")


def draw_line() -> None:
    figure = matplotlib.figure.Figure(layout="constrained")
    figure.subplots().plot(np.arange(100))
    draw(figure)


def fitting(d: Inputs) -> dict[str, Call]:
    plain = oddsmith.GradientBoostingClassifier()

    def fit_parquet() -> None:
        d.training[0].with_columns(d.training[1]["y"]).write_parquet("loans.parquet")
        plain.fit(oddsmith.ParquetTable("loans.parquet"), "y")

    return {
        "GradientBoostingClassifier.fit": partial(d.prepare, "plain"),
        "CalibratedBoostingClassifier.fit": partial(d.prepare, "model"),
        "AdditiveClassifier.fit": partial(d.prepare, "additive"),
        "CalibratedBoostingSurvival.fit": partial(d.prepare, "survival"),
        "cross_evaluate, of the plain model": lambda: oddsmith.cross_evaluate(plain, d.X, d.y),
        **({"fit on a ParquetTable, with writing it": fit_parquet} if d.way == "polars" else {}),
    }


def predicting(d: Inputs) -> dict[str, Call]:
    methods = ["predict_risk", "predict_proba", "predict_log_proba", "decision_function", "predict"]
    times = np.linspace(0.1, HORIZON, 10)
    return {
        **{name: lambda name=name: getattr(d["model"], name)(d.X) for name in methods},
        "score": lambda: d["model"].score(d.X, d.y),
        "flags": lambda: d["model"].flags(d.X),
        "predict_risk_interval": lambda: d["intervals"].predict_risk_interval(d.X),
        "decide": lambda: d["model"].decide(d.X, Policy(1, 4), reasons=0),
        "additive predict_risk": lambda: d["additive"].predict_risk(d.X),
        "scorecard.score": lambda: d["scorecard"].score(d.X),
        "survival predict_risk": lambda: d["survival"].predict_risk(d.X, HORIZON),
        "predict_cumulative_incidence": lambda: d["survival"].predict_cumulative_incidence(d.X, times),
        "survival score": lambda: d["survival"].score(d.X, d.followed),
        "at(horizon).predict_risk": lambda: d["at horizon"].predict_risk(d.X),
    }


def explaining(d: Inputs) -> dict[str, Call]:
    some = d.X[:N_EXPLAINED]
    return {
        f"explain, {N_EXPLAINED} rows": partial(d.prepare, "explanation"),
        "Explanation.reasons": lambda: d["explanation"].reasons(),
        f"explain_actions, {N_EXPLAINED} rows": lambda: d["model"].explain_actions(some, Policy(1, 4)),
        f"at(horizon).explain, {N_EXPLAINED} rows": lambda: d["at horizon"].explain(some),
        "additive explain": lambda: d["additive"].explain(d.X),
        "additive decide, with reasons": lambda: d["additive"].decide(d.X, Policy(1, 4)),
        "effect": lambda: d["model"].effect(0),
        "effect, on rows": lambda: d["model"].effect(0, d.X),
        "trace, one row": lambda: d["model"].trace(d.X[:1]),
        f"alarm_margin, {N_SEARCHED} rows": lambda: d["model"].alarm_margin(d.X[:N_SEARCHED], 0.5),
    }


def adapting(d: Inputs) -> dict[str, Call]:
    return {
        "with_policy": lambda: d["model"].with_policy(Policy(1, 4)),
        "with_prevalence": lambda: d["model"].with_prevalence(0.1),
        "anchor": lambda: d["model"].anchor(d.X, 0.1),
        "model.estimate_prevalence": lambda: d["model"].estimate_prevalence(d.X),
        "model.recalibrate": lambda: d["model"].recalibrate(d.X, d.y),
        "model.monitor": lambda: d["model"].monitor(d.X),
        "model.monitor, labelled, by month": lambda: d["model"].monitor(d.X, d.y, time=d.day, period="month"),
        "edit_terms": lambda: d["additive"].edit_terms(d.X, d.y, drop="x0"),
        "scorecard.rounding_cost": lambda: d["scorecard"].rounding_cost(d.X, d.y),
    }


def exporting(d: Inputs) -> dict[str, Call]:
    return {
        "summary": lambda: str(d["model"].summary()),
        "survival summary": lambda: str(d["survival"].summary()),
        "at": partial(d.prepare, "at horizon"),
        "terms_": lambda: [str(term) for term in d["additive"].terms_.values()],
        "scorecard": lambda: str(d.prepare("scorecard")),
        "save": partial(d.prepare, "saved"),
        "load": lambda: oddsmith.load(d["saved"]),
        "open_saved": lambda: oddsmith.open_saved(d["saved"]),
        "to_onnx": lambda: d["model"].to_onnx("model.onnx"),
        "Calibrator.to_onnx": lambda: d["calibrator"].to_onnx("calibrator.onnx"),
        "warm_up, when all is compiled": lambda: oddsmith.warm_up(d["saved"]),
        "onnx_inputs": lambda: d["model"].onnx_inputs(d.X),
        "to_sql": lambda: d["additive"].to_sql("loans"),
        "to_calculator": lambda: d["additive"].to_calculator(),
    }


def calibrating(d: Inputs) -> dict[str, Call]:
    return {
        "Calibrator.fit": partial(d.prepare, "calibrator"),
        "Calibrator.fit, three classes": lambda: Calibrator("probability").fit(d.p3, d.y3),
        "Calibrator.fit, horizon": lambda: Calibrator("probability").fit(d.p, d.followed, horizon=HORIZON),
        "Calibrator.predict_proba": lambda: d["calibrator"].predict_proba(d.score),
    }


def pair_with_peers(d: Inputs) -> tuple[dict[str, Call], dict[str, Call]]:
    """The peers' calls and ours, under the same names."""
    column = np.asarray(d.score)[:, None]
    labelled = d.y, d.p
    pairs = {
        "log_loss": (log_loss, metrics.log_loss, labelled),
        "brier_score": (brier_score_loss, metrics.brier_score, labelled),
        "auc": (roc_auc_score, metrics.auc, labelled),
        "roc_curve": (roc_curve, metrics.roc_curve, labelled),
        "reliability_curve": (
            partial(calibration_curve, n_bins=10, strategy="quantile"),
            metrics.reliability_curve,
            labelled,
        ),
        "CalibratedClassifier.fit": (
            CalibratedClassifierCV(LogisticRegression(), ensemble=False).fit,
            oddsmith.CalibratedClassifier(LogisticRegression()).fit,
            (column, d.y),
        ),
        "train_calibrate_test_split": (
            partial(train_test_split, stratify=d.y),
            oddsmith.train_calibrate_test_split,
            (d.X, d.y),
        ),
        "to_score": (logit, odds.to_score, (d.p,)),
        "to_probability": (expit, odds.to_probability, (d.score,)),
        "softmax": (lambda logits: softmax(np.asarray(logits), axis=1), odds.softmax, (d.p3,)),
    }
    return (
        {name: partial(peer, *arguments) for name, (peer, _, arguments) in pairs.items()},
        {name: partial(ours, *arguments) for name, (_, ours, arguments) in pairs.items()},
    )


def measuring(d: Inputs) -> dict[str, Call]:
    estimates = [Estimate(0.7 + k / 100, 0.6, 0.9) for k in range(10)]
    special = {
        "noise_floor": lambda: metrics.noise_floor(d.p),
        "classification_rates": lambda: metrics.classification_rates(d.y, d.p, 0.3),
        "pool_estimates": lambda: metrics.pool_estimates(estimates),
    }
    names = [name for name in metrics.__all__ if name.islower() and name not in pair_with_peers(d)[0]]
    return {name: partial(getattr(metrics, name), d.y, d.p) for name in names} | special


def measuring_at_horizon(d: Inputs) -> dict[str, Call]:
    functions = [metrics.auc, metrics.brier_score, metrics.calibration_slope, metrics.gains_table]
    functions += [metrics.smooth_calibration_curve, decision.net_benefit, shift.recalibrate]
    return {f"{f.__name__}, horizon": partial(f, d.followed, d.p, horizon=HORIZON) for f in functions}


def evaluating(d: Inputs) -> dict[str, Call]:
    evaluate = partial(oddsmith.evaluate, d.y, d.p)
    models = {"old": d.p_old, "new": d.p}
    return {
        "evaluate": evaluate,
        "evaluate, weights": partial(evaluate, sample_weight=d.weight),
        "evaluate, groups": partial(evaluate, groups=d.customer),
        "evaluate, by period": partial(evaluate, time=d.day),
        "evaluate, by one column": partial(d.prepare, "evaluation"),
        "evaluate, by ten columns": partial(d.prepare, "evaluation by ten"),
        "evaluate, three classes": lambda: oddsmith.evaluate(d.y3, d.p3),
        "evaluate, horizon": lambda: oddsmith.evaluate(d.followed, d.p, horizon=HORIZON),
        "evaluate_model": lambda: oddsmith.evaluate_model(d["model"], d.X, d.y),
        "compare_models": partial(d.prepare, "comparison"),
        "compare_models, groups": lambda: oddsmith.compare_models(d.y, models, groups=d.customer),
        "compare_models, horizon": lambda: oddsmith.compare_models(d.followed, models, horizon=HORIZON),
    }


def grouping(d: Inputs) -> dict[str, Call]:
    return {
        "audit": lambda: fairness.audit(d.y, d.p, d.site, 0.3),
        "calibrate_by_group": partial(d.prepare, "by group"),
        "GroupCalibration.predict_proba": lambda: d["by group"].predict_proba(d.score, d.site),
        "fairness.compare": lambda: fairness.compare(d.y, d.p, d.site, 0.3, kind="probability"),
        "fit_grades": partial(d.prepare, "grades"),
        "Grades.assign": lambda: d["grades"].assign(d.p),
        "Grades.backtest": lambda: d["grades"].backtest(d.y, d.p),
    }


def shifting(d: Inputs) -> dict[str, Call]:
    rate = d.numbers.mean()
    return {
        "adjust_prevalence": lambda: shift.adjust_prevalence(d.p, rate, 0.1),
        "estimate_prevalence": lambda: shift.estimate_prevalence(d.p, rate, reference=d["score profile"]),
        "estimate_prevalence, three classes": lambda: shift.estimate_prevalence(d.p3, [0.3, 0.3, 0.4]),
        "check_prevalence": lambda: shift.check_prevalence(d.p, rate, rate, d["score profile"]),
        "recalibrate": lambda: shift.recalibrate(d.y, d.p),
        "recalibrate, three classes": lambda: shift.recalibrate(d.y3, d.p3),
        "prevalence_update": lambda: shift.prevalence_update(rate, 0.1).adjust(d.p),
        "anchor_update": lambda: shift.anchor_update(d.p, 0.1),
        "fit_update": lambda: shift.fit_update(np.asarray(d.score), np.asarray(d.y)),
        "profile_scores": partial(d.prepare, "score profile"),
        "profile_columns, 12 columns": partial(d.prepare, "table profile"),
        "monitor, 12 columns": lambda: drift.monitor(d["table profile"], d.columns),
        "monitor, scores and labels": lambda: drift.monitor(scores=d["score profile"], p=d.p, y=d.y),
    }


def deciding(d: Inputs) -> dict[str, Call]:
    return {
        "Policy.decide": lambda: Policy(10, 10, review=1).decide(d.p),
        "Policy.decide, costs by row, capacity": lambda: Policy(10, d.amount, capacity=0.05).decide(d.p),
        "Policy.decide, three classes": lambda: Policy(costs=1 - np.eye(3)).decide(d.p3),
        "find_threshold": lambda: decision.find_threshold(d.y, d.p, sensitivity=0.9),
        "find_threshold, sure": lambda: decision.find_threshold(d.y, d.p, precision=0.4, confidence=0.95),
        "realised_cost": lambda: decision.realised_cost(d.y, d.p, Policy(1, 9)),
        "net_benefit": lambda: decision.net_benefit(d.y, d.p),
        "PredictionSets.fit": partial(d.prepare, "sets"),
        "PredictionSets.fit, error rate": lambda: oddsmith.PredictionSets(error_rate=0.4).fit(d.p3, d.y3),
        "PredictionSets.predict": lambda: d["sets"].predict(d.p3),
        "rows_to_develop": lambda: planning.rows_to_develop(20, 0.1, auc=0.8),
        "rows_to_calibrate": lambda: planning.rows_to_calibrate(d.p),
        "rows_to_validate": lambda: planning.rows_to_validate(d.p),
        "typical_probabilities": lambda: planning.typical_probabilities(0.1, 0.8),
        "expected_hits": lambda: planning.expected_hits(d.p),
        "candidates_needed": lambda: planning.candidates_needed(d.p, d.n_rows // 10),
        "power": lambda: planning.power(d.p, base_rate=0.2),
        "sample_size": lambda: planning.sample_size(d.p, base_rate=0.2),
    }


def converting(d: Inputs) -> dict[str, Call]:
    return {
        **{f.__name__: partial(f, d.p) for f in (odds.to_odds, odds.from_odds, odds.classify)},
        "multiplier": lambda: odds.multiplier(d.score),
        "update": lambda: odds.update(d.p, 0.5),
        "cutoff": lambda: odds.cutoff(0.3),
    }


def reporting(d: Inputs) -> dict[str, Call]:
    return {
        "reliability_diagram": lambda: draw(oddsmith.reliability_diagram(d.y, d.p)),
        "Evaluation.plot": lambda: draw(d["evaluation"].plot("roc")),
        "Evaluation.to_dict": lambda: d["evaluation"].to_dict(),
        "Evaluation.to_html": lambda: d["evaluation"].to_html(),
        "Evaluation.to_html, by ten columns": lambda: d["evaluation by ten"].to_html(),
        "ModelComparison.to_html": lambda: d["comparison"].to_html(),
        "Explanation.plot_summary": lambda: draw(d["explanation"].plot_summary()),
        "a term's plot": lambda: draw(d["additive"].terms_["x0"].plot()),
    }
