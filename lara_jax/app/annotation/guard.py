"""Lets in only the page itself: on this machine, with the token, from no other site."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOSTS, _MOST_BYTES = ("127.0.0.1", "localhost"), 2**25
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; "
    "form-action 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """The token is the first part of each path. A cookie would also go to every other port."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._refusal(scope) or self._app
        await app(scope | {"root_path": f"/{self._token}"}, receive, send_guarded)  # type: ignore[operator]

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers, token = Headers(scope=scope), f"{scope['path']}/".split("/")[1]
        host = headers.get("host", "")
        if host.partition(":")[0] not in _HOSTS:
            return PlainTextResponse("Only 127.0.0.1 and localhost are served.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Other sites are not served.", 403)
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            return PlainTextResponse("Open the address that lara-jax annotate printed last.", 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _MOST_BYTES:
            return PlainTextResponse(f"A request may state up to {_MOST_BYTES} bytes.", 413)
        return None
