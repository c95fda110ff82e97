"""python -m harness.check"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from harness.console import options as opt
from harness.console.output import print_json, say
from harness.console.running import FAILED, run
from harness.requests import DataDir, Device, Threads
from recommenders.errors import InputError
from recommenders.registry import MODELS, model_name


def check(
    model: Annotated[list[str] | None, Option(help="Check only these models, which may be your own.")] = None,
    device: Device = "auto",
    threads: Threads = 1,
    data_dir: DataDir = None,
    workspace: opt.Workspace = Path(),
    as_json: opt.Json = False,
) -> None:
    """Check that the models, checkpoints and sweeps work on this machine's GPU, or else on its CPU. It is offline."""
    chosen = [model_name(name) for name in opt.listed(model)]

    import torch

    from harness.checks import findings, workloads
    from harness.checks.findings import Finding
    from harness.checks.models import check_model
    from harness.training.devices import choose_device, describe_device, using_threads
    from harness.training.environment import versions
    from harness.workspace.layout import Workspace

    if ":" in device:
        raise InputError("Ray gives each trial its GPU. Use --device cuda, and CUDA_VISIBLE_DEVICES to choose which.")
    place, timed, folder = choose_device(device), workloads.timed_epoch(), Workspace(workspace).runs / "check"

    def steps() -> Iterator[Finding]:
        for name in chosen or MODELS:
            yield from check_model(name, place)
        if not chosen:
            yield Finding.of("sweep", "two trials at once", partial(workloads.shares_the_device, place))
            yield Finding.of(timed.model, "an epoch", partial(workloads.epoch_time, timed, data_dir, place))

    with using_threads(threads):
        machine, found = describe_device(place) | {"cuda": str(torch.version.cuda)} | versions(), list[Finding]()
        say(f"Checking on {machine['device']}.", stderr=True)
        for finding in steps():
            found.append(finding)
            say(str(finding), stderr=True)
            report = findings.write_report(folder, machine, found)  # at every step, in case the next one crashes
    if as_json:
        print_json(findings.as_json(machine, found))
    else:
        say(f"On {machine['device']}: {findings.summary(found)} The report is {report}")
    raise Exit(FAILED * any(finding.outcome == "failed" for finding in found))


if __name__ == "__main__":
    run(check)
