"""Tell whether two pieces of tissue are sections of one core.

Levels some tens of microns apart share no cell, and they bend differently on the water bath. They
do share vessels, rays, scars and the course of the edge. So spots along the smaller piece are each
sought in the larger, at any turn and flip, and must be found in the same order and spacing.
"""

import functools
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from renal_assets.imaging.readers import Pixels

LOOK_MPP = 16.0
SERIAL, DOUBTFUL = 1.5, (1.25, 2.25)
"""The least evidence of one core, and the range where true and false matches have been seen."""
_FINEST_MPP, _MAX_PLACES = 36.0, 5000
_RADIUS, _PITCH, _TURNS, _SPOTS = 13, 1.5, 36, 14
_EDGE_WEIGHT = 2.0
_SLACK, _STRETCH, _BEND = 4, 0.15, 0.006
_STEPS = np.arange(-_RADIUS, _RADIUS + 0.1, _PITCH)
_DISC = np.array([(x, y) for y in _STEPS for x in _STEPS if np.hypot(x, y) <= _RADIUS])
Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Look:
    """One piece at `LOOK_MPP`: its RGB `picture`, and which pixels are `inside` it."""

    picture: Pixels
    inside: NDArray[np.bool_]

    @functools.cached_property
    def area(self) -> float:
        """In µm²."""
        return float(self.inside.sum() * LOOK_MPP**2)


def evidence(first: Look, second: Look) -> float:
    """How well the spots that agree match, summed over those that do not overlap."""
    small, large = sorted((first, second), key=lambda look: look.area)
    mpp = max(_FINEST_MPP, (large.area / _MAX_PLACES) ** 0.5)
    spots, sought = _spots(small, mpp)
    places, offered = _places(large, mpp)
    if not len(spots) or not len(places):
        return 0.0
    likeness = (sought.reshape(-1, sought.shape[-1]) @ offered.T).reshape(len(spots), -1)
    best = likeness.argmax(axis=1)
    flips, turns, found = np.unravel_index(best, (2, _TURNS, len(places)))
    angles = turns * 2 * np.pi / _TURNS
    here, there = (own[:, 0] + 1j * own[:, 1] for own in (spots, places[found]))
    apart = here[None] - here[:, None]
    twist = np.angle(np.exp(1j * (angles[None] - angles[:, None])))
    unturned = apart * np.exp(-1j * (angles[:, None] + twist / 2))
    expected = np.where(flips[:, None], unturned.conj(), unturned)
    agree = np.abs(there[None] - there[:, None] - expected) <= _SLACK + _STRETCH * np.abs(apart)
    agree &= (flips[None] == flips[:, None]) & (np.abs(twist) <= 0.36 + _BEND * np.abs(apart))
    shared = np.exp(-((np.abs(apart) / _RADIUS) ** 2))
    # The edge helps to find a spot but is no evidence, since any two needle cores have the same.
    pairs = np.array([sought[np.arange(len(spots)), flips, turns], offered[found]])
    textures = _unit(pairs.reshape(2, len(spots), -1, 3)[..., :2].reshape(2, len(spots), -1))
    worth = np.arctanh((textures[0] * textures[1]).sum(axis=1).clip(0, 0.99))
    return max(float((worth[own] / shared[np.ix_(own, own)].sum(axis=1)).sum()) for own in agree)


@functools.lru_cache(maxsize=4)
def _places(look: Look, mpp: float) -> tuple[NDArray[Any], Floats]:
    """(n, 2) places on the piece, and the (n, features) surroundings of each."""
    layers, inside = _layers(look, mpp)
    places = np.argwhere(inside)[:, ::-1]
    places = places[places.sum(axis=1) % 2 == 0]
    return places, _sampled(layers, places[:, None] + _DISC)


@functools.lru_cache(maxsize=32)
def _spots(look: Look, mpp: float) -> tuple[NDArray[Any], Floats]:
    """(n, 2) places spread over the piece, and their (n, flips, turns, features) surroundings."""
    layers, inside = _layers(look, mpp)
    depth = cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_L2, 3)
    places = np.argwhere(inside & (depth >= min(_RADIUS, depth.max()) / 2))[:, ::-1]
    chosen, away = list[int](), np.full(len(places), np.inf)
    while len(places) and len(chosen) < _SPOTS and away.max() > _RADIUS / 2:
        chosen.append(int(away.argmax()))
        away = np.minimum(away, np.linalg.norm(places - places[chosen[-1]], axis=1))
    disc = _DISC[:, 0] + 1j * _DISC[:, 1]
    turns = np.exp(2j * np.pi * np.arange(_TURNS) / _TURNS)[:, None]
    turned = np.array([disc * turns, disc.conj() * turns])
    points = places[chosen, None, None, None] + np.stack([turned.real, turned.imag], axis=-1)
    return places[chosen], _sampled(layers, points) if chosen else np.empty(0, np.float32)


def _layers(look: Look, mpp: float) -> tuple[Floats, NDArray[np.bool_]]:
    """The changes in density and hue from place to place, and the edge."""

    def resized(image: NDArray[Any]) -> Floats:
        size = np.ceil(np.array(image.shape[1::-1]) * LOOK_MPP / mpp).astype(int).tolist()
        return np.asarray(cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA))

    def blurred(image: Floats, sigma: float) -> Floats:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT))

    share = np.pad(resized(look.inside), _RADIUS)
    weight = (share > 0.9).astype(np.float32)
    red, green, blue = np.moveaxis(-np.log((resized(look.picture) + 1) / 256), 2, 0)
    layers = []
    for layer in (red + green + blue, (red - blue) / (red + green + blue + 0.1)):
        padded = np.pad(layer, _RADIUS) * weight
        fine, coarse = (blurred(padded, s) / blurred(weight, s).clip(1e-3) for s in (0.8, 6))
        change = (fine - coarse) * weight
        spread = np.sqrt((change**2).sum() / max(weight.sum(), 1))
        layers.append((change / max(spread, 1e-6)).clip(-2.5, 2.5))
    edge = _EDGE_WEIGHT * (blurred(share, 0.7) - blurred(share, 2))
    return np.dstack([*layers, edge]).astype(np.float32), share > 0.5


def _sampled(layers: Floats, points: NDArray[Any]) -> Floats:
    """From (..., samples, 2) points, (..., features) of unit length."""
    flat = points.reshape(-1, *points.shape[-2:]).astype(np.float32)
    values = cv2.remap(layers, flat[..., 0], flat[..., 1], cv2.INTER_LINEAR).reshape(len(flat), -1)
    return _unit(values).reshape(*points.shape[:-2], -1)


def _unit(vectors: NDArray[Any]) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6))
