import gc
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_collection_finish():
    """The libraries that are loaded by now stay for good, so the garbage collector need not look at them again."""
    gc.freeze()


def pytest_itemcollected(item):
    """Whatever reads the real datasets is in the slow set."""
    if "data_dir" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("HARNESS_DATA_DIR")
    if not folder:
        pytest.skip("needs the real datasets: set HARNESS_DATA_DIR")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_tracking(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.delenv("COLUMNS", raising=False)  # so that no terminal's width decides where lines break
        yield


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)
