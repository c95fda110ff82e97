from harness.contract import Contract


class TestTasteDiffusion(Contract):
    models = ("my_models.py:TasteDiffusion",)


class TestGatedSASRec(Contract):
    models = ("my_sequential.py:GatedSASRec",)


class TestAutoencoder(Contract):
    models = ("their_loop.py:Autoencoder",)
