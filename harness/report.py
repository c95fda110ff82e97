"""python -m harness.report"""

import errno
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.console import options as opt
from harness.console.output import print_json, say
from harness.console.report_flags import ReportFlags
from harness.console.running import run
from harness.requests import DataDir
from recommenders.errors import InputError
from recommenders.names import match_name

FORMATS = {
    "markdown": "report.md", "csv": "table.csv", "latex": "table.tex", "appendix": "appendix.tex",
    "html": "report.html",
}  # fmt: skip


def report(
    only: opt.SweepFlags,
    flags: ReportFlags,
    shown: Annotated[str, Option("--format", help=f"What to print: terminal, {', '.join(FORMATS)}.")] = "terminal",
    output: Annotated[Path | None, Option(help="The folder for the files.", show_default="runs/report")] = None,
    archive: Annotated[Path | None, Option(help="Report from this file of harness.archive. It runs no code.")] = None,
    data_dir: DataDir = None,
    workspaces: Annotated[
        list[Path] | None, Option("--workspace", help="The folder that holds runs/ and mlflow.db.", show_default=".")
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Compare the finals: tables, tests, budgets and an appendix, as Markdown, CSV, LaTeX and one HTML page."""
    shown = match_name(shown, ["terminal", *FORMATS], "format")
    workspace, *others = workspaces or [Path()]
    if others:
        raise InputError("A report is of one workspace. `python -m harness.sweeps merge OTHER` brings another into it.")

    from harness.console.reports import files_json, print_files, print_report
    from harness.reporting.archives import opened_archive
    from harness.reporting.documents import report_files, write_report
    from harness.workspace.layout import Workspace

    home = Workspace(workspace, data_dir)
    with ExitStack() as stack:
        if archive is None:
            found = flags.report(home, only.folders(home))
        else:
            unpacked, contents = stack.enter_context(opened_archive(archive))
            chosen = [folder for folder in only.folders(unpacked) if folder.path.name in contents.folders]
            found = flags.report(unpacked, chosen, contents)
        try:
            files = write_report(found, home, output)
        except OSError as error:
            if output or error.errno not in (errno.EROFS, errno.EACCES):
                raise
            files = {}
        if files:
            print_files(files, stderr=as_json or shown != "terminal")
        else:
            say("The workspace is read-only, so no file was written. --output DIR puts them elsewhere.", stderr=True)
        if as_json:
            print_json(files_json(found, files))
        elif shown == "terminal":
            print_report(found)
        else:
            content = files[FORMATS[shown]].read_bytes() if files else report_files(found)[FORMATS[shown]]
            print(content.decode("utf-8-sig"), end="")


if __name__ == "__main__":
    run(report)
