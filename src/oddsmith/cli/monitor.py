"""`oddsmith monitor`."""

from oddsmith.cli import console
from oddsmith.cli.arguments import AUTOMATIC, Column, Data, Json, Reading, Roles, Saved
from oddsmith.cli.saved import open_with_labels, read_grouped_features, read_model
from oddsmith.model import populations

ALARM = 3


def monitor(
    model: Saved,
    data: Data,
    /,
    *,
    target: Column = None,
    group: Column = None,
    false_alarms: float = 0.01,
    json: Json = False,
    reading: Reading = AUTOMATIC,
) -> int:
    """Check whether new rows still look like the model's own. The exit status is 3 on an alarm.

    ```
    oddsmith monitor risk.odds march.csv --target died || echo "look into March"
    ```

    Args:
        target: The outcome, if it is known yet. Then calibration is checked too.
        group: Rows that belong together, and so count for less than separate ones.
        false_alarms: The chance of any alarm when nothing has changed.
    """
    saved, labels = read_model(model), None
    if target is None:
        features, groups = read_grouped_features(saved, data, reading, group)
    else:
        rows, features = open_with_labels(saved, data, reading, Roles(target=target, group=group))
        labels, groups = rows.y, rows.groups
    report = populations.monitor(saved, features, labels, groups=groups, false_alarms=false_alarms)
    console.show(json, {"alarm": bool(report), "drifted": report.drifted, "table": report.table}, report)
    return ALARM if report else 0
