"""`oddsmith demo`."""

from pathlib import Path

from oddsmith.cli import arguments, console
from oddsmith.estimators.compiling import compile_for_first_fit


def demo(*, folder: Path = Path("oddsmith-demo"), json: arguments.Json = False) -> None:
    """See it work on real data: 569 breast biopsies from Wisconsin, which come with scikit-learn.

    ```
    oddsmith demo
    ```

    Parameters
    ----------
    folder : Path, default="oddsmith-demo"
        Where to put the table, the model, the report and a plot.
    """
    compile_for_first_fit()  # before the slow imports, which it does meanwhile
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    from oddsmith.cli import reports
    from oddsmith.cli.commands.fit import fit
    from oddsmith.data.files.writing import write_rows

    table, model, report = (folder / name for name in ("biopsies.csv", "biopsies.odds", "report.html"))
    plot = folder / "reliability.png"
    folder.mkdir(parents=True, exist_ok=True)
    biopsies = load_breast_cancer()
    names = [name.replace(" ", "_") for name in biopsies.feature_names]
    frame = pl.DataFrame(biopsies.data, schema=names, orient="row")
    write_rows([frame.with_columns(diagnosis=pl.Series(biopsies.target_names[biopsies.target]))], table)
    if not json:
        command = ["fit", table, "--target", "diagnosis", "-o", model, "--report", report, "--plot", plot]
        console.print_text(f"$ {console.format_command(command)}\n")
    fit(
        table,
        roles=arguments.Roles(target="diagnosis"),
        output=model,
        outputs=reports.ReportOptions(report=report, plot=[str(plot)]),
        json=json,
    )
    if not json:
        steps: dict[str, list[object]] = {
            "Give each row its risk, and the reasons": ["predict", model, table, "--reasons", 2],
            "Draw the risk against one column": [
                "explain",
                model,
                "--effect",
                "worst_area",
                "--plot",
                folder / "area.png",
            ],
            "See why one row got its risk": [
                "explain",
                model,
                table,
                "--row",
                14,
                "--plot",
                folder / "row.png",
            ],
            "Find how many rows would pin the calibration down": [
                "plan",
                "--prevalence",
                0.37,
                "--auc",
                0.99,
            ],
        }
        lines = [f"{purpose}:\n$ {console.format_command(step)}" for purpose, step in steps.items()]
        console.print_text("\nNext, try these.", *lines)
