"""The commands and snippets of the README and the docs: each is parsed, and run on demo if it can be."""

import re
import shlex
from itertools import pairwise

import pytest

from harness.suites.files import read_suite
from recommenders import plugins
from tests.helpers import ROOT, call, own_project

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RECORDS = {"results.md", "performance.md"}  # their commands say how a figure was measured on real data
HARDWARE = {"--address", "--gpus-per-trial"}
BRIEF = {
    "tune": ["--trials", 1, "--max-epochs", 2],
    "train": ["--max-epochs", 2],
    "benchmark": ["--trials", 1, "--max-epochs", 2, "--seeds", 2],
    "final": ["--seeds", 2],
    "analyze": ["--seeds", 1],
}


def commands(page):
    text = re.sub(r"\\\n", " ", page.read_text("utf-8"))
    return [
        shlex.split(line, comments=True) for line in re.findall(r"^    python -m harness\.(.*)", text, re.MULTILINE)
    ]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def runnable(page):
    """Those with M for a model are patterns, whose instances test_main_job.py runs."""
    return [words for words in commands(page) if page.name not in RECORDS and not {"M", *HARDWARE} & set(words)]


def name(page):
    return page.name


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}, anchor


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=name)
def test_every_flag_exists(page, tmp_path):
    for command, *arguments in commands(page):
        call(command, *arguments, "--help", cwd=tmp_path)
    assert "No such option" in call(command, "--no-such-flag", "--help", cwd=tmp_path, status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(runnable, PAGES)], ids=name)
def test_a_page_s_commands_run_in_order(page, ray_session, tmp_path, monkeypatch):
    own_project(tmp_path)
    for command, *arguments in runnable(page):
        for flag, value in list(pairwise(arguments)):
            if flag == "--dataset" and not (tmp_path / value).exists():
                arguments[arguments.index(value)] = "demo"
            if flag == "--space" and not (tmp_path / value).exists():
                (tmp_path / value).write_text(blocks(page, "yaml")[0])
        done = call(command, *arguments, *BRIEF.get(command, []), cwd=tmp_path)
        assert done.stdout + done.stderr
    monkeypatch.chdir(own_project(tmp_path / "python"))
    for snippet in blocks(page, "python"):
        exec(snippet, {})
    plugins.forget()


def test_the_manual_s_suite_reads(tmp_path):
    (own_project(tmp_path) / "suite.yaml").write_text(blocks(ROOT / "docs/reports.md", "yaml")[0])
    assert len(read_suite(str(tmp_path / "suite.yaml"), None, {}).cells) == 6
