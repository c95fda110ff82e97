"""Diff-POI and STAN for one history at a time, with loops and dense matrices. They read a model's weights."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F


def haversine(coordinates):
    latitude, longitude = coordinates.deg2rad().T
    north, east = ((angle[:, None] - angle).div(2).sin().square() for angle in (latitude, longitude))
    return 2 * 6371 * (north + latitude.cos()[:, None] * latitude.cos() * east).sqrt().asin()


def nearby(coordinates, radius):
    distances = haversine(coordinates)
    links = distances <= radius
    degrees = links.sum(1).double()
    return links * torch.exp(-((distances / distances[links].max()) ** 2)) / (degrees[:, None] * degrees).sqrt()


def geographic(model):
    matrix, layers = nearby(model.data.coordinates, model.config.radius), [model.table]
    for convolution in model.convolutions:
        layers.append(F.leaky_relu(matrix @ convolution(layers[-1])))
    return torch.stack(layers).mean(0)


def buckets(gaps, least):
    unit = max(min((gap for gap in gaps if gap > 0), default=1), least)
    return [min(int(gap / unit), 255) for gap in gaps]


def venue_states(model, items, times):
    table, graph, distances = model.table, model.hops, haversine(model.data.coordinates)
    if len(items) == 1:
        return table[items]
    waits = buckets([later // 60 - earlier // 60 for earlier, later in pairwise(times)], 0)
    lengths = buckets([float(distances[hop]) for hop in pairwise(items)], 0.1)
    received = {item: [] for item in items}
    for (left, reached), wait, length in zip(pairwise(items), waits, lengths, strict=True):
        inward, outward = (
            table[left] * table[reached] + graph.by_time[wait] + graph.by_distance[length]
        ) @ graph.directions
        received[reached].append((inward, table[left]))
        received[left].append((outward, table[reached]))
    columns = [map(torch.stack, zip(*messages, strict=True)) for messages in received.values()]
    return torch.stack([logits.softmax(0) @ vectors for logits, vectors in columns])


def attention(block, queries, memory):
    parts = (part.chunk(block.heads, 1) for part in (block.query(queries), block.key(memory), block.value(memory)))
    heads = [
        block.drop((query @ key.T / math.sqrt(key.shape[1])).softmax(1)) @ value
        for query, key, value in zip(*parts, strict=True)
    ]
    return block.output(torch.cat(heads, 1))


def feed_forward(block, attended):
    return block.norm(attended) + block.feed_forward(block.norm(attended))


def diff_poi_scores(model, items, times):
    """The released sampler's mean."""
    first, second, places = model.user_encoder, model.prototype_encoder, geographic(model)
    states = venue_states(model, items, times)
    user = feed_forward(first, first.query_norm(states) + attention(first, first.query_norm(states), states)).mean(0)
    prototype = feed_forward(second, attention(second, second.query_norm(user.detach()[None]), places[items]))[0]
    drift = model.score_network.second(model.score_network.first(torch.cat([prototype, user.detach()])).relu())
    signal = math.exp(-5.025)
    return model.table @ user + places @ (signal * prototype - 2 * (1 - signal) * drift)


def stan_scores(model, user, items, times, now, farthest, longest):
    distances, hours = haversine(model.data.coordinates), (torch.tensor(times) // 3600).long()
    near, far, soon, late = model.bounds

    def interval(distance, gap):
        distance, gap = distance[..., None], gap[..., None]
        by_distance = (near * (farthest - distance) + far * distance) / farthest
        return (by_distance + (soon * (longest - gap) + late * gap) / longest).sum(-1)

    query, key, value = model.project(model.users[user] + model.venues[items] + model.hours[hours % 168]).chunk(3, 1)
    states = (query @ key.T + interval(distances[items][:, items], (hours[:, None] - hours).abs())).softmax(1) @ value
    matches = model.venues @ states.T * interval(distances[:, items], now // 3600 - hours)
    return matches @ model.by_age[: len(items)].flip(0)
