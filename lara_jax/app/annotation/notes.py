"""What the page remembers of a folder, apart from its labels."""

import dataclasses
from pathlib import Path
from typing import Self

from lara_jax.store import files
from tfds_lara.errors import InputError

HOME = ".annotation"


@dataclasses.dataclass
class Notes:
    """Attributes:
    classes: in the order of their keys.
    renamed: today's name of a class, by one that a model may know it by.
    offsets: by recording, the second of its video at which it starts.
    passed: the recording and frame of each question that got no answer.
    rejected: the class, recording, start and end of each stretch that was not like its example.
    """

    classes: list[str] = dataclasses.field(default_factory=list)
    renamed: dict[str, str] = dataclasses.field(default_factory=dict)
    offsets: dict[str, float] = dataclasses.field(default_factory=dict)
    passed: list[tuple[str, int]] = dataclasses.field(default_factory=list)
    rejected: list[tuple[str, str, int, int]] = dataclasses.field(default_factory=list)

    @classmethod
    def read(cls, data: Path) -> Self:
        try:
            return cls(**files.read_json(_path(data))) if _path(data).exists() else cls()
        except TypeError:
            raise InputError(f"{_path(data)} is damaged: delete it; it holds no labels") from None

    def write(self, data: Path) -> None:
        files.write_json(_path(data), dataclasses.asdict(self))


def _path(data: Path) -> Path:
    return data / HOME / "notes.json"
