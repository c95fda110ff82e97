"""No --output replaces a file that was an input."""

import shutil

import pytest

from tests.commands.inline import call
from tests.helpers import own_project


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A project with a final, whose dataset has the name of one of a report's files."""
    folder = own_project(tmp_path_factory.mktemp("project"), "store/events.csv")
    (folder / "table.csv").symlink_to("store/events.csv")
    call("tune", "--model", "popularity", "--dataset", "table.csv", cwd=folder)
    call("final", cwd=folder)
    return folder


def assert_refused(command, output, protected, cwd):
    before = protected.read_bytes()
    assert "Choose another path" in " ".join(call(command, "--output", output, cwd=cwd, status=2).stderr.split())
    assert protected.read_bytes() == before


@pytest.mark.parametrize("output", ["table.csv", "store/../table.csv", "store/events.csv"])
def test_lists_do_not_replace_the_dataset_under_any_of_its_paths(finished, output):
    assert_refused("recommend", output, finished / output, finished)


def test_a_refused_report_writes_none_of_its_files(finished):
    assert_refused("report", ".", finished / "table.csv", finished)
    assert not (finished / "report.html").exists()


def test_a_copied_project_protects_its_own_dataset(finished, tmp_path):
    copy = shutil.copytree(finished, tmp_path / "copy")
    assert_refused("recommend", "table.csv", copy / "table.csv", copy)


@pytest.mark.parametrize("pattern", ["runs/data/*/users.parquet", "runs/sweeps/*/finals/*/test.parquet"])
def test_lists_do_not_replace_what_the_workspace_stores(finished, pattern):
    (stored,) = finished.glob(pattern)
    assert_refused("recommend", stored, stored, finished)


def test_an_earlier_output_is_replaced(finished):
    for k in (1, 2):
        call("recommend", "--user", "00001", "--k", k, "--output", "runs/top.csv", cwd=finished)
        assert len((finished / "runs/top.csv").read_text("utf-8").splitlines()) == 1 + k
