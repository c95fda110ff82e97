"""Distances on the globe. A place is a unit vector, so a k-d tree finds neighbours, across poles and date line too."""

import math

import torch
from scipy.spatial import KDTree
from torch import Tensor

from recommenders.layers.sparse import SparseMatrix

EARTH_RADIUS = 6371.0  # kilometres


def unit_vectors(coordinates: Tensor) -> Tensor:
    """(places, 2) latitudes and longitudes in degrees -> (places, 3), in float64."""
    latitude, longitude = coordinates.double().deg2rad().unbind(1)
    return torch.stack([latitude.cos() * longitude.cos(), latitude.cos() * longitude.sin(), latitude.sin()], dim=1)


def kilometres(first: Tensor, second: Tensor) -> Tensor:
    """The haversine distance between places, (..., 3), which broadcast. In float32 it is good to about a metre."""
    x, y, z = (first[..., axis].contiguous() - second[..., axis].contiguous() for axis in range(3))
    chords = x.mul_(x).add_(y.mul_(y)).add_(z.mul_(z)).sqrt_()
    return chords.mul_(0.5).clamp_(max=1).asin_().mul_(2 * EARTH_RADIUS)


def diameter(places: Tensor) -> float:
    """The largest distance between two places. The farthest from each is the nearest to its antipode."""
    places = places.cpu()
    farthest = _index(places).query(-places.numpy())[1]
    return float(kilometres(places, places[torch.as_tensor(farthest, device="cpu")]).max())


def link_count(places: Tensor, radius: float) -> int:
    """The entries that ``nearby_graph`` would have."""
    index = _index(places)
    return int(index.count_neighbors(index, _chord(radius)))


def nearby_graph(places: Tensor, radius: float) -> SparseMatrix:
    """Links each place to itself and to those within ``radius`` kilometres.

    A link weighs exp(-(distance / longest link)^2) / sqrt(degree * degree), where a degree counts links.
    """
    pairs = _index(places).query_pairs(_chord(radius), output_type="ndarray")
    first, second = torch.as_tensor(pairs, device=places.device).unbind(1)
    loops = torch.arange(len(places), device=places.device)
    rows, columns = torch.cat([first, second, loops]), torch.cat([second, first, loops])
    distances, scale = kilometres(places[rows], places[columns]), torch.bincount(rows).double().rsqrt()
    weights = (distances / (float(distances.max()) or 1)).square().neg().exp() * scale[rows] * scale[columns]
    return SparseMatrix(rows, columns, weights.to(torch.get_default_dtype()), (len(places), len(places)))


def _index(places: Tensor) -> KDTree:
    return KDTree(places.cpu().numpy())


def _chord(distance: float) -> float:
    return 2 * math.sin(min(distance / EARTH_RADIUS, math.pi) / 2)
