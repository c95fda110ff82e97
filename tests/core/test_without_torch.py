"""Looking at a workspace, and mistyping a name, do not wait for torch. The results are synthetic."""

import json
import subprocess
import sys

import pyarrow as pa

from harness.workspace.layout import Workspace
from tests.core.stored_results import seeds_by_users, store_final
from tests.helpers import environment

# One process runs all the commands, since it is their imports that take the time.
SCRIPT = """
import contextlib, io, json, runpy, sys

outcomes = {}
for line in sys.argv[1:]:
    sys.argv, printed = ["harness", *line.split()], io.StringIO()
    try:
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
            runpy.run_module("harness", run_name="__main__")
    except SystemExit as ending:
        outcomes[line] = [ending.code, printed.getvalue(), "torch" in sys.modules]
print(json.dumps(outcomes))
"""
EXPECTED = {
    "status": (0, "2 of 2 done"),
    "sweeps list": (0, "bpr-mf"),
    "report": (0, "the best diffusion model"),
    "report --metric ndcg@50": (0, "NDCG@50"),
    "tuen": (2, "there is no command 'tuen'"),
    "tune --model difrec --dataset demo": (2, "Did you mean 'diffrec'?"),
    "tune --model diffrec --dataset tictok": (2, "Did you mean 'tiktok'?"),
    "tune --sweep nothing": (2, "Unknown sweep 'nothing'"),
    "train --model difrec --dataset demo": (2, "Did you mean 'diffrec'?"),
    "train --model diffrec --dataset tictok": (2, "Did you mean 'tiktok'?"),
    "score --dataset tictok --name Other --lists top.csv": (2, "Did you mean 'tiktok'?"),
    "prepare --dataset tictok": (2, "Did you mean 'tiktok'?"),
    "check --model difrec": (2, "Did you mean 'diffrec'?"),
    "final --model difrec": (2, "Did you mean 'diffrec'?"),
    "report --dataset made-op": (2, "Did you mean 'made-up'?"),
    "analyze noise --sweep nothing": (2, "Unknown sweep 'nothing'"),
    "recommend --model difrec": (2, "Did you mean 'diffrec'?"),
    "benchmark dmeo": (2, "Did you mean 'demo'?"),
    "benchmark model.yaml": (2, "Did you mean 'diffrec'?"),
    "benchmark dataset.yaml": (2, "Did you mean 'tiktok'?"),
    "sweeps check nothing": (2, "Unknown sweep 'nothing'"),
}


def test_looking_and_mistyping_import_no_torch(tmp_path):
    for model in ("diffrec", "bpr-mf"):
        sweep = store_final(Workspace(tmp_path), model, seeds_by_users(0.2, seeds=2, users=5))
        for folder in (sweep.seed(0, 1), sweep.seed(0, 2)):  # as if an earlier report had added this metric
            folder.save_queries(folder.queries().append_column("ndcg@50", pa.array([0.5] * 5)))
    (tmp_path / "model.yaml").write_text("{datasets: demo, models: [ease, difrec]}")
    (tmp_path / "dataset.yaml").write_text("{datasets: tictok, models: ease}")
    command = [sys.executable, "-c", SCRIPT, *EXPECTED]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    for line, (expected_status, expected_text) in EXPECTED.items():
        status, printed, imported_torch = outcomes[line]
        assert status == expected_status, printed
        assert expected_text in printed
        assert not imported_torch, line
