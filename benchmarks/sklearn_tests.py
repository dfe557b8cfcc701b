"""Run the installed scikit-learn's own tests of its `GradientBoostingClassifier` on ours.

    python benchmarks/sklearn_tests.py [PYTEST OPTION ...]

The exit status is 1 if a test fails for a reason that is not listed here. docs/guide/switching.md describes
each difference. Tests of the regressor alone are left out.
"""

import inspect
import sys
from collections import defaultdict

import pytest
import sklearn.ensemble

import oddsmith

TESTS = "sklearn.ensemble.tests.test_gradient_boosting"
REASONS = {
    "a private name": "max_feature_regression",
    "the wording of a message": """exponential_n_classes_gt_2 raise_if_init_has_no_predict_proba shape_y
        single_class_with_sample_weight early_stopping_stratified""",
    "the rows that subsample draws": "oob_improvement",
    "NaN for a round that left no rows out": "warm_start_oob_switch",
    "a tree does not repeat the booster's options": "warm_start_max_depth min_impurity_decrease",
    "early stopping keeps the best round": "gradient_boosting_validation_fraction",
    "the validation split leaves rows of every class to train on": "early_stopping_n_classes",
    "leaf values": "binomial_error_exact_backward_compat multinomial_error_exact_backward_compat",
    "there is no criterion": "criterion_param_deprecation",
}
REASON_BY_TEST = {f"test_{name}": reason for reason, names in REASONS.items() for name in names.split()}


class Tally:
    """A pytest plugin that keeps the classifier's tests, and sorts them by outcome."""

    def __init__(self) -> None:
        self.outcomes: dict[str, list[str]] = defaultdict(list)

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        items[:] = filter(uses_classifier, items)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        name = report.nodeid.rpartition("::")[2]
        if report.failed:
            self.outcomes[REASON_BY_TEST.get(name.partition("[")[0], "unexplained")].append(name)
        elif report.when == "call" and report.passed:
            self.outcomes["passed"].append(name)


def uses_classifier(item: pytest.Function) -> bool:
    arguments = list(item.callspec.params.values()) if hasattr(item, "callspec") else []
    classes = [each for each in arguments if isinstance(each, type) and "Boosting" in each.__name__]
    if classes:
        return oddsmith.GradientBoostingClassifier in classes
    return "GradientBoostingClassifier" in inspect.getsource(item.function)


def main() -> None:
    sklearn.ensemble.GradientBoostingClassifier = oddsmith.GradientBoostingClassifier
    tally = Tally()
    pytest.main(["--pyargs", TESTS, "-q", "--tb=no", "-p", "no:cacheprovider", *sys.argv[1:]], [tally])
    for outcome, names in tally.outcomes.items():
        print(f"{len(names):3} {outcome}", *([] if outcome == "passed" else names), sep="\n      ")
    raise SystemExit("unexplained" in tally.outcomes or not tally.outcomes)


if __name__ == "__main__":
    main()
