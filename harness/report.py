"""python -m harness.report"""

from pathlib import Path
from typing import Annotated

from typer import Option

from harness.console import options as opt
from harness.console.output import print_json
from harness.console.running import run
from harness.metric_names import metric_name
from recommenders.names import match_name

FORMATS = {"markdown": "report.md", "csv": "table.csv", "latex": "table.tex", "html": "report.html"}


def report(
    only: opt.SweepFlags,
    metric: Annotated[list[str] | None, Option(help="The tables' columns. Repeat it for more.")] = None,
    stars: opt.Stars = "both",
    shown: Annotated[str, Option("--format", help=f"What to print: terminal, {', '.join(FORMATS)}.")] = "terminal",
    output: Annotated[Path | None, Option(help="The folder for the files.", show_default="runs/report")] = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Compare the finals: tables, significance tests and budgets, as Markdown, CSV, LaTeX and one HTML page."""
    shown, metrics = match_name(shown, ["terminal", *FORMATS], "format"), list(map(metric_name, opt.listed(metric)))

    from harness.console.reports import files_json, print_files, print_report
    from harness.reporting.documents import write_report
    from harness.reporting.report import gather
    from harness.workspace.layout import Workspace

    home = Workspace(workspace)
    found = gather(home, only.sweeps(home), opt.star_test(stars), metrics)
    files = write_report(found, home, output)
    if as_json:
        print_json(files_json(found, files))
    elif shown == "terminal":
        print_report(found)
    else:
        print(files[FORMATS[shown]].read_text("utf-8-sig"), end="")
    print_files(files, stderr=as_json or shown != "terminal")


if __name__ == "__main__":
    run(report)
