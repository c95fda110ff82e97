"""Calls a command in this process, and has it train here too, without Ray."""

import json

from harness import api
from tests import helpers

INLINE = ["--address", "inline", "--threads", 1]
MACHINE = api.Machine(address="inline", threads=1)
USE_WORKERS = ("tune", "final", "benchmark", "analyze")


def call(name, *arguments, cwd, status=0):
    if name in USE_WORKERS:
        arguments = (*arguments, *INLINE)
    return helpers.call(name, *arguments, cwd=cwd, status=status)


def call_json(name, *arguments, **options):
    return json.loads(call(name, *arguments, "--json", **options).stdout)
