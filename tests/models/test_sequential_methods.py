"""What sets each sequential method apart from its look-alikes."""

import math
from dataclasses import replace
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness.search.spaces import configure, named_preset
from harness.training.models import build_model
from recommenders.baselines.stosa import Gaussians, distance
from recommenders.collaborative.diffrec import DiffRec, DiffRecConfig
from recommenders.diffusion.query_noise import QueryNoise
from recommenders.errors import InputError
from recommenders.layers.contrast import view_contrast
from recommenders.layers.packing import Packing
from recommenders.sequential.batches import latest
from recommenders.sequential.cadirec import CaDiRecConfig, ContextDenoiser
from recommenders.sequential.cddrec import CDDRecConfig, StepDecoder
from recommenders.sequential.diffuasr import DiffuASR, DiffuASRConfig, Generator
from recommenders.sequential.diffurec import DiffuRecConfig
from tests.helpers import histories, lists
from tests.models import plain_diffurec
from tests.models.sequences import (
    ITEMS,
    SEEN,
    build,
    calls,
    differ,
    disturbed,
    packed,
    queries,
    scored,
    unpack,
    whole_batch,
)

ASKED = [row for row in SEEN if row]


def seeded(function, *arguments):
    torch.manual_seed(1)
    return function(*arguments)


def rekeyed(model):
    for module in model.modules():
        if isinstance(module, QueryNoise):
            module.key += 1
    return model


@pytest.mark.usefixtures("float64")
def test_sasrec_s_default_network_is_its_authors_equations_with_pytorch_s_attention():
    model = build("sasrec", layers=2, heads=2).eval()
    encoder, width = model.encoder, model.config.hidden
    for row in ASKED:
        row = row[-model.config.history :]
        tokens = encoder.table[row] * math.sqrt(width) + encoder.positions[: len(row)].flip(0)
        future = torch.ones(len(row), len(row), dtype=torch.bool).triu(1)
        for block in encoder.transformer.blocks:
            attention = nn.MultiheadAttention(width, 2)
            attention.in_proj_weight, attention.in_proj_bias = block.attention.project.parameters()
            attention.out_proj = block.attention.output
            normalised = block.attention_norm(tokens)
            tokens = block.feed_forward_norm(normalised + attention(normalised, tokens, tokens, attn_mask=future)[0])
            tokens = tokens + block.feed_forward[3](block.feed_forward[0](tokens).relu())
        torch.testing.assert_close(encoder.next_states(histories([row]))[0], encoder.last_norm(tokens[-1]))


class TestDiffuRec:
    @pytest.mark.usefixtures("either_layout", "float64")
    def test_the_fast_loss_and_gradients_are_the_padded_ones(self):
        model = build("diffurec", layers=3, steps=32, mixing=0.3)
        batch = whole_batch(model)
        fast = seeded(model.loss, batch)
        plain = seeded(plain_diffurec.loss, model, unpack(batch.items, batch.packing), batch.targets)
        torch.testing.assert_close(fast, plain)
        torch.testing.assert_close(*(torch.autograd.grad(loss, list(model.parameters())) for loss in (fast, plain)))

    @pytest.mark.usefixtures("either_layout", "float64")
    @pytest.mark.parametrize("steps", [3, 32])
    def test_the_fast_scores_are_the_padded_ones(self, steps):
        model, asked = build("diffurec", layers=3, steps=steps, mixing=0.3), queries(ASKED)
        asked = replace(asked, histories=latest(asked.histories, 9))
        tokens = Packing.of(asked.histories.lengths)
        noises = model.state_noise.for_queries(asked), model.mixing_noise.for_queries(asked[tokens.rows], tokens.ages)
        torch.testing.assert_close(scored(model, ASKED), plain_diffurec.scores(model, ASKED, *noises))

    def test_all_items_but_the_last_are_a_bag(self):
        model, signal, draws = build("diffurec", layers=2, mixing=0.3), torch.randn(1, 8), torch.randn(4, 8)

        def estimate(order):
            return model.denoise(model.entry(model.table[order]), packed([order]).packing, signal, draws[order])

        torch.testing.assert_close(estimate([0, 1, 2, 3]), estimate([2, 0, 1, 3]))
        assert differ(estimate([0, 1, 2, 3]), estimate([0, 1, 3, 2]))

    def test_the_schedule_and_the_number_of_calls(self):
        levels = DiffuRecConfig().alpha_bars()
        assert (1 - levels[0], 1 - levels[-1] / levels[-2]) == pytest.approx((0.013125, 0.635))
        assert levels[-1] == pytest.approx(9.90e-7, rel=1e-3)
        assert all(0.455 < DiffuRecConfig(steps=steps).alpha_bars()[-1] < 0.525 for steps in (2, 3, 5, 10, 20))
        model = build("diffurec", steps=32)
        made = calls(model.transformer)
        scored(model, ASKED)
        assert len(made) == 32

    @pytest.mark.parametrize("mixing", [0, 0.001])
    def test_noise_reaches_the_scores_only_through_the_mixing(self, mixing):
        model = build("diffurec", mixing=mixing)
        assert torch.equal(scored(model, ASKED), scored(rekeyed(model), ASKED)) == (mixing == 0)

    def test_each_token_has_a_mixing_draw_of_its_own(self):
        model = build("diffurec")
        draws = model.mixing_noise.for_queries(queries([[1]])[torch.zeros(300, dtype=torch.long)], torch.arange(300))
        assert draws(torch.empty(300, 4)).std(0).tolist() == pytest.approx([1] * 4, abs=0.15)

    def test_the_learning_rate_falls_tenfold_by_epochs(self):
        model = build("diffurec", batch_size=8, decay_every=10)
        updates = 10 * len(list(model.examples(model.data, 8)))
        assert [model.objective().lr_factor(done) for done in (0, updates - 1, updates)] == [1, 1, 0.1]


