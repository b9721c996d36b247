"""Inference and a whole training step beside PyTorch. Needs only jax, flax, optax and torch."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import optax
import torch
from flax import nnx

from benchmarks import torch_peers
from benchmarks.exactness import any_cues
from benchmarks.timing import Row, peak_gib, product_rate, race, timed
from benchmarks.torch_peers import (
    CHANNELS_A_SENSOR,
    INPUT_DROPOUT,
    NEIGHBOURS,
    TCN_AUGMENTATION,
    TCN_SIZES,
)
from lara_jax.networks import ENCODERS, Network
from lara_jax.networks.inference import infer
from lara_jax.training.augment import Augmentation, Geometry
from lara_jax.training.objectives import with_neighbours
from lara_jax.training.optimizers import OPTIMIZERS
from lara_jax.training.step import (
    Pool,
    Recipe,
    Runs,
    TrainState,
    make_step,
    on_each_device,
    replicate,
)

ON_CPU = jax.default_backend() == "cpu"
DEVICE = "cpu" if ON_CPU else "cuda"
# A training loop does not wait for an accelerator after each step.
_STEPS_A_CALL = 1 if ON_CPU else 10


@dataclasses.dataclass(frozen=True)
class Shape:
    network: str
    channels: int
    window: int
    stride: int
    windows: int
    batch: int = 400
    run_length: int = 16

    def __str__(self) -> str:
        return f"{self.network} {self.window} x {self.channels} at {self.stride}"

    def build(self, training: bool) -> Network:
        sizes: dict[str, Any] = {
            "channels": self.channels,
            "window": self.window,
            "stride": self.stride,
        }
        if self.network == "tcn":
            sizes |= TCN_SIZES | {"cues": any_cues(self.channels), "input_dropout": INPUT_DROPOUT}
        encoder = ENCODERS[self.network](**sizes, rngs=nnx.Rngs(0))
        heads = {"attributes": 19}
        if self.network == "tcn":
            heads |= {"classes": 7} | ({"neighbours": 8 * len(NEIGHBOURS)} if training else {})
        return Network(encoder, heads, nnx.Rngs(1))

    def frames(self, windows: int, rows: int = 1) -> np.ndarray:
        length = (windows - 1) * self.stride + self.window
        return np.random.default_rng(0).random((rows, length, self.channels), np.float32)

    def flop(self) -> float:
        """A window's FLOP, multiplied out plainly."""
        if self.network == "tcn":
            return 2 * 64 * ((self.window + 3) * self.channels + (7 + 6 / 8) * 4 * 64 + 19)
        return 2 * 64 * self.channels * (self.stride * (5 + 3 * 5 * 64) + (self.window - 16) * 128)


SHAPES = {
    "lara": Shape("tcnn", 126, 200, 25, windows=953),
    "imu": Shape("tcnn", 30, 100, 12, windows=992),
    "uneven": Shape("tcnn", 6, 128, 20, windows=150),
    "tcn_lara": Shape("tcn", 126, 20, 20, windows=12_000, batch=2048, run_length=512),
    "tcn_small": Shape("tcn", 6, 5, 5, windows=1200, batch=2048, run_length=512),
}

Contender = tuple[Callable[[], Any], int]
"""Something to call, and the number of windows that a call does."""


def run(name: str, training: bool) -> list[Row]:
    return prepare(name, training)()


def prepare(name: str, training: bool) -> Callable[[], list[Row]]:
    """Compiles all contenders, and returns what times them."""
    shape = SHAPES[name]
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    ours = _our_step(shape) if training else _our_inference(shape)
    first_call, peak = timed(ours[0]), peak_gib()
    peers = _peers(shape, training)

    def measure() -> list[Row]:
        ceiling = product_rate("bfloat16" if training and not ON_CPU else "float32")
        rounds = 5 if not ON_CPU else 20 if shape.network == "tcn" else 2 if name == "lara" else 5
        call, windows = peers[label := _fastest(peers)]
        times = race({"ours": ours[0], "theirs": call}, rounds)
        rate, theirs = ours[1] / times["ours"].best, windows / times["theirs"].best
        task = f"{'training step' if training else 'inference'}, {shape}"
        costs = (max(first_call - times["ours"].best, 0), peak)
        share = rate * shape.flop() * (3 if training else 1) / ceiling
        return [Row(task, "windows/s", rate, f"PyTorch, {label}", theirs, *costs, share)]

    return measure


def _our_inference(shape: Shape) -> Contender:
    return functools.partial(
        infer, shape.build(False), [shape.frames(shape.windows)[0]]
    ), shape.windows


