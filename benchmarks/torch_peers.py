"""The networks in PyTorch, written from the 2020 paper and from docs/training.md."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lara_jax.training.augment import Augmentation

# As in configs/tcn.py.
NEIGHBOURS = (-10, 10, -3, 3)
TCN_AUGMENTATION = Augmentation(
    gain=0.15, offset=0.15, sensor_dropout=0.25, rotation=0.12, speed=0.25
)
INPUT_DROPOUT, CHANNELS_A_SENSOR = 0.25, 6
# As it is for long activities.
TCN_SIZES = {"dilations": (1, 2, 4, 8), "slow": (1, 2, 4, 8, 16, 32), "late": (1, 2, 4), "pool": 8}


class TCNN(nn.Module):
    """Convolves each stretch once, and slides the dense layer as one product and a shifted sum."""

    def __init__(self, channels: int, window: int, stride: int) -> None:
        super().__init__()
        self.window, self.stride = window, stride
        layers = [
            (nn.Conv2d(depth, 64, (5, 1)), nn.ReLU(inplace=True)) for depth in (1, 64, 64, 64)
        ]
        self.convolutions = nn.Sequential(*(part for layer in layers for part in layer))
        self.convolutions.to(memory_format=torch.channels_last)
        self.dense = nn.Linear(self.rows() * channels * 64, 128)
        self.rest = nn.Sequential(
            nn.ReLU(),
            nn.Dropout(),
            nn.Linear(128, 128),
            nn.ReLU(),
            nn.Dropout(),
            nn.Linear(128, 19),
        )

    def rows(self) -> int:
        return -(-(self.window - 16) // self.stride) * self.stride

    def features(self, frames: Tensor) -> Tensor:
        images = frames[..., None].permute(0, 3, 1, 2)
        return self.convolutions(images).permute(0, 2, 3, 1)

    def forward(self, frames: Tensor) -> Tensor:
        count, taps = (frames.shape[1] - self.window) // self.stride + 1, self.rows() // self.stride
        padded = functional.pad(frames, (0, 0, 0, self.rows() + 16 - self.window))
        blocks = self.features(padded).reshape(len(frames), count + taps - 1, -1)
        products = functional.linear(blocks, self.dense.weight.view(128 * taps, -1)).unflatten(
            2, (128, taps)
        )
        sums = torch.stack([products[:, tap : tap + count, :, tap] for tap in range(taps)]).sum(0)
        return self.rest(sums + self.dense.bias)


class Blocks(nn.Module):
    """Keeps the features last, and convolves by multiplying shifted copies, as ours does."""

    def __init__(self, dilations: Any) -> None:
        super().__init__()
        self.dilations = dilations
        self.convolutions = nn.ModuleList(nn.Linear(3 * 64, 64) for _ in dilations)
        self.projections = nn.ModuleList(nn.Linear(64, 64) for _ in dilations)

    def forward(self, values: Tensor) -> Tensor:
        for gap, convolution, projection in zip(
            self.dilations, self.convolutions, self.projections, strict=True
        ):
            padded = functional.pad(_normalised(values), (0, 0, gap, gap))
            taps = [padded[:, tap * gap : tap * gap + values.shape[1]] for tap in range(3)]
            hidden = convolution(torch.cat(taps, dim=2)).relu()
            if self.training:
                hidden = hidden * (_kept(hidden, 64, 0.15) * _kept(hidden, 1, 0.15))
            values = values + projection(hidden)
        return values


class TCN(nn.Module):
    """Takes every three channels as a vector."""

    def __init__(self, channels: int, window: int, stride: int) -> None:
        super().__init__()
        self.stride, vectors = stride, channels // 3
        self.stem, self.changes = (nn.Linear(window * channels, 64) for _ in range(2))
        self.cued = nn.Linear(3 * vectors + 2 * channels, 64)
        self.early, self.slow, self.late = (
            Blocks(TCN_SIZES[name]) for name in ("dilations", "slow", "late")
        )
        self.head, self.neighbours = nn.Linear(64, 19 + 7), nn.Linear(64, 8 * len(NEIGHBOURS))

    def forward(self, frames: Tensor) -> Tensor:
        lengths = (frames.unflatten(2, (-1, 3)) * 1.1 + 0.1).norm(dim=3)
        changes, cues = frames.diff(dim=1, prepend=frames[:, :1]), self.cues(frames, lengths)
        if self.training:
            kept, own = (_kept(frames, x.shape[2], INPUT_DROPOUT) for x in (frames, lengths))
            frames, changes = frames * kept, changes * kept
            cues = cues * torch.cat([own, kept, own, kept, own], dim=2)
        shape = (len(frames), frames.shape[1] // self.stride, -1)
        values = self.stem(frames.reshape(shape)) + self.changes(3 * changes.reshape(shape))
        values = self.early(values + self.cued(cues)).unflatten(1, (-1, 8))
        pooled = _normalised(values).mean(2)
        added = self.slow(pooled) - pooled
        added = added * _kept(added, 1, 0.25) if self.training else added
        values = _normalised(self.late((values + added[:, :, None]).flatten(1, 2)))
        logits = self.head(values)
        return torch.cat([logits, self.neighbours(values)], dim=2) if self.training else logits

    def cues(self, frames: Tensor, lengths: Tensor) -> Tensor:
        signals = torch.cat([frames, lengths], dim=2)
        moves = signals.diff(dim=1, prepend=signals[:, :1]).abs()
        means, moves = (x.unflatten(1, (-1, self.stride)).mean(2) for x in (signals, moves))
        sums = functional.pad(means, (0, 0, 41, 40)).cumsum(1)
        drift = 10 * (means - (sums[:, 81:] - sums[:, :-81]) / 81)
        slow, fast = 0.5 * drift.sign() * drift.abs().log1p(), 0.7 * ((10 * moves).log1p() - 1)
        return torch.cat([means[..., frames.shape[2] :], slow, fast], dim=2)


def _normalised(values: Tensor) -> Tensor:
    return functional.rms_norm(values, (64,), eps=1e-5)


def _kept(like: Tensor, width: int, rate: float) -> Tensor:
    return functional.dropout(like.new_ones(len(like), 1, width), rate)


def optimizers(model: nn.Module) -> list[torch.optim.Optimizer]:
    on_gpu = next(model.parameters()).is_cuda
    if not isinstance(model, TCN):
        return [torch.optim.RMSprop(model.parameters(), 1e-5, alpha=0.9, capturable=on_gpu)]
    matrices, biases = ([p for p in model.parameters() if p.ndim == ndim] for ndim in (2, 1))
    adam = torch.optim.AdamW(biases, 1e-5, fused=True, capturable=on_gpu)
    return [torch.optim.Muon(matrices, 1e-5), adam]


def replayed(work: Callable[[], Any]) -> Callable[[], Any]:
    """The work as one CUDA graph, which spares PyTorch a launch for each operation."""
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        for _ in range(3):
            work()
    torch.cuda.empty_cache()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        result = work()

    def replay(keep_alive: Any = work) -> Any:
        graph.replay()
        return result

    return replay


def tcnn_loss(model: nn.Module, pool: Tensor, starts: Tensor, offsets: Tensor) -> Tensor:
    frames = _take(pool, starts + offsets)
    return _attribute_loss(model(frames + 0.01 * torch.randn_like(frames)))


def tcn_loss(model: nn.Module, pool: Tensor, starts: Tensor, offsets: Tensor) -> Tensor:
    strengths, runs, device = TCN_AUGMENTATION, len(starts), pool.device
    positions = offsets * torch.exp(strengths.speed * (2 * torch.rand(runs, 1, device=device) - 1))
    rows = starts + positions.long()
    frames = _take(pool, rows).lerp_(_take(pool, rows + 1), positions.frac()[..., None])
    angles = strengths.rotation * torch.randn(runs, 3, 3, device=device).triu(1)
    skew, size = angles - angles.mT, angles.norm(dim=(1, 2), keepdim=True)
    turns = size.sin() / size * skew + (1 - size.cos()) / size**2 * (skew @ skew)
    turns = turns + torch.eye(3, device=device)
    frames = (frames.view(runs, -1, 3) @ turns).view(frames.shape)
    gain, offset = torch.randn(2, runs, 1, pool.shape[1], device=device)
    frames = torch.addcmul(strengths.offset * offset, frames, 1 + strengths.gain * gain)
    if (sensors := pool.shape[1] // CHANNELS_A_SENSOR) > 1:
        lost = (torch.rand(runs, 1, 1, device=device) / strengths.sensor_dropout * sensors).long()
        frames = frames * (torch.arange(pool.shape[1], device=device) // CHANNELS_A_SENSOR != lost)
    attributes, classes, neighbours = model(frames).split([19, 7, 8 * len(NEIGHBOURS)], dim=2)
    guesses = (classes.reshape(-1, 7), neighbours.reshape(-1, 8))
    labels = (torch.zeros(len(logits), dtype=torch.long, device=device) for logits in guesses)
    return sum(
        map(functional.cross_entropy, guesses, labels, strict=True), _attribute_loss(attributes)
    )


def _take(pool: Tensor, rows: Tensor) -> Tensor:
    return pool.index_select(0, rows.ravel()).unflatten(0, rows.shape)


def _attribute_loss(logits: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits.float(), 0 * logits.data.float())
