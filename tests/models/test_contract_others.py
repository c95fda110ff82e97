"""The models of the other scenarios meet the contract that ships for users' own."""

from tests.models.built_in import OTHERS, BuiltInContract


class TestBuiltIn(BuiltInContract):
    models = OTHERS
