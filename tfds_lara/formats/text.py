"""Reads a text file of sensor values."""

import concurrent.futures
import dataclasses
from collections.abc import Iterator

import numpy as np
import polars as pl

from tfds_lara import sensors, stamps, timing, values
from tfds_lara.clock import Clock
from tfds_lara.errors import InputError
from tfds_lara.files import File
from tfds_lara.formats.devices import DEVICES, as_lara
from tfds_lara.formats.layout import Layout, complete
from tfds_lara.header import Header
from tfds_lara.names import column_key, listing
from tfds_lara.recording import Recording
from tfds_lara.settings import UNITS, Settings
from tfds_lara.skeleton import Skeleton
from tfds_lara.spill import Frames, SpilledFrames, assembled
from tfds_lara.tables import Table, read_blocks, read_header

_MOST_SENSORS = 32


def find_layout(header: Header, settings: Settings, file: File | None = None) -> Layout:
    known = next(filter(None, (device(header, file) for device in DEVICES)), Layout(header))
    layout = complete(known, settings)
    if layout.format in ("TRC", "Vicon Trajectories"):
        return dataclasses.replace(layout, skeleton=Skeleton.of_markers(layout.channels))
    return as_lara(layout) or layout


def read_text(file: File, settings: Settings, spill: bool, told: list[str]) -> Recording:
    layout = find_layout(read_header(file), settings, file)
    if (column := layout.sensor_column) is None:
        return read_rows(file, layout, settings, spill, told)
    tables = read_blocks(file, layout.header, dict.fromkeys(layout.columns, pl.Float32))
    found = sorted({name for table in tables for name in _owners(table, column).unique()})
    if len(found) > _MOST_SENSORS:
        problem = f"'{layout.header.names[column]}' names over {_MOST_SENSORS} sensors"
        raise InputError(f"{file}: {problem}; if it names none, list it under ignore")
    read, ignored = {}, set(map(column_key, settings.ignore))
    stated = settings if layout.time_column is None else dataclasses.replace(settings, rate_hz=None)
    for name, stem in zip(found, sensors.stems(found, ""), strict=True):
        if column_key(stem) not in ignored:
            own = dataclasses.replace(layout, format=f"{stem}'s rows", sensor=name)
            read[stem] = read_rows(file, own, stated, True, told)
    if not read:
        raise InputError(f"recordings.csv leaves out every sensor of {file}")
    return sensors.align(read, settings, file.name, spill)


def _owners(table: Table, column: int) -> pl.Series:
    return table.cells[:, column].str.strip_chars().fill_null("")


