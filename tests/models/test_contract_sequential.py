"""The sequential models meet the contract that ships for users' own."""

from tests.models.built_in import SEQUENTIAL, BuiltInContract


class TestBuiltIn(BuiltInContract):
    models = SEQUENTIAL
