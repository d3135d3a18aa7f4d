"""Listen, answer until stopped, and meanwhile watch the model's file."""

import gc
import socket
import threading

import uvicorn

from calibrant.errors import SettingError, note
from calibrant.review.desk import Desk
from calibrant.serve.app import make_app
from calibrant.serve.guard import is_loopback

MAX_CONNECTIONS = 900  # under the usual limit on open files

_SHORTEST_TOKEN = 12
_LOOK_EVERY = 0.5  # seconds


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """Take the address, before the model is loaded. Any but loopback needs a token."""
    advice = "Set CALIBRANT_TOKEN to a long random text, or give --token."
    if token is None and not is_loopback(host):
        raise SettingError(f"Others could reach {host!r}, so it needs a token. {advice}")
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise SettingError(f"A token needs at least {_SHORTEST_TOKEN} characters. {advice}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise SettingError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port or --host."
        ) from error


def serve(desk: Desk, listening: socket.socket, token: str | None = None) -> None:
    """Return after Ctrl-C or SIGTERM, once the open requests are answered."""
    settings = uvicorn.Config(
        make_app(desk, token),
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=30,
    )
    stopped = threading.Event()

    def watch() -> None:
        while not stopped.wait(_LOOK_EVERY):
            desk.take_up_new_file()

    threading.Thread(target=watch, name="watching", daemon=True).start()
    host, port = listening.getsockname()[:2]
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    note(f"Serving {desk.predictor.card.name} at {address}")
    gc.freeze()  # A full collection over all that was imported would stall requests.
    try:
        uvicorn.Server(settings).run([listening])
    finally:
        stopped.set()
