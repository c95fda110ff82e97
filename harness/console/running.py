"""Runs a command, and turns the way it ends into an exit status."""

import logging
import signal
import sys
from collections.abc import Callable

import typer

from harness.console.output import say
from recommenders.errors import InputError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)  # looked up now, since a live table redirects it


def run(command: Callable[..., None]) -> None:
    log = logging.getLogger("harness")
    log.addHandler(_Messages())
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(command)
    try:
        app()
    except InputError as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(BAD_INPUT)
    except (PermissionError, NotADirectoryError) as error:
        say(f"Error: cannot use {error.filename}: {error.strerror}.", stderr=True)
        sys.exit(BAD_INPUT)
