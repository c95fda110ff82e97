import os
import subprocess
import sys

import pytest
import torch

from harness.execution.ray.runtime import address_to_join
from harness.execution.resources import Node, plan_resources, this_machine
from harness.requests import Machine
from harness.training.devices import choose_device
from recommenders.errors import InputError
from recommenders.memory import group_limits

LAPTOP, SERVER, CLUSTER = [Node(2, 0)], [Node(32, 4)], [Node(4, 0), Node(16, 2), Node(8, 2)]


@pytest.mark.parametrize(
    ("nodes", "asked", "planned"),
    [
        (LAPTOP, {}, (2, 1, 0, 1)),
        (LAPTOP, {"threads": 2}, (1, 2, 0, 2)),
        (LAPTOP, {"cpus_per_trial": 0.5}, (4, 0.5, 0, 1)),
        (SERVER, {}, (4, 8, 1, 8)),
        (SERVER, {"device": "cpu"}, (4, 8, 0, 8)),
        (SERVER, {"gpus_per_trial": 0.25}, (16, 2, 0.25, 2)),
        (SERVER, {"gpus_per_trial": 0.3}, (12, 2, 0.3, 2)),
        (SERVER, {"concurrency": 2}, (2, 16, 1, 16)),
        (CLUSTER, {"address": "head:1"}, (4, 4, 1, 4)),
        ([Node(4, 0)], {"address": "head:1", "device": "cuda", "concurrency": 8}, (8, 1, 1, 1)),
    ],
)
def test_the_defaults_fill_the_machines(nodes, asked, planned):
    resources = plan_resources(Machine(**asked), nodes)
    assert (resources.slots, resources.cpus, resources.gpus, resources.threads) == planned


@pytest.mark.parametrize(
    ("nodes", "asked", "message"),
    [
        (LAPTOP, {"concurrency": 3}, "needs 3 CPUs, and this machine has 2"),
        (LAPTOP, {"gpus_per_trial": 0.25}, "needs 0.25 GPU, and this machine has 0"),
        (LAPTOP, {"device": "cuda"}, "needs 1 GPU, and this machine has 0"),
        (SERVER, {"concurrency": 5}, "needs 5 GPUs, and this machine has 4"),
        (SERVER, {"gpus_per_trial": 0.6, "concurrency": 5}, "more than the 4 that this machine can hold"),
        (SERVER, {"gpus_per_trial": 2}, "trains on one GPU"),
        (SERVER, {"gpus_per_trial": 1, "device": "cpu"}, "contradicts"),
        (SERVER, {"gpus_per_trial": -1}, "takes 0, or a share"),
        (SERVER, {"cpus_per_trial": 0}, "takes a whole number"),
        (CLUSTER, {"address": "head:1", "cpus_per_trial": 20}, "more than the 0 that the cluster can hold"),
    ],
)
def test_what_does_not_fit_is_refused_with_both_numbers(nodes, asked, message):
    with pytest.raises(InputError, match=message):
        plan_resources(Machine(**asked), nodes)


@pytest.mark.skipif(torch.cuda.is_available(), reason="This machine's GPU works.")
def test_a_gpu_that_is_seen_but_cannot_compute_is_not_planned_for(monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)  # as the driver's tools report beside an old driver
    assert this_machine(Machine()).gpus == 0
    assert choose_device("auto").type == "cpu"
    assert "sees a GPU, but cannot compute on it" in caplog.text
    for insisting in (Machine(device="cuda"), Machine(gpus_per_trial=0.5)):
        with pytest.raises(InputError, match="cannot compute on it"):
            this_machine(insisting)
    with pytest.raises(InputError, match="cannot compute on it"):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("given", "variable", "joined"),
    [
        (None, "", None),
        (None, "head:1", "head:1"),
        (None, "local", None),
        ("auto", "head:1", "head:1"),
        ("other:2", "head:1", "other:2"),
        ("local", "head:1", None),
    ],
)
def test_the_flag_comes_before_ray_s_variable(monkeypatch, given, variable, joined):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    assert address_to_join(given) == joined


@pytest.mark.parametrize(
    ("membership", "top", "limit_file", "held", "unlimited"),
    [
        ("0::/job/step", "sys/fs/cgroup", "memory.max", "anon", "max"),
        ("4:memory:/job/step\n1:cpu:/\n0::/", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss", 2**63),
    ],
)
def test_the_memory_left_is_that_under_the_job_s_limit(tmp_path, membership, top, limit_file, held, unlimited):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(membership)
    for group, limit in (("job/step", unlimited), ("job", 1000), ("neighbour", 400)):
        folder = tmp_path / top / group
        folder.mkdir(parents=True, exist_ok=True)
        (folder / limit_file).write_text(f"{limit}\n")
        (folder / "memory.stat").write_text(f"file 600\n{held} 300\n")
    assert min(limit - held for limit, held in group_limits(tmp_path)) == 700


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU's OpenMP")
def test_waiting_threads_spin_only_briefly_so_that_two_commands_share_the_cores():
    plain = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    program = [sys.executable, "-c", "import harness, torch"]
    shown = subprocess.run(
        program, env=plain | {"OMP_DISPLAY_ENV": "verbose"}, capture_output=True, text=True, check=True
    )
    assert "GOMP_SPINCOUNT = '1000'" in shown.stderr