class TestDiffuASR:
    @pytest.mark.parametrize("guidance", ["classifier-free", "classifier"])
    def test_invented_items_precede_each_history(self, guidance):
        model = build("diffuasr", guidance=guidance, invented=3)
        with torch.no_grad():
            model.invent()
        invented = model.openings.items
        assert invented.shape == (len(SEEN), 3)
        assert 1 < len(set(invented.flatten().tolist()) & set(range(ITEMS))) == len(invented.unique())
        expected = [first + rest for first, rest in zip(invented.tolist(), SEEN, strict=True)]
        users = torch.tensor([4, 3, 0, 4])
        assert lists(model.openings.before(users, model.data.histories[users])) == [expected[user] for user in users]
        batch = whole_batch(model)
        trained_on = unpack(batch.items.index_copy(0, batch.places, batch.targets), batch.packing)
        assert sorted(trained_on) == sorted(2 * [row[-10:] for row in expected])

    def test_scoring_reads_the_invented_items_and_never_the_generator(self):
        model = build("diffuasr")
        before = scored(model, SEEN)
        model.generator = model.guide = None
        assert torch.equal(scored(model, SEEN), before)
        model.openings.items += 1
        assert differ(scored(model, SEEN), before)

    def test_the_generator_learns_the_first_items_from_the_sum_of_the_rest(self):
        model = build("diffuasr", invented=4, augmenter_history=20)
        ((openings, conditions),) = model.real_openings(model.data, 10)
        table = model.unit_table()
        assert float(table.std()) == pytest.approx(1)
        torch.testing.assert_close(openings, table[SEEN[0][:4]][None])
        torch.testing.assert_close(conditions, table[SEEN[0][4:]].sum(0, keepdim=True))
        model.generator_loss((openings, conditions)).backward()
        assert model.guide.table.grad is None

    @pytest.mark.parametrize("prediction", ["x0", "noise"])
    def test_a_perfect_denoiser_gives_back_its_items(self, prediction):
        model = build("diffuasr", inference_steps=5, prediction=prediction)
        wanted, process, visited = torch.arange(2 * len(SEEN)).view(-1, 2), model.process, []

        def exact(noisy, timesteps):
            visited.append(step := int(timesteps[0]))
            clean = model.unit_table()[wanted]
            noise = (noisy - process.signal_scale[step] * clean) / process.noise_scale[step]
            return clean if prediction == "x0" else noise

        model.guided = lambda _: exact
        with torch.no_grad():
            model.invent()
        assert visited == [800, 600, 400, 200, 0]
        assert torch.equal(model.openings.items, wanted)

    def test_classifier_free_guidance_moves_away_from_the_unconditional_estimate(self, float64):
        model, noisy, timesteps = build("diffuasr", guidance_scale=2), torch.randn(7, 2, 64), torch.arange(7)
        unet = partial(model.generator, noisy, timesteps)
        expected = 3 * unet(model.conditions(model.data.histories)) - 2 * unet(
            model.generator.no_condition.expand(7, -1)
        )
        torch.testing.assert_close(model.guided(model.data.histories)(noisy, timesteps), expected)

    @pytest.mark.parametrize("prediction", ["x0", "noise"])
    def test_classifier_guidance_makes_the_first_real_item_likelier(self, prediction, float64):
        model = build("diffuasr", guidance="classifier", guidance_scale=1e-4, prediction=prediction)
        asked, noisy, timesteps, guide = histories([[3, 1, 4]]), torch.randn(1, 2, 64), torch.tensor([400]), model.guide
        shift = model.guided(asked)(noisy, timesteps) - model.generator(noisy, timesteps, model.conditions(asked))
        noise_scale, signal_scale = model.process.noise_scale[400], model.process.signal_scale[400]
        noise_removed = shift * signal_scale / noise_scale if prediction == "x0" else -shift

        def likelihood(vectors):
            slots = torch.cat([vectors[0] * guide.catalogue.std(), guide.table[-1:]])
            return F.logsigmoid(guide.encode(slots, packed([[0, 0, 0]]).packing)[-1] @ guide.table[3])

        (slope,) = torch.autograd.grad(likelihood(noisy.requires_grad_()), noisy)
        torch.testing.assert_close(noise_removed / 1e-4, noise_scale * slope)

    @pytest.mark.parametrize(("preset", "directions"), [(None, 640), ("authors", 8 * 64 + 1)])
    def test_the_default_generator_can_reach_every_direction_and_the_authors_cannot(self, preset, directions, float64):
        """The last layer is affine, so its results span as many directions as it has inputs, and one for its bias."""
        config = configure("diffuasr", "demo", named_preset("diffuasr", preset))
        last = Generator(config.invented, config.generator_width).unet.head[-1]
        results = last(torch.randn(700, config.generator_width, 8, 8)).flatten(1)
        assert results.shape[1] == 640
        assert torch.linalg.matrix_rank(results) == directions

    def test_the_random_control_trains_no_generator_and_invents_from_the_whole_catalogue(self):
        model = build("diffuasr", augmentation="random", invented=200)
        augment, train = model.stages()
        assert train.name == "train"
        augment.epoch[0].run()
        assert set(model.openings.items.flatten().tolist()) == set(range(ITEMS))

    def test_without_augmentation_the_recommender_reads_the_histories_as_they_are(self):
        model = build("diffuasr", augmentation="disabled")
        assert [stage.name for stage in model.stages()] == ["train"]
        assert lists(model.openings.before(torch.arange(len(SEEN)), model.data.histories)) == SEEN

    @pytest.mark.parametrize(
        ("settings", "message"),
        [
            ({"invented": 9}, "the most that any has is 11"),
            ({"invented": 2, "hidden": 30, "heads": 3}, "must divide the width of the pre-trained"),
            ({"invented": 4, "guidance": "classifier", "augmenter_history": 3}, "set augmenter_history"),
        ],
    )
    def test_impossible_requests_are_refused(self, settings, message):
        with pytest.raises(InputError, match=message):
            DiffuASR.check(DiffuASRConfig(**settings), build("sasrec").data)


