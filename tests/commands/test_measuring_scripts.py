"""The scripts in benchmarks/ are too slow to run here, but they must keep up with the names that they use."""

import ast
import runpy
from types import ModuleType

import pytest

from tests.helpers import ROOT

FOLDER = ROOT / "benchmarks"


def missing_members(source, names):
    """Each ``owner.member`` in ``source`` that does not exist, where the owner is a module or a class in ``names``."""
    missing = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = names.get(node.value.id)
            if isinstance(owner, ModuleType | type) and not hasattr(owner, node.attr):
                missing.append(ast.unparse(node))
    return missing


@pytest.mark.parametrize("script", sorted(FOLDER.glob("*.py")), ids=lambda script: script.name)
def test_a_script_loads_and_the_members_that_it_names_exist(script, monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    names = runpy.run_path(str(script))
    assert names["__doc__"]
    assert missing_members(script.read_text("utf-8"), names) == []


def test_a_member_that_has_gone_would_be_caught():
    assert missing_members("def main(): ast.parse(ast.gone)", {"ast": ast}) == ["ast.gone"]
