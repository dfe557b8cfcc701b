"""Every option of the classifiers has a flag, which gives the model that Python gives."""

import inspect
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import oddsmith
from oddsmith import AdditiveClassifier, CalibratedBoostingClassifier, GradientBoostingClassifier

pytestmark = pytest.mark.filterwarnings("ignore")

FIT = "fit visits.csv --target outcome --drop id -o model.odds"
SHARED = {
    "--positive survived": {"positive": "survived"},
    "--class-weight Died=3": {"class_weight": {"died": 3}},
    "--increasing age --decreasing lactate": {"monotonic_cst": {"age": 1, "lactate": -1}},
    "--interact age,sex --interact ward": {"interaction_cst": [["age", "sex"], ["ward"]]},
    "--categorical sex": {"column_types": {"sex": "category"}},
    "--special-values age=-9,20": {"special_values": {"age": [-9, 20]}},
    "--duplicates independent": {"duplicates": "independent"},
    "--time-limit 999": {"time_limit": 999},
    "--threads 1": {"n_jobs": None},  # a model keeps no count of threads
    "--seed 7": {"random_state": 7},
}
CALIBRATED = {
    "--effort fast": {"effort": "fast"},
    "--calibration platt": {"calibration": "platt"},
    "--threshold 0.3": {"threshold": 0.3},
    "--prevalence 0.4": {"prevalence": 0.4},
    "--intervals": {"intervals": True},
}
ADDITIVE = {
    **{flag: options for flag, options in SHARED.items() if not flag.startswith(("--class-w", "--interact"))},
    "--model additive --shape linear --max-steps 9": {"shape": "linear", "max_steps": 9},
    "--interactions sex,ward": {"interactions": [["sex", "ward"]]},
    "--threshold 0.3 --prevalence 0.4": {"threshold": 0.3, "prevalence": 0.4},
}
PLAIN = {
    "--model plain --loss exponential": {"loss": "exponential"},
    "--n-estimators 7 --learning-rate 0.3": {"n_estimators": 7, "learning_rate": 0.3},
    "--max-depth none --max-leaf-nodes 5": {"max_depth": None, "max_leaf_nodes": 5},
    "--min-samples-leaf 3 --min-samples-split 0.02": {"min_samples_leaf": 3, "min_samples_split": 0.02},
    "--l2-regularization 2 --max-features sqrt": {"l2_regularization": 2, "max_features": "sqrt"},
    "--subsample 0.8 --sampling uniform": {"subsample": 0.8, "sampling": "uniform"},
    "--init zero --min-weight-fraction-leaf 0.01": {"init": "zero", "min_weight_fraction_leaf": 0.01},
    "--min-impurity-decrease 1e-6 --ccp-alpha 1e-5": {"min_impurity_decrease": 1e-6, "ccp_alpha": 1e-5},
    "--multiclass ovr --tol 0.001": {"multiclass": "ovr", "tol": 0.001},
    "--n-iter-no-change 4 --validation-fraction 0.2": {"n_iter_no_change": 4, "validation_fraction": 0.2},
}


@pytest.mark.parametrize(
    ("estimator", "flags"),
    [
        (CalibratedBoostingClassifier, SHARED | CALIBRATED),
        (GradientBoostingClassifier, SHARED | PLAIN),
        (AdditiveClassifier, ADDITIVE),
    ],
)
def test_every_option_has_a_flag(run, new, estimator, flags):
    options = {name: value for each in flags.values() for name, value in each.items()}
    assert set(inspect.signature(estimator).parameters) - {"warm_start", "verbose"} == set(options)
    run(f"{FIT} {' '.join(flags)}")
    loaded = oddsmith.load("model.odds")
    assert options.items() <= loaded.get_params().items()
    table = pl.read_csv("visits.csv")
    twin = estimator(**options).fit(table.drop("id", "outcome"), table["outcome"])
    predicted = run("predict model.odds new.csv").table
    np.testing.assert_array_equal(predicted["probability"], twin.predict_risk(new))
    if options.get("intervals"):
        np.testing.assert_array_equal(
            predicted["probability_low", "probability_high"], twin.predict_risk_interval(new)
        )


def test_an_additive_model_takes_a_number_of_pairs_and_no_flags_for_trees(run):
    assert "calibration: inside the tables" in run(f"{FIT} --model additive --interactions 0").out
    assert oddsmith.load("model.odds").interactions == 0
    assert "two columns each time" in run(f"{FIT} --model additive --interactions age", status=2).err
    assert (
        "--interact goes with --model calibrated or plain"
        in run(f"{FIT} --model additive --interact age,sex", status=2).err
    )
    assert "--interactions goes with --model additive" in run(f"{FIT} --interactions 0", status=2).err


def test_a_warm_start_adds_trees(run):
    run(f"{FIT} --model plain --n-estimators 3")
    more = f"{FIT} --model plain --n-estimators 5 --warm-start"
    assert "never overwritten" in run(f"{more} model.odds", status=2).err
    Path("model.odds").rename("earlier.odds")
    assert run(f"{more} earlier.odds --json").json["trees"] == 5


def test_counts_offsets_and_validation_rows_reach_the_fit(run, new):
    table = pl.read_csv("visits.csv").with_columns(n=1 + pl.col("age") % 3, prior=pl.col("lactate") / 4)
    later = new.with_columns(prior=pl.col("lactate") / 4)
    table.write_csv("visits.csv")
    later.write_csv("new.csv")
    told = run(f"{FIT} --effort fast --counts n --offset prior --validation new.csv --json").json
    assert list(told["dropped"]) == ["n", "prior", "id"]
    twin = CalibratedBoostingClassifier(effort="fast", positive="died")
    twin.fit(
        table.drop("id", "outcome", "n", "prior"),
        table["outcome"],
        counts=table["n"],
        offset=table["prior"],
        validation=(later, later["outcome"], None, later["prior"]),
    )
    predicted = run("predict model.odds new.csv").table["probability"]
    np.testing.assert_array_equal(predicted, twin.predict_risk(later, offset=later["prior"]))


def test_the_advice_in_a_warning_is_a_flag_that_works(run):
    table = pl.read_csv("visits.csv")
    coded = pl.when(pl.int_range(pl.len()) % 8 == 0).then(9999).otherwise("age")
    table.with_columns(age=coded).write_csv("visits.csv")
    command = f"{FIT} --effort fast --increasing age"
    assert "--special-values 'age'=9999" in run(command).err
    assert run(f"{command} --special-values 'age'=9999").err == ""


def test_only_names_all_the_columns_to_learn_from(run):
    assert run(f"{FIT} --only age,sex --effort fast --json").json["columns"].keys() == {"age", "sex"}
    assert "--only names 'id', which is left out" in run(f"{FIT} --only age,id", status=2).err
