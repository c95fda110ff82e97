"""Says now and then how far a long pass has got."""

import logging
import time

from harness.durations import duration

log = logging.getLogger(__name__)

QUIET_SECONDS = 20  # before the first line, and between two


class Progress:
    def __init__(self, queries: int) -> None:
        self.total, self.done = queries, 0
        self.started = self.said_at = time.monotonic()

    def add(self, queries: int) -> None:
        self.done += queries
        now = time.monotonic()
        if now - self.said_at >= QUIET_SECONDS and 0 < self.done < self.total:
            self.said_at = now
            left = duration((now - self.started) / self.done * (self.total - self.done))
            log.info("Ranked for %s of %s queries, about %s left.", f"{self.done:,}", f"{self.total:,}", left)
