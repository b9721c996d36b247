"""Starts the annotation page's server."""

import logging
import secrets
import socket
import threading
import webbrowser
import zlib
from collections.abc import Mapping
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.responses import PlainTextResponse, Response
from starlette.staticfiles import StaticFiles

from lara_jax import config as configs
from lara_jax.app.annotation import routes
from lara_jax.app.annotation.editor import Editor
from lara_jax.app.annotation.folder import Folder
from lara_jax.app.annotation.guard import Guard
from lara_jax.app.annotation.guide import Guide
from lara_jax.app.annotation.labels import Refused
from lara_jax.app.annotation.processes import Worker
from lara_jax.app.annotation.rounds import Rounds
from tfds_lara.errors import InputError

_LOOPBACK, _PORTS = "127.0.0.1", range(21_000, 25_000)
_log = logging.getLogger(__name__)


def serve(
    data: Path,
    workdir: str | None,
    config: str | None,
    overrides: Mapping[str, str],
    port: int | None,
    no_browser: bool,
) -> None:
    data, token = data.resolve(), secrets.token_urlsafe(24)
    configs.load(config or "tcn", overrides)  # A slip shows now, and not at the first training.
    rounds, worker = Rounds(data, workdir, config, overrides), Worker()
    app = Guard(application(Folder(data, rounds.modality), rounds, worker), token)

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            """First ends the work that requests may be waiting for."""
            rounds.stop()
            worker.stop()
            await super().shutdown(sockets)

    with _listen(data, port) as listener:
        _log.info("the model: %s; new ones go to %s", rounds.model or "none yet", rounds.home)
        print(address := f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/", flush=True)
        _log.info("Open that address. Ctrl+C stops the server.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        settings = uvicorn.Config(app, ws="none", lifespan="off", log_config=None, access_log=False)
        settings.timeout_graceful_shutdown = 2
        Server(settings).run([listener])


def application(folder: Folder, rounds: Rounds, worker: Worker) -> FastAPI:
    app, editor = FastAPI(openapi_url=None), Editor(folder, rounds)
    app.include_router(routes.seeing(folder, rounds, editor), prefix="/api")
    app.include_router(routes.editing(folder, editor), prefix="/api")
    app.include_router(routes.leading(folder, rounds, Guide(folder, rounds, worker)), prefix="/api")
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    for kind in (InputError, OSError, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


def _explain(_: Request, error: Exception) -> Response:
    """The page gives up an edit after a 409, and tries again after any other."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return PlainTextResponse(f"{first['loc'][-1]}: {first['msg']}", 409)
    return PlainTextResponse(str(error), 409 if isinstance(error, Refused) else 400)


def _listen(data: Path, port: int | None) -> socket.socket:
    """A folder keeps its port if it can, since a browser holds unsaved edits by the port."""
    usual = _PORTS[zlib.crc32(bytes(data)) % len(_PORTS)]
    try:
        listener = socket.create_server((_LOOPBACK, usual if port is None else port))
    except OSError as error:
        if port is not None:
            raise InputError(f"cannot use the port {port}: {error.strerror}") from None
        listener = socket.create_server((_LOOPBACK, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