class TestCaDiRec:
    def test_the_step_network_starts_as_berts_layers_do(self):
        for layer in seeded(ContextDenoiser, CaDiRecConfig()).step_embedding.layers[::2]:
            assert float(layer.weight.detach().std()) == pytest.approx(0.02, rel=0.05)
            assert not layer.bias.any()

    def test_both_position_terms_read_the_same_offset(self):
        assert not any(block.attention.mirrored for block in ContextDenoiser(CaDiRecConfig()).transformer.blocks)

    def test_only_selected_positions_are_noised_and_replaced_from_their_top_ten(self):
        model = build("cadirec", SEEN * 10, selection_rate=0.4)
        batch, made = whole_batch(model), calls(model.denoiser)
        entered = calls(model.denoiser.entry)
        _, views = model.propose(batch)
        ((context, packing, places, _, timesteps),), items = made, batch.sequences.items
        selected = torch.zeros(len(items), dtype=torch.bool).index_fill(0, places, True)
        assert float(selected.float().mean()) == pytest.approx(0.4, abs=0.1)
        assert float((context - model.encoder.vectors(items)).detach().std()) == pytest.approx(0.153, rel=0.1)
        inputs = entered[0][0] - packing.spread(model.denoiser.step_embedding(timesteps))
        assert torch.equal((inputs - context).abs().amax(1) > 1e-4, selected)
        assert (views[:, ~selected] == items[~selected]).all()
        order = (model.denoiser(*made[0]) @ model.candidates().T).argsort(descending=True)
        assert set((order == views[:, places, None]).nonzero()[:, 2].tolist()) == set(range(10))
        assert not torch.equal(*views)

    def test_rounding_is_averaged_within_each_sequence_and_then_over_all(self):
        model = build("cadirec", SEEN * 3, selection_rate=0.3, rounding_weight=1)
        batch, made = whole_batch(model), calls(model.denoiser)
        loss, _ = model.propose(batch)
        logits = model.denoiser(*made[0]) @ model.candidates().T
        losses = F.cross_entropy(logits, batch.sequences.items[batch.places], reduction="none")
        rows = batch.sequences.packing.rows[batch.places]
        torch.testing.assert_close(loss, sum(losses[rows == row].mean() for row in rows.unique()) / 15)

    def test_the_contrast_trains_neither_the_items_nor_the_denoiser(self):
        model = build("cadirec", selection_rate=0.5)
        batch = whole_batch(model)
        _, views = model.propose(batch)
        _, contrast = model.recommender_losses(batch.sequences, views)
        states = [model.encoder(replace(batch.sequences, items=view), last_only=True) for view in views]
        torch.testing.assert_close(contrast, view_contrast(torch.cat(states)))
        contrast.backward()
        assert not model.encoder.table.grad.any()
        assert all(weight.grad is None for weight in model.denoiser.parameters())
        assert model.encoder.positions.grad.any()

    def test_the_denoiser_changes_no_score(self):
        model = build("cadirec")
        before = scored(model, SEEN)
        disturbed(model.denoiser)
        assert torch.equal(scored(model, SEEN), before)

    @pytest.mark.parametrize(
        ("settings", "count"), [({}, 1), ({"views": "chain", "inference_steps": 5}, 6), ({"selection_rate": 0}, 0)]
    )
    def test_the_number_of_denoiser_calls(self, settings, count):
        model = build("cadirec", **{"selection_rate": 0.5, "mse_weight": 1} | settings)
        made = calls(model.denoiser)
        assert model.loss(whole_batch(model)).isfinite()
        assert len(made) == count


