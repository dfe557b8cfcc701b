"""Figures from papers, reproduced from their authors' data."""

import pandas as pd
import pytest

from oddsmith import metrics

PARTS = {"MCB": "miscalibration", "DSC": "discrimination", "UNC": "uncertainty"}


def forecasts(folder, file, column, subset=None):
    table = pd.read_parquet(folder / "scores" / f"{file}.parquet")
    if isinstance(subset, str):
        table = table.query(subset.replace("=", "=="))
    table = table.dropna(subset=[column, "y"])
    return table["y"], table[column]


def compute(metric, y, p):
    if metric.startswith("ECE_"):
        return metrics.expected_calibration_error(y, p, int(metric.removeprefix("ECE_")))
    if metric in ("brier", "logloss"):
        return {"brier": metrics.brier_score, "logloss": metrics.log_loss}[metric](y, p)
    parts = metrics.decompose(y, p, "log_loss" if metric.startswith("log_") else "brier")
    return getattr(parts, PARTS[metric.removeprefix("log_")])


def test_published_figures_to_the_printed_digit(data_folder):
    figures = pd.read_csv(data_folder / "scores" / "published_figures.csv", dtype={"published": str})
    figures = figures[~figures["metric"].isin(["FPR", "FNR"])]
    assert len(figures) == 73
    for row in figures.itertuples():
        value = compute(row.metric, *forecasts(data_folder, row.file, row.column, row.subset))
        assert f"{value:.{len(row.published) - 2}f}" == row.published, row
        assert value == pytest.approx(row.recomputed, abs=1e-6), row


@pytest.mark.parametrize(
    ("file", "column", "published"),
    [
        ("imagenet_resnet34_top1", "confidence", 0.078),
        ("imagenet_resnext50_top1", "confidence", 0.058),
        ("solar_flares_c1_all_days", "DAFFS", 0.067),
    ],
)
def test_published_smooth_errors(data_folder, file, column, published):
    value = metrics.smooth_calibration_error(*forecasts(data_folder, file, column))
    assert value == pytest.approx(published, abs=0.001)
