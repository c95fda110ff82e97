"""Names as people type them: case, hyphens and underscores do not matter."""

import difflib
import re
from collections.abc import Iterable

from recommenders.errors import InputError


def fold(name: str) -> str:
    return re.sub(r"[-_\s]", "", name).casefold()


def find_name(typed: str, known: Iterable[str]) -> str | None:
    return next((name for name in known if fold(name) == fold(typed)), None)


def match_name(typed: str, known: Iterable[str], kind: str) -> str:
    """The known name that was meant, or an error that suggests the nearest."""
    names = {fold(name): name for name in known}
    if fold(typed) in names:
        return names[fold(typed)]
    nearest = difflib.get_close_matches(fold(typed), names, n=1, cutoff=0.5)
    hint = f" Did you mean '{names[nearest[0]]}'?" if nearest else ""
    raise InputError(f"Unknown {kind} '{typed}'.{hint} Choose from: {', '.join(names.values()) or '(none)'}.")
