"""The commands and snippets of the README and the docs: each is parsed, and run on demo if it can be."""

import json
import re
import shlex
import subprocess
import sys
from itertools import pairwise

import pytest

from harness.__main__ import COMMANDS
from harness.suites.files import read_suite
from recommenders import plugins
from tests.helpers import ROOT, call, call_json, environment, own_project

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GENERATED = sorted(ROOT.glob("docs/reference/*.md"))
RECORDS = {"measurements.md", "results.md"}  # their commands say how a figure was measured on real data
REFERENCE = ROOT / "docs/reference.md"
GUIDE = ROOT / "docs/guide.md"
HARDWARE = {"--address", "--gpus-per-trial"}
BRIEF = {
    "tune": ["--trials", 1, "--max-epochs", 2, "--patience", 2],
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
    return [
        words for words in commands(page) if page.name not in RECORDS and page != GUIDE and not HARDWARE & set(words)
    ]


def on_demo(page, command, arguments, folder):
    """A command's arguments for a brief run in ``folder``. A file that it lacks is the page's first block of that kind.

    SWEEP stands for the name of the first sweep in the folder.
    """
    sweep = next((path.name for path in sorted(folder.glob("runs/sweeps/*"))), "SWEEP")
    arguments = [argument.replace("SWEEP", sweep) for argument in arguments]
    for position, (flag, value) in enumerate(list(pairwise(arguments)), 1):
        file = folder / value.partition(":")[0]
        if flag == "--dataset" and not file.exists():
            arguments[position] = "demo"
        if flag in ("--space", "--protocol", "--model") and file.suffix and not file.exists():
            file.write_text(blocks(page, "python" if flag == "--model" else "yaml")[0])
    if command == "tune" and "--sweep" in arguments:  # it takes no stopping rules
        return [*arguments, "--trials", 2]
    return [*arguments, *BRIEF.get(command, [])]


def keys_within(content):
    if isinstance(content, dict):
        return set(content) | keys_within(list(content.values()))
    return set().union(*map(keys_within, content)) if isinstance(content, list) else set()


def name(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


@pytest.mark.parametrize("page", [*PAGES, *GENERATED], ids=name)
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


def test_the_generated_pages_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/make_reference.py", tmp_path], check=True, env=environment())
    written = {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()}
    committed = {path.name: path.read_text("utf-8") for path in GENERATED}
    assert committed == written, "run `make reference`"


def test_the_architecture_names_modules_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert named
    assert [path for path in named if not (ROOT / "harness" / path).exists() and not (ROOT / path).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(runnable, PAGES)], ids=name)
def test_a_page_s_commands_run_in_order(page, ray_session, tmp_path, monkeypatch):
    own_project(tmp_path)
    for command, *arguments in runnable(page):
        done = call(command, *on_demo(page, command, arguments, tmp_path), cwd=tmp_path)
        assert done.stdout + done.stderr
    monkeypatch.chdir(own_project(tmp_path / "python"))
    for snippet in blocks(page, "python"):
        exec(snippet, {})
    plugins.forget()


@pytest.mark.slow
def test_the_guide_s_commands_lead_from_its_model_to_a_table_and_an_archive(ray_session, tmp_path):
    (suite,) = blocks(GUIDE, "yaml")
    assert suite == (ROOT / "examples/paper.yaml").read_text("utf-8")
    (own_project(tmp_path) / "paper.yaml").write_text(suite.replace("ml-100k", "demo"))
    for line in re.findall(r"^    python (.*)", GUIDE.read_text("utf-8").replace("ml-100k", "demo"), re.MULTILINE):
        first, *arguments = shlex.split(line.removeprefix("-m harness."))
        if first in COMMANDS:
            call(first, *arguments, *BRIEF.get(first, []), cwd=tmp_path)
        else:
            subprocess.run([sys.executable, first, *arguments], cwd=tmp_path, check=True)
    original, rebuilt = (
        {path.name: path.read_bytes() for path in (tmp_path / folder).rglob("*.*")}
        for folder in ("runs/report", "rebuilt")
    )
    assert rebuilt == original
    for row in ("Markov", "SASRec", "T-DiffRec", "Ours", "w/o gate", "w/o smoothing", "Improv."):
        assert f"\n{row}" in original["table.tex"].decode()
    assert b"n/a" not in original["table.tex"]


def test_the_package_lists_every_command_and_runs_one(tmp_path):
    modules = {path.stem for path in (ROOT / "harness").glob("*.py") if '"""python -m harness.' in path.read_text()}
    assert modules == set(COMMANDS)
    listed, ran = (
        subprocess.check_output([sys.executable, "-m", "harness", *words], cwd=tmp_path, text=True, env=environment())
        for words in ([], ["status", "--json"])
    )
    assert re.findall(r"^  (\w+)", listed, re.MULTILINE) == list(COMMANDS)
    assert json.loads(ran)["rows"] == []


@pytest.mark.slow
def test_the_commands_print_the_reference_s_json_keys(ray_session, tmp_path):
    (tmp_path / "suite.yaml").write_text("{datasets: demo, scenario: cf, models: [ease, flowcf], trials: 1}")
    ease = ["--model", "ease", "--dataset", "demo"]
    arguments = {
        "prepare": ["--dataset", "demo"],
        "train": [*ease, "--test"],
        "tune": [*ease, "--trials", 1],
        "tune --dry-run": ease,
        "benchmark": ["suite.yaml", "--controls", "--max-epochs", 2, "--seeds", 2],
        "final": ["--seeds", 2],
        "report": ["--reference", "ease"],
        "analyze": ["long-tail", "--model", "ease"],
        "recommend": [*ease, "--as-tested", "--output", "top.csv"],
        "score": ["--dataset", "demo", "--lists", "top.csv", "--name", "Back"],
        "archive": ["paper.zip"],
        "status": [],
        "sweeps list": [],
        "sweeps check": [],
        "catalog": [],
        "check": ["--model", "ease"],
    }
    table = REFERENCE.read_text("utf-8").partition("| Command | Keys |")[2].partition("\n\n")[0]
    promised = dict(re.findall(r"^\| `(.*?)` \| (.*)", table, re.MULTILINE))
    assert set(promised) == set(arguments)
    for command, given in arguments.items():
        printed = keys_within(call_json(*command.split(), *given, cwd=tmp_path))
        assert set(re.findall(r"`(\w+)`", promised[command])) - printed == set(), command


def test_the_manual_s_suite_reads(tmp_path):
    (own_project(tmp_path) / "suite.yaml").write_text(blocks(ROOT / "docs/evaluation.md", "yaml")[0])
    assert len(read_suite(str(tmp_path / "suite.yaml"), None, {}).cells) == 6
