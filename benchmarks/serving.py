"""The server on loopback, with bibtex's words as text: speed, memory, pages, and kills.

    python benchmarks/serving.py [speed] [memory] [pages] [kills]

It needs Linux. The queue is a SQLite file, or the empty database that CALIBRANT_POSTGRES names.
"""

import asyncio
import json
import multiprocessing
import os
import socket
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI
from label_data import load, print_header, print_row
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from calibrant.labels import read_dataset, train
from calibrant.labels.targets import decode_names
from calibrant.review import schema
from calibrant.review.desk import Desk
from calibrant.review.records import Prediction
from calibrant.review.store import Store
from calibrant.serve.running import serve

CLIENTS, ROUNDS, SECONDS = 32, 4, 3
REQUESTS, STORED, KILLS = 200_000, 1_000_000, 50
MODEL = "bibtex.calibrant"

ids = count()


def as_rows(data):
    texts = map(" ".join, decode_names(data.X, data.layout.features))
    labels = decode_names(data.Y, data.label_names)
    return [{"text": text, "labels": own} for text, own in zip(texts, labels, strict=True)]


def address(name):
    return os.environ.get("CALIBRANT_POSTGRES") or f"{name}.db"


def ours(name, listening, spot_check=0.05):
    serve(Desk(MODEL, Store(address(name), spot_check)), listening)


def plain(rows, data):
    words = TfidfVectorizer()
    model = OneVsRestClassifier(LogisticRegression(alpha=0.1, solver="liblinear"))
    model.fit(words.fit_transform([row["text"] for row in rows]), data.Y.toarray())
    app, names = FastAPI(), np.array(data.label_names)

    @app.post("/predict")
    async def predict(rows: list[dict]):
        chances = model.predict_proba(words.transform([row["text"] for row in rows]))
        return [{"labels": names[row > 0.5].tolist()} for row in chances]

    return lambda listening: uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listening])


@contextmanager
def running(server):
    """Yield a forked server's port and process, once it answers. It ends by SIGKILL."""
    with socket.create_server(("127.0.0.1", 0)) as listening:
        process = multiprocessing.get_context("fork").Process(target=server, args=(listening,))
        process.start()
        port = listening.getsockname()[1]
    try:
        asyncio.run(once(port, "/openapi.json"))
        yield port, process
    finally:
        process.kill()
        process.join()


async def ask(connection, path, content=None):
    (reader, writer), body = connection, b"" if content is None else json.dumps(content).encode()
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nhost: localhost\r\n"
    head += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    writer.write(head.encode() + body)
    head = await reader.readuntil(b"\r\n\r\n")
    body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
    assert head.split()[1] == b"200", body
    return body


async def once(port, path, content=None):
    return await ask(await asyncio.open_connection("127.0.0.1", port), path, content)


async def load_with(port, rows, numbers, until=np.inf):
    """Send one row for each of the numbers, from all clients, and return the waits."""
    waits = []

    async def client():
        connection = await asyncio.open_connection("127.0.0.1", port)
        for number in numbers:
            if (started := time.perf_counter()) > until:
                break
            await ask(
                connection, "/predict", [{"id": number, "text": rows[number % len(rows)]["text"]}]
            )
            waits.append(time.perf_counter() - started)
        connection[1].close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return waits


