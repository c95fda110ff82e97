"""Counts the batches that this process has finished, so that a watchdog can tell a slow run from a hung one."""

_beats = 0


def beat() -> None:
    global _beats
    _beats += 1


def beats() -> int:
    return _beats
