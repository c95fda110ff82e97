import pytest

from recommenders.layers import hardware

pytest.register_assert_rewrite("tests.models.built_in")

from tests.models.built_in import BuiltInContract, is_slow  # noqa: E402


def pytest_itemcollected(item):
    if item.cls and issubclass(item.cls, BuiltInContract) and is_slow(**item.callspec.params):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(params=["by length", "one grid"])
def either_layout(request, monkeypatch):
    """One grid is what an accelerator uses."""
    if request.param == "one grid":
        monkeypatch.setattr(hardware, "HOSTS", ())
