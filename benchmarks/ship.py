"""Ships a workspace's winners: python benchmarks/ship.py WORKSPACE

Each row of the report that has its model's own name gives one file in search_spaces/tuned, and one row of
benchmarks/results.csv. Validation chose it. The files and rows of other models stay as they are.
"""

from pathlib import Path

import pandas as pd
import typer
from results import FILE, KEY, METRICS

from harness.experiments.tuned import TunedConfig, folder
from harness.reporting.controls import Cost
from harness.reporting.effort import Effort
from harness.reporting.gathering import gather
from harness.reporting.results import TunedResult
from harness.workspace.folders import SweepFolder
from harness.workspace.layout import Workspace
from harness.workspace.records.sweeps import ShippedSearch
from recommenders.errors import InputError


def ship(sweep: SweepFolder, searched: list[SweepFolder]) -> Path:
    """Write the winner of ``sweep``'s final into the package. ``searched`` are all the sweeps that its choice cost."""
    final, effort = sweep.final(), Effort.of(searched)
    if final is None or not final.converged or final.failed_seeds or sweep.record.shipped or final.setup.code:
        raise InputError(f"{sweep.path.name} is not a built-in model's own search whose seeds have all converged.")
    if final.watched:
        raise InputError(f"The seeds of {sweep.path.name} stopped on other settings than they were tested with.")
    setup, data = final.setup, final.setup.data
    validation = round(final.validation[setup.rules.metric].mean, 5)
    config = TunedConfig(
        model=setup.model,
        model_version=setup.model_version,
        dataset=data.name,
        scenario=data.scenario,
        protocol=data.protocol,
        label=setup.label,
        fingerprint=data.fingerprint,
        search=ShippedSearch(trials=effort.trials, seconds=round(effort.seconds, 1), validation=validation),
        rules=setup.rules,
        config=final.config,
    )
    path = folder() / setup.model / f"{data.name}-{data.scenario}-{data.protocol}.yaml"
    config.write(path)
    return path


def result_row(result: TunedResult) -> dict[str, object]:
    """Scores are percentages, with enough digits that rounding them again for a table changes nothing."""
    data, final = result.setup.data, result.final
    row: dict[str, object] = {
        "dataset": data.name,
        "scenario": data.scenario,
        "protocol": data.protocol,
        "label": result.setup.label,
        "model": result.model,
        "diffusion": result.diffusion,
        "trials": result.effort.trials,
        "search_seconds": round(result.effort.seconds, 1),
        "training_seconds": round(Cost.of(result).training_seconds, 2),
        "seeds": len(result.seeds),
        "looks": result.looks,
        "validation": round(100 * final.validation[final.setup.rules.metric].mean, 6),
    }
    for metric in METRICS:
        spread = result.spread(metric)
        row |= {metric: round(100 * spread.mean, 6), f"{metric} std": round(100 * (spread.std or 0), 6)}
    return row


def main(workspace: Path, model: list[str] | None = None) -> None:
    home, rows = Workspace(workspace), pd.read_csv(FILE).to_dict("records")
    for split in gather(home, [sweep for sweep in home.sweeps() if not sweep.dropped]).splits:
        for result in split.tuned:
            if result.row.name == result.model and (not model or result.model in model):
                try:
                    if result.handicaps:
                        raise InputError(f"{result.model} {result.handicaps[0][0]}.")
                    print(ship(result.folder, list(result.effort.sweeps)))
                    rows.append(result_row(result))
                except InputError as error:
                    print(error)
    pd.DataFrame(rows).drop_duplicates(KEY, keep="last").sort_values(KEY).to_csv(FILE, index=False)


if __name__ == "__main__":
    typer.run(main)
