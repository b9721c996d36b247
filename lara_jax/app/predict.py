"""Labels a batch of files and writes their time study. One bad file does not stop the others."""

import collections
import concurrent.futures
import dataclasses
import functools
import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from lara_jax.app.exports import export
from lara_jax.app.inputs import Inputs, find_inputs
from lara_jax.app.output_folder import OutputFolder
from lara_jax.app.study_report import Wishes, write_study
from lara_jax.recognizer import Recognizer
from lara_jax.segments import Prediction
from lara_jax.study.segment_table import Labelled
from lara_jax.threads import on_one_blas_thread
from tfds_lara.catalog import SIMULATED_MARK, Entry
from tfds_lara.errors import InputError
from tfds_lara.formats.intervals import frame_times
from tfds_lara.reading import read_entry
from tfds_lara.recording import Recording

# One large file keeps the cores busy by itself.
_AHEAD, _SMALL_BYTES = 3, 2**23
_log = logging.getLogger(__name__)


@on_one_blas_thread
def predict_files(
    recognizer: Recognizer,
    paths: Sequence[Path],
    out: Path,
    decoder: str | None = None,
    rate_hz: float | None = None,
    step_error: float | None = None,
    wishes: Wishes | None = None,
    revise: Callable[[Labelled, Recording], Labelled] = lambda predicted, _: predicted,
    remarks: Sequence[str] = (),
) -> list[str]:
    """Writes each file's segments and `report.html` into `out`. Returns what went wrong.

    The study is of what `revise` makes of each prediction, and its notes begin with `remarks`.
    """
    spec, inputs = recognizer.model.spec, find_inputs(paths, recognizer.channels)
    recognizer.decoders[decoder or recognizer.decoders.defaults[0]]
    layout = (wishes := wishes or Wishes()).layout(recognizer, inputs.entries.values())
    if any(
        e.is_folder and Path(str(e)).resolve() == out.resolve() for e in inputs.entries.values()
    ):
        raise InputError(f"results in {out} would count as its sensors: choose another --out")
    labelled, problems, left_out = dict[str, Labelled](), [*inputs.problems], [*inputs.problems]
    for line in [*inputs.notes, *(f"error: {problem}" for problem in problems)]:
        _log.warning(line)

    def predict(item: tuple[str, Entry]) -> tuple[Recording, Prediction]:
        name, entry = item
        results = (f"{name}_labels.csv", f"{name}_windows.txt")
        folder.check(*(own for own in results if not folder.wrote(own)))
        recording = _read(entry, spec.channels, rate_hz)
        return recording, recognizer.predict(recording, decoder=decoder, step_error=step_error)

    with OutputFolder.locked(out) as folder, concurrent.futures.ThreadPoolExecutor(_AHEAD) as pool:
        folder.check("report.html")
        items = inputs.entries.items()
        workers = pool if all(map(_is_small, inputs.entries.values())) else None
        bar = tqdm(items, "predicting", disable=None, leave=False)
        for (name, entry), result in zip(bar, _begun(predict, items, workers), strict=True):
            try:
                recording, segments = result()
                one, digest = _labelled(name, entry, recording, segments), _digest(recording)
                one = one._replace(facts=wishes.facts(one, entry))
                labelled[digest + name] = revise(one, recording)
                # It stays in the study if a person has corrected its labels, which this refuses.
                folder.write(export(spec, name, recording, segments), digest)
            except InputError as error:
                problems.append(str(error) if str(entry) in str(error) else f"{entry}: {error}")
                _log.error("error: %s", problems[-1])
                left_out += [problems[-1]] * all(one.name != name for one in labelled.values())
        if labelled:
            notes = [*remarks, *_notes(inputs, left_out, wishes.anonymous)]
            for problem in write_study(
                folder, recognizer, decoder, labelled, notes, wishes, layout
            ):
                problems.append(problem)
                _log.error("error: %s", problem)
            _log.info(
                "labelled %d recording(s); the time study is %s", len(labelled), out / "report.html"
            )
    if not (labelled or problems):
        raise InputError("found no recording to label")
    return problems


def _is_small(entry: Entry) -> bool:
    return sum(file.size for file in entry.signals) < _SMALL_BYTES


def _begun[Item, Result](
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: concurrent.futures.Executor | None,
) -> Iterator[Callable[[], Result]]:
    """What gives each item's result, or raises its error. Any workers are a few items ahead."""
    if not workers:
        yield from (functools.partial(work, item) for item in items)
        return
    pending = collections.deque[concurrent.futures.Future[Result]]()
    for item in items:
        pending.append(workers.submit(work, item))
        if len(pending) > _AHEAD:
            yield pending.popleft().result
    yield from (future.result for future in pending)


def _labelled(name: str, entry: Entry, recording: Recording, prediction: Prediction) -> Labelled:
    """Without anything as long as the frames."""
    scans, clock = recording.cycle_starts, recording.clock
    starts = () if scans is None else frame_times(recording)[scans].tolist()
    if clock:
        zone = clock.utc_offset if entry.settings.utc_offset is None else entry.settings.utc_offset
        clock = dataclasses.replace(clock, seconds=clock.seconds[[0, -1]], utc_offset=zone)
    notes = [*prediction.notes, *recording.notes]
    stepped = recording.steps is not None and bool((recording.steps >= 0).any())
    return Labelled(name, recording.subject, list(prediction), starts, clock, {}, notes, stepped)


def _notes(inputs: Inputs, left_out: Sequence[str], anonymous: bool) -> list[str]:
    places = {entry.signals[0].path.parent for entry in inputs.entries.values()}
    simulated = any(
        (place / up / SIMULATED_MARK).exists() for place in places for up in (".", "..")
    )
    notes = [f"Left out: {problem}" for problem in left_out] + inputs.notes
    if anonymous and notes:
        notes = [f"Left out: {len(left_out) + len(inputs.unread)} file(s), which the log names."]
    return ["The data is simulated."] * simulated + notes


def _read(entry: Entry, channels: Sequence[str], rate_hz: float | None) -> Recording:
    """The model's channels count as channels, whatever their names suggest."""
    own = entry.settings
    settings = dataclasses.replace(own, rate_hz=own.rate_hz or rate_hz, keep=(*own.keep, *channels))
    recording = read_entry(dataclasses.replace(entry, settings=settings), labels=False, spill=True)
    if not recording.rate_hz:
        raise InputError(
            f"{entry} has no time column or rate: give --rate-hz, or rate_hz in recordings.csv"
        )
    return recording


def _digest(recording: Recording) -> str:
    """Tells one recording's results from another's."""
    frames = recording.frames
    return hashlib.sha256(frames[:1000].tobytes() + frames[-1000:].tobytes()).hexdigest()[:16]
