"""Tells a user what went wrong in their own code, without the frames of the harness and of libraries."""

import dataclasses
import inspect
import re
import site
import sys
import sysconfig
import traceback
from pathlib import Path

from harness.workspace.built_in import ROOT
from recommenders import plugins

LIBRARIES = [sysconfig.get_path("stdlib"), *site.getsitepackages()]
NOT_OWN = [ROOT / "harness", ROOT / "recommenders", *map(Path, LIBRARIES)]
WRONG_CALL = re.compile(r"(\w+)\.(\w+)\(\) (missing|takes|got) ")


def failure_cause(error: BaseException) -> str:
    """What went wrong and, if a user's code was running, where."""
    cause = f"{type(error).__name__}: {error}"
    frames = own_frames(error)
    if not frames:
        return cause
    return f"{cause} ({Path(frames[-1].filename).name}, line {frames[-1].lineno}){_hint(error)}"


def short_traceback(error: BaseException) -> str:
    """The user's own frames, if there are any, and the cause."""
    lines = traceback.format_list(own_frames(error))
    notes = [f"{note}\n" for note in getattr(error, "__notes__", [])]
    return "".join([*(["In your code:\n", *lines] if lines else []), f"{failure_cause(error)}\n", *notes])


def logged_traceback(error: BaseException) -> str:
    """For a run's log. The short form comes last, where a terminal leaves off and `tail` looks."""
    whole = "".join(traceback.format_exception(error))
    return f"{whole}\n{short_traceback(error)}" if own_frames(error) else whole


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Those in the source of a plugin, or in what that has called outside the libraries."""
    sources = {str(one.path) for plugin in plugins.in_use().values() for one in plugin.snapshot.sources.values()}
    frames: list[traceback.FrameSummary] = []
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename in sources or (frames and not _is_library(frame.filename)):
            frames.append(frame)
    return frames


def _is_library(filename: str) -> bool:
    path = Path(filename)
    return not path.is_absolute() or "site-packages" in path.parts or any(path.is_relative_to(one) for one in NOT_OWN)


def _hint(error: BaseException) -> str:
    """What a class of the interface has, or how its method is called."""
    if isinstance(error, AttributeError) and dataclasses.is_dataclass(error.obj):
        return f". Its fields are {', '.join(field.name for field in dataclasses.fields(error.obj))}"
    call = WRONG_CALL.match(str(error)) if isinstance(error, TypeError) else None
    api = sys.modules.get("recommenders.api")  # a user's model has imported it
    method = call and getattr(getattr(api, call[1], None), call[2], None)
    if call and inspect.isfunction(method) and method.__doc__:
        needed = [one.name for one in inspect.signature(method).parameters.values() if one.default is one.empty]
        summary = method.__doc__.partition(". ")[0].partition("\n")[0].rstrip(".")
        return f". {call[2]}({', '.join(needed[1:])}): {summary}"
    return ""
