"""The routes, and the status that each kind of error gets."""

import logging
from importlib.metadata import version
from time import perf_counter
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from calibrant.errors import CalibrantError, DataError
from calibrant.review.desk import Desk, NoStore
from calibrant.review.photos import MAX_PHOTOS, as_jpeg, shown_photo
from calibrant.review.records import ReusedId, StoreError, TooLarge, UnknownItem, checked_id
from calibrant.serve import bodies, pages
from calibrant.serve.batching import Batcher, Overloaded
from calibrant.serve.guard import Guard
from calibrant.serve.metrics import Metrics

MAX_HANDED_OUT = 10_000

_STATUSES = {
    UnknownItem: 404,
    NoStore: 404,
    ReusedId: 409,
    TooLarge: 413,
    DataError: 422,
    Overloaded: 503,
    StoreError: 503,
}


def make_app(desk: Desk, token: str | None = None) -> FastAPI:
    """Return the ASGI application. Without a token it answers only requests for localhost."""
    app = FastAPI(title="Calibrant", version=version("calibrant"), docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token)
    metrics = Metrics(desk)
    slow = desk.predictor.card.kind == "graphs"
    batcher = Batcher(desk.predict, MAX_PHOTOS) if slow else Batcher(desk.predict)
    reported: list[str] = []

    @app.exception_handler(CalibrantError)
    async def refuse(_: Request, error: CalibrantError) -> Response:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
        metrics.errors.labels(status).inc()
        if status >= 500 and reported != [str(error)]:
            reported[:] = [str(error)]
            logging.getLogger("calibrant").error(f"Error: {error}")
        response = _json({"detail": str(error)}, status)
        if status == 503:
            response.headers["retry-after"] = "1"
        return response

    @app.exception_handler(ClientDisconnect)
    async def give_up(*_: object) -> Response:
        return Response(status_code=400)

    @app.post("/predict", openapi_extra=bodies.described(bodies.ROW, uploads=True))
    async def predict(request: Request) -> Response:
        """Answer each row as `predict` does in JSON Lines. With a store, it is on disk by then."""
        started = perf_counter()
        lines = await batcher.answer(await bodies.read_rows(request))
        metrics.seconds.observe(perf_counter() - started)
        return _json(lines)

    @app.get("/queue")
    def queue(
        limit: Annotated[int, Query(ge=1, le=MAX_HANDED_OUT)] = 10, reviewer: str | None = None
    ) -> Response:
        """Hand out items, which nobody else gets for ten minutes. A reviewer's own come first."""
        return _json(desk.hand_out(limit, checked_id(reviewer) if reviewer else None))

    @app.post("/verdicts", openapi_extra=bodies.described(bodies.VERDICT))
    async def verdicts(request: Request) -> Response:
        """Keep all of these verdicts, or none. A later one for an id replaces the earlier."""
        given = await bodies.read_list(request)
        return _json({"kept": await run_in_threadpool(desk.store.answer, given)})

    @app.delete("/verdicts")
    def undo(id: str) -> Response:
        """Take a verdict back, so that its item waits again."""
        desk.store.undo(checked_id(id))
        return _json({"undone": id})

    @app.post("/skip")
    def skip(id: str) -> Response:
        """Give an item back. It comes round again after ten minutes."""
        desk.store.skip(checked_id(id))
        return _json({"skipped": id})

    @app.get("/photo")
    def photo(id: str, name: str) -> Response:
        """Give one of an item's `photos`, upright, as JPEG."""
        (item,) = desk.store.find([checked_id(id)]).values()
        if (content := desk.store.photos(item).get(name)) is None:
            raise UnknownItem(f"The item {id!r} has no photo {name!r:.60}.")
        return Response(as_jpeg(shown_photo(content)), media_type="image/jpeg")

    @app.get("/status")
    def status() -> Response:
        """Give the counts, and `promise`: none, unknown, holds or broken."""
        return _json(desk.status().as_json() | {"model_error": desk.model_error})

    @app.get("/health")
    def health() -> Response:
        """Answer 200 if requests can be answered and kept, and else 503."""
        ready = not desk.has_store or desk.store.is_usable()
        detail = "The store is lost, cannot be written, or has next to no room on its disk."
        return _json({"ready": True}) if ready else _json({"ready": False, "detail": detail}, 503)

    @app.get("/metrics")
    def prometheus() -> Response:
        """Give the status in Prometheus' text format."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    pages.add_pages(app, desk)
    return app


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")
