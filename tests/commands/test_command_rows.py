"""An outside program as a tuned row of a suite. All data but ML-100K is the synthetic demo."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness.experiments.single import TrainRequest, train_once
from harness.requests import DataRequest, RuleRequest
from harness.suites.files import read_suite
from harness.training.programs import CommandError
from harness.workspace.layout import Workspace
from harness.workspace.provenance import standing
from recommenders import plugins
from recommenders.errors import InputError
from tests import helpers
from tests.commands.inline import call, call_json
from tests.helpers import CPU, ROOT, named_rows, prepare, wait_for

# It lists the items by popularity, shifted by the seed. For test it starts with the least popular.
PROGRAM = """
import csv, json, os, sys
from collections import Counter
from helper import fault

data, lists, seed, *rest = sys.argv[1:]
tables = {name: list(csv.reader(open(f"{data}/{name}")))[1:] for name in os.listdir(data) if name.endswith(".csv")}
with open("calls.log", "a") as log:
    facts = {"seed": seed, "rest": rest, "tables": tables, "files": os.listdir(data)}
    print(json.dumps(facts | {"threads": os.environ["OMP_NUM_THREADS"]}), file=log)
print("the program speaks")
counts = Counter(row[1] for row in tables["train.csv"])
order = sorted((row[0] for row in tables["items.csv"]), key=lambda item: -counts[item], reverse="test" in rest)
order = order[int(seed) :] + order[: int(seed)]
rows = [(user, item) for user, length in tables["users.csv"] for item in order[: int(length)]]
rows = fault(rest, rows)
csv.writer(open(lists, "w")).writerows([("user", "item"), *rows])
"""
HELPER = """
import os, subprocess, sys, time

def fault(words, rows):
    if "hangs" in words:
        child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
        with open("ids.part", "w") as file:
            print(os.getpid(), child.pid, sys.argv[1], file=file)
        os.rename("ids.part", "ids")
        time.sleep(600)
    if "raises" in words:
        raise ValueError("no good")
    if "silent" in words:
        sys.exit()
    if "crashes" in words:
        os.kill(os.getpid(), 9)
    if "short" in words:
        return [row for row in rows if row[1] == rows[0][1]]
    if "lacking" in words:
        return [row for row in rows if row[0] != rows[0][0]]
    return [*rows, (rows[0][0], "nothing")] if "unknown" in words else rows
