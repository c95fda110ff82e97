import pytest

from harness.execution.ray.runtime import local_ray


@pytest.fixture(scope="module")
def ray_session():
    """A session of the caller's own, as in a notebook. Commands that are called in this process share it."""
    with local_ray(cpus=2, gpus=0):
        yield
