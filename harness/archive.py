"""python -m harness.archive"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.console import options as opt
from harness.console.output import print_json, say
from harness.console.report_flags import ReportFlags
from harness.console.running import run
from harness.requests import DataDir
from recommenders.errors import InputError


def archive(
    file: Annotated[Path, Argument(metavar="FILE.zip", help="The archive to write.")],
    only: opt.SweepFlags,
    flags: ReportFlags,
    with_data: Annotated[
        bool, Option("--with-data", help="Include the datasets' rows, and each user's lists.")
    ] = False,
    data_dir: DataDir = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Pack the report, the records, the configs and your models' source for reviewers. It holds no dataset rows."""
    if file.suffix.casefold() != ".zip" or file.is_dir():
        raise InputError(f"An archive is a .zip file, not {file}.")

    from harness.datasets.protection import protect_inputs
    from harness.reporting.archives import require_replaceable, write_archive
    from harness.workspace.layout import Workspace

    home = Workspace(workspace, data_dir)
    protect_inputs(home, [file], flag="The archive")
    require_replaceable(file)
    chosen = only.folders(home)
    count = write_archive(home, chosen, flags.report(home, chosen), file, with_data)
    size, rows = file.stat().st_size, "with the datasets' rows" if with_data else "and no dataset rows"
    say(f"{file} has {count:,} files in {size / 1e6:.1f} MB, {rows}.", stderr=as_json)
    if as_json:
        print_json({"output": str(file), "files": count, "bytes": size, "with_data": with_data})


if __name__ == "__main__":
    run(archive)
