"""The networks in PyTorch, written from the 2020 paper and from docs/training.md."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class TCNN(nn.Module):
    """Window by window, as the authors run it, but channels-last and with no copy to flatten."""

    def __init__(self, channels: int, window: int, stride: int) -> None:
        super().__init__()
        self.window, self.stride = window, stride
        layers = [
            (nn.Conv2d(depth, 64, (5, 1)), nn.ReLU(inplace=True)) for depth in (1, 64, 64, 64)
        ]
        self.convolutions = nn.Sequential(*(part for layer in layers for part in layer))
        self.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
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
        return self.window - 16

    def features(self, frames: Tensor) -> Tensor:
        images = frames[..., None].permute(0, 3, 1, 2)
        return self.convolutions(images).permute(0, 2, 3, 1)

    def forward(self, frames: Tensor) -> Tensor:
        windows = frames.unfold(1, self.window, self.stride).transpose(2, 3).flatten(0, 1)
        logits = self.rest(self.dense(self.features(windows.contiguous()).flatten(1)))
        return logits.unflatten(0, (len(frames), -1))


class SharedTCNN(TCNN):
    """Convolves each stretch once, and slides the dense layer as one product and a shifted sum."""

    def rows(self) -> int:
        return -(-(self.window - 16) // self.stride) * self.stride

    def forward(self, frames: Tensor) -> Tensor:
        count, taps = (frames.shape[1] - self.window) // self.stride + 1, self.rows() // self.stride
        padded = functional.pad(frames, (0, 0, 0, self.rows() + 16 - self.window))
        blocks = self.features(padded).reshape(len(frames), count + taps - 1, -1)
        products = functional.linear(blocks, self.dense.weight.view(128 * taps, -1)).unflatten(
            2, (128, taps)
        )
        sums = torch.stack([products[:, tap : tap + count, :, tap] for tap in range(taps)]).sum(0)
        return self.rest(sums + self.dense.bias)


class TCN(nn.Module):
    """Keeps the features last, and convolves by multiplying shifted copies, as ours does."""

    def __init__(self, channels: int, window: int, stride: int) -> None:
        super().__init__()
        self.stride, self.dilations = stride, [2**n for n in range(7)]
        self.stem, self.changes = (nn.Linear(window * channels, 64) for _ in range(2))
        self.convolutions = nn.ModuleList(nn.Linear(3 * 64, 64) for _ in self.dilations)
        self.projections = nn.ModuleList(nn.Linear(64, 64) for _ in self.dilations)
        self.head = nn.Linear(64, 19)

    def forward(self, frames: Tensor) -> Tensor:
        changes = frames.diff(dim=1, prepend=frames[:, :1])
        shape = (len(frames), frames.shape[1] // self.stride, -1)
        values = self.stem(frames.reshape(shape)) + self.changes(3 * changes.reshape(shape))
        for gap, convolution, projection in zip(
            self.dilations, self.convolutions, self.projections, strict=True
        ):
            padded = functional.pad(functional.rms_norm(values, (64,), eps=1e-5), (0, 0, gap, gap))
            taps = torch.cat(
                [padded[:, tap * gap : tap * gap + shape[1]] for tap in range(3)], dim=2
            )
            hidden = convolution(taps).relu()
            if self.training:
                features, block = (hidden.new_ones(len(hidden), 1, size) for size in (64, 1))
                hidden = hidden * (
                    functional.dropout(features, 0.15) * functional.dropout(block, 0.15)
                )
            values = values + projection(hidden)
        return self.head(functional.rms_norm(values, (64,), eps=1e-5))
