"""python -m harness.score"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.console import options as opt
from harness.console.output import console, print_json, say, table
from harness.console.running import run
from harness.requests import DataRequest


def score(
    data: DataRequest,
    name: Annotated[str, Option(help="The row's name in the report.")],
    lists: Annotated[list[Path], Option(help="A table with the columns user, item, and rank or score.")],
    more: Annotated[list[Path] | None, Argument(metavar="[FILE]...", help="Further lists, one file a seed.")] = None,
    list_columns: Annotated[
        str | None, Option(help="The lists' columns, by name (score=predicted) or by position (user,item,rank).")
    ] = None,
    deterministic: Annotated[bool, Option("--deterministic", help="The tool has no seed, so one file is all.")] = False,
    diffusion: Annotated[bool, Option("--diffusion", help="Count it as a diffusion model in the verdict.")] = False,
    drop_seen: Annotated[bool, Option("--drop-seen", help="Take a user's earlier items out of their list.")] = False,
    keep_seen: Annotated[bool, Option("--keep-seen", help="Allow a user's earlier items, as tune does.")] = False,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Score another tool's top-K lists on test, and make them a row of the report."""
    from harness.inspection.names import check_names

    check_names(workspace, data)

    from harness.experiments.outside import ScoreRequest, score_lists
    from harness.metric_names import DEPTH, MEASURES
    from harness.reporting.tables import mean_and_deviation
    from harness.workspace.layout import Workspace
    from harness.workspace.records.finals import SeedStats

    home = Workspace(workspace, data.data_dir)
    files = [*lists, *(more or [])]
    request = ScoreRequest(name, data, files, keep_seen, drop_seen, deterministic, diffusion, list_columns)
    folder = score_lists(home, request)
    record = folder.record
    tests = [tested.test or {} for seed in record.seeds if (tested := folder.seed(seed).load())]
    figures = {
        metric: SeedStats.of([test[metric] for test in tests], deterministic)
        for metric in tests[0]
        if all(metric in test for test in tests)
    }

    shown = [f"{measure}@{DEPTH}" for measure in MEASURES]
    row = [record.name, len(tests), *(mean_and_deviation(figures[metric]) for metric in shown)]
    title = f"Test results on {record.setup.label}, data {record.setup.data.fingerprint}"
    console(as_json).print(table(title, ["row", "seeds", *shown], [row], "Percent. Its tuning effort is unknown."))
    if len(tests) == 1 and not deterministic:
        say("One seed cannot be tested against other rows. Give a file for each seed, or --deterministic.", stderr=True)
    if as_json:
        facts = {
            "name": record.name,
            "data": record.setup.data.model_dump(),
            "seeds": record.seeds,
            "depth": record.depth,
        }
        print_json(facts | {"test": {metric: stats.model_dump() for metric, stats in figures.items()}})
    else:
        say(f"Next: {home.command('report')}")


if __name__ == "__main__":
    run(score)
