"""Calls a command in this process, and has it train here too, without Ray."""

from harness import api
from tests import helpers

INLINE = ["--address", "inline", "--threads", 1]
MACHINE = api.Machine(address="inline", threads=1)
USE_WORKERS = ("tune", "final", "benchmark", "analyze")


def call(name, *arguments, **options):
    return helpers.call(name, *arguments, *_flags(name), **options)


def call_json(name, *arguments, **options):
    return helpers.call_json(name, *arguments, *_flags(name), **options)


def _flags(name):
    return INLINE if name in USE_WORKERS else []
