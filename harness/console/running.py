"""Runs a command, and turns the way it ends into an exit status."""

import errno
import logging
import signal
import sys
from collections.abc import Callable

import typer

from harness.console.groups import with_groups_spread
from harness.console.output import say, unless_closed
from harness.execution.collector import spare_the_libraries
from recommenders.errors import InputError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class _Messages(logging.Handler):
    """A suite opens its dataset for every model, so what is said about a dataset is said only once."""

    def __init__(self) -> None:
        super().__init__()
        self._said_about_data: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "harness.datasets.loading":
            if record.getMessage() in self._said_about_data:
                return
            self._said_about_data.add(record.getMessage())
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        with unless_closed(sys.stderr):  # looked up now, since a live table redirects it
            print(prefix + record.getMessage(), file=sys.stderr)


def run(*commands: Callable[..., None], about: str | None = None) -> None:
    """Several ``commands`` become subcommands, under their names."""
    spare_the_libraries()
    log = logging.getLogger("harness")
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        help=about,
        context_settings=settings,
        no_args_is_help=True,
    )
    for command in commands:
        name = command.__name__.rstrip("_").replace("_", "-")
        app.command(name, context_settings=settings)(with_groups_spread(command))
    try:
        app()
    except InputError as error:
        say(f"Error: {error}", stderr=True)
        sys.exit(BAD_INPUT)
    except (PermissionError, NotADirectoryError) as error:
        say(f"Error: cannot use {error.filename}: {error.strerror}.", stderr=True)
        sys.exit(BAD_INPUT)
    except OSError as error:
        from harness.workspace.files import is_storage_fault

        if error.errno == errno.EROFS:
            say(f"Error: cannot write {error.filename}: {error.strerror}.", stderr=True)
            sys.exit(BAD_INPUT)
        if not is_storage_fault(error):
            raise
        say(f"Error: {error}. Finished results are kept: make room, and run the command again.", stderr=True)
        sys.exit(FAILED)
