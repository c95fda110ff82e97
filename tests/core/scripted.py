"""A model whose validation curve is given, for testing the code that reads curves."""

import torch
from torch import nn

from harness.evaluation.holdouts import Holdout
from harness.training.loop import Training
from harness.workspace.records.setups import Rules
from recommenders.base import Recommender
from recommenders.config import ModelConfig
from recommenders.inputs import Queries, TrainingData
from recommenders.stages import OnValidation, Stage, Step
from tests.helpers import histories

DATA = TrainingData(30, histories([[1]] * 10))
HOLDOUT = Holdout(30, Queries(torch.arange(10), DATA.histories), histories([[29]] * 10), None)


class Scripted(Recommender):
    """After epoch e it ranks the answer first for a share curve[e - 1] of ten queries, and misses the others.

    Where the curve has None, its scores collapse.
    """

    def __init__(self, curve, stops=None):
        super().__init__(ModelConfig(), DATA)
        self.curve, self.stops = curve, stops or [OnValidation()]
        self.epoch = nn.Buffer(torch.tensor(0))

    def stages(self):
        return [Stage(f"stage{n}", [Step(self.count)], stop) for n, stop in enumerate(self.stops)]

    def count(self):
        self.epoch += 1

    def score(self, queries):
        if self.curve[self.epoch - 1] is None:
            return torch.zeros(len(queries), 30)
        scores = -torch.arange(30.0).repeat(len(queries), 1)
        scores[queries.users < round(10 * self.curve[self.epoch - 1]), 29] = 1
        return scores


def train(model, holdout=HOLDOUT, **rules):
    training, curve = Training(model, holdout, Rules(**rules), seed=0), []
    while not training.done:
        curve.append(training.advance())
    return curve
