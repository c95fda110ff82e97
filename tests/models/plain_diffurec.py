"""DiffuRec written out on left-padded batches, every position of every block, with the weights of a given model."""

import math

import numpy as np
import torch
import torch.nn.functional as F


def padded(lists, length):
    """The latest items, and where they are real."""
    rows = [[-1] * (length - len(items[-length:])) + items[-length:] for items in lists]
    items = torch.tensor(rows)
    return items.clamp(min=0), items >= 0


def unpacked(tokens, real):
    return torch.zeros(*real.shape, tokens.shape[1]).masked_scatter(real[:, :, None], tokens)


def normalised(values, layer):
    centred = values - values.mean(-1, keepdim=True)
    return layer.weight * centred / (centred.square().mean(-1, keepdim=True) + 1e-12).sqrt() + layer.bias


def betas(steps):
    last = 20 / steps + 0.01
    return np.linspace(0.1 / steps + 0.01, 1 / steps + 0.01 if last > 1 else last, steps)


def block_output(block, states, real, heads):
    batch, length, width = states.shape
    projected = block.attention.project(normalised(states, block.attention_norm))
    query, key, value = (part.view(batch, length, heads, -1).transpose(1, 2) for part in projected.chunk(3, -1))
    logits = (query @ key.mT / math.sqrt(width // heads)).masked_fill(~real[:, None, None], -1e9)
    states = states + block.attention.output((logits.softmax(-1) @ value).transpose(1, 2).flatten(2))
    inner = block.feed_forward[0](normalised(states, block.feed_forward_norm))
    inner = 0.5 * inner * (1 + torch.tanh(math.sqrt(2 / math.pi) * (inner + 0.044715 * inner**3)))
    return states + block.feed_forward[-1](inner)


def denoise(model, items, real, noisy, timesteps, draws):
    config, half = model.config, model.config.hidden // 2
    angles = (timesteps * 1000 / config.steps)[:, None] * torch.exp(-math.log(10_000) * torch.arange(half) / half)
    first, _, second = model.step_embedding.layers
    step = second(F.silu(first(torch.cat([angles.cos(), angles.sin()], 1))))
    shares = config.mixing + config.mixing * unpacked(draws, real)
    states = normalised(model.table[items], model.entry[1]) + shares * (noisy + step)[:, None]
    for block in model.transformer.blocks:
        states = block_output(block, states, real, config.heads)
    return normalised(states, model.exit[1])[:, -1]


def loss(model, lists, targets):
    """Draws the timesteps, the noise and the mixing, in that order."""
    items, real = padded(lists, model.config.history)
    timesteps = torch.randint(model.config.steps, (len(lists),))
    signal = torch.tensor(np.cumprod(1 - betas(model.config.steps)))[timesteps, None]
    noisy = signal.sqrt() * model.table[targets] + (1 - signal).sqrt() * torch.randn(len(lists), model.config.hidden)
    estimate = denoise(model, items, real, noisy, timesteps, torch.randn(int(real.sum()), model.config.hidden))
    return F.cross_entropy(estimate @ model.table[:-1].T, targets)


def scores(model, lists, noise, mixing_noise):
    items, real = padded(lists, model.config.history)
    beta = betas(model.config.steps)
    signal = np.cumprod(1 - beta)
    before = np.append(1, signal[:-1])
    state = noise(torch.empty(len(lists), model.config.hidden))
    for t in reversed(range(len(beta))):
        draws = mixing_noise(torch.empty(int(real.sum()), model.config.hidden))
        estimate = denoise(model, items, real, state, torch.full((len(lists),), t), draws)
        state = (beta[t] * before[t] ** 0.5 * estimate + (1 - before[t]) * (1 - beta[t]) ** 0.5 * state) / (
            1 - signal[t]
        )
        if t:
            state = state + beta[t] ** 0.5 * noise(state)
    return state @ model.table[:-1].T
