from harness.contract import Contract


class TestTasteDiffusion(Contract):
    models = ("my_models.py:TasteDiffusion",)
