"""Who may ask, and how much: the checks that every request passes first."""

import ipaddress
import secrets
from base64 import b64decode
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from calibrant.review.records import TooLarge
from calibrant.serve.batching import Overloaded

MAX_BODY_BYTES = 32 << 20
MAX_OPEN_BYTES = 256 << 20  # of all requests that have no answer yet
PAGES = ("/", "/overview")

_TOO_LARGE = f"The request is over {MAX_BODY_BYTES >> 20} MB. Send less at a time."
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token, self._open_bytes = app, token, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += (more := len(message.get("body", b"")))
            self._open_bytes += more
            if size > MAX_BODY_BYTES:
                raise TooLarge(_TOO_LARGE)
            if more and self._open_bytes > MAX_OPEN_BYTES:
                raise Overloaded
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            return await (self._refusal(scope) or self._app)(scope, counted, with_headers)
        finally:
            self._open_bytes -= size

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if self._token is None:
            # Another site could otherwise point a name of its own at this machine.
            if not is_loopback(_without_port(host)):
                return _refuse(403, "Without a token, the server answers only as localhost.")
        elif scope["path"] != "/health" and not _has_token(headers, self._token):
            advice = "Send the header `Authorization: Bearer TOKEN`, or log in with it as password."
            refusal = _refuse(401, f"This server needs its token. {advice}")
            refusal.headers["www-authenticate"] = 'Basic realm="Calibrant", charset="UTF-8"'
            return refusal
        link = scope["method"] == "GET" and scope["path"] in PAGES
        if not link and _from_another_site(headers, host):
            return _refuse(403, "A page from another site may not use this server.")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _refuse(413, _TOO_LARGE)
        return None


def _refuse(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": detail}, status)


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _has_token(headers: Headers, token: str) -> bool:
    scheme, _, text = headers.get("authorization", "").partition(" ")
    given = text.strip().encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            given = b64decode(given).partition(b":")[2]
    return secrets.compare_digest(given, token.encode())


def _from_another_site(headers: Headers, host: str) -> bool:
    """Browsers send the first header to loopback and over HTTPS, and the others in any case."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    sender = headers.get("origin") or headers.get("referer")
    return sender is not None and sender.partition("://")[2].partition("/")[0] != host
