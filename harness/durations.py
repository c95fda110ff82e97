"""Lengths of time, as people type and read them."""

import re

from recommenders.errors import InputError

UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def seconds(duration: str | None) -> float | None:
    """90s, 20m, 1.5h or 1h30m."""
    if duration is None:
        return None
    part = r"(\d+(?:\.\d+)?)\s*(d|days?|h|hours?|m|min|minutes?|s|sec|seconds?)\s*"
    text = duration.strip().casefold()
    total = sum(float(amount) * UNITS[unit[0]] for amount, unit in re.findall(part, text))
    if not re.fullmatch(f"(?:{part})+", text) or total <= 0:
        raise InputError(f"'{duration}' is not a duration. Give a number and its unit, such as 90s, 20m or 1h30m.")
    return total


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{round(seconds, 3):.2g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02d}m" if hours else f"{minutes}m{rest:02d}s" if minutes else f"{rest}s"
