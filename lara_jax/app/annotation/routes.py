"""What the page can ask for. `static/api.js` is the other side."""

import dataclasses
import threading
import urllib.parse
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Body, Query
from starlette.responses import FileResponse, Response

from lara_jax.app.annotation import downloads
from lara_jax.app.annotation.editor import Editor
from lara_jax.app.annotation.folder import Folder
from lara_jax.app.annotation.guide import Guide, Stop
from lara_jax.app.annotation.labels import Edit, Label, Refused
from lara_jax.app.annotation.overview import video_of
from lara_jax.app.annotation.rounds import Rounds
from tfds_lara.errors import InputError
from tfds_lara.shards import digest

type Json = dict[str, Any]
Frame = Annotated[int, Query(ge=0, le=2**40)]
Count = Annotated[int, Query(ge=1, le=8192)]
Text = Annotated[str, Body(embed=True)]

_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"


def seeing(folder: Folder, rounds: Rounds, editor: Editor) -> APIRouter:
    router = APIRouter()

    @router.post("/scan")
    def scan() -> Json:
        folder.rescan()
        threading.Thread(target=folder.open_all, daemon=True).start()
        facts = {"name": folder.path.name, "id": digest(str(folder.path))}
        return facts | {"problems": folder.catalog.problems, "simulated": folder.catalog.simulated}

    @router.get("/state")
    def state(recording: str = "") -> Json:
        try:
            version = folder.open(recording).version if recording in folder.opened else ""
        except InputError, OSError:
            version = ""
        opened, problems = folder.opened.copy(), folder.problems.copy()
        recordings = [
            {"name": name, "split": entry.split, "problem": problems.get(name)}
            | {"progress": opened[name].sheet.progress if name in opened else None}
            for name, entry in folder.entries.items()
        ]
        known = {"recordings": recordings, "vocabulary": editor.vocabulary(), "version": version}
        return known | {"rounds": rounds.history, "training": rounds.training}

    @router.get("/recording")
    def describe(recording: str) -> Json:
        one = folder.open(recording)
        answers = [Label(a.frame, a.frame + 1, a.activity) for a in one.entry.answers if a.activity]
        return vars(one.overview) | {
            "name": recording,
            "version": one.version,
            "labels": one.sheet.labels,
            "file": one.sheet.path.name,
            "revised": bool(one.entry.beside("revised")),
            "answers": answers,
            "video": bool(video_of(one.entry, folder.path)),
            "offset": folder.notes.offsets.get(recording, 0),
        }

    @router.get("/envelope")
    def envelope(
        recording: str,
        start: Frame,
        step: Annotated[int, Query(ge=1, le=2**40)],
        count: Count,
        channel: Annotated[list[int], Query(max_length=256)],
    ) -> Response:
        signals = folder.signals(recording)
        if not set(channel) <= set(range(len(signals.recording.channels))):
            raise Refused(f"{recording} has no such channel")
        return _floats(signals.envelope(start, step, count, channel))

    @router.get("/poses")
    def poses(recording: str, start: Frame, count: Count) -> Response:
        figure, signal = folder.open(recording).figure, folder.signals(recording).recording
        if not figure or not len(frames := signal.frames[start : start + count]):
            raise Refused(f"{recording} has no pose there")
        return _floats(figure.skeleton.positions(frames, signal.channels) @ np.array(figure.axes).T)

    @router.get("/video")
    def video(recording: str) -> Response:
        if not (path := video_of(folder.open(recording).entry, folder.path)):
            raise Refused(f"{recording} has no video")
        return FileResponse(path)

    @router.get("/export")
    def export(recording: str, form: Literal["elan", "lara"]) -> Response:
        one = folder.open(recording)
        if form == "lara":
            return _download(f"{recording}_windows.txt", downloads.lara_windows(one.sheet))
        video = video_of(one.entry, folder.path), folder.notes.offsets.get(recording, 0)
        signal = folder.signals(recording).recording
        return _download(f"{recording}.eaf", downloads.elan(one.sheet, signal, *video))

    return router


def editing(folder: Folder, editor: Editor) -> APIRouter:
    router = APIRouter()

    @router.post("/edit")
    def edit(recording: str, edit: Edit) -> Json:
        before, after = editor.apply(recording, edit)
        return {"before": before.version, "after": after.version}

    @router.post("/class")
    def add_class(name: Text) -> None:
        editor.add_class(name)

    @router.post("/rename")
    def rename(old: Text, name: Text) -> None:
        editor.rename_class(old, name)

    @router.post("/offset")
    def offset(recording: Text, seconds: Annotated[float, Body(allow_inf_nan=False)]) -> None:
        with folder.noting() as notes:
            notes.offsets[recording] = seconds

    return router


def leading(folder: Folder, rounds: Rounds, guide: Guide) -> APIRouter:
    router = APIRouter()

    @router.get("/proposals")
    def proposals(recording: str) -> Json:
        found, frames = guide.proposals(recording), folder.open(recording).sheet.frames
        return {"labels": found.labels, "doubts": found.doubts(frames)}

    @router.get("/choices")
    def choices(recording: str, start: Frame, end: Frame) -> list[tuple[str, float]]:
        return guide.proposals(recording).likeliest(start, end)

    @router.post("/questions")
    def questions(count: Count, pending: Sequence[Stop]) -> list[Stop]:
        return guide.questions(count, pending)

    @router.post("/pass")
    def pass_over(stop: Stop) -> None:
        with folder.noting() as notes:
            notes.passed.append((stop.recording, stop.start))

    @router.post("/review")
    def review() -> list[Stop]:
        return guide.least_certain()

    @router.post("/like")
    def like(example: Stop) -> list[Stop]:
        return guide.like(example)

    @router.post("/reject")
    def reject(stop: Stop) -> None:
        with folder.noting() as notes:
            notes.rejected.append((stop.name, stop.recording, stop.start, stop.end))

    @router.post("/spot-checks")
    def spot_checks() -> list[Stop]:
        return guide.spot_checks()

    @router.post("/spot-check")
    def spot_check(before: Stop, name: Text) -> Stop:
        guide.answer_spot_check(before, name)
        return dataclasses.replace(before, name=name)

    @router.post("/train")
    def train() -> None:
        answered = any(entry.answers for entry in folder.entries.values())
        if not (answered or rounds.model or any(one.sheet.labels for one in folder.open_all())):
            raise InputError("nothing is labelled yet: answer some questions first")
        folder.index()
        rounds.start()

    @router.post("/stop-training")
    def stop_training() -> None:
        rounds.stop()

    @router.post("/study")
    def study() -> Json:
        model = Path(rounds.model or "").name
        return {"problems": guide.study(), "folder": str(guide.study_folder), "model": model}

    @router.get("/report")
    def report() -> Response:
        page = (guide.study_folder / "report.html").read_bytes()
        return Response(
            page, headers={"Content-Security-Policy": _REPORT_POLICY}, media_type="text/html"
        )

    return router


def _floats(values: np.ndarray) -> Response:
    return Response(values.astype("<f4").tobytes(), media_type="application/octet-stream")


def _download(name: str, content: bytes) -> Response:
    place = f"attachment; filename*=utf-8''{urllib.parse.quote(name)}"
    return Response(content, 200, {"Content-Disposition": place}, "application/octet-stream")
