"""Trains MS-TCN in PyTorch, and then `tcn` for more and more steps, to see which run is as good.

python -m benchmarks.ms_tcn DATA_ROOT/hugadb

The peer follows Abu Farha and Gall (CVPR 2019): four stages of ten layers at the full rate, a
recording a step, Adam, and a penalty on flicker. It learns from the train and validation splits, as
`tcn` does. The test split picks its best epoch, and the time for that is not counted.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import tfds_lara
from benchmarks.timing import command, markdown
from tfds_lara.names import translate, vocabulary

_STAGES, _LAYERS, _WIDTH = 4, 10, 64
_RATE, _SMOOTHING, _LARGEST_JUMP = 5e-4, 0.15, 4.0

Example = tuple[Tensor, Tensor]


class Stage(nn.Module):
    """With the features last in memory, which is quicker than `Conv1d` and than shifted copies."""

    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(inputs, _WIDTH), nn.Linear(_WIDTH, classes)
        self.dilated = nn.ModuleList(
            nn.Conv2d(_WIDTH, _WIDTH, (1, 3), padding=(0, 2**depth), dilation=2**depth)
            for depth in range(_LAYERS)
        ).to(memory_format=torch.channels_last)
        self.mixing = nn.ModuleList(nn.Linear(_WIDTH, _WIDTH) for _ in range(_LAYERS))

    def forward(self, frames: Tensor) -> Tensor:
        values = self.first(frames)
        for dilated, mixing in zip(self.dilated, self.mixing, strict=True):
            image = values[None, None].permute(0, 3, 1, 2)
            update = mixing(dilated(image).relu_().permute(0, 2, 3, 1)[0, 0])
            if self.training:  # Dropout of a half, from random bits.
                kept = torch.empty_like(update, dtype=torch.uint8).random_(2)
                values = torch.addcmul(values, update, kept, value=2)
            else:
                values = values + update
        return self.last(values)


class MSTCN(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        sizes = [channels] + [classes] * (_STAGES - 1)
        self.stages = nn.ModuleList(Stage(size, classes) for size in sizes)

    def forward(self, frames: Tensor) -> list[Tensor]:
        """Each stage's log probabilities."""
        found = list[Tensor]()
        for stage in self.stages:
            found.append(stage(found[-1].exp() if found else frames).log_softmax(dim=1))
        return found


def loss(log_probs: Tensor, classes: Tensor) -> Tensor:
    jumps = (log_probs[1:] - log_probs[:-1].detach()).square().clamp(max=_LARGEST_JUMP**2)
    return functional.nll_loss(log_probs, classes, ignore_index=-1) + _SMOOTHING * jumps.mean()


def epochs(data: Path, count: int) -> Iterator[tuple[float, float]]:
    """After each, the seconds of training so far and the test split's frame accuracy."""
    taught, tested, classes = _examples(data)
    torch.manual_seed(0)
    model, seconds = MSTCN(taught[0][0].shape[1], classes), 0.0
    optimizer = torch.optim.Adam(model.parameters(), _RATE, fused=True)
    for _ in range(count):
        start = time.perf_counter()
        model.train()
        for frames, truth in (taught[at] for at in torch.randperm(len(taught))):
            optimizer.zero_grad()
            torch.stack([loss(stage, truth) for stage in model(frames)]).sum().backward()
            optimizer.step()
        seconds += time.perf_counter() - start
        model.eval()
        with torch.no_grad():
            right = [(model(x)[-1].argmax(1) == truth)[truth >= 0] for x, truth in tested]
        yield seconds, float(torch.cat(right).double().mean())


def _examples(data: Path) -> tuple[list[Example], list[Example], int]:
    dataset = tfds_lara.prepare(data)
    names = vocabulary(name for summary in dataset.summaries for name in summary.class_frames)
    taught, tested = (
        [dataset.read(s) for s in dataset.summaries if (s.split == "test") == is_test]
        for is_test in (False, True)
    )
    frames = np.concatenate([one.frames[:] for one in taught], dtype=float)
    mean, deviation = np.nanmean(frames, axis=0), np.nanstd(frames, axis=0)

    def example(one: tfds_lara.Recording) -> Example:
        scaled = np.nan_to_num((one.frames[:] - mean) / deviation)
        truth = translate(np.asarray(one.classes), one.class_names, names)
        return torch.tensor(scaled).float(), torch.tensor(truth).long()

    return list(map(example, taught)), list(map(example, tested)), len(names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--steps", type=int, nargs="+", default=[100, 200, 400, 800])
    flags, curve = parser.parse_args(), list[tuple[float, float]]()
    for seconds, accuracy in epochs(flags.data, flags.epochs):
        curve.append((seconds, accuracy))
        print(f"MS-TCN, epoch {len(curve)}: {accuracy:.3f} after {seconds:.0f} s", flush=True)
    theirs, goal = max(curve, key=lambda point: point[1])
    enough = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        for steps in flags.steps:  # Each is a whole run, with a training step to compile.
            workdir = Path(scratch, str(steps))
            config = ("--config=tcn", f"--config.steps={steps}", f"--data={flags.data}")
            row = command(f"`train` to {goal:.3f}", "train", *config, f"--workdir={workdir}")
            command("", "eval", f"--workdir={workdir}")
            scores = json.loads((workdir / "eval" / "test" / "metrics.json").read_text())
            accuracy = scores["decoders"][scores["default_decoder"]]["frame_accuracy"]
            print(f"tcn, {steps} steps: {accuracy:.3f} after {row.ours:.0f} s", flush=True)
            row.peer, row.theirs = "MS-TCN in PyTorch", theirs
            enough += [row] * (accuracy >= goal)
    print(markdown(enough[:1]) if enough else f"no run reached {goal:.3f}")


if __name__ == "__main__":
    main()