def _our_step(shape: Shape) -> Contender:
    run_length = shape.run_length
    network, dtype = shape.build(True), "float32" if ON_CPU else "bfloat16"
    if shape.network == "tcn":
        vectors = np.arange(shape.channels).reshape(-1, 3)
        sensors = vectors.reshape(-1, CHANNELS_A_SENSOR).tolist() if len(vectors) > 2 else []
        offset, scale = np.ones((2, shape.channels), np.float32)
        recipe = Recipe(
            OPTIMIZERS["muon"](optax.constant_schedule(1e-5), 0.1),
            run_length,
            with_neighbours(NEIGHBOURS),
            augmentation=TCN_AUGMENTATION,
            geometry=Geometry(vectors, offset, scale, sensors),
            dtype=dtype,
        )
    else:
        optimizer = OPTIMIZERS["rmsprop"](optax.constant_schedule(1e-5), 0.0)
        recipe = Recipe(optimizer, run_length, augmentation=Augmentation(noise=0.01), dtype=dtype)
    frames, devices = shape.frames(2000)[0], jax.local_device_count()
    zeros = np.zeros(len(frames), np.int32)
    pool = on_each_device(
        [
            Pool(
                frames,
                zeros,
                zeros,
                np.zeros((len(frames), 19), np.uint8),
                np.array(len(frames), np.int32),
            )
        ]
        * devices
    )
    starts = np.random.default_rng(0).integers(
        len(frames) // 2, size=(devices, shape.batch // run_length), dtype=np.int32
    )
    runs, step = (
        Runs(starts, np.full_like(starts, run_length)),
        make_step(nnx.graphdef(network), recipe),
    )
    state = replicate(recipe.initial_state(network))

    def call() -> TrainState:
        nonlocal state
        for _ in range(_STEPS_A_CALL):
            state, _ = step(state, pool, runs)
        return state

    return call, _STEPS_A_CALL * shape.batch * devices


def _peers(shape: Shape, training: bool) -> dict[str, Contender]:
    """For each precision, PyTorch at its best batch size: as it is, and compiled."""
    kind = torch_peers.TCN if shape.network == "tcn" else torch_peers.TCNN
    model = kind(shape.channels, shape.window, shape.stride).to(DEVICE).train(training)
    peer = functools.partial(_peer, shape, torch_peers.optimizers(model))
    compiled = torch.compile(model, dynamic=False)
    if shape.network == "tcn" or not ON_CPU:
        sizes = [shape.batch] if training else [shape.windows]
    else:
        sizes = [80, 400] if training else [32, 128]
    # Without the instructions for it, bfloat16 on a CPU is emulated and slower.
    native = not ON_CPU or torch.cpu._is_avx512_bf16_supported()
    peers = dict[str, Contender]()
    for dtype in ["float32"] * (ON_CPU or not training) + ["bfloat16"] * native:
        plain = {size: peer(model, size, dtype) for size in sizes}
        size = _fastest(plain)
        peers |= {dtype: plain[size], f"{dtype}, compiled": peer(compiled, size, dtype)}
    return peers


def _fastest(contenders: Mapping[Any, Contender]) -> Any:
    times = race({key: call for key, (call, _) in contenders.items()}, 2)
    return max(times, key=lambda key: contenders[key][1] / times[key].best)


def _peer(
    shape: Shape,
    optimizers: list[torch.optim.Optimizer],
    model: Any,
    size: int,
    dtype: str,
) -> Contender:
    """Inference on `size` windows, or a step that accumulates its batch in parts of that size."""
    precision = torch.autocast(DEVICE, torch.bfloat16, dtype == "bfloat16", cache_enabled=ON_CPU)
    on_host = torch.from_numpy(shape.frames(2000 if model.training else size))
    pool, run_length = on_host.to(DEVICE), shape.run_length
    offsets = torch.arange((run_length - 1) * shape.stride + shape.window, device=DEVICE)
    parts = shape.batch // size
    step_loss = torch_peers.tcn_loss if shape.network == "tcn" else torch_peers.tcnn_loss

    def inference() -> torch.Tensor:
        with precision, torch.no_grad():
            return model(pool)

    def step() -> None:
        for _ in range(parts):
            starts = torch.randint(pool.shape[1] // 2, (size // run_length, 1), device=DEVICE)
            with precision:
                loss = step_loss(model, pool[0], starts, offsets)
            loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    work, windows = (step, _STEPS_A_CALL * parts * size) if model.training else (inference, size)
    if ON_CPU:
        return work, windows
    replay = torch_peers.replayed(work)

    def on_gpu() -> None:
        """Inference goes from the host's memory and back to it, as ours does."""
        if model.training:
            for _ in range(_STEPS_A_CALL):
                replay()
            torch.cuda.synchronize()
        else:
            pool.copy_(on_host)
            replay().cpu()

    return on_gpu, windows
