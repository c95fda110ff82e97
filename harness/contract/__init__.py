"""What every model must do, as pytest tests on the synthetic demo data. In a test file of your own:

from harness.contract import Contract

class TestMyModel(Contract):
    models = ["my_models.py:MyModel"]
"""

import pytest

pytest.register_assert_rewrite("harness.contract.suite")

from harness.contract.suite import Contract  # noqa: E402

__all__ = ["Contract"]
