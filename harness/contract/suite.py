"""The contract's tests."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from harness.contract.trainings import another_value, followed_by, leaves_alone, scores_steadily
from harness.search.spaces import built_in_space
from harness.training.models import load_weights, save_weights
from harness.training.rehearsals import finish, ndcg, scores, start, trained
from harness.training.rescoring import score_variants
from harness.training.sharing import settings_behind
from recommenders.registry import FLOOR, model_class, model_name
from recommenders.stages import SCORING


def _axes(name: str) -> dict[str, list[Any]]:
    axes = built_in_space(name, "demo", {}).axes
    return {axis: values for axis, values in axes.items() if isinstance(values, list) and len(values) > 1}


COMPARES_SCORES = pytest.mark.usefixtures("steady")
# A test with one of these arguments runs for each of a model's values of it.
CASES: dict[str, Callable[[str], Iterable[str]]] = {
    "scenario": lambda name: model_class(name).scenarios,
    "axis": _axes,
    "declared": lambda name: model_class(name).affects,
    "scoring": lambda name: [setting for setting, stage in model_class(name).affects.items() if stage == SCORING],
}


class _StrayTensors(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Some operations accept a stray meta tensor in silence, so look at every result."""

    made_by: set[str]

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        if any(isinstance(leaf, torch.Tensor) and leaf.is_meta for leaf in tree_leaves(result)):
            self.made_by.add(str(operation))
        return result