class TestCDDRec:
    def test_the_decoders_queries_keys_and_values_start_as_pytorchs_do(self):
        decoder, pytorchs = seeded(StepDecoder, CDDRecConfig()), nn.MultiheadAttention(128, 4).in_proj_weight.detach()
        for layer in (decoder.attention.project, decoder.cross_attention[0]):
            assert float(layer.weight.detach().std()) == pytest.approx(float(pytorchs.std()), rel=0.03)
        for layer in (decoder.attention.output, decoder.cross_attention[1]):
            assert float(layer.weight.detach().std()) == pytest.approx(0.02, rel=0.03)

    def test_the_decoder_is_pytorchs_with_copies_of_the_step_as_memory(self, float64):
        decoder, encoded = build("cddrec", heads=2).decoder, torch.randn(5, 8)
        layer = nn.TransformerDecoderLayer(8, 2, 8, dropout=0, activation="gelu")
        layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = decoder.attention.project.parameters()
        value, layer.multihead_attn.out_proj = decoder.cross_attention
        layer.multihead_attn.in_proj_weight.data[16:], layer.multihead_attn.in_proj_bias.data[16:] = value.parameters()
        layer.self_attn.out_proj, layer.linear1, layer.linear2 = decoder.attention.output, *decoder.feed_forward[::3]
        layer.norm1, layer.norm2, layer.norm3 = decoder.norms
        mask = nn.Transformer.generate_square_subsequent_mask(5)
        expected = torch.stack([layer(encoded, step.expand(5, -1), mask) for step in decoder.step_vectors])
        torch.testing.assert_close(decoder(encoded, packed([[0] * 5]).packing, torch.arange(2)), expected)

    def test_the_loss_is_the_weighted_sum_over_steps(self, float64):
        model = build("cddrec", steps=3, last_beta=0.3)
        model.process.noise = torch.ones_like
        own, view = batch = whole_batch(model)
        betas = torch.linspace(1e-4, 0.3, 3)
        levels = (1 - betas).cumprod(0)
        clean, negatives = model.encoder.table[own.targets], model.encoder.table[own.negatives]

        def divergence(states, positives, negatives):
            return -((states * positives).sum(1).sigmoid() * (1 - (states * negatives).sum(1).sigmoid())).log().mean()

        def contrast(*views):
            return view_contrast(F.normalize(torch.cat(views)) / math.sqrt(0.5))

        expected = 0
        for t, s in enumerate([1, 1, 2]):
            deviation = (betas[s] * (1 - levels[s - 1]) / (1 - levels[s])).sqrt()
            first, second = (model.means(each.items, each.packing, torch.tensor([t]))[0] + deviation for each in batch)
            target = levels[t].sqrt() * clean + (1 - levels[t]).sqrt()
            pairs = divergence(first, target, negatives) + divergence(
                second, target[view.sources], negatives[view.sources]
            )
            expected += (pairs + 0.3 * contrast(first, target) + 0.3 * contrast(first[view.sources], second)) / (t + 1)
        torch.testing.assert_close(model.loss(batch), expected)

    def test_sampled_steps_have_the_same_expected_weights(self):
        timesteps, weights = build("cddrec", steps=4, sampled_steps=50_000).visited_steps()
        assert torch.bincount(timesteps, weights).tolist() == pytest.approx([1, 1 / 2, 1 / 3, 1 / 4], rel=0.04)

    def test_scoring_is_one_call_at_the_first_step(self):
        model = build("cddrec", steps=30)
        made = calls(model.decoder)
        scored(model, ASKED)
        assert [timesteps.tolist() for *_, timesteps in made] == [[0]]
        assert "inference_steps" not in type(model.config).model_fields

    def test_a_candidates_norm_does_not_matter(self):
        model = build("cddrec")
        before = scored(model, ASKED)
        model.encoder.table.data[29] *= 5
        torch.testing.assert_close(scored(model, ASKED), before)


