"""How a model came about."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Run:
    """Plain values, stored as JSON.

    Attributes:
      config: empty for an imported network.
      source: the data's path; None for LARa's download, and for recordings in memory.
      checksum: of the training and validation data.
      splits: the splits that each person is in.
      dealt: whether the splits are ours, not the data's.
    """

    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    source: str | None = None
    modality: str = "mocap"
    checksum: int = 0
    splits: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    dealt: bool = False
    simulated: bool = False
