"""What weakens a row. Each caveat stands beside the row in every format, and keeps others from beating it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.durations import duration
from harness.reporting.tables import NOT_CONVERGED, STALE, WEAKENED, metric_title, number
from harness.search.search_space import SearchSpace
from harness.workspace.provenance import remedy
from harness.workspace.records.runs import Run, ranked

if TYPE_CHECKING:
    from harness.reporting.results import TunedResult

LATER_RISE = 0.2  # as a share of a stopped seed's score; seeds that have converged differ by far less
SMALL_SHARE = 1 / 4  # of another row's trials, and of its seconds
WHOLE_SEARCH = 5  # configs; a row that has tried all of a space of at least so many has lacked no budget


@dataclass(frozen=True)
class Caveat:
    reason: str  # the rest of a sentence that starts with the row's title
    command: str | None = None  # what ends it, from the workspace's folder
    mark: str = WEAKENED  # empty if the row's figures show it in another way
    doubts_wins: bool = False  # the row's figures may also be too high, so that it beats nobody


def own_caveats(result: "TunedResult") -> Iterator[Caveat]:
    """Those that hold whichever row it is compared with."""
    yield from _provenance(result)
    yield from _unfinished(result)
    final, metric = result.final, result.setup.rules.metric
    if final.config and metric != result.judged_in:
        yield tuned_for_another_metric(result, result.judged_in)
    if result.shipped and result.shipped.caveat:
        yield Caveat(f"has a shipped config with a caveat ({result.shipped.caveat.rstrip('.')})")
    score = final.validation[metric].mean
    if final.popularity is not None and score <= final.popularity:
        scores = f"{number(score)} against {number(final.popularity)}"
        yield Caveat(f"has learnt no more than popularity ({scores} in validation {metric_title(metric)})")
    if early := _stopped_early([run for folder in result.runs.values() if (run := folder.load())]):
        seeds = ", ".join(f"seed {run.seed} at epoch {run.curve[-1].number}" for run in early)
        yield Caveat(f"was stopped early in {seeds}, when another seed was no better and went on to score far higher")


def caveats_against(result: "TunedResult", leader: "TunedResult", metric: str) -> Iterator[Caveat]:
    """The advantages that ``leader`` had over the row, in a comparison by ``metric``."""
    if result.final.config and result.setup.rules.metric != metric == leader.setup.rules.metric:
        yield tuned_for_another_metric(result, metric)
    ours, theirs = result.search, leader.search
    small = ours.trials <= SMALL_SHARE * theirs.trials and ours.seconds <= SMALL_SHARE * theirs.seconds
    if small and result.final.config and result.parent is None and not _tried_everything(result):
        budgets = f"{ours.trials} in {duration(ours.seconds)}, against {theirs.trials} in {duration(theirs.seconds)}"
        more = f"python -m harness.tune --sweep {result.folder.path.name} --trials {theirs.trials}"
        command = _new_search(result, result.judged_in) if result.shipped else more
        yield Caveat(f"had far fewer trials than {leader.row.title} ({budgets})", command)


def tuned_for_another_metric(result: "TunedResult", metric: str) -> Caveat:
    reason = f"was tuned for {metric_title(result.setup.rules.metric)}, and not for {metric_title(metric)}"
    return Caveat(reason, _new_search(result, metric) if result.shipped else None)


def _provenance(result: "TunedResult") -> Iterator[Caveat]:
    standing, sweep = result.standing, result.folder
    if standing.state != "current":
        verb = "is stale" if standing.state == "stale" else "may be stale"
        yield Caveat(f"{verb}: {standing.reason}", remedy(sweep, standing, result.row.name), STALE, doubts_wins=True)
    elif result.parent and result.parent_has_moved_on:
        reason = f"has the config of an earlier winner of {result.parent.title}, and not that of the one shown"
        yield Caveat(reason, remedy(sweep, standing, result.row.name), STALE, doubts_wins=True)


def _unfinished(result: "TunedResult") -> Iterator[Caveat]:
    final, trials = result.final, result.trials
    again = result.seeds_command(result.seeds_tried)
    if not final.converged:
        yield Caveat("was cut short by a limit", f"{again} --until-converged", NOT_CONVERGED)
    if any(best.trial not in [final.trial, *final.candidates] for best in ranked(trials)[:1]):
        yield Caveat("has found a better trial since its final", again)
    if lost := sum(trial.awaits_memory for trial in trials):
        going_on = f"python -m harness.tune --sweep {result.folder.path.name}"
        yield Caveat(f"has lost {lost} of its trials for lack of memory", going_on)


def _new_search(result: "TunedResult", metric: str) -> str:
    flags = [f"--model={result.model}", *result.folder.record.data_flags, f"--metric={metric}", "--try=tuned"]
    return shlex.join(["python", "-m", "harness.tune", *flags])


def _tried_everything(result: "TunedResult") -> bool:
    size = SearchSpace(result.folder.record.spec).size
    return size is not None and WHOLE_SEARCH <= size <= sum(trial.judged for trial in result.trials)


def _stopped_early(runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if any(_stopped_too_soon(run, other) for other in runs)]


def _stopped_too_soon(run: Run, other: Run) -> bool:
    """True, for example, if ``run`` stopped at epoch 21 with 7.9, when ``other`` had 6.9 and later reached 9.8."""
    own, others = dict(run.checks), dict(other.checks)
    if not own or not others or run.curve[-1].stop != "patience":
        return False
    by_then = [score for epoch, score in others.items() if epoch <= run.curve[-1].number]
    best = max(own.values())
    return max(by_then, default=0) <= best and max(others.values()) > best + LATER_RISE * abs(best)
