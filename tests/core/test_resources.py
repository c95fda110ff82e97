import pytest

from harness.execution.resources import Node, plan_resources
from harness.requests import Machine
from recommenders.errors import InputError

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
