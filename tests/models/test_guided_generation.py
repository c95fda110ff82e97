"""The maths of DreamRec, PreferDiff and ADRec."""

import math

import pytest
import torch
import torch.nn.functional as F

from harness.training.rehearsals import start
from recommenders.diffusion.affine_chain import AffineChain
from recommenders.diffusion.samplers import reverse_steps, sample
from recommenders.diffusion.schedules import linear_beta
from recommenders.sequential.batches import Prefixes
from tests.models.sequences import SEEN, build, differ, packed, queries, scored, whole_batch
from tests.models.small import seeded

HISTORIES = [history[-9:] for history in SEEN if history]


def plain_encoding(model, history):
    encoder, width = model.encoder, model.config.hidden
    tokens = model.table[history] + encoder.positions[: len(history)]
    normalised = encoder.norms[0](tokens)
    parts = encoder.query(normalised), encoder.key(tokens), encoder.value(tokens)
    query, key, value = (part.view(len(history), encoder.heads, -1).transpose(0, 1) for part in parts)
    found = F.scaled_dot_product_attention(query, key, value, is_causal=True, scale=width**-0.5)
    attended = normalised + found.transpose(0, 1).flatten(1) + model.extra_residuals * tokens
    fed = encoder.norms[2](encoder.norms[1](attended) + encoder.feed_forward(encoder.norms[1](attended)))
    return encoder.norms[3](fed + model.extra_residuals * attended)[-1]


@pytest.mark.parametrize("name", ["dreamrec", "preferdiff"])
def test_the_encoder_gives_the_last_state_of_a_whole_causal_block(name, float64):
    model = build(name, heads=2)
    expected = torch.stack([plain_encoding(model, history) for history in HISTORIES])
    torch.testing.assert_close(model.encoder(model.table, packed(HISTORIES)), expected)


@pytest.mark.parametrize("sampler", ["ddim", "deterministic"])
@pytest.mark.parametrize("name", ["dreamrec", "preferdiff"])
def test_the_folded_chain_is_the_plain_one_where_it_adds_no_noise(name, sampler, float64):
    model = build(name, sampler=sampler, steps=20, inference_steps=6, guidance_scale=3)
    torch.testing.assert_close(scored(model, SEEN), model.score(queries(SEEN)))


def test_the_folded_chain_has_the_distribution_of_one_that_adds_noise(float64):
    torch.manual_seed(0)
    on_state, offsets, condition = torch.randn(3, 3) / 2, torch.randn(6, 3), torch.randn(1, 3)
    steps = reverse_steps(linear_beta(6, 0.1, 0.5), "ancestral")

    def estimate(state, timesteps):
        return state @ on_state + condition + offsets[5 - timesteps]

    plain = sample(estimate, torch.randn(200_000, 3), steps, torch.randn_like)
    chain = AffineChain(on_state, offsets, steps)
    torch.testing.assert_close(chain(condition, torch.zeros(1, 3))[0], plain.mean(0), atol=0.01, rtol=0)
    torch.testing.assert_close(chain.on_draw.T @ chain.on_draw, plain.T.cov(), atol=0.003, rtol=0.02)


def test_guidance_of_minus_one_ignores_the_history_and_scores_are_affine_in_the_scale(float64):
    none, plain, guided = (build("dreamrec", guidance_scale=scale) for scale in (-1, 0, 2))
    assert not differ(scored(none, [[1, 2]]), scored(none, [[7, 9]]))
    assert differ(scored(plain, [[1, 2]]), scored(plain, [[7, 9]]))
    torch.testing.assert_close(scored(guided, SEEN), 3 * scored(plain, SEEN) - 2 * scored(none, SEEN))


def test_dreamrec_moves_no_item_outside_its_batch():
    model, batch = build("dreamrec").train(), packed([[1, 2], [3]])
    seeded(model.loss, Prefixes(batch.packing, batch.items, torch.tensor([4, 5]))).backward()
    assert model.table.grad.any(1).nonzero()[:, 0].tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("preference", ["batch", "row"])
def test_preferdiff_s_loss(preference, float64):
    model = build("preferdiff", positive_weight=0.3, preference=preference)
    batch = whole_batch(model)
    targets = model.table[batch.targets]
    others = torch.stack([torch.cat([targets[:row], targets[row + 1 :]]).mean(0) for row in range(len(targets))])

    def errors():
        denoised = model.batch_denoiser(batch)
        return [(1 - (F.normalize(denoised(one)) * F.normalize(one)).sum(1)) ** 2 for one in (targets, others)]

    positive, negative = seeded(errors)
    gaps = positive.mean() - negative.mean() if preference == "batch" else positive - negative
    torch.testing.assert_close(seeded(model.loss, batch), 0.3 * positive.mean() - 0.7 * F.logsigmoid(-5 * gaps).mean())


def test_adrec_s_stored_keys_give_what_the_whole_denoiser_gives_at_every_step(float64):
    model = build("adrec", layers=3, mixing=0.5, steps=4)
    for history in HISTORIES:
        batch, noise = packed([history]), model.query_noise.for_queries(queries([history]))
        encoded = model.encoder(model.entry(model.table[history]), batch.packing)

        def estimate(noisy, timesteps, history=history, batch=batch, encoded=encoded):
            steps = model.step_embedding(F.pad(timesteps, (len(history) - 1, 0)))
            tokens = encoded + 0.5 * (torch.cat([model.table[history[1:]], noisy]) + steps)
            return model.denoiser(tokens, batch.packing)[-1:]

        state = sample(estimate, noise(torch.empty(1, 8)), model.config.reverse_steps(), noise)
        torch.testing.assert_close(scored(model, [history]), state @ model.table[:-1].T)


def test_without_mixing_adrec_s_scores_depend_on_neither_noise_nor_steps():
    model = build("adrec", mixing=0)
    before = scored(model, SEEN)
    model.query_noise.key.add_(1)
    model.config = model.config.model_copy(update={"inference_steps": 1})
    torch.testing.assert_close(scored(model, SEEN), before)


def test_adrec_takes_over_the_pre_trained_vectors_and_leaves_them_alone_while_they_are_frozen():
    training, kept = start("adrec", epochs=4, frozen_epochs=2, l2=0.1), []
    for _ in range(7):
        if training.advance().final_stage:
            kept.append(torch.equal(training.model.table, training.model.pretrainer.table))
    assert kept == [True, True, False]


def test_adrec_s_rate_falls_by_a_cosine_over_its_epochs():
    (objective,) = build("adrec", batch_size=2, decay_epochs=4).stages()[-1].epoch[1].objectives  # 3 batches an epoch
    factors = [objective.lr_factor(updates) for updates in (0, 2, 3, 6, 12, 99)]
    assert factors == pytest.approx([1, 1, (1 + math.sqrt(0.5)) / 2, 0.5, 0, 0])