def usage(process):
    """Return its CPU seconds, and the megabytes that it does not share with this process."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    seconds = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    own = Path(f"/proc/{process.pid}/smaps_rollup").read_text().partition("Private_Dirty:")[2]
    return seconds, int(own.split()[0]) / 1024


def speed(rows, peer):
    with running(peer) as theirs, running(partial(ours, "speed")) as own:
        servers = {"FastAPI and scikit-learn": theirs, "Calibrant, with its queue": own}
        waits, wall, cpu = ({name: [] for name in servers} for _ in range(3))
        for name, (port, process) in [*servers.items()] * ROUNDS:
            before, started = usage(process)[0], time.perf_counter()
            waits[name] += asyncio.run(load_with(port, rows, ids, started + SECONDS))
            wall[name].append(time.perf_counter() - started)
            cpu[name].append(usage(process)[0] - before)
    print_header("", "Requests a second", "Per CPU second", "Median, ms", "99th percentile, ms")
    for name, found in waits.items():
        rates = len(found) / sum(wall[name]), len(found) / sum(cpu[name])
        print_row(name, *(f"{v:,.0f}" for v in (*rates, *np.percentile(found, [50, 99]) * 1000)))


def memory(rows):
    print_header("Requests", "Its own MB")
    with running(partial(ours, "memory")) as (port, process):
        for part in range(1, 11):
            asyncio.run(load_with(port, rows, islice(ids, REQUESTS // 10)))
            print_row(f"{part * REQUESTS // 10:,}", f"{usage(process)[1]:.0f}")


def pages(rows):
    """The test rows' answers are stored over and over. Half of the spot checks get verdicts."""
    random = np.random.default_rng(0)
    with Store(address("pages"), seed=0) as store:
        predictor = Desk(MODEL, store).predictor
        predictor.predict(known := predictor.read([{"text": row["text"]} for row in rows]))
        for _ in range(STORED // 10_000):
            # Each gets a short text of its own, or all would be near copies.
            texts = map(" ".join, random.choice(rows[0]["text"].split(), (10_000, 12)).tolist())
            new = [
                Prediction(
                    str(n),
                    {"text": text},
                    {},
                    (like := known[n % len(known)]).answer,
                    like.confidence,
                )
                for n, text in zip(islice(ids, 10_000), texts, strict=True)
            ]
            store.add_all(predictor.card, new)
        drawn = [item.id for item in store.items(schema.items.c.lane < 0)]
        store.answer([verdict_on(id, rows) for id in drawn[: len(drawn) // 2]])
    print_header(f"With {STORED:,} stored", "Median, ms", "Slowest of 20, ms", "CPU, ms")
    with running(partial(ours, "pages")) as (port, process):
        later = iter(drawn[len(drawn) // 2 :])
        for path in ("/", "/overview", "/status", "/metrics", "/queue?limit=1", "/verdicts"):
            waits, before = [], usage(process)[0]
            for _ in range(20):
                content = [verdict_on(next(later), rows)] if path == "/verdicts" else None
                started = time.perf_counter()
                asyncio.run(once(port, path, content))
                waits.append(time.perf_counter() - started)
            figures = np.median(waits), max(waits), (usage(process)[0] - before) / 20
            print_row(path, *(f"{1000 * seconds:.0f}" for seconds in figures))


def verdict_on(id, rows):
    return {"id": id, "labels": rows[int(id) % len(rows)]["labels"]}


def kills(rows):
    predicted, answered, random = {}, set(), np.random.default_rng(0)

    async def client(port):
        connection = await asyncio.open_connection("127.0.0.1", port)
        for id in map(str, ids):
            row = {"id": id, "text": rows[int(id) % len(rows)]["text"]}
            (line,) = json.loads(await ask(connection, "/predict", [row]))
            predicted[id] = line
            if line["decision"] == "review" and int(id) % 4 == 0:
                await ask(connection, "/verdicts", [verdict_on(id, rows)])
                answered.add(id)

    async def until_killed(port, process):
        clients, before = [asyncio.create_task(client(port)) for _ in range(CLIENTS)], len(answered)
        while len(answered) == before and not any(task.done() for task in clients):
            await asyncio.sleep(0.01)
        await asyncio.sleep(random.uniform(0, 0.5))
        process.kill()
        for error in await asyncio.gather(*clients, return_exceptions=True):
            assert isinstance(error, ConnectionError | asyncio.IncompleteReadError), error

    for _ in range(KILLS):
        with running(partial(ours, "kills")) as server:
            asyncio.run(until_killed(*server))
    with Store(address("kills")) as store, store.database.reading() as connection:
        kept = dict(connection.execute(sa.select(schema.predictions.c["id", "answer"])).all())
        verdicts = {item.id for item in store.items() if item.verdict is not None}
    print_header(f"Over {KILLS} kills", "Acknowledged", "Lost")
    print_row(
        "Predictions", f"{len(predicted):,}", sum(kept.get(i) != predicted[i] for i in predicted)
    )
    print_row("Verdicts", f"{len(answered):,}", len(answered - verdicts))


def main(parts):
    training, test = load("bibtex")
    known, rows = as_rows(training), as_rows(test)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in known))
        train(read_dataset("train.jsonl"), accuracy=0.7, n_jobs=1).save(MODEL)
        Desk(MODEL)  # The forked servers need not load the kernels again.
        for part in parts:
            if part == "speed":
                speed(rows, plain(known, training))
            else:
                {"memory": memory, "pages": pages, "kills": kills}[part](rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["speed", "memory", "pages", "kills"])
