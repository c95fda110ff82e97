"""The model of the soak test. It logs every epoch that it starts, and hangs when it is told to."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import torch
from torch import nn

from recommenders import api

EPOCH_SECONDS = 0.1  # so that a fault finds a run under way


class Watched(api.models.BPRMF):
    def __init__(self, config, data):
        super().__init__(config, data)
        self.run = [config.hidden, config.lr, torch.initial_seed()]
        self.epochs = nn.Buffer(torch.tensor(0))

    def examples(self, data, batch_size):
        folder = Path(os.environ["SOAK_FOLDER"])
        with (folder / "epochs.log").open("a") as log:
            log.write(json.dumps([os.getpid(), self.run, int(self.epochs.add_(1))]) + "\n")
        with suppress(FileNotFoundError):
            (folder / f"hang-{self.run[-1]}").unlink()
            time.sleep(10**6)
        time.sleep(EPOCH_SECONDS)
        return super().examples(data, batch_size)
