"""python -m harness"""

import runpy
import sys

from harness.console.output import say
from harness.console.running import BAD_INPUT

COMMANDS = {
    "prepare": "Read, filter and split a dataset.",
    "tune": "Search a model's settings on validation.",
    "final": "Train the best configs under fresh seeds, and test the winners.",
    "report": "Compare the finals: tables, tests, budgets and an appendix.",
    "benchmark": "Do tune, final and report for a suite of models and datasets.",
    "score": "Make another tool's top-K lists a row of the report.",
    "analyze": "Study tuned models: a setting, history lengths, noise and more.",
    "archive": "Pack the results and your source for reviewers.",
    "recommend": "Write each user's top items by a final's winner.",
    "train": "Train one config once, without Ray.",
    "status": "Show how far the work has got, and the time left.",
    "sweeps": "List, drop and merge sweeps, and compare their source.",
    "catalog": "List the models and the datasets.",
    "check": "Check that the models and sweeps work on this machine's GPU.",
}


def main(arguments: list[str]) -> None:
    if arguments and arguments[0] in COMMANDS:
        del sys.argv[1]
        runpy.run_module(f"harness.{arguments[0]}", run_name="__main__", alter_sys=True)
        return
    unknown = bool(arguments) and arguments[0] not in ("-h", "--help", "help")
    lines = [f"Error: there is no command '{arguments[0]}'.", ""] if unknown else []
    lines += ["Run a command as python -m harness.NAME. Each takes --help.", ""]
    say("\n".join([*lines, *(f"  {name:<10} {purpose}" for name, purpose in COMMANDS.items())]), stderr=unknown)
    sys.exit(BAD_INPUT * unknown)


if __name__ == "__main__":
    main(sys.argv[1:])
