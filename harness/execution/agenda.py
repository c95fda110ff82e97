"""Lets several sweeps, finals and studies take turns on one set of workers, which then start only once."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Protocol, Self

from harness.datasets.dataset import SearchData
from harness.execution.jobs import Job, JobEvent


class Plan(Protocol):
    def next_job(self) -> Job | None:
        """A job that can start now. None while no job is running ends the plan."""

    def data(self, job: Job) -> SearchData: ...

    def on_event(self, job: Job, report: JobEvent) -> bool:
        """Take note of it, and say whether the job goes on."""

    def out_of_time(self) -> bool: ...


# Yields a plan, and goes on when that has ended. Whatever stops the whole agenda is raised at the yield.
Work = Generator[Plan, None, None]


@dataclass(eq=False)
class _Lane:
    work: Work
    plan: Plan | None = None
    running: set[str] = field(default_factory=set)

    def next_job(self) -> Job | None:
        """Raises StopIteration when the work is over."""
        while (job := self.plan.next_job() if self.plan else None) is None and not self.running:
            self.plan = next(self.work)
        if job:
            self.running.add(job.run.key)
        return job


class Agenda:
    """Earlier works come first. A later one starts when none of those has a job for a free worker."""

    def __init__(self, works: Iterable[Work]) -> None:
        self._upcoming = iter(works)
        self._lanes: list[_Lane] = []
        self._peeked: Job | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with ExitStack() as stack:
            for lane in self._lanes:
                stack.callback(_end, lane.work, error)

    def has_job(self) -> bool:
        self._peeked = self.next_job()
        return self._peeked is not None

    def next_job(self) -> Job | None:
        if self._peeked:
            job, self._peeked = self._peeked, None
            return job
        for lane in self._in_turn():
            try:
                if found := lane.next_job():
                    return found
            except StopIteration:
                self._lanes.remove(lane)
        return None

    def data(self, job: Job) -> SearchData:
        return self._holder(job)[1].data(job)

    def on_event(self, job: Job, report: JobEvent) -> bool:
        lane, plan = self._holder(job)
        goes_on = plan.on_event(job, report)
        if not goes_on:
            lane.running.remove(job.run.key)
        return goes_on

    def out_of_time(self) -> bool:
        return any(lane.plan.out_of_time() for lane in self._lanes if lane.plan)

    def abandon_jobs(self) -> None:
        """The workers have gone, so end the plans that were under way."""
        self._peeked = None
        for lane in self._lanes:
            lane.plan, lane.running = None, set()

    def _in_turn(self) -> Iterator[_Lane]:
        yield from list(self._lanes)
        for work in self._upcoming:
            self._lanes.append(_Lane(work))
            yield self._lanes[-1]

    def _holder(self, job: Job) -> tuple[_Lane, Plan]:
        return next((lane, lane.plan) for lane in self._lanes if lane.plan and job.run.key in lane.running)


def _end(work: Work, error: BaseException | None) -> None:
    with closing(work), suppress(StopIteration):
        if error is not None:
            work.throw(error)