class Contract:
    """Subclass it under a name that starts with Test, and list the models as --model takes them."""

    models: ClassVar[Sequence[str]]

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        names = [model_name(name) for name in ([self.models] if isinstance(self.models, str) else self.models)]
        if argument := next((argument for argument in CASES if argument in metafunc.fixturenames), None):
            metafunc.parametrize(("name", argument), [(name, case) for name in names for case in CASES[argument](name)])
        elif "name" in metafunc.fixturenames:
            metafunc.parametrize("name", names)

    def test_scoring_twice_gives_the_same_scores(self, name: str, scenario: str) -> None:
        assert scores_steadily(name, scenario), "its scores are random. In scoring, draw only from a QueryNoise"

    @pytest.fixture
    def steady(self, name: str, request: pytest.FixtureRequest) -> None:
        """A test that compares scores would blame something else for a scorer that is random."""
        scenario = request.getfixturevalue("scenario") if "scenario" in request.fixturenames else None
        if not scores_steadily(name, scenario):
            pytest.skip("its scores are random, as test_scoring_twice_gives_the_same_scores says")

    def test_learns_the_planted_structure(self, name: str, scenario: str) -> None:
        learnt = trained(name, scenario, epochs=15, whole=True)
        if model_class(name).personalised:
            bar = 2 * ndcg(trained(FLOOR, scenario))
            assert ndcg(learnt) > bar, "15 epochs at small_settings must give twice the NDCG of the most popular items"
        else:
            assert (scores(learnt) == scores(learnt)[0]).all()
        assert ndcg(learnt) > ndcg(start(name, scenario))

    @COMPARES_SCORES
    def test_the_seed_alone_decides_the_result(self, name: str) -> None:
        first = scores(trained(name))
        torch.manual_seed(123)
        state = torch.get_rng_state()
        assert torch.equal(scores(finish(start(name))), first), "draw only from the global generators"
        assert torch.equal(torch.get_rng_state(), state)
        assert torch.equal(scores(trained(name, seed=1)), first) == model_class(name).deterministic

    @COMPARES_SCORES
    def test_stored_weights_restore_the_scores(self, name: str, scenario: str, tmp_path: Path) -> None:
        save_weights(trained(name, scenario).model, tmp_path / "weights")
        fresh = start(name, scenario, seed=9)
        load_weights(fresh.model, tmp_path / "weights")
        assert torch.equal(scores(fresh), scores(trained(name, scenario))), "something is missing from the state dict"

    @COMPARES_SCORES
    def test_a_checkpoint_continues_bit_for_bit(self, name: str, tmp_path: Path) -> None:
        training = start(name, epochs=3)
        while not training.done:
            training.save_checkpoint(tmp_path / "checkpoint")
            training = start(name, epochs=3)
            training.load_checkpoint(tmp_path / "checkpoint")
            training.advance()
        unbroken = scores(trained(name, epochs=3))
        assert torch.equal(scores(training), unbroken), "a state dict lacks something that training changes"

    @COMPARES_SCORES
    def test_scores_do_not_depend_on_the_batch(self, name: str, scenario: str) -> None:
        training = trained(name, scenario)
        together = scores(training)
        for rows in (torch.tensor([7]), torch.tensor([30, 2, 2, 11]), torch.arange(len(together)).flip(0)):
            torch.testing.assert_close(scores(training, rows), together[rows])

    @COMPARES_SCORES
    def test_later_events_change_no_score(self, name: str, scenario: str) -> None:
        training = trained(name, scenario)
        queries = training.validation.queries[:50]
        with torch.no_grad():
            score = training.model.eval().scorer()
            first, second = (score(followed_by(queries, item)) for item in (0, 1))
        assert torch.equal(first, second), "read a history only between its start and its end"

    @COMPARES_SCORES
    def test_each_axis_changes_the_scores(self, name: str, axis: str) -> None:
        found = (scores(trained(name, **{axis: value})) for value in _axes(name)[axis][:4])
        first = next(found)
        assert not all(torch.equal(first, other) for other in found), f"the model ignores its setting {axis}"

    @COMPARES_SCORES
    def test_no_tensor_is_made_on_the_default_device(self, name: str, scenario: str) -> None:
        expected, strays = scores(trained(name, scenario)), _StrayTensors()  # type: ignore[no-untyped-call]
        strays.made_by = set()
        with torch.device("meta"), strays:
            found = scores(finish(start(name, scenario)))
            assert not strays.made_by, "outside the constructor, name the device of a new tensor"
            torch.zeros(1)
            assert strays.made_by
        torch.testing.assert_close(found, expected)

    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
    def test_learns_on_cuda(self, name: str, scenario: str) -> None:
        training = finish(start(name, scenario, epochs=15, whole=True, device=torch.device("cuda")))
        assert scores(training).is_cuda
        assert ndcg(training) > 0.8 * ndcg(trained(name, scenario, epochs=15, whole=True))

    # A sweep skips training on the word of ``affects`` and ``Stage.product``, so each such word is checked.

    def test_a_setting_changes_nothing_before_the_stage_that_it_declares(self, name: str, declared: str) -> None:
        assert leaves_alone(name, declared, model_class(name).affects[declared])

    @COMPARES_SCORES
    def test_a_variant_scores_as_if_the_model_had_been_trained_with_it(self, name: str, scoring: str) -> None:
        variant = another_value(name, scoring)
        (scored,) = score_variants(trained(name, epochs=1), [variant])
        assert scored.validation == finish(start(name, epochs=1, **variant)).curve[-1].validation

    @COMPARES_SCORES
    def test_a_shared_stage_gives_what_training_it_gives(self, name: str, tmp_path: Path) -> None:
        maker, taker = start(name), start(name)
        assert maker.stages[-1].product is None
        shared = [position for position, stage in enumerate(maker.stages) if stage.product is not None]
        for position in shared:
            while maker.progress.stage <= position:
                maker.advance()
            maker.save_stage(position, tmp_path / "stage")
            while taker.progress.stage < position:
                taker.advance()
            taker.take_stage(tmp_path / "stage")
            unlisted = set(type(maker.model.config).model_fields) - set(maker.model.affects)
            assert unlisted <= settings_behind(maker.model, position)
        if shared:
            assert torch.equal(scores(finish(taker)), scores(trained(name)))
            assert [epoch.figures for epoch in taker.curve] == [epoch.figures for epoch in trained(name).curve]
