"""Gather the requests that come while the model is busy, and answer them together."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from calibrant.errors import CalibrantError
from calibrant.review.records import Record

MAX_WAITING_ROWS = 20_000
MAX_WAIT_SECONDS = 30

_BATCH_ROWS = 1024

Work = Callable[[list[Sequence[Any]]], Sequence[list[Record] | CalibrantError]]


class Overloaded(CalibrantError):
    """Nothing was done, and the request may be sent again."""

    def __init__(self) -> None:
        super().__init__("The server has more work than it can do. Try again in a moment.")


class Batcher:
    """A lone request never waits for company. One thread works, while the loop reads the next."""

    def __init__(self, work: Work, batch_rows: int = _BATCH_ROWS) -> None:
        self._work, self._batch_rows = work, batch_rows
        self._waiting: deque[tuple[Sequence[Any], asyncio.Future[list[Record]], float]] = deque()
        self._rows = 0
        self._thread = ThreadPoolExecutor(1, "predicting")
        self._running: asyncio.Task[None] | None = None

    async def answer(self, records: Sequence[Any]) -> list[Record]:
        if self._waiting and self._rows + len(records) > MAX_WAITING_ROWS:
            raise Overloaded
        loop = asyncio.get_running_loop()
        future: asyncio.Future[list[Record]] = loop.create_future()
        self._waiting.append((records, future, loop.time()))
        self._rows += len(records)
        if self._running is None or self._running.done():
            self._running = loop.create_task(self._run())
        return await future

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            requests, futures = self._next_batch(loop.time())
            results: Sequence[list[Record] | Exception]
            try:
                results = await loop.run_in_executor(self._thread, self._work, requests)
            except Exception as error:  # Each request raises it again, and so reports it.
                results = [error] * len(requests)
            for future, result in zip(futures, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    def _next_batch(self, now: float) -> tuple[list[Sequence[Any]], list[asyncio.Future[Any]]]:
        requests, futures, rows = [], [], 0
        while self._waiting and rows < self._batch_rows:
            records, future, came = self._waiting.popleft()
            self._rows -= len(records)
            if now - came <= MAX_WAIT_SECONDS:
                requests.append(records)
                futures.append(future)
                rows += len(records)
            elif not future.cancelled():
                future.set_exception(Overloaded())
        return requests, futures
