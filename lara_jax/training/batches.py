"""The batch of each step, from the seed and its number alone, so that resuming is exact."""

import concurrent.futures
import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence

import jax
import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict

from lara_jax.labels import align, target_windows
from lara_jax.padding import aligned_zeros
from lara_jax.spec import ModelSpec
from lara_jax.training.guesses import Classes, with_guesses
from lara_jax.training.plan import run_length, taught
from lara_jax.training.step import Pool, Runs, on_each_device
from tfds_lara.dataset import Dataset
from tfds_lara.errors import InputError
from tfds_lara.grid import regrid
from tfds_lara.summary import Summary


@dataclasses.dataclass(frozen=True)
class _Loaded:
    """A pool, and the starts of the runs in it that hold a labelled window."""

    pool: Pool
    starts: Int[np.ndarray, " starts"]


class Batches:
    """Draws runs of windows from the training recordings.

    The recordings are dealt into `config.shares` shares, and each device draws from one, so a host
    reads only its own. A share that is larger than `config.memory_gib` is visited in parts, dealt
    anew each epoch; the next part is read while the current one trains.

    Args:
      final: whether the validation recordings are among them.
      capacity: the least frames that a pool has room for. Pools of one size share a compilation.

    Attributes:
      summaries: of the recordings that batches are cut from.
      guesses: further labels by recording. Set them before the first batch.
    """

    def __init__(
        self,
        config: ConfigDict,
        spec: ModelSpec,
        dataset: Dataset,
        final: bool = False,
        capacity: int = 0,
    ) -> None:
        self._spec, self._dataset, self._seed = spec, dataset, config.seed
        self.guesses: Mapping[str, Classes] = {}
        self._attributes = spec.heads.get("attributes", 0)
        self._run_length = run_length(config, spec)
        devices, shares = jax.device_count(), config.shares or jax.process_count()
        training = [s for s in taught(dataset, final) if any(s.class_frames.values())]
        self.summaries = training
        if devices % shares or shares > len(training):
            raise InputError(
                f"{shares} shares do not fit {devices} devices and {len(training)} training "
                "recordings: set --config.shares=1"
            )
        self._shares = self._deal(sorted(training, key=self._room, reverse=True), shares)
        first = jax.process_index() * jax.local_device_count()
        self._devices = range(first, first + jax.local_device_count())
        self._device_shares = [device * shares // devices for device in self._devices]

        # Runs that count for nothing pad the batch to a multiple of the devices.
        runs = math.ceil(config.batch_size / self._run_length / devices) * devices
        left = config.batch_size - self._run_length * np.arange(runs, dtype=np.int32)
        self._counts = left.clip(0, self._run_length).reshape(devices, -1)

        frames = max(sum(map(self._room, share)) for share in self._shares)
        size = frames * (4 * len(spec.channels) + self._attributes + 12) / 2**30
        # Two parts are in memory at once.
        wanted = 1 if size <= config.memory_gib else math.ceil(2 * size / config.memory_gib)
        self._parts = min(wanted, *map(len, self._shares))
        longest = max(map(self._room, training))
        self.capacity = max(frames // self._parts + longest * (self._parts > 1), capacity)
        epoch = sum(map(self._room, training)) / spec.stride / config.batch_size
        self._updates_a_visit = math.ceil(epoch / self._parts)

        self._reader = concurrent.futures.ThreadPoolExecutor(1)
        self._ahead: dict[int, concurrent.futures.Future[list[_Loaded]]] = {}
        self._current: tuple[int, Pool, list[np.ndarray]] | None = None

    def __call__(self, update: int) -> tuple[Pool, Runs]:
        visit = update // self._updates_a_visit if self._parts > 1 else 0
        if self._current is None or self._current[0] != visit:
            self._current = None
            loaded = self._ahead.pop(visit).result() if visit in self._ahead else self._load(visit)
            pools = on_each_device([item.pool for item in loaded])
            self._current = visit, pools, [item.starts for item in loaded]
            if self._parts > 1:
                self._ahead = {visit + 1: self._reader.submit(self._load, visit + 1)}
        _, pools, candidates = self._current
        draws = np.random.default_rng([self._seed, 0, update]).random(self._counts.shape)
        starts = [
            options[(draws[device] * len(options)).astype(int)]
            for device, options in zip(self._devices, candidates, strict=True)
        ]
        return pools, Runs(np.stack(starts), self._counts[self._devices])

    def _room(self, summary: Summary) -> int:
        """At least the frames that a recording takes: rates that are close count as equal."""
        return math.ceil(1.02 * summary.frames_at(self._spec.rate_hz)) + 1

    def _deal(self, summaries: Sequence[Summary], count: int) -> list[list[Summary]]:
        """Groups of about equal length: each recording goes to the shortest so far."""
        groups: list[list[Summary]] = [[] for _ in range(count)]
        lengths = np.zeros(count, int)
        for summary in summaries:
            groups[lengths.argmin()].append(summary)
            lengths[lengths.argmin()] += self._room(summary)
        return groups

    def _load(self, visit: int) -> list[_Loaded]:
        epoch, part = divmod(visit, self._parts)
        loaded = {}
        for share in set(self._device_shares):
            members = self._shares[share]
            order = np.random.default_rng([self._seed, 1, epoch]).permutation(len(members))
            loaded[share] = self._fill(self._deal([members[i] for i in order], self._parts)[part])
        return [loaded[share] for share in self._device_shares]

    def _fill(self, summaries: Sequence[Summary]) -> _Loaded:
        spec = self._spec
        frames = aligned_zeros((self.capacity, len(spec.channels)))
        stretches, classes = np.full((2, self.capacity), -1, np.int32)
        attributes = np.zeros((self.capacity, self._attributes), np.uint8)
        repeats = np.ones(self.capacity, np.int32)
        end, numbers = 0, itertools.count()
        for summary in summaries:
            recording = align(spec, self._dataset.read(summary))
            if summary.name in self.guesses:
                recording = with_guesses(spec, recording, self.guesses[summary.name])
            for stretch in regrid(recording, spec.channels, spec.rate_hz).stretches:
                if len(stretch) >= spec.window:
                    start, end = end, end + len(stretch)
                    frames[start:end], stretches[start:end] = spec.scaled(stretch[:]), next(numbers)
                    repeats[start:end] = summary.rehearsals or 1
                    labels, flags = target_windows(spec, recording, stretch, stride=1)
                    classes[start : start + len(labels)] = labels
                    attributes[start : start + len(labels)] = flags[:, : self._attributes]

        # Every labelled window lies in equally many of these runs, so all are drawn equally often.
        labelled, useful = classes[:end] >= 0, np.zeros(end, bool)
        for position in range(self._run_length):
            useful |= np.roll(labelled, -position * spec.stride)
        starts = np.flatnonzero(useful).astype(np.int32).repeat(repeats[:end][useful])
        if not len(starts) and self._parts * len(self._shares) == 1:
            raise InputError(
                f"no labelled training window of {spec.window} frames: lower config.window"
            )
        pool = Pool(frames, stretches, classes, attributes, np.array(max(end, 1), np.int32))
        return _Loaded(pool, starts if len(starts) else np.zeros(1, np.int32))