class TestSeqDiffRec:
    def test_the_step_alters_only_the_last_slot(self):
        model = build("seq-diffrec", steps=100)
        batch, made = whole_batch(model), calls(model.entry)
        for step in (10, 90):
            model.timesteps.draw = lambda count, step=step: (torch.full((count,), step), torch.ones(count))
            seeded(model.loss, batch)
        change = (made[0][0] - model.step_codes[10]) - (made[1][0] - model.step_codes[90])
        assert torch.equal(change.abs().amax(1) > 1e-4, batch.packing.ages == 0)

    @pytest.mark.parametrize("step", [0, 3])
    def test_the_loss_has_a_squared_error_and_an_importance_weight(self, step):
        model = build("seq-diffrec", steps=5)
        batch, made = whole_batch(model), calls(model.transformer)
        model.timesteps.draw = lambda count: (torch.full((count,), step), torch.full((count,), 2.0))
        loss, estimate = seeded(model.loss, batch), model.transformer(*made[0], last_only=True)
        jitter = model.process.noise_scale[0] * seeded(torch.randn, len(batch.items), 8)[batch.packing.last]
        error = F.mse_loss(estimate, model.vectors(batch.targets) + (step > 0) * jitter)
        torch.testing.assert_close(loss, 2 * (error + F.cross_entropy(model.logits(estimate), batch.targets)))
        assert model.timesteps.seen[step] == len(batch.targets)

    @pytest.mark.parametrize(("inference_steps", "passes"), [(1, 1), (None, 20)])
    def test_scoring_costs_one_pass_a_draw(self, inference_steps, passes):
        model = build("seq-diffrec", steps=20, draws=3, inference_steps=inference_steps)
        made = calls(model.transformer)
        scored(model, ASKED)
        assert [len(packing) for _, packing in made] == [3 * len(ASKED)] * passes

    def test_the_variance_falls_with_the_number_of_draws(self):
        one, many = (scored(build("seq-diffrec", draws=draws), [[1, 2]] * 500).var(0).mean() for draws in (1, 8))
        assert float(one / many) == pytest.approx(8, rel=0.2)

    def test_the_order_of_earlier_items_matters(self):
        model = build("seq-diffrec")
        assert differ(scored(model, [[1, 2, 3]]), scored(model, [[2, 1, 3]]))


