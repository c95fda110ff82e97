import pytest

from recommenders.layers import hardware


@pytest.fixture(params=["by length", "one grid"])
def either_layout(request, monkeypatch):
    """One grid is what an accelerator uses."""
    if request.param == "one grid":
        monkeypatch.setattr(hardware, "HOSTS", ())
