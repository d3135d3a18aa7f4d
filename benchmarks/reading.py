"""How long files take to read, beside a parser that checks nothing and gives no labels or graphs.

The tables are GoEmotions' 43,410 training rows, and the graphs are the public files under
CALIBRANT_DATA. Each figure is the least CPU time of several readings, child processes included.
It uses only what the first release has, so that release can be timed with it too.
"""

import gc
import json
import os
import resource
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from calibrant.graphs import read_graphs
from calibrant.labels import read_dataset

DATA = Path(os.environ["CALIBRANT_DATA"])
REPEATS = 3


def cpu_time():
    parts = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(part.ru_utime + part.ru_stime for part in parts)


def seconds(read, path):
    times = []
    for _ in range(REPEATS):
        gc.collect()
        start = cpu_time()
        read(path)
        times.append(cpu_time() - start)
    return min(times)


def json_lines(path):
    return pd.read_json(path, lines=True)


def json_document(path):
    return json.loads(path.read_text())


def tables(folder):
    """Yield each file with its plain parser."""
    rows = json_lines(DATA / "labels/goemotions/train.jsonl.gz")[["text", "labels"]]
    joined = rows.assign(labels=["|".join(map(str, names)) for names in rows["labels"]])
    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(10_000, 50)).round(4))
    numbers = numbers.add_prefix("x").assign(labels=joined["labels"])
    excel = partial(pd.read_excel, engine="calamine")
    for name, write, parse in [
        ("texts.csv", joined.to_csv, pd.read_csv),
        ("numbers.csv", numbers.to_csv, pd.read_csv),
        ("texts.jsonl", partial(rows.to_json, orient="records", lines=True), json_lines),
        ("texts.parquet", rows.to_parquet, pd.read_parquet),
        ("texts.xlsx", joined.to_excel, excel),
        ("500-texts.xlsx", joined[:500].to_excel, excel),
    ]:
        write(folder / name, index=False)
        yield folder / name, parse


def show(path, read, parse):
    plain = f"{seconds(parse, path):8.3f}" if parse else ""
    print(f"{path.name:24} {seconds(read, path):9.3f} {plain}", flush=True)


def main():
    warnings.simplefilter("ignore")
    print(f"{'file':24} Calibrant   parser")
    with tempfile.TemporaryDirectory() as folder:
        for path, parse in tables(Path(folder)):
            show(path, read_dataset, parse)
    for name, parse in [
        ("gqa_split/train.jsonl.gz", json_lines),
        ("gqa200/GQA_200_Test.json", json_document),
        ("vrd/annotations_train.json", json_document),
        ("vg150_mini/mini_VG-SGG.h5", None),
    ]:
        show(DATA / "graphs" / name, read_graphs, parse)


if __name__ == "__main__":
    main()
