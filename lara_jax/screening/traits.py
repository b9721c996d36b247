"""What a sensor does in a block of frames: how it lies, how much it moves, and in what way."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from lara_jax.networks.inference import Sliceable
from lara_jax.spec import ModelSpec
from tfds_lara.channels import device_name, devices, find_triples

Blocks = Float[np.ndarray, "blocks frames channels"]
Traits = Float[np.ndarray, "blocks traits"]

_BLOCK_SECONDS, _LEAST_FRAMES, _FRAMES_WITHOUT_RATE = 2.0, 8, 64
_BLOCKS_AT_ONCE = 256
# As a share of a channel's scale: less movement than this is none.
_STILL = 2e-3
# White noise changes from frame to frame by 1.41 deviations.
_WHITE = 1.2


class Turns(NamedTuple):
    """In turn `t`, column `i` is column `sources[t, i]` times `signs[t, i]`."""

    sources: Int[np.ndarray, "turns columns"]
    signs: Float[np.ndarray, "turns columns"]


@dataclasses.dataclass(frozen=True, eq=False)
class Sensor:
    """Attributes:
    columns: its channels among the model's.
    vectors: among its own channels.
    still: for each of these, the deviation that counts as no movement.
    """

    name: str
    columns: Sequence[int]
    vectors: Int[np.ndarray, "vectors 3"]
    still: Float[np.ndarray, " own"]

    def is_like(self, other: Sensor) -> bool:
        """Whether the two could be worn in each other's place."""
        return len(self.columns) == len(other.columns) and (
            self.vectors.tolist() == other.vectors.tolist() != []
        )

    def traits(self, blocks: Blocks) -> Traits:
        """Each channel's mean, log deviation, log roughness and skew; the axes' correlations."""
        values = blocks.transpose(0, 2, 1)[:, self.columns] / self.still[:, None]
        means = values.mean(axis=2)
        values -= means[..., None]
        deviations = _size(values) + 1
        roughness = (_size(np.diff(values)) + 1) / deviations
        values /= deviations[..., None]
        skew = np.arcsinh(np.einsum("bcf,bcf->bc", values**2, values) / values.shape[2])
        paired = values[:, self._paired]
        correlations = paired @ paired.transpose(0, 2, 1) / values.shape[2]
        return np.hstack(
            [means, np.log(deviations), np.log(roughness), skew, correlations[:, *self._pairs]]
        )

    def sizes(self, traits: Traits) -> Traits:
        """What no turn changes: each vector's log length, deviation and roughness."""
        means, deviations, roughness = np.split(traits[:, : 3 * len(self.columns)], 3, axis=1)
        squares = np.exp(2 * deviations)
        length, spread, change = (
            np.log(own @ self._members) / 2
            for own in (means**2 + squares, squares, squares * np.exp(2 * roughness))
        )
        return np.hstack([length, spread, change - spread])

    def movement(self, traits: Traits) -> Float[np.ndarray, " blocks"]:
        """The mean log deviation, which is 0 where the values stand still."""
        return traits[:, len(self.columns) : 2 * len(self.columns)].mean(axis=1)

    def hiss(self, traits: Traits) -> Float[np.ndarray, " blocks"]:
        """The movement where it is as rough as white noise, and else 0."""
        roughness = traits[:, 2 * len(self.columns) : 3 * len(self.columns)].mean(axis=1)
        return self.movement(traits) * (roughness > np.log(_WHITE))

    @functools.cached_property
    def turns(self) -> Turns:
        """Of its channels: each other order and direction of the axes."""
        orders, directions = itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)
        ways = np.array(list(itertools.product(orders, directions)))[1:]
        sources = np.tile(np.arange(len(self.columns)), (len(ways), 1))
        signs = np.ones(sources.shape, np.float32)
        for vector in self.vectors:
            sources[:, vector], signs[:, vector] = vector[ways[:, 0]], ways[:, 1]
        return Turns(sources, signs)

    @functools.cached_property
    def turned_traits(self) -> Turns:
        """What `turns` do to the traits."""
        count, (sources, signs) = len(self.columns), self.turns
        firsts, seconds = (self._paired[side] for side in self._pairs)
        places = np.zeros((count, count), int)
        places[firsts, seconds] = places[seconds, firsts] = 4 * count + np.arange(len(firsts))
        pairs = places[sources[:, firsts], sources[:, seconds]]
        return Turns(
            np.hstack([*(sources + part * count for part in range(4)), pairs]),
            np.hstack([signs, abs(signs), abs(signs), signs, signs[:, firsts] * signs[:, seconds]]),
        )

    @functools.cached_property
    def _paired(self) -> Int[np.ndarray, " channels"]:
        return self.vectors[:2].ravel()

    @functools.cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return np.triu_indices(len(self._paired), 1)

    @functools.cached_property
    def _members(self) -> Float[np.ndarray, "own groups"]:
        """Averages over each vector. Another channel is a group of its own."""
        groups = np.arange(len(self.columns))
        groups[self.vectors] = self.vectors[:, :1]
        members = (groups[:, None] == np.unique(groups)).astype(np.float32)
        return members / members.sum(axis=0)


def find_sensors(spec: ModelSpec) -> list[Sensor]:
    """The devices that the channels' names show, then one for the channels that are left."""
    groups = devices(spec.channels)
    rest = sorted(set(range(len(spec.channels))).difference(*groups))
    sensors = []
    for columns in groups + [rest] * bool(rest):
        names, scales = [spec.channels[c] for c in columns], np.array(spec.scale)[columns]
        vectors = find_triples(names)
        scales[vectors] = np.median(scales[vectors], axis=1, keepdims=True)
        sensors.append(Sensor(device_name(names), columns, vectors, _STILL * scales))
    # Sensors that are alike share their units, so that their traits can be exchanged.
    alike = (
        [other.still for other in sensors if other is one or one.is_like(other)] for one in sensors
    )
    return [
        dataclasses.replace(one, still=np.median(stills, axis=0).astype(np.float32))
        for one, stills in zip(sensors, alike, strict=True)
    ]


def block_length(spec: ModelSpec) -> int:
    if not spec.rate_hz:
        return _FRAMES_WITHOUT_RATE
    return max(round(_BLOCK_SECONDS * spec.rate_hz), _LEAST_FRAMES)


def in_blocks(frames: Sliceable, length: int) -> Iterator[Blocks]:
    """The whole blocks, a few at a time."""
    end, lot = len(frames) // length * length, _BLOCKS_AT_ONCE * length
    for start in range(0, end, lot):
        values = frames[start : min(start + lot, end)]
        yield values.reshape(-1, length, values.shape[1])


def _size(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("bcf,bcf->bc", values, values) / values.shape[2])
