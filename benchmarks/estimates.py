"""Whether suites take as long as --estimate says: python benchmarks/estimates.py [SUITE.yaml ...] [--FLAG=VALUE ...]

Each suite is estimated in an empty workspace, and then run there. By default they are those in suites/estimates, on
real data, which take a minute or two each on two cores. Flags go to harness.benchmark. Leave the machine idle.
"""

import json
import sys
import tempfile
from pathlib import Path

from machine import measure

SUITES = Path(__file__).parent / "suites" / "estimates"
WIDEST, OWN_SHARE, OWN_SECONDS = 4, 0.02, 60


def main(suites: list[Path], flags: list[str]) -> None:
    lines, all_hold = [], True
    for suite in suites:
        with tempfile.TemporaryDirectory() as folder:
            estimate = measure("benchmark", suite.resolve(), "--estimate", "--json", *flags, cwd=Path(folder))
            taken = measure("benchmark", suite.resolve(), "--json", *flags, cwd=Path(folder)).seconds
        low, high = json.loads(estimate.output)["seconds"]
        is_quick = estimate.seconds < max(OWN_SHARE * taken, OWN_SECONDS)
        holds = low <= taken <= high <= WIDEST * low and is_quick
        all_hold &= holds
        figures = f"{low:6.0f} {taken:6.0f} {high:6.0f} {high / low:6.1f} {estimate.seconds:9.0f}"
        lines.append(f"{suite.stem:14} {figures}  {'holds' if holds else 'MISSES'}")
    print(f"{'seconds':14}    low  taken   high  ratio  estimate", *lines, sep="\n")
    sys.exit(not all_hold)


if __name__ == "__main__":
    named = [Path(word) for word in sys.argv[1:] if not word.startswith("--")]
    main(named or sorted(SUITES.glob("*.yaml")), [word for word in sys.argv[1:] if word.startswith("--")])
