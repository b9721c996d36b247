"""Trains and scores both networks on the three public data sets, for docs/accuracy.md.

python -m benchmarks.accuracy DATA_ROOT
"""

import argparse
from pathlib import Path

from lara_jax import config
from lara_jax.app.compilations import keep_compilations
from lara_jax.app.cross_validation import cross_validate

_WINDOWS = {"uw_iom": (32, 2), "hapt": (128, 16), "openpack": (60, 5)}
_PRESETS = ("tcnn_custom", "tcn")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the folders {', '.join(_WINDOWS)}")
    parser.add_argument("--workdir", type=Path, default=Path("runs/accuracy"))
    parser.add_argument("--presets", nargs="+", default=_PRESETS)
    flags = parser.parse_args()
    keep_compilations()
    print(f"| network | decoder | {' | '.join(_WINDOWS)} |\n|---|---|--:|--:|--:|")
    for preset in flags.presets:
        columns = []
        for name, (window, stride) in _WINDOWS.items():
            fields = {} if preset == "tcn" else {"window": str(window), "stride": str(stride)}
            recipe, workdir = config.load(preset, fields), flags.workdir / preset / name
            summary = cross_validate(
                recipe, workdir, flags.data / name, seeds=3, paper=preset != "tcn"
            )
            columns.append(summary.decoders)
        for decoder in columns[-1]:
            scores = (column.get(decoder, {}).get("frame_accuracy") for column in columns)
            cells = (str(score or "") for score in scores)
            print(f"| `{preset}` | {decoder} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
