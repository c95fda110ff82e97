"""The scripts in benchmarks/ are too slow to run here, but they must keep up with the names that they use."""

import runpy

import pytest

from tests.helpers import ROOT

FOLDER = ROOT / "benchmarks"


@pytest.mark.parametrize("script", sorted(FOLDER.glob("*.py")), ids=lambda script: script.name)
def test_a_script_loads(script, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    assert runpy.run_path(str(script))["__doc__"]
