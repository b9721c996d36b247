"""Self-contained HTML pages: no script, and nothing to fetch."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from lara_jax.app.pages.tables import Table, to_csv

_PIXELS = 1000
_LONGEST_ROW_SECONDS = 1800
_TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600)


@dataclasses.dataclass(frozen=True)
class Track:
    """Named intervals in order, in seconds from the recording's start. A name of None is blank."""

    label: str
    starts: np.ndarray
    ends: np.ndarray
    names: Sequence[str | None]


def page_files(template: str, tables: Sequence[Table], **content: Any) -> dict[str, bytes]:
    """`report.html`, and a CSV file for each table."""
    loader = jinja2.PackageLoader("lara_jax.app.pages")
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    html = environment.get_template(template).render(tables={t.name: t for t in tables}, **content)
    return {"report.html": html.encode()} | {
        f"{t.name}_table.csv": to_csv(t.headings, t.rows) for t in tables
    }


def colours(names: Iterable[str]) -> dict[str, str]:
    """Hues a golden angle apart in three shades, so that dozens can still be told apart."""
    shades = ((58, 50), (70, 70), (48, 32))
    distinct = list(dict.fromkeys(names))
    return {
        name: "hsl({:.0f} {}% {}%)".format(
            (210 + 137.5 * i) % 360, *shades[i % 3 if len(distinct) > 8 else i // 5]
        )
        for i, name in enumerate(distinct)
    }


def timeline(title: str, tracks: Sequence[Track]) -> list[Mapping[str, Any]]:
    """Rows of at most half an hour, drawn a pixel at a time, so that a shift stays a small page."""
    length = max(float(track.ends[-1]) for track in tracks)
    span = min(length, _LONGEST_ROW_SECONDS)
    tick = next((tick for tick in _TICKS if span / tick <= 12), _TICKS[-1])
    rows: list[Mapping[str, Any]] = []
    for start in _rows_with_content(tracks, span) * span:
        moments = start + (np.arange(_PIXELS) + 0.5) * span / _PIXELS
        if any(bars := [_bars(track, moments) for track in tracks]):
            ticks = [
                ((t - start) / span * 100, clock_time(t))
                for t in np.arange(start, start + 0.97 * span, tick)
            ]
            lanes = [(track.label, lane) for track, lane in zip(tracks, bars, strict=True)]
            rows.append({"title": "" if rows else title, "lanes": lanes, "ticks": ticks})
    return rows


def _rows_with_content(tracks: Sequence[Track], span: float) -> np.ndarray:
    """Not every half hour of the clock's span: a clock can jump by years."""
    edges = (zip(track.starts / span, track.ends / span - 1e-3, strict=True) for track in tracks)
    rows = {row for own in edges for start, end in own for row in range(int(start), int(end) + 1)}
    return np.array(sorted(rows))


def clock_time(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def _bars(track: Track, moments: np.ndarray) -> list[tuple[int, int, str]]:
    """The position, width and name of each run of pixels with one name."""
    intervals = (np.searchsorted(track.starts, moments, "right") - 1).clip(0)
    bars: list[tuple[int, int, str]] = []
    for pixel in np.flatnonzero(moments < track.ends[intervals]).tolist():
        if name := track.names[intervals[pixel]]:
            continues = bars and bars[-1][2] == name and sum(bars[-1][:2]) == pixel
            first = bars.pop()[0] if continues else pixel
            bars.append((first, pixel + 1 - first, name))
    return bars
