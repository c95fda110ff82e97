"""DiffMM exactly as its equations read: dense matrices, and no shortcut. It shares only weights with the fast form."""

from itertools import combinations

import torch
import torch.nn.functional as F

from recommenders.layers.dropout import drop


def norm(interactions):
    users, items = interactions.shape
    adjacency = torch.eye(users + items)
    adjacency[:users, users:] = interactions
    adjacency[users:, :users] = interactions.T
    scale = torch.diag(adjacency.sum(1) ** -0.5)
    return scale @ adjacency @ scale


def denoise(network, noisy, timesteps):
    angles = timesteps[:, None] * 10_000 ** (-torch.arange(5.0) / 5)
    time = torch.cat([angles.cos(), angles.sin()], 1) @ network.time.weight + network.time.bias
    first = torch.cat([network.encode, network.encode_time.weight])
    hidden = torch.tanh(torch.cat([noisy, time], 1) @ first + network.encode_time.bias)
    return hidden @ network.decode.weight + network.decode.bias


def features(model, modality):
    raw = list(model.data.features.values())[modality]
    weights = list(model.recommender.projections[modality].parameters())
    if model.config.projection == "affine":
        return raw @ weights[0].T + weights[1]
    return F.leaky_relu(raw @ weights[0].T, 0.2)


def denoising_loss(model, modality, rows):
    """Draws timesteps, noise and the dropout mask in the same order as the model."""
    alpha_bar = torch.tensor(model.config.alpha_bars())
    timesteps = torch.randint(len(alpha_bar), (len(rows),))
    noisy = alpha_bar[timesteps, None].sqrt() * rows + (1 - alpha_bar[timesteps, None]).sqrt() * torch.randn_like(rows)
    estimate = denoise(model.denoisers[modality], drop(noisy, 0.5, True), timesteps)
    snr = alpha_bar / (1 - alpha_bar)
    weight = torch.where(timesteps == 0, 1.0, snr[timesteps - 1] - snr[timesteps])
    injection = (estimate @ features(model, modality).detach() - rows @ model.recommender.items.detach()) ** 2
    return (weight * ((estimate - rows) ** 2).mean(1) + model.config.injection_weight * injection.mean(1)).mean()


def reverse_chain(model, modality, rows):
    alpha_bar = torch.tensor([1.0, *model.config.alpha_bars()])
    state = rows
    for t in range(model.config.steps, 0, -1):
        beta = 1 - alpha_bar[t] / alpha_bar[t - 1]
        a = beta * alpha_bar[t - 1].sqrt() / (1 - alpha_bar[t])
        b = (1 - alpha_bar[t - 1]) * (1 - beta).sqrt() / (1 - alpha_bar[t])
        state = a * denoise(model.denoisers[modality], state, torch.full((len(rows),), t - 1)) + b * state
    return state


def modality_graph(model, modality, rows):
    picks = reverse_chain(model, modality, rows).topk(model.config.picks).indices
    graph = norm(torch.zeros_like(rows).scatter(1, picks, 1))
    graph[graph != 0] *= model.kept[modality] / model.config.keep_rate
    return graph.detach()


def views(model, rows):
    config, net, users = model.config, model.recommender, len(rows)
    graph = norm(rows)
    powers = sum(torch.linalg.matrix_power(graph, layer) for layer in range(config.layers + 1))
    mixed, modality_views = 0, []
    for modality, share in enumerate(net.modality_logits.softmax(0)):
        generated = modality_graph(model, modality, rows)
        nodes = torch.cat([net.users, F.normalize(features(model, modality))])
        first = graph @ nodes
        second = graph @ torch.cat([first[:users], net.items])
        mixed = mixed + share * (first + second + config.graph_weight * generated @ torch.cat([net.users, net.items]))
        modality_views.append(powers @ generated @ nodes)
    return powers @ mixed + config.residual_weight * F.normalize(mixed), modality_views


def nce(first, second, batch_rows, temperature):
    odds = torch.exp(F.normalize(first)[batch_rows] @ F.normalize(second).T / temperature)
    return -torch.log(odds[torch.arange(len(batch_rows)), batch_rows] / odds.sum(1)).mean()


def recommender_loss(model, rows, batch):
    config, net, users = model.config, model.recommender, len(rows)
    main, modality_views = views(model, rows)
    margin = (main[batch.users] * (main[users + batch.positives] - main[users + batch.negatives])).sum(1)
    pairs = combinations(modality_views, 2) if config.contrast == "pairs" else ((main, view) for view in modality_views)
    contrast = sum(
        nce(first[:users], second[:users], batch.users, config.temperature)
        + nce(first[users:], second[users:], batch.positives, config.temperature)
        for first, second in pairs
    )
    penalty = net.users.norm() ** 2 + net.items.norm() ** 2
    return -torch.sigmoid(margin).log().mean() + config.l2 * penalty + config.contrast_weight * contrast