"""
START = 'python, -S, main.py, "{data}", "{lists}", "{seed}"'
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
MODEL = "suite.yaml:Theirs"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "main.py").write_text(PROGRAM)
    (tmp_path / "helper.py").write_text(HELPER)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    plugins.forget()


def write_suite(folder, words="", keys="", axes=None, start=START):
    if axes:
        (folder / "space.yaml").write_text(json.dumps({"axes": axes}))
        keys += ", space: space.yaml"
    entry = f"{{name: Theirs, command: [{start}{words}]{keys}}}"
    (folder / "suite.yaml").write_text(f"datasets: demo\nscenario: cf\ntrials: 4\nseeds: 2\nmodels:\n  - {entry}\n")
    plugins.forget()


def calls(folder):
    log = folder / "calls.log"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def train(folder, scenario="cf", protocol=None, **options):
    request = TrainRequest(MODEL, DataRequest("demo", None, scenario, protocol), tracking=False, **options)
    return train_once(Workspace(folder), request, CPU, lambda _: None)[0]


def has_ended(number):
    try:
        return psutil.Process(int(number)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for_the_end_of_the_program(folder):
    *numbers, data = (folder / "ids").read_text().split()
    wait_for(lambda: all(map(has_ended, numbers)) and not Path(data).exists(), 60)


def test_a_value_with_spaces_quotes_or_a_semicolon_is_one_argument(folder):
    odd = """two words; touch "made" 'here' $HOME {seed} \\ * é"""
    words = ', "{note}", "--note={note}", "{{literal}}", 010, no, "", "{sizes}", "{code}", "{lr}"'
    write_suite(folder, words)
    train(folder, settings={"note": odd, "sizes": ["64", 32], "code": "007", "lr": "1e-3"})
    (made,) = calls(folder)
    assert made["rest"] == [odd, f"--note={odd}", "{literal}", "010", "no", "", "[64, 32]", "007", "0.001"]
    assert not (folder / "made").exists()


@pytest.mark.parametrize(
    ("scenario", "protocol"),
    [
        pytest.param("cf", "{refit: true}", marks=pytest.mark.slow),
        ("sequential", None),
        pytest.param("cross-domain", None, marks=pytest.mark.slow),
        pytest.param("poi", "{split: leave-one-out}", marks=pytest.mark.slow),
        pytest.param("cf", "{split: {by: users, fold_in: 3}}", marks=pytest.mark.slow),
        pytest.param("multimodal", "{split: items}", marks=pytest.mark.slow),
    ],
)
def test_the_program_gets_no_test_row_and_each_part_is_scored_by_its_own_lists(folder, scenario, protocol):
    write_suite(folder, ', "{part}"')
    run, dataset = train(folder, scenario, protocol, test=True), prepare("demo", scenario=scenario, protocol=protocol)
    made, refits = calls(folder), dataset.info.refit
    assert [one["rest"] for one in made] == [["validation"], ["test"], *[["test"]] * refits]
    for one, data in zip(made, [dataset.visible] * 2 + [dataset.visible.refitted()] * refits, strict=True):
        assert set(one["tables"]) == {f"{name}.csv" for name in (*data.parts, "users", "items")}
        assert ("exported-features.npz" in one["files"]) == (scenario == "multimodal")
        for part in ("train", "validation"):
            given = [tuple(row[:2]) for row in one["tables"][f"{part}.csv"]]
            assert given == named_rows(dataset, data.parts[part])

    for name, rows in made[-1]["tables"].items():
        helpers.write_csv(folder / "again" / name, [("header",), *rows])
    subprocess.run(
        [sys.executable, "-S", "main.py", "again", "lists.csv", "0", "test"], check=True, env=os.environ | ONE_THREAD
    )
    flags = ["--dataset", "demo", "--scenario", scenario, *(["--protocol", protocol] if protocol else [])]
    scored = call_json("score", *flags, "--name", "Again", "--lists", "lists.csv", "--drop-seen", cwd=folder)
    assert {name: figure["mean"] for name, figure in scored["test"].items()} == run.test
    if dataset.info.cold_start != "items":  # the program's test lists start with the least popular items
        assert run.test["ndcg@20"] < run.validation["ndcg@20"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raises", "the program exited with status 1, after printing: ValueError: no good"),
        ("crashes", "the program was ended by a signal"),
        ("silent", "the program ended without writing to {lists}"),
        ("short", "its lists cannot be used: {lists} has .* too short"),
        ("lacking", "is missing 1 of the .* queries: it has no list for user"),
        ("unknown", "'nothing' is no item of demo"),
    ],
)
def test_a_program_s_fault_has_a_plain_cause_and_a_log(folder, fault, cause):
    write_suite(folder, f", {fault}")
    with pytest.raises(CommandError, match=cause):
        train(folder)
    (log,) = folder.glob("runs/single/*/output.log")
    assert "the program speaks" in log.read_text()
    assert f" 0 {fault}" in log.read_text()


@pytest.mark.slow
def test_the_time_limit_ends_the_program_and_its_children(folder):
    write_suite(folder, ", hangs")
    with pytest.raises(CommandError, match="was ended at the time limit of 5s"):
        train(folder, rules=RuleRequest(time_limit="5s"))
    wait_for_the_end_of_the_program(folder)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_program_and_its_children_end_with_the_process_that_runs_it(folder, number):
    script = (
        "import sys, signal; from harness.training.children import *\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "with scratch_and_group() as (scratch, group):\n"
        "    words = [sys.executable, '-c', 'import helper; helper.fault([\"hangs\"], [])', str(scratch)]\n"
        "    run_child(words, Path(), {}, group, None)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        wait_for((folder / "ids").exists, 60)
        process.send_signal(number)
    wait_for_the_end_of_the_program(folder)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"words": ', "{sed}"'}, "Theirs: {sed} is in neither `set` nor the space"),
        ({"axes": {"lr": [1, 2]}}, "axes.lr: The command has no {lr}"),
        ({"keys": ", set: {lr: 1}"}, "The command has no {lr}"),
        ({"axes": {"seed": [1, 2]}}, "The harness fills in {seed}"),
        ({"words": ", {lr}"}, "in quotes"),
        ({"words": ', "a}"'}, "lone brace"),
        ({"words": ', "{lr.real}"'}, "hold no placeholder"),
        ({"words": ', "{lr:.3f}"'}, "hold no placeholder"),
        ({"words": ', "{copy}"'}, "cannot be called copy"),
        ({"start": 'python, main.py, "{data}"'}, "lacks {lists}"),
        ({"start": 'python, mian.py, "{data}", "{lists}"'}, "no file .*mian.py"),
        ({"keys": ", model: ease"}, "takes the place of `model`"),
    ],
)
def test_a_slip_in_the_entry_is_refused_as_the_suite_is_read(folder, parts, message):
    write_suite(folder, **parts)
    with pytest.raises(InputError, match=message):
        read_suite("suite.yaml", None, {})


@pytest.mark.parametrize(
    ("scenario", "start", "message"),
    [
        ("cf", 'no-such-program, "{data}", "{lists}"', "no such program"),
        ("sequential", START, "the command needs {part}"),
        ("poi", START + ', "{part}"', "earlier test rows, which a command is never given"),
    ],
)
def test_a_command_that_cannot_serve_is_refused_before_it_runs(folder, scenario, start, message):
    write_suite(folder, start=start)
    with pytest.raises(InputError, match=message):
        train(folder, scenario)
    assert not calls(folder)


def test_the_source_is_the_words_the_scripts_and_the_configs(folder):
    def digest():
        return plugins.present_source("model", MODEL, folder).program

    write_suite(folder, ", --config=small.yaml, --log, out.txt")
    (folder / "small.yaml").write_text("a: 1")
    digests = [digest()]
    for name, text in {"out.txt": "done", "main.py": "# a remark", "suite.yaml": "description: more"}.items():
        with (folder / name).open("a") as file:
            file.write(f"{text}\n")
    assert digest() == digests[0]
    for name, old, new in [("helper.py", "600", "60"), ("small.yaml", "1", "2"), ("suite.yaml", "-S", "-s")]:
        (folder / name).write_text((folder / name).read_text().replace(old, new))
        digests.append(digest())
    assert len(set(digests)) == 4


def test_a_module_that_the_command_runs_is_part_of_its_source(folder):
    (folder / "src").mkdir()
    (folder / "src/run.py").write_text("from . import layers")
    (folder / "src/layers.py").write_text("")
    write_suite(folder, start='python, -m, src.run, "{data}", "{lists}"')
    assert {"src/run.py", "src/layers.py"} <= plugins.present_source("model", MODEL, folder).files.keys()


def test_a_script_that_is_edited_under_a_running_command_is_not_run(folder):
    write_suite(folder)
    plugins.load("model", MODEL)
    (folder / "helper.py").write_text(HELPER + "edited = True")
    with pytest.raises(CommandError, match="not as they were"):
        train(folder)


@pytest.mark.slow
def test_only_training_runs_the_program_and_an_edit_makes_its_row_stale(folder):
    axes = {"mode": ["a; b"], "lr": {"low": 0, "high": 0.5}}
    write_suite(folder, ', "{mode}", "{lr}"', axes=axes)
    call("benchmark", "suite.yaml", cwd=folder)
    home = Workspace(folder)
    (sweep,) = home.sweeps()
    assert [one["rest"] for one in calls(folder)[:4]] == [["a; b", str(one.config["lr"])] for one in sweep.trials()]
    assert len({trial.config["lr"] for trial in sweep.trials()}) == 4
    assert [one["seed"] for one in calls(folder)] == ["0"] * 4 + ["1", "2"]
    assert len(home.looks()) == 2
    assert [row.name for row in home.rows().values()] == ["Theirs"]

    call("benchmark", "suite.yaml", cwd=folder)
    (sweep.path / "source.json").unlink()  # as after an upgrade, which has a built-in model replayed
    assert "NDCG@50" in call("report", "--metric", "ndcg@50", cwd=folder).stdout
    assert "listed only 100 unseen items" in call("report", "--metric", "ndcg@150", cwd=folder, status=2).stderr
    call("archive", "paper.zip", cwd=folder)
    call("report", "--archive", "paper.zip", "--output", "again", cwd=folder)
    assert "cannot be timed apart" in call("analyze", "efficiency", "long-tail", "--seeds", 2, cwd=folder).stdout
    assert "Give --as-tested" in call("recommend", cwd=folder, status=2).stderr
    listed = call("recommend", "--as-tested", "--k", 150, cwd=folder).stdout
    assert max(int(row["rank"]) for row in csv.DictReader(listed.splitlines())) == 100
    assert len(calls(folder)) == 6

    call("analyze", "missing", "--values", 50, "--seeds", 1, cwd=folder)
    whole, damaged = (len(one["tables"]["train.csv"]) for one in calls(folder)[-2:])
    assert damaged == pytest.approx(whole / 2, abs=1)

    (folder / "helper.py").write_text(HELPER + "edited = True")
    assert standing(home, sweep).state == "stale"
    assert "+edited = True" in call("sweeps", "diff", sweep.path.name, cwd=folder).stdout


@pytest.mark.slow
def test_on_ray_a_program_that_hangs_is_ended_and_the_others_have_logs(folder, ray_session):
    write_suite(folder, ', "{mode}"', axes={"mode": ["hangs", "works"]})
    helpers.call("benchmark", "suite.yaml", "--silence-limit", "20s", "--concurrency", 1, "--threads", 2, cwd=folder)
    (sweep,) = Workspace(folder).sweeps()
    hung, complete = sorted(sweep.trials(), key=lambda trial: trial.config["mode"])
    assert hung.cause.startswith("it hung")
    wait_for_the_end_of_the_program(folder)
    assert "the program speaks" in sweep.trial(complete.trial).log.read_text()
    assert {one["threads"] for one in calls(folder)} == {complete.environment["threads"]}
    assert sweep.final().seeds == [1, 2]


def test_a_library_s_model_is_tuned_on_ml_100k_and_its_lists_score_the_same(data_dir, tmp_path):
    pytest.importorskip("implicit")
    for path in [ROOT / "examples/rivals.yaml", *ROOT.glob("examples/implicit_*")]:
        shutil.copy(path, tmp_path)
    data = ["--data-dir", data_dir]
    cells = call_json("benchmark", "rivals.yaml", "--trials", 2, "--seeds", 1, *data, cwd=tmp_path)["cells"]
    assert [(cell["name"], cell["state"]) for cell in cells] == [("ease", "done"), ("Implicit ALS", "done")]
    (final,) = (sweep.final() for sweep in Workspace(tmp_path).sweeps() if sweep.record.name == "Implicit ALS")
    assert final.test["ndcg@20"].mean > 0.15

    # The winner is run again by hand, on an export, and asked for longer lists.
    call("prepare", "--dataset", "ml-100k", *data, "--export", "split", cwd=tmp_path)
    ids = prepare("ml-100k", data_dir=data_dir).ids
    helpers.write_csv(tmp_path / "split/items.csv", [("item",), *zip(ids.items.to_pylist())])
    helpers.write_csv(
        tmp_path / "split/users.csv", [("user", "length"), *((one, 700) for one in ids.users.to_pylist())]
    )
    settings = {"factors": "factors", "regularization": "l2", "alpha": "alpha"}
    words = ["--data=split", "--out=lists.csv", "--seed=1", *(f"--{a}={final.config[b]}" for a, b in settings.items())]
    subprocess.run([sys.executable, "implicit_als.py", *words], cwd=tmp_path, check=True, env=os.environ | ONE_THREAD)
    flags = ["--dataset", "ml-100k", *data, "--name", "By hand", "--lists", "lists.csv", "--drop-seen"]
    scored = call_json("score", *flags, cwd=tmp_path)["test"]
    assert {name: one["mean"] for name, one in scored.items()} == {name: one.mean for name, one in final.test.items()}
