"""The collaborative models meet the contract that ships for users' own."""

from tests.models.built_in import COLLABORATIVE, BuiltInContract


class TestBuiltIn(BuiltInContract):
    models = COLLABORATIVE