def read_rows(
    file: File, layout: Layout, settings: Settings, spill: bool, told: list[str]
) -> Recording:
    """Reads frames and their true times. `told` gets lines on how the file was understood."""
    header, time_column, survey = layout.header, layout.time_column, values.Survey(layout.channels)
    # Room coordinates are far larger than the differences between them.
    exact = pl.Float64 if layout.format == "Vicon Segments" else pl.Float32
    types = {c: exact for c in (*layout.columns, *layout.reference) if c not in layout.doubtful}
    counter = layout.counter_column if time_column is None and not layout.modality else None
    for column in {time_column, counter} - {None}:
        if column is not None and ":" not in "".join(header.cells(column)):
            types[column] = pl.Float64
    clocks, counts, lines, empty_rows = list[Clock](), list[np.ndarray](), list[np.ndarray](), 0

    def blocks() -> Iterator[np.ndarray]:
        nonlocal empty_rows
        for table in _one_ahead(read_blocks(file, header, types)):
            empty_rows += table.empty_rows
            if layout.sensor_column is not None:
                table = table.rows(
                    (_owners(table, layout.sensor_column) == layout.sensor).to_numpy()
                )
            if len(table):
                lines.append(table.lines)
                if time_column is not None:
                    clocks.append(stamps.read_stamps(table, time_column))
                if counter is not None:
                    counts.append(table.cells[:, counter].cast(pl.Float64, strict=False).to_numpy())
                yield survey.add(layout.frames(_without_text(table, layout.doubtful)))
        if not lines:
            raise InputError(f"{file} has no rows of data")

    frames: Frames = SpilledFrames(blocks()) if spill else np.concatenate(list(blocks()))
    rows, notes = np.concatenate(lines), [f"passed over {empty_rows} empty rows"] * bool(empty_rows)
    if len(kinds := sorted({clock.kind for clock in clocks})) > 1:
        raise InputError(f"{file} mixes {' and '.join(kinds)}")
    if (survey.missing == len(frames)).all():
        raise InputError(f"{file} has no value at all for the channel {listing(layout.channels)}")

    rate_hz, clock = settings.rate_hz or layout.rate_hz, stamps.joined(clocks) if clocks else None
    if clock and not layout.modality:  # LARa's stamps tell arrival, not sampling.
        stated = timing.Stated(layout.time_unit, settings.rate_hz, layout.rate_hz)
        found = timing.true_timing(
            clock, stated, lambda at: f"{file}, row {rows[at]}" if at else str(file)
        )
        clock, rate_hz, notes = found.clock, found.rate_hz, notes + found.notes
        if found.order is not None:
            frames, rows = _reordered(frames, found.order), rows[found.order]
    elif rate_hz and not clock:
        numbers = timing.counted(np.concatenate(counts)) if counts else None
        if layout.start or numbers is not None:
            start = layout.start or Clock(np.zeros(1))
            ticks = np.arange(len(frames)) if numbers is None else numbers
            clock = dataclasses.replace(start, seconds=start.seconds + ticks / rate_hz)
    if clock and clock.utc_offset is None:
        clock = dataclasses.replace(clock, utc_offset=layout.utc_offset)

    told.append(_description(layout, clock, rate_hz))
    recording = Recording(
        file.name,
        frames,
        layout.channels,
        "",
        rate_hz,
        clock,
        modality=layout.modality,
        skeleton=layout.skeleton,
    ).noted(*notes)
    return values.cleaned(recording, survey, rows, bool(settings.suspect_values))


def _one_ahead(tables: Iterator[Table]) -> Iterator[Table]:
    """Parses the next block while this one's stamps and values are looked at."""
    with concurrent.futures.ThreadPoolExecutor(1) as worker:
        following = worker.submit(next, tables, None)
        while (table := following.result()) is not None:
            following = worker.submit(next, tables, None)
            yield table


def _without_text(table: Table, columns: tuple[int, ...]) -> Table:
    """Remarks in a column that starts empty count as no value."""
    text = pl.col(str(column) for column in columns).str.strip_chars().str.replace(",", ".")
    cells = (
        table.cells.with_columns(text.cast(pl.Float32, strict=False)) if columns else table.cells
    )
    return dataclasses.replace(table, cells=cells)


def _reordered(frames: Frames, order: np.ndarray) -> Frames:
    def block(rows: slice) -> np.ndarray:
        first = int(order[rows].min())
        return frames[first : int(order[rows].max()) + 1][order[rows] - first]

    return assembled(len(order), block, isinstance(frames, SpilledFrames))


def _description(layout: Layout, clock: Clock | None, rate_hz: float | None) -> str:
    names, parts = layout.header.names, [f"{layout.format} of {len(layout.channels)} channels"]
    if clock and layout.time_column is not None:
        unit = next(
            (name for name, size in UNITS.items() if size == clock.unit), f"{clock.unit:g} s"
        )
        kind = unit if clock.kind == "seconds" else clock.kind
        parts.append(f"clock '{names[layout.time_column]}' in {kind}")
    parts.append(f"{rate_hz:.4g} Hz" if rate_hz else "no rate")
    used = {*layout.columns, *layout.reference, layout.time_column}
    others = [name for column, name in enumerate(names) if name and column not in used]
    return "; ".join(parts + [f"not channels: {listing(others)}"] * bool(others))
