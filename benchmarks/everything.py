"""Time every feature through Python, the command line and HTTP, on small and large generated data.

    python benchmarks/everything.py [--cpu] [JOB ...]

A command's time and peak memory are those of its whole process. Python's time is that of the
library calls alone, with the files read and written, once imports and compiling are done. Each
begins with an empty cache. `--cpu` counts CPU time in place of the clock's, and then misses the
worker processes of `labels compare` in Python.
"""

import json
import multiprocessing
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import httpx
import psutil

JOBS = ("audit", "label_sets", "many_labels", "pretrained_text", "photos", "scene_graphs")
SIZES = {"small": 1, "large": 50}
SINGLE_REQUESTS = 20
BY_CPU = "--cpu" in sys.argv


def time_library(job, scale, folder):
    """Return the models to serve, and each step's name, command and seconds.

    The inputs are copied to a folder for the commands.
    """
    import everything_jobs

    warnings.simplefilter("ignore")
    (own := folder / "python").mkdir(parents=True)
    os.chdir(own)
    os.environ["CALIBRANT_CACHE"] = str(own / "cache")
    steps = getattr(everything_jobs, job)(scale)
    served = list(map(tuple, next(steps)))
    shutil.copytree(own, folder / "commands")
    clock = time.process_time if BY_CPU else time.perf_counter
    found, started = [], clock()
    for name, words in steps:
        found.append((name, words, clock() - started))
        started = clock()
    return served, found


def start(words, folder, **streams):
    command = [sys.executable, "-m", "calibrant", *shlex.split(words)]
    cache = {"CALIBRANT_CACHE": str(folder / "cache")}
    return subprocess.Popen(command, cwd=folder, env=os.environ | cache, text=True, **streams)


def time_command(words, folder):
    """Return the seconds and the peak megabytes of the command's largest process."""
    started = time.perf_counter()
    with (folder / "log").open("w") as log:
        _, status, usage = os.wait4(start(words, folder, stdout=log, stderr=log).pid, 0)
    # `review update` exits with 1 to say that the old model is as good.
    if os.waitstatus_to_exitcode(status) not in (0, int(words.startswith("review update"))):
        sys.exit(f"calibrant {words} failed:\n{(folder / 'log').read_text()}")
    seconds = usage.ru_utime + usage.ru_stime if BY_CPU else time.perf_counter() - started
    return seconds, usage.ru_maxrss / 1024


def time_server(model, source, batch, folder):
    """Return the seconds to the first answer, milliseconds for one row, and rows a second."""
    rows = read_requests(folder / source)
    started, words = time.perf_counter(), f"serve {model} --port 0 --store {model}.db"
    with start(words, folder, stderr=subprocess.PIPE) as server:

        def clock():
            cpu = sum(process.cpu_times()[:2])
            return cpu if BY_CPU else time.perf_counter() - started

        def ask(some):
            before = clock()
            if isinstance(some[0], Path):
                content = {"files": [("image", photo.read_bytes()) for photo in some]}
            else:
                content = {"json": some}
            answer = client.post("/predict", **content)
            assert answer.is_success, answer.text
            return clock() - before

        try:
            process, said = psutil.Process(server.pid), ""
            while not (address := re.search(r"http://\S+", said)):
                said += (line := server.stderr.readline())
                assert line, said
            with httpx.Client(base_url=address[0], timeout=60, trust_env=False) as client:
                ask(rows[:1])
                first, rest = clock(), rows[SINGLE_REQUESTS:]
                one = statistics.mean(ask([row]) for row in rows[1:SINGLE_REQUESTS])
                all_rest = sum(ask(rest[at : at + batch]) for at in range(0, len(rest), batch))
        finally:
            server.terminate()
    return f"{first:.1f}", f"{1000 * one:.1f}", f"{len(rest) / all_rest:,.0f}"


def read_requests(source):
    if source.is_dir():
        return sorted(source.glob("*.png"))
    rows = map(json.loads, source.read_text().splitlines())
    return [row for row in rows if "text" in row or "objects" in row]


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main(jobs, root):
    print_row("Seconds in Python / seconds as a command / peak MB", *SIZES)
    print("|---" * (len(SIZES) + 1) + "|")
    servers = []
    # In a process of its own, since commands would inherit this one's peak memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as library:
        for job in jobs:
            library.submit(time_library, job, 1, root / job / "warming").result()
            cells = {}
            for size, scale in SIZES.items():
                served, steps = library.submit(time_library, job, scale, root / job / size).result()
                folder = root / job / size / "commands"
                for name, words, seconds in steps:
                    whole, peak = time_command(words, folder)
                    cells.setdefault(name, []).append(f"{seconds:.2f} / {whole:.1f} / {peak:.0f}")
            for name, found in cells.items():
                print_row(name, *found)
            servers += [(name, *time_server(*rest, folder)) for name, *rest in served]
    print()
    print_row("Over HTTP, with a queue", "First answer, s", "One row, ms", "Rows a second")
    print("|---" * 4 + "|")
    for found in servers:
        print_row(*found)
    print(f"\n`calibrant --help` takes {time_command('--help', root)[0]:.2f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main([word for word in sys.argv[1:] if word != "--cpu"] or JOBS, Path(scratch))