class TestTDiffRec:
    def test_weights_rise_with_rank_and_a_repeat_has_its_latest(self):
        rows = build("t-diffrec").rows(histories([[3, 0, 2, 1], [2], [], [1, 0, 1, 2]])).dense()
        expected = [[0.4, 1, 0.7, 0.1], [0, 0, 0.1, 0], [0, 0, 0, 0], [0.4, 0.7, 1, 0]]
        torch.testing.assert_close(rows, F.pad(torch.tensor(expected), (0, ITEMS - 4)))

    def test_equal_weights_give_diffrec(self):
        model = build("t-diffrec", oldest_weight=1, history=None)
        config = DiffRecConfig(**model.config.model_dump(include=set(DiffRecConfig.model_fields)))
        plain = build_model(DiffRec, config, model.data, 0)
        plain.load_state_dict(model.state_dict())
        assert torch.equal(*(seeded(each.train().loss, each.rows(each.data.histories)) for each in (model, plain)))
        assert torch.equal(scored(model.eval(), SEEN), scored(plain.eval(), SEEN))

    def test_order_matters_and_time_gaps_do_not(self):
        model, asked = build("t-diffrec"), queries([[1, 2, 3]])
        assert differ(scored(model, [[1, 2, 3]]), scored(model, [[3, 2, 1]]))
        timed = [replace(asked.histories, times=torch.tensor([0.0, 1, gap])) for gap in (2, 1e6)]
        assert torch.equal(*(model.score(replace(asked, histories=each)) for each in timed))


class TestSTOSA:
    def test_uniform_attention_divides_the_variance_by_the_count(self):
        grid = torch.zeros(1, 4, 3, 1, 2)
        grid[:, :, 2] = torch.tensor([5.0, 6.0])
        means, variances = build("stosa").blocks[0].attend(grid, None)[0, :, 0].T
        assert (means.tolist(), variances.tolist()) == (pytest.approx([5] * 4), pytest.approx([6, 3, 2, 1.5]))

    def test_attention_follows_the_wasserstein_distance(self):
        means, variances = torch.randn(3, 3, 4), torch.rand(3, 3, 4)  # tokens; query, key and value; width
        grid = torch.cat([Gaussians(means, variances).points()[:, :2], torch.cat([means, variances], 2)[:, 2:]], 1)
        gaps = (means[2, 0] - means[:, 1]).square() + (variances[2, 0].sqrt() - variances[:, 1].sqrt()).square()
        weights = (-gaps.sum(1) / 2).softmax(0)
        found = build("stosa").blocks[0].attend(grid[None, :, :, None], None)[0, 2, 0]
        torch.testing.assert_close(found, torch.cat([weights @ means[:, 2], weights.square() @ variances[:, 2]]))

    def test_a_score_is_minus_the_distance_and_depends_on_the_variance(self):
        model = build("stosa")
        before, state = scored(model, [[1, 2]])[0], model.encode(packed([[1, 2]]))[-1]
        items = Gaussians(model.table[:-1, :8], F.elu(model.table[:-1, 8:]) + 1).points()
        torch.testing.assert_close(before, -distance(state, items))
        assert torch.equal(distance(state, items), distance(items, state))
        assert not distance(items, items).any()
        model.table.data[29, 8:] += 1
        assert (scored(model, [[1, 2]])[0] != before).nonzero().tolist() == [[29]]

    @pytest.mark.parametrize(("gap", "active"), [(100.0, False), (0.0, True)])
    def test_the_margin_acts_only_when_the_negative_is_nearer_the_target_than_the_state_is(self, gap, active):
        losses = []
        for weight in (0, 1):
            model = build("stosa", [[1, 2]], margin_weight=weight)
            model.table.data[3] = model.table.data[2] + gap
            losses.append(model.loss(replace(whole_batch(model), negatives=torch.tensor([3]))))
        assert (losses[1] > losses[0]) == active


class TestBERT4Rec:
    def test_a_mask_sees_later_items_and_only_masks_add_loss(self):
        model = build("bert4rec")
        first, second = (model.encoder(packed([[1, ITEMS, later]]))[1] for later in (3, 4))
        assert differ(first, second)
        batch = whole_batch(model)
        assert (batch.items[batch.places] == ITEMS).all()
        logits = model.head(model.encoder(batch)) @ model.encoder.table[:ITEMS].T + model.item_bias.T
        labels = torch.full_like(batch.items, -100).index_copy(0, batch.places, batch.targets)
        torch.testing.assert_close(model.loss(batch), F.cross_entropy(logits, labels))

    def test_scores_are_the_logits_of_a_mask_after_the_history(self):
        model = build("bert4rec")
        state = model.head(model.encoder(packed([[1, 2, ITEMS]]))[-1])
        torch.testing.assert_close(
            scored(model, [[1, 2]])[0], model.encoder.table[:ITEMS] @ state + model.item_bias[:, 0]
        )

    def test_the_learning_rate_warms_up_and_then_falls(self):
        factor = build("bert4rec", warmup_updates=100, total_updates=1000).objective().lr_factor
        assert [factor(updates) for updates in (0, 50, 100, 500, 2000)] == [0, 0.5, 0.9, 0.5, 0]
